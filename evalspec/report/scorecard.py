"""One table of scores and cost: a column for each of two agents, or a row for each of many."""

from collections.abc import Iterator
from typing import Any

from evalspec.compare.comparisons import Comparison
from evalspec.compare.leaderboard import spent_per_trial
from evalspec.compare.summaries import AgentResult
from evalspec.report import figures as f
from evalspec.report.costs import Cost
from evalspec.report.headline import verdict_of
from evalspec.report.model import Report
from evalspec.report.section import Table
from evalspec.report.standings import standings
from evalspec.values import count


def scorecard(report: Report, most: int, columns: int = 4) -> Table:
    """With at most `most` metrics or agents as rows, and `columns` further metrics beside many."""
    if len(report.results.agents) > 2 or report.results.leaderboard:
        return _by_agent(report, most, columns).without_empty_columns()
    return _by_metric(report, most).without_empty_columns()


def _metrics(report: Report) -> list[str]:
    """The primary first, then those with a verdict, so that none of these is cut before others."""
    clear = {c.metric for c in report.results.comparisons if c.verdict in ("better", "worse")}
    return sorted(report.rules, key=lambda name: (name != report.primary, name not in clear))


def _by_metric(report: Report, most: int) -> Table:
    agents, metrics = report.results.agents, _metrics(report)
    compared = {found.metric: found for found in report.results.comparisons}
    shown, more = _cut(metrics, most)
    rows: list[list[str]] = []
    for metric in shown:
        found = compared.get(metric)
        if compared and len(rows) == 1:
            rows.append(["exploratory:", *[""] * (len(agents) + 2)])
        means = [_mean(agent, metric, interval=len(agents) == 1) for agent in agents.values()]
        rows.append([metric, *means, f.difference(found), _verdict(report, metric, found, *agents)])
    if more:
        rows.append([count(more, "more metric"), *[""] * (len(agents) + 2)])
    header = ["metric", *agents, "difference [95%]", "verdict" if compared else ""]
    return Table(header, [*rows, *_spending(report)], frozenset(range(1, len(agents) + 1)))


def _spending(report: Report) -> Iterator[list[str]]:
    agents = report.results.agents.values()
    ratios = report.results.ratios(*report.pairs[0]) if report.pairs else {}
    rows = (
        ("failed trials", [f.whole(a.failed) for a in agents], None, any(a.failed for a in agents)),
        ("errors", [f.whole(a.errors) for a in agents], None, any(a.errors for a in agents)),
        ("total tokens", [*map(total_tokens, agents)], ratios.get("token_ratio"), False),
        ("total cost", [*map(total_cost, agents)], ratios.get("cost_ratio"), True),
        ("mean latency", [f.seconds(a.latency_s) for a in agents], ratios.get("latency_ratio"), 0),
    )
    for title, cells, ratio, needed in rows:
        if needed or set(cells) - {"0", f.UNKNOWN}:
            yield [title, *cells, f"{f.multiple(ratio)} a trial" if ratio else "", ""]


def _by_agent(report: Report, most: int, columns: int) -> Table:
    board, compared = standings(report), bool(report.results.comparisons)
    primary, others = report.primary, _metrics(report)[1 : columns + 1]
    shown, more = _cut(board.rows, most)
    rows = []
    for row in shown:
        agent, found = row.agent, row.comparison
        verdict = "baseline" if row.is_baseline else _verdict(report, primary, found, row.name)
        mean = _mean(agent, primary, interval=not compared)
        lost = [f.whole(n) if n else "" for n in (agent.failed, agent.errors)]
        rest = (_mean(agent, metric, interval=False) for metric in others)
        rows.append([row.name, mean, f.difference(found), verdict, *rest, *lost, row.spent_text])
    header = ["agent", primary, "difference [95%]", "verdict" if compared else ""]
    header += [*others, "failed", "errors", "cost/trial" if board.in_dollars else "tokens/trial"]
    if more:
        rows.append([count(more, "more agent"), *[""] * (len(header) - 1)])
    return Table(header, rows, frozenset([1, *range(4, len(header))]))


def _cut(rows: list[Any], most: int) -> tuple[list[Any], int]:
    """Those that fit, and how many do not. The row that counts the rest takes one place."""
    shown = rows if len(rows) <= most else rows[: most - 1]
    return shown, len(rows) - len(shown)


def _mean(agent: AgentResult, metric: str, interval: bool) -> str:
    if (summary := agent.metrics.get(metric)) is None:
        return ""
    mean = f.with_interval(summary.mean, summary.low if interval else None, summary.high)
    partly = 0 < summary.scored < summary.trials
    return f"{mean} ({summary.scored:,} of {summary.trials:,})" if partly else mean


def _verdict(report: Report, metric: str, found: Comparison | None, *agents: str) -> str:
    doubts = report.doubts(metric, *((found.agent, found.baseline) if found else agents))
    verdict = verdict_of(report, found) if found else ""
    return f"{verdict} (warning)".strip() if doubts else verdict


def total_tokens(agent: AgentResult) -> str:
    if agent.unmetered:
        return f"≥ {f.whole(agent.tokens)}" if agent.tokens else f.UNKNOWN
    return f.whole(agent.tokens)


def total_cost(agent: AgentResult) -> str:
    unreported = agent.cost_usd == 0 and spent_per_trial(agent, priced=True) is None
    return str(Cost(agent.cost_usd, agent.unpriced or (agent.unmetered if unreported else 0)))
