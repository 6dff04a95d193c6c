"""One table of scores and cost: a column for each of two agents, or a row for each of many."""

from collections.abc import Iterator

from evalspec.compare.comparisons import Comparison
from evalspec.compare.leaderboard import in_dollars, spent_per_trial
from evalspec.compare.summaries import AgentResult
from evalspec.report import figures as f
from evalspec.report.costs import Cost
from evalspec.report.headline import verdict_of
from evalspec.report.model import Report
from evalspec.report.section import Table
from evalspec.values import count


def scorecard(report: Report, most: int, columns: int = 4) -> Table:
    """With at most `most` metrics or agents as rows, and `columns` further metrics beside many."""
    if len(report.results.agents) > 2 or report.results.leaderboard:
        return _by_agent(report, most, columns).without_empty_columns()
    return _by_metric(report, most).without_empty_columns()


def _metrics(report: Report) -> list[str]:
    """The primary first, then those with a verdict, so that none of these is cut before others."""
    if report.scoring is None:
        return []
    primary = report.scoring.compare.primary
    clear = {c.metric for c in report.results.comparisons if c.verdict in ("better", "worse")}
    return sorted(report.scoring.rules, key=lambda name: (name != primary, name not in clear))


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
        rows.append([metric, *means, _difference(found), _verdict(report, metric, found, *agents)])
    if more:
        rows.append([count(more, "more metric"), *[""] * (len(agents) + 2)])
    header = ["metric", *agents, "difference [95%]", "verdict" if compared else ""]
    return Table(header, [*rows, *_spending(report)], frozenset(range(1, len(agents) + 1)))


def _spending(report: Report) -> Iterator[list[str]]:
    agents = report.results.agents.values()
    pairs = report.scoring.pairs if report.scoring else []
    ratios = report.results.ratios(*pairs[0]) if pairs else {}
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
    results, (primary, *others) = report.results, _metrics(report) or [""]
    others = others[:columns]
    names = list(dict.fromkeys([*(place.agent for place in results.leaderboard), *results.agents]))
    shown, more = _cut(names, most)
    priced = in_dollars(results.agents)
    rows = []
    for name in shown:
        agent, found = results.agents[name], results.comparison(name, primary)
        is_baseline = any(c.baseline == name for c in results.comparisons)
        verdict = "baseline" if is_baseline else _verdict(report, primary, found, name)
        mean = _mean(agent, primary, interval=not results.comparisons)
        lost = [f.whole(n) if n else "" for n in (agent.failed, agent.errors)]
        spent = per_trial(agent, priced)
        rest = (_mean(agent, metric, interval=False) for metric in others)
        rows.append([name, mean, _difference(found), verdict, *rest, *lost, spent])
    header = ["agent", primary, "difference [95%]", "verdict" if results.comparisons else ""]
    header += [*others, "failed", "errors", "cost/trial" if priced else "tokens/trial"]
    if more:
        rows.append([count(more, "more agent"), *[""] * (len(header) - 1)])
    return Table(header, rows, frozenset([1, *range(4, len(header))]))


def _cut(names: list[str], most: int) -> tuple[list[str], int]:
    """Those that fit, and how many do not. The row that counts the rest takes one place."""
    shown = names if len(names) <= most else names[: most - 1]
    return shown, len(names) - len(shown)


def _mean(agent: AgentResult, metric: str, interval: bool) -> str:
    if (summary := agent.metrics.get(metric)) is None:
        return ""
    mean = f.with_interval(summary.mean, summary.low if interval else None, summary.high)
    partly = 0 < summary.scored < summary.trials
    return f"{mean} ({summary.scored:,} of {summary.trials:,})" if partly else mean


def _difference(found: Comparison | None) -> str:
    return f.with_interval(found.diff, found.low, found.high, True) if found else ""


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


def per_trial(agent: AgentResult, priced: bool) -> str:
    """In dollars, or else in tokens."""
    if (spent := spent_per_trial(agent, priced)) is None:
        return f.UNKNOWN
    rough = "about " if (agent.unpriced if priced else agent.unmetered) else ""
    return rough + (f.money(spent) if priced else f.whole(spent))
