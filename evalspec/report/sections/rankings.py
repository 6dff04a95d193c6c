"""What a pairwise judge found: win rates, and with three or more agents, ratings."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import groupby

from evalspec.compare.comparisons import Comparison
from evalspec.compare.rankings import Ranking
from evalspec.report import figures as f
from evalspec.report.headline import decisive_comparisons, relative_price, verdict_words, warned
from evalspec.report.model import Report
from evalspec.report.section import Section, Table
from evalspec.store.schema import Connection
from evalspec.values import count, listed

AGENTS_NAMED = 5


def section(db: Connection, report: Report) -> Section:
    assert report.scoring is not None
    rankings, primary = report.results.rankings, report.scoring.compare.primary
    groups = [list(group) for _, group in groupby(rankings, lambda r: (r.metric, r.group))]
    headlines = [_ranking(report, group) for group in groups if group[0].metric == primary]
    decisive, rule = decisive_comparisons(report), report.scoring.rules.get(primary or "")
    two_sided = rule and (rule.pairwise == "baseline" or (rule.pairwise and len(decisive) == 1))
    if two_sided and not headlines and all(found.verdict != "invalid" for found in decisive):
        headlines = [_win_rate(report, found) for found in decisive]
    return Section(
        headlines=headlines if report.status == "complete" or not report.run["reason"] else [],
        tables=[_table(report, group) for group in groups],
        json={"rankings": [*map(asdict, rankings)]},
    )


def _win_rate(report: Report, found: Comparison) -> str:
    """Under `all`, each win is also the other's loss, so the difference counts it twice."""
    assert report.scoring is not None
    scale = 1 if report.scoring.rules[found.metric].pairwise == "baseline" else 0.5
    rate, low, high = (
        min(max(0.5 + scale * (diff or 0), 0), 1) for diff in (found.diff, found.low, found.high)
    )
    p = "" if found.p is None else f", {f.p_value(found.p)}"
    return (
        f"{verdict_words(report, found)}: a win rate of {rate:.1%} (95% interval {low:.1%} to "
        f"{high:.1%}{p}) over {count(found.pairs, 'scenario')}, with ties as half a win"
        f"{relative_price(report, found.agent, found.baseline)}."
    )


def _ranking(report: Report, group: list[Ranking]) -> str:
    metric, first = group[0].metric, group[0]
    places = [f"{r.rank}. {r.agent} {r.rating:.0f}" for r in group[:AGENTS_NAMED]]
    if more := len(group) - len(places):
        places.append(f"and {more:,} more")
    doubts = warned(report.doubts(metric, *(r.agent for r in group)))
    close = [r.agent for r in group[1:] if not r.behind_first]
    lead = f"over {listed(close)} is not settled" if close else "is clear"
    return (
        f"Ranking on {metric}{doubts}, by rating: {', '.join(places)}. {first.agent}'s lead {lead}."
    )


def _table(report: Report, group: list[Ranking]) -> Table:
    def rows() -> Iterator[list[str]]:
        for r in group:
            summary = report.results.agents[r.agent].metrics[r.metric]
            rate = "" if summary.mean is None else f"{summary.mean:.1%}"
            yield [str(r.rank), r.agent, f"{r.rating:.0f} [{r.low:.0f}, {r.high:.0f}]", rate]

    header = ["rank", "agent", f"rating on {group[0].metric} [95%]", "win rate"]
    return Table(header, list(rows()), frozenset([0, 2, 3]))
