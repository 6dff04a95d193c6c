"""The answer on the primary metric, in a sentence or three."""

from collections.abc import Iterator

from evalspec.compare.comparisons import Comparison
from evalspec.report import figures as f
from evalspec.report.model import Report
from evalspec.spec.declarations import agent_of
from evalspec.stats.groups import grouped
from evalspec.stats.intervals import Verdict
from evalspec.values import count, listed

MAX_HEADLINES = 3

_VERDICTS: dict[Verdict, str] = {
    "better": "{agent} beats {baseline} on {metric}",
    "worse": "{agent} loses to {baseline} on {metric}",
    "differs": "{agent} differs from {baseline} on {metric}",
    "equivalent": "{agent} and {baseline} are equivalent on {metric}",
    "inconclusive": "Inconclusive: {agent} neither clearly beats nor trails {baseline} on {metric}",
    "invalid": "No verdict on {agent} against {baseline} on {metric}",
}


def verdicts(report: Report) -> list[str]:
    """A sentence for each comparison on the primary metric, or else a ranking or each mean."""
    if report.scoring is None:
        return [_progress(report)]
    if not report.primary:
        return ["The spec has no metrics. Add some, then `evalspec rescore` it."]
    if len(report.decisive) > MAX_HEADLINES:
        return [_tally(report), *_leader(report)]
    said = [_verdict(report, found) for found in report.decisive]
    return said or list(_leader(report)) or list(_means(report))


def _progress(report: Report) -> str:
    trials, planned, running = report.trials, report.run["planned"], report.status == "running"
    if not planned:
        return "The run is starting." if running else "The run stopped before its first trial."
    said = f"{trials['ok'] + trials['failed']:,} of {count(planned, 'trial')} have finished"
    if not running:
        return f"{said}. It is not scored."
    if trials["error"]:
        said += f", and {trials['error']:,} more ended in an error"
    all_ended = sum(trials.values()) >= planned
    return f"{said}. {'It is being scored' if all_ended else 'It is scored when it ends'}."


def verdict_of(report: Report, found: Comparison) -> str:
    """For a table. A comparison is `partial` if it lacks only what a stopped run never reached."""
    cut_short = found.verdict == "invalid" and found.lost and report.run["reason"]
    return "partial" if cut_short else found.verdict


def warned(codes: list[str]) -> str:
    return f" (warning: {', '.join(codes)})" if codes else ""


def ranks_first(report: Report, tied: list[str], of: int, doubted: list[str]) -> str:
    doubts = warned(report.doubts(report.primary, *doubted))
    verb = "rank" if tied[1:] else "ranks"
    return f"{listed(tied)} {verb} first of {of} on {report.primary}{doubts}"


def lead_over(close: list[str]) -> str:
    return f"The lead over {listed(close)} is not settled." if close else "The lead is clear."


def win_and_lose(report: Report) -> tuple[str, str]:
    neutral = report.rules[report.primary].better == "neither"
    return ("is higher on", "is lower on") if neutral else ("wins", "loses")


def verdict_words(report: Report, found: Comparison) -> str:
    doubts = warned(report.doubts(found.metric, found.agent, found.baseline))
    return _VERDICTS[found.verdict].format(**vars(found)) + doubts


def difference_figures(found: Comparison) -> str:
    p = "" if found.p is None else f", {f.p_value(found.p)}"
    return (
        f"{f.number(found.mean)} against {f.number(found.baseline_mean)}, a difference of "
        f"{f.number(found.diff, True)} (95% interval {f.number(found.low, True)} to "
        f"{f.number(found.high, True)}{p})"
    )


def _tally(report: Report) -> str:
    """Many comparisons in one sentence, the best agents first. The tables have their figures."""
    ranks = {place.agent: place.rank for place in report.results.leaderboard}
    decisive = sorted(report.decisive, key=lambda found: ranks.get(found.agent, len(ranks) + 1))
    groups = grouped((found.verdict, found.agent) for found in decisive)
    baselines = listed(list(dict.fromkeys(agent_of(c.baseline) for c in decisive)))
    sides = (side for found in decisive for side in (found.agent, found.baseline))
    doubts = warned(report.doubts(report.primary, *sides))
    parts = (f"{word} for {listed(groups[word], 6)}" for word in _VERDICTS if word in groups)
    said = f"Against {baselines} on {report.primary}{doubts}: {'; '.join(parts)}."
    leaning = [found for found in decisive if _leans(report, found)]
    return " ".join([said, *(_record(report, found) for found in leaning[:2])])


