"""What a pairwise judge found: win rates, and with three or more agents, ratings."""

from dataclasses import asdict
from itertools import groupby

from evalspec.compare.comparisons import Comparison
from evalspec.compare.rankings import Ranking
from evalspec.report import figures as f
from evalspec.report.headline import lead_over, ranks_first, relative_price, verdict_words
from evalspec.report.model import Report
from evalspec.report.section import Section, Table
from evalspec.store.schema import Connection
from evalspec.values import count, listed


def section(db: Connection, report: Report) -> Section:
    rankings = report.results.rankings
    groups = [list(group) for _, group in groupby(rankings, lambda r: (r.metric, r.group))]
    return Section(
        headlines=_headlines(report, groups),
        tables=[_table(report, group) for group in groups],
        json={"rankings": [*map(asdict, rankings)]},
    )


def _headlines(report: Report, groups: list[list[Ranking]]) -> list[str]:
    """None where the usual ones, which say why there is no verdict, are the better answer."""
    assert report.scoring is not None
    decisive, rule = report.decisive, report.rules.get(report.primary)
    if not (rule and rule.pairwise) or any(found.verdict == "invalid" for found in decisive):
        return []
    ranked = [_ranking(report, group) for group in groups if group[0].metric == rule.name]
    if ranked and not report.scoring.compare.stop_early:  # which ratings do not allow for
        return ranked
    head_to_head = rule.pairwise == "baseline" or len(decisive) == 1
    return [_win_rate(report, found) for found in decisive if head_to_head]


def _win_rate(report: Report, found: Comparison) -> str:
    """Under `all`, each win is also the other's loss, so the difference counts it twice."""
    scale = 1 if report.rules[found.metric].pairwise == "baseline" else 0.5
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
    first, tied = group[0], [r.agent for r in group if r.rank == 1]
    said = (
        f"{ranks_first(report, tied, len(group), [r.agent for r in group])}, with a rating of "
        f"{first.rating:.0f} (95% interval {first.low:.0f} to {first.high:.0f})"
    )
    if not (rest := group[len(tied) :]):
        return f"{said}."
    said += f", ahead of {listed(f'{r.agent} ({r.rating:.0f})' for r in rest)}."
    return f"{said} {lead_over([r.agent for r in rest if not r.behind_first])}"


def _table(report: Report, group: list[Ranking]) -> Table:
    assert report.scoring is not None
    against_one = report.rules[group[0].metric].pairwise == "baseline"
    fixed = report.scoring.baselines.values() if against_one else ()  # at ½, which is no win rate

    rows = []
    for r in group:
        summary = report.results.agents[r.agent].metrics[r.metric]
        rate = "" if summary.mean is None or r.agent in fixed else f"{summary.mean:.1%}"
        rows.append([str(r.rank), r.agent, f"{r.rating:.0f} [{r.low:.0f}, {r.high:.0f}]", rate])
    header = ["rank", "agent", f"rating on {group[0].metric} [95%]", "win rate"]
    return Table(header, rows, frozenset([0, 2, 3]), "Ratings from pairwise matches")
