"""The report's tables, as cells of plain text for any format to lay out."""

from collections.abc import Iterator

from evalspec.compare.summaries import Summary
from evalspec.report import figures as f
from evalspec.report.headline import MAX_HEADLINES, verdict_of, warned
from evalspec.report.model import Report
from evalspec.report.scorecard import scorecard, total_cost, total_tokens
from evalspec.report.section import Table
from evalspec.values import shorten

MAX_SLICE_ROWS = 40


def tables(report: Report, narrow: bool = False) -> Iterator[Table]:
    """`narrow` marks a warning without its code, and puts a count of scores under its mean."""
    makers = (_ranking, _agents, _records, _repeats, _slices)
    added = (table for section in report.sections for table in section.tables)
    for table in (_metrics(report, narrow), *added, *(make(report) for make in makers)):
        if table.rows:
            yield table.without_empty_columns()


def further_tables(report: Report) -> list[Table]:
    """Those that a page shows as they are, having no picture of its own for them."""
    return [t.without_empty_columns() for t in (_records(report), _repeats(report)) if t.rows]


def _ranking(report: Report) -> Table:
    """Score and cost together, where there are many agents."""
    places = report.results.leaderboard
    return scorecard(report, len(report.results.agents), columns=0) if places else Table([], [])


def _agents(report: Report) -> Table:
    rows = [
        [
            name,
            *(f.whole(n) for n in (agent.trials, agent.failed, agent.errors)),
            total_tokens(agent),
            total_cost(agent),
            f.seconds(agent.latency_s),
        ]
        for name, agent in report.results.agents.items()
    ]
    header = ["agent", "trials", "failed", "errors", "tokens", "cost", "mean latency"]
    return Table(header, rows, frozenset(range(1, 7)))


def _metrics(report: Report, narrow: bool) -> Table:
    header = ["metric", "agent", "mean [95%]", "trials", "difference [95%]", "verdict"]
    others = [name for name in report.rules if name != report.primary]
    rows = list(_metric_rows(report, report.primary, narrow))
    rest = [row for metric in others for row in _metric_rows(report, metric, narrow)]
    if rest and report.results.comparisons:
        rows.append(["exploratory:", *[""] * 5])
    return Table(header, rows + rest)


def _metric_rows(report: Report, metric: str, narrow: bool) -> Iterator[list[str]]:
    compared = any(found.metric == metric for found in report.results.comparisons)
    title = metric
    for name, agent in report.results.agents.items():
        if summary := agent.metrics.get(metric):
            found = report.results.comparison(name, metric)
            sides = (name, found.baseline) if found else (name,)
            codes = report.doubts(metric, *sides) if found or not compared else []
            verdict = verdict_of(report, found) if found else ""
            verdict += " (warning)" if narrow and codes else warned(codes)
            mean = f.with_interval(summary.mean, summary.low, summary.high)
            scored = _scored(summary)
            yield [
                title,
                name,
                mean,
                "" if narrow else scored,
                f.difference(found),
                verdict.strip(),
            ]
            if narrow and scored:
                yield ["", "", scored, "", "", ""]
            title = ""


def _scored(summary: Summary) -> str:
    whole = summary.scored == summary.trials
    return "" if whole else f"{summary.scored:,} of {summary.trials:,} scored"


def _records(report: Report) -> Table:
    """What the headline and its notes say of each comparison, where there are too many for that."""
    rows = []
    if len(report.decisive) > MAX_HEADLINES:
        for found in report.decisive:
            ratios = report.results.ratios(found.agent, found.baseline).values()
            counts = (f.whole(n) for n in (found.wins, found.ties, found.losses))
            rows.append([found.agent, *counts, *(f.multiple(r) if r else "" for r in ratios)])
    header = ["against its baseline", "wins", "ties", "losses", "tokens", "cost", "latency"]
    return Table(header, rows, frozenset(range(1, 7)), "Scenarios won and lost")


def _repeats(report: Report) -> Table:
    """The primary metric from one repeat to the next."""
    metric, rows = report.primary, []
    for name, agent in report.results.agents.items():
        if (summary := agent.metrics.get(metric)) and (means := summary.repeat_means):
            spread = map(f.number, (min(means), max(means), summary.repeat_sd))
            passes = [""] * 3
            if k := next(reversed(summary.pass_at_k), None):
                passes = [k, f.number(summary.pass_at_k[k]), f.number(summary.pass_all_k[k])]
            rows.append([name, f.whole(len(means)), *spread, *passes])
    header = [f"{metric} by repeat", "repeats", "lowest", "highest", "sd", "k", "pass@k", "pass^k"]
    return Table(header, rows, frozenset(range(1, 8)), "From one repeat to the next")


def _slices(report: Report) -> Table:
    """The primary metric by slice: a row each for up to two agents, else a row for each agent."""
    metric, names = report.primary, list(report.results.agents)
    paired = len(names) <= 2
    groups = [names] if paired else [[name] for name in names]  # the agents of each row
    shown = report.results.slices[: max(MAX_SLICE_ROWS // len(groups), 1)]
    rows = []
    for part in shown:
        title = shorten(f"{part.field} = {part.value}", 32)
        compared = {found.agent: found for found in part.comparisons if found.metric == metric}
        for group in groups:
            summaries = [part.agents.get(name, {}).get(metric) for name in group]
            found = next((compared[name] for name in group if name in compared), None)
            size = found.n if found else max((s.n for s in summaries if s), default=0)
            means = [f.number(summary.mean) if summary else "" for summary in summaries]
            agent = "" if paired else group[0]
            verdict = found.verdict if found else ""
            rows.append([title, agent, f"{size:,}", *means, f.difference(found), verdict])
            title = ""
    titles = names if paired else ["mean"]
    header = [f"{metric} by slice", "agent", "n", *titles, "difference [95%]", "exploratory"]
    if more := len(report.results.slices) - len(shown):
        rows.append([f"and {more:,} more in the JSON", *[""] * (len(header) - 1)])
    return Table(header, rows, frozenset(range(2, len(titles) + 3)))
