"""Each agent's score beside its cost, best first: the rows of a leaderboard, in any format."""

import math
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from evalspec.compare.comparisons import Comparison
from evalspec.compare.leaderboard import in_dollars, spent_per_trial
from evalspec.compare.summaries import AgentResult, Summary
from evalspec.report import figures as f
from evalspec.report.model import Report


class Standing(Struct, frozen=True):
    name: str
    agent: AgentResult
    rank: int | None
    summary: Summary | None  # of the primary metric
    comparison: Comparison | None
    is_baseline: bool
    keeps_up: bool  # ranked, and not clearly behind the first
    spent: float | None  # by a trial, in dollars or else tokens
    spent_text: str
    on_frontier: bool


class Standings(Struct, frozen=True):
    rows: list[Standing]
    in_dollars: bool

    @property
    def orders(self) -> dict[str, list[Standing]]:
        """The rows as each column sorts them. What is unknown comes last."""
        keys: dict[str, Callable[[Standing], Any]] = {
            "score": lambda row: 0,
            "agent": lambda row: row.name.lower(),
            "cost": lambda row: _or_last(row.spent),
            "latency": lambda row: _or_last(row.agent.latency_s),
            "frontier": lambda row: not row.on_frontier,
        }
        return {column: sorted(self.rows, key=key) for column, key in keys.items()}

    @property
    def cheapest_keeping_up(self) -> Standing | None:
        return next((r for r in self.orders["cost"] if r.keeps_up and r.spent is not None), None)


def _or_last(value: float | None) -> float:
    return math.inf if value is None else value


def _per_trial(agent: AgentResult, priced: bool) -> str:
    """In dollars, or else in tokens."""
    if (spent := spent_per_trial(agent, priced)) is None:
        return f.UNKNOWN
    rough = "about " if (agent.unpriced if priced else agent.unmetered) else ""
    return rough + (f.money(spent) if priced else f.whole(spent))


def standings(report: Report) -> Standings:
    results, priced = report.results, in_dollars(report.results.agents)
    places = {place.agent: place for place in results.leaderboard}
    baselines = {found.baseline for found in results.comparisons}
    rows = [
        Standing(
            name=name,
            agent=agent,
            rank=place.rank if place else None,
            summary=agent.metrics.get(report.primary),
            comparison=results.comparison(name, report.primary),
            is_baseline=name in baselines,
            keeps_up=place is not None and place.against_first not in ("worse", "invalid"),
            spent=spent_per_trial(agent, priced),
            spent_text=_per_trial(agent, priced),
            on_frontier=results.frontier is not None and name in results.frontier.agents,
        )
        for name in dict.fromkeys([*places, *results.agents])
        for agent, place in [(results.agents[name], places.get(name))]
    ]
    return Standings(rows, priced)