def _leader(report: Report) -> Iterator[str]:
    if not (places := report.results.leaderboard):
        return
    first, *rest = places
    tied = [place.agent for place in places if place.rank == 1]
    close = [p.agent for p in rest if p.rank > 1 and p.against_first != "worse"]
    size = count(report.results.agents[first.agent].metrics[report.primary].n, report.unit)
    said = f"{ranks_first(report, tied, len(places), tied)}: {f.number(first.mean)} over {size}"
    if (second := next((place for place in rest if place.rank > 1), None)) is None:
        yield f"{said}."
        return
    said += f", against {f.number(second.mean)} for {second.agent}"
    said += relative_price(report, first.agent, second.agent) if len(tied) == 1 else ""
    yield f"{said}. {lead_over(close)}"


def _verdict(report: Report, found: Comparison) -> str:
    rule = report.rules[found.metric]
    doubts = warned(report.doubts(found.metric, found.agent, found.baseline))
    opening = verdict_words(report, found)
    if found.verdict == "invalid":
        return f"{opening}: {_why_invalid(report, found)}."
    if _leans(report, found):
        opening = (
            f"{_record(report, found)} The difference in means is not settled. "
            f"Against {found.baseline} on {found.metric}{doubts}"
        )
    if found.verdict == "equivalent":
        opening += f", within ±{rule.margin:g}"
    if rule.better == "lower":
        opening += ", where lower is better"
    within = f" in {count(found.n, 'cluster')}" if report.unit == "cluster" else ""
    over = f"over {count(found.pairs, 'scenario')}{within}"
    price = relative_price(report, found.agent, found.baseline)
    return f"{opening}: {difference_figures(found)} {over}{price}."


def _why_invalid(report: Report, found: Comparison) -> str:
    if found.unobserved > found.lost:
        return f"what it reads could not be observed on {count(found.unobserved, 'scenario')}"
    if found.lost:
        return f"errors took {found.lost:,} of {count(found.lost + found.pairs, 'pair')}"
    return f"an interval needs two {report.unit}s that both have a score on"


def _leans(report: Report, found: Comparison) -> bool:
    """Whether wins and losses say more than the interval does, and the mean agrees with them."""
    if found.verdict != "inconclusive" or found.sign_p is None or found.sign_p >= 0.05:
        return False
    gain = (found.diff or 0) * (-1 if report.rules[found.metric].better == "lower" else 1)
    return gain * (found.sign_wins - found.sign_losses) > 0


def _record(report: Report, found: Comparison) -> str:
    sides = zip((found.sign_wins, found.sign_losses), win_and_lose(report), strict=True)
    (most, verb), (fewest, other) = sorted(sides, reverse=True)
    return (
        f"{found.agent} {verb} {count(most, report.unit)} and {other} "
        f"{f.whole(fewest) if fewest else 'none'} ({f.p_value(found.sign_p)})."
    )


def relative_price(report: Report, agent: str, other: str) -> str:
    """In money where both have a price, since fewer tokens of a dearer model may cost more."""
    ours, theirs = report.results.agents[agent], report.results.agents[other]
    ratios = report.results.ratios(agent, other)
    costs = ours.cost_per_trial, theirs.cost_per_trial
    if None not in costs and any(costs):
        rough = "about " if ours.unpriced or theirs.unpriced else ""
        if ratio := ratios["cost_ratio"]:
            return f", at {rough}{f.multiple(ratio)} the cost"
        return f", at {rough}{f.money(costs[0])} a trial against {f.money(costs[1])}"
    rough = "about " if ours.unmetered or theirs.unmetered else ""
    ratio = ratios["token_ratio"]
    return f", at {rough}{f.multiple(ratio)} the tokens" if ratio else ""


def _means(report: Report) -> Iterator[str]:
    metric = report.primary
    for name, agent in report.results.agents.items():
        summary, doubts = agent.metrics.get(metric), warned(report.doubts(metric, name))
        if summary and summary.mean is None:
            yield f"{name} has no score on {metric}{doubts}."
        elif summary:
            sure = f" (95% interval {f.number(summary.low)} to {f.number(summary.high)})"
            yield (
                f"{name} scores {f.number(summary.mean)} on {metric}{doubts}"
                f"{'' if summary.low is None else sure} over {count(summary.n, report.unit)}."
            )
