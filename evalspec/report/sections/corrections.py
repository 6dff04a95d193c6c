"""A judge's figures as its labels correct them, and where the two disagree."""

from collections import Counter
from collections.abc import Iterator

from evalspec.compare.calibration import Calibration, JudgedTrial
from evalspec.metrics.labels import AGREEING
from evalspec.report import figures as f
from evalspec.report.model import Report
from evalspec.report.section import Section, Table
from evalspec.store.schema import Connection
from evalspec.values import Row, count, listed

AGENTS_NAMED = 3
DISAGREEMENTS_SHOWN = 10


def section(db: Connection, report: Report) -> Section:
    calibrations = report.results.calibrations.values()
    tables = [
        table
        for found in calibrations
        for table in (
            estimates_table(found, report.pairs),
            _slices(report, found.rule.name),
            confusion_table(found),
            _disagreeing(found),
        )
        if found.labels and table.rows
    ]
    return Section(
        alerts=[alert for found in calibrations for alert in _alerts(report, found)],
        tables=tables,
        json={"labels": [*map(_json, calibrations)]},
    )


def _alerts(report: Report, found: Calibration) -> Iterator[str]:
    name = found.rule.name
    if not (found.labels or found.lapsed):
        if found.rule.agreement is None and (file := found.rule.labels_file):
            yield (
                f"{name} has no labels yet in {file.path.name}: "
                f"`evalspec label --metric {name}` collects them."
            )
        return
    ranks = [place.agent for place in report.results.leaderboard]
    means = {a: mean for a in dict.fromkeys([*ranks, *found.by_agent]) if (mean := found.mean(a))}
    parts = [
        f"{agent} {f.with_interval(mean.mean, mean.low, mean.high)}, where the judge gives "
        f"{f.number(found.judged_mean(agent))}"
        for agent, mean in list(means.items())[:AGENTS_NAMED]
    ]
    if more := len(means) - len(parts):
        parts.append(f"and {count(more, 'more agent')}")
    differences = [c for c in report.results.comparisons if c.metric == name and c.corrected]
    if len(differences) == 1 and (one := differences[0].corrected):
        parts.append(f"the difference is {f.difference(one)}, {one.verdict}")
    if parts:
        labels = count(sum(mean.labels for mean in means.values()), "label")
        yield f"{name} corrected by {labels}, taken to be a random sample: {'; '.join(parts)}."
    if lacking := shortfall(found):
        yield f"{lacking} Run `evalspec label --metric {name}`."
    elif found.lapsed:
        lapsed = count(len(found.lapsed), "label")
        yield f"{lapsed} of {name} lapsed with a changed output. `evalspec label` asks again."


def shortfall(found: Calibration) -> str | None:
    """Why some agents have no corrected figure."""
    reasons = {agent: why for agent in found.by_agent if (why := found.lacking(agent))}
    if not reasons:
        return None
    first, *rest = reasons
    others = f" Nor is it for {listed(rest)}." if rest else ""
    return f"{found.rule.name} is not corrected: {reasons[first]}.{others}"


def estimates_table(found: Calibration, pairs: list[tuple[str, str]]) -> Table:
    rows = []
    for agent in found.by_agent:
        mean, judged = found.mean(agent), f.number(found.judged_mean(agent))
        shown = f.with_interval(mean.mean, mean.low, mean.high) if mean else "–"
        rows.append([agent, judged, shown, f.whole(len(found.labelled(agent))), ""])
    for agent, baseline in pairs:
        if gap := found.difference(agent, baseline):
            shown = f.difference(gap)
            rows.append([f"{agent} − {baseline}", "", shown, f.whole(gap.labels), gap.verdict])
    header = [found.rule.name, "judge", "corrected [95%]", "labels", "verdict"]
    title = f"{found.rule.name}, corrected by labels"
    return Table(header, rows, frozenset([1, 2, 3]), title).without_empty_columns()


def _slices(report: Report, metric: str) -> Table:
    """Those that have enough labels."""
    rows = []
    for part in report.results.slices:
        for agent, own in part.agents.items():
            if metric in own and (mean := own[metric].corrected):
                shown = f.number(own[metric].mean), f.with_interval(mean.mean, mean.low, mean.high)
                rows.append([f"{part.field} = {part.value}", agent, *shown, f.whole(mean.labels)])
    header = [f"{metric} by slice", "agent", "judge", "corrected [95%]", "labels"]
    return Table(header, rows, frozenset([2, 3, 4]))


def _confusion(found: Calibration) -> Counter[tuple[bool, bool]]:
    """By whether the label, and then the judge's score, is above the middle of the range."""
    middle = sum(found.bounds) / 2
    return Counter((found.labels[t.trial_id] > middle, t.value > middle) for t in found.labelled())


def confusion_table(found: Calibration) -> Table:
    counts, middle = _confusion(found), sum(found.bounds) / 2
    scores = {s for t in found.labelled() for s in (t.value, found.labels[t.trial_id])}
    halves = [f"≤ {middle:g}", f"> {middle:g}"]
    names = [f"{end:g}" for end in found.bounds] if scores <= set(found.bounds) else halves
    rows = [
        [f"label {names[label]}", *(f.whole(counts[label, judge]) for judge in (False, True))]
        for label in (False, True)
    ]
    header = [found.rule.name, *(f"judge {name}" for name in names)]
    return Table(header, rows, frozenset([1, 2]), "Labels against the judge")


def _disagreements(found: Calibration) -> list[tuple[JudgedTrial, float]]:
    """Each with its label, the widest first."""
    reach = AGREEING * (found.bounds[1] - found.bounds[0])
    pairs = ((trial, found.labels[trial.trial_id]) for trial in found.labelled())
    apart = (pair for pair in pairs if abs(pair[0].value - pair[1]) > reach)
    return sorted(apart, key=lambda pair: -abs(pair[0].value - pair[1]))


def _disagreeing(found: Calibration) -> Table:
    apart = _disagreements(found)
    rows = [
        [trial.trial_id, trial.agent, trial.scenario_id, f"{label:.3g}", f"{trial.value:.3g}"]
        for trial, label in apart[:DISAGREEMENTS_SHOWN]
    ]
    if more := len(apart) - len(rows):
        rows.append([f"{more:,} more", "", "", "", ""])
    header = [f"disagreements on {found.rule.name}", "agent", "scenario", "label", "judge"]
    return Table(header, rows, frozenset([3, 4]), "Where labels and the judge disagree")


def _json(found: Calibration) -> Row:
    counts, sides = _confusion(found), {False: "low", True: "high"}
    return {
        "metric": found.rule.name,
        "labelled": len(found.labelled()),
        "lapsed": len(found.lapsed),
        "uncorrected": {a: why for a in found.by_agent if (why := found.lacking(a))},
        "confusion": {
            f"label_{label}": {f"judge_{judge}": counts[a, b] for b, judge in sides.items()}
            for a, label in sides.items()
        },
        "disagreements": [
            {key: getattr(trial, key) for key in ("trial_id", "agent", "scenario_id", "repeat")}
            | {"label": label, "judge": trial.value}
            for trial, label in _disagreements(found)
        ],
    }
