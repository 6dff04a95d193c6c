"""Agents in order of their mean on the primary metric, and which of them are worth their cost."""

from dataclasses import dataclass

from evalspec.compare import samples
from evalspec.compare.comparisons import compare
from evalspec.compare.scoring import Scoring
from evalspec.compare.summaries import AgentResult
from evalspec.stats.intervals import Verdict
from evalspec.store.schema import Connection


@dataclass(frozen=True)
class Place:
    agent: str
    rank: int  # equal means share one
    mean: float
    against_first: Verdict | None  # paired, and exploratory


@dataclass(frozen=True)
class Frontier:
    """The agents that no other beats on both the primary metric and `cost`."""

    cost: str  # cost_per_trial, or tokens_per_trial where most agents have no price
    agents: list[str]
    unplaced: list[str]  # for want of a score or a cost
    estimated: list[str]  # placed by the trials whose cost is known, which are not all


def _losses(agents: dict[str, AgentResult], scoring: Scoring) -> dict[str, float]:
    """Each mean that can be set against the others, signed so that less is better."""
    rule = scoring.rules.get(scoring.compare.primary or "")
    if rule is None or rule.better == "neither":
        return {}
    sign = 1 if rule.better == "lower" else -1
    return {
        name: round(sign * summary.mean, 12)
        for name, agent in agents.items()
        if (summary := agent.metrics.get(rule.name)) and summary.mean is not None
        if not samples.mostly_unobserved(summary.unobserved, summary.scored - summary.failed)
    }


def leaderboard(db: Connection, agents: dict[str, AgentResult], scoring: Scoring) -> list[Place]:
    """Empty where one comparison already says it all."""
    losses = _losses(agents, scoring)
    if len(losses) < 2 or len(agents) == 2 == len(scoring.pairs) + 1:
        return []
    rule = scoring.rules[scoring.compare.primary or ""]
    first, *rest = ordered = sorted(losses, key=losses.__getitem__)
    pairs = [(name, first) for name in rest]
    verdicts = {
        row["agent"]: compare(row, rule, scoring.compare, primary=False).verdict
        for row in samples.of_pairs(db, pairs, rule.name, scoring.sequential)
        if not row["field"]
    }
    values = [losses[name] for name in ordered]
    means = (agents[name].metrics[rule.name].mean or 0.0 for name in ordered)
    return [
        Place(name, values.index(losses[name]) + 1, mean, verdicts.get(name))
        for name, mean in zip(ordered, means, strict=True)
    ]


def in_dollars(agents: dict[str, AgentResult]) -> bool:
    """Tokens stand in for cost only where most agents have no price, or all are free."""
    known = [a.cost_per_trial for a in agents.values() if a.cost_per_trial is not None]
    return any(known) and 2 * len(known) >= len(agents)


def spent_per_trial(agent: AgentResult, priced: bool) -> float | None:
    """In dollars or else tokens. A zero that only stands for unreported usage is unknown."""
    spent = agent.cost_per_trial if priced else agent.tokens_per_trial
    gaps = agent.unpriced if priced else agent.unmetered
    return None if spent == 0 and (gaps or agent.tokens == 0 < agent.unmetered) else spent


def frontier(agents: dict[str, AgentResult], scoring: Scoring) -> Frontier | None:
    losses = _losses(agents, scoring)
    priced = in_dollars(agents)
    cost = "cost_per_trial" if priced else "tokens_per_trial"
    points, estimated = {}, []
    for name, loss in losses.items():
        agent = agents[name]
        if (spent := spent_per_trial(agent, priced)) is not None:
            points[name] = (round(spent, 12), loss)
            estimated += [name] if (agent.unpriced if priced else agent.unmetered) else []

    def beaten(point: tuple[float, float]) -> bool:
        return any(o != point and o[0] <= point[0] and o[1] <= point[1] for o in points.values())

    lacks_only_price = any(agents[name].tokens for name in losses if name not in points)
    if len(points) < (1 if lacks_only_price else 2):
        return None
    best = [name for name, point in points.items() if not beaten(point)]
    return Frontier(cost, best, [name for name in agents if name not in points], estimated)
