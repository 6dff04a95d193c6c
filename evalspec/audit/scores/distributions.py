"""Findings from how a metric's scores are spread."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from evalspec.audit.evidence import FLAT, After, shared, some
from evalspec.audit.spending import is_cost, is_quality
from evalspec.compare.results import Slice
from evalspec.compare.summaries import Summary
from evalspec.metrics.rules import Rule
from evalspec.plugins import Finding, finding
from evalspec.values import listed, shorten

_NEAR_WORST = 0.1
_ALIVE = 0.25
_FEW_SLICES = 6
_CEILING = 20  # pairs of agent and scenario, all at the best score

_ANY_FLAT = """
    select 1 from scores where status = 'ok' group by metric, agent having min(value) = max(value)
"""
_EXTREMES = f"""
    select metric, agent, min(value) as least, max(value) as most, count(*) as n,
      count(distinct scenario_id) as scenarios, {some()} as trials
    from scores where status = 'ok' group by all order by agent
"""


@shared
def _extreme_rows(evidence: After) -> list[dict[str, Any]]:
    """None unless some agent has only one score on some metric, as both checks require."""
    return evidence.query(_EXTREMES) if evidence.query(_ANY_FLAT) else []


def _extremes(evidence: After) -> Iterator[tuple[Rule, list[dict[str, Any]]]]:
    rows = _extreme_rows(evidence)
    for rule in evidence.rules:
        own = [row for row in rows if row["metric"] == rule.name]
        # To win or lose every match, in both orders, is a result. Only a run of ties is suspect.
        is_result = rule.pairwise and any((r["least"], r["most"]) != (0.5, 0.5) for r in own)
        if own and not is_result:
            yield rule, own


def summaries_of(evidence: After, rule: Rule) -> dict[str, Summary]:
    agents = evidence.results.agents.items()
    return {name: agent.metrics[rule.name] for name, agent in agents if rule.name in agent.metrics}


@finding("constant", rank=52, explains=FLAT)
def constant(evidence: After) -> Iterator[Finding]:
    for rule, rows in _extremes(evidence):
        value, n = rows[0]["least"], sum(row["n"] for row in rows)
        if n < 3 or any((row["least"], row["most"]) != (value, value) for row in rows):
            continue
        pairs = sum(row["scenarios"] for row in rows)
        lowered = any(summary.mean != value for summary in summaries_of(evidence, rule).values())
        counts_failures = lowered and value == rule.best and "on_failure" in rule.definition
        weighty = pairs >= (_CEILING if value == rule.best else 5) and not counts_failures
        cause = (
            "The scenarios may be too easy, or the metric may accept anything."
            if value == rule.best
            else "It may read a field that is never filled, or test what never happens."
        )
        yield Finding(
            f"{rule.name} is {value:g} on all {n:,} finished trials. {cause} Read a trial, and "
            "give the metric `examples` that must score differently.",
            metric=rule.name,
            trials=tuple(rows[0]["trials"]),
            severity="warning" if weighty else "note",
        )


@finding("one-sided", rank=54)
def one_sided(evidence: After) -> Iterator[Finding]:
    for rule, rows in _extremes(evidence):
        varying = [row["agent"] for row in rows if row["least"] != row["most"]]
        if not varying:
            continue
        for row in rows:
            agent, value = row["agent"], row["least"]
            if agent in varying or row["scenarios"] < 5 or (is_cost(rule) and value):
                continue
            (others,) = evidence.query(
                "select avg((value = $value)::int) as same, avg(abs(value - $value)) as gap from "
                "scores where status = 'ok' and metric = $metric and list_contains($agents, agent)",
                value=value,
                metric=rule.name,
                agents=varying,
            )
            if (chance := others["same"] ** row["scenarios"]) > 0.1:
                continue
            # A good agent may well be always right, unless the others seldom are.
            width = rule.range[1] - rule.range[0] if rule.range else 0
            believable = chance > 0.02 or (value == rule.best and others["gap"] < width * 0.6)
            cause = (
                "it may be that good, or it may see the answers or fool the metric."
                if value == rule.best
                else "the metric may not understand their form. Only if it cannot apply to that "
                "agent at all, limit it with `agents`."
            )
            yield Finding(
                f"{rule.name} is {value:g} on all {row['n']:,} finished trials of {agent}, while "
                f"it varies for {listed(varying)}. Read a few of its outputs: {cause}",
                metric=rule.name,
                agent=agent,
                trials=tuple(row["trials"]),
                severity="note" if believable else "warning",
            )


@finding("dead-slice", rank=40)
def dead_slice(evidence: After) -> Iterator[Finding]:
    rules = [rule for rule in evidence.rules if is_quality(rule)]
    looks = max(1, len(evidence.results.slices) / _FEW_SLICES)  # among many, some are low by luck
    shown: list[list[str]] = []
    for part in evidence.results.slices:
        chances = {rule.name: looks * _chance(evidence, part, rule) for rule in rules}
        weighty = [name for name, chance in chances.items() if chance <= 0.01]
        if not (dead := weighty or [name for name, chance in chances.items() if chance <= 0.05]):
            continue
        (row,) = evidence.query(
            f"select {some()} as trials from trials join scenario_groups using (scenario_id) "
            "where field = $field and slice = $value",
            field=part.field,
            value=part.value,
        )
        if row["trials"] not in shown:  # another field may pick out the same scenarios
            shown.append(row["trials"])
            yield Finding(
                f"Every agent is near the worst {listed(dead)} where {part.field} is "
                f"{shorten(part.value, 60)}, and not elsewhere. When all fail alike, suspect the "
                "harness: a question never sent, or wrong expected values. Read what those "
                "trials were given.",
                metric=dead[0],
                also=tuple(dead[1:]),
                trials=tuple(row["trials"]),
                severity="warning" if weighty else "note",
            )


def _chance(evidence: After, part: Slice, rule: Rule) -> float:
    """Of so low a slice by luck; 1 unless every agent is near the worst here alone."""
    if rule.range is None or rule.worst is None:
        return 1.0
    worst, width = rule.worst, rule.range[1] - rule.range[0]
    whole, sides = summaries_of(evidence, rule), []
    for agent, overall in whole.items():
        here = part.agents.get(agent, {}).get(rule.name)
        if here is None or here.mean is None or overall.mean is None or overall.n <= here.n:
            return 1.0
        rest = (overall.mean * overall.n - here.mean * here.n) / (overall.n - here.n)
        low, usual = (abs(mean - worst) / width for mean in (here.mean, rest))
        if low > _NEAR_WORST or here.n < 3:
            return 1.0
        sides.append((low, min(usual, 0.99), here.n))
    # An agent that is low everywhere says nothing of the slice, and a lone other one may be weak.
    alive = [side for side in sides if side[1] > _NEAR_WORST]
    if not alive or len(alive) < min(2, len(sides)) or fmean(u for _, u, _ in alive) < _ALIVE:
        return 1.0
    # Agents fail on the same scenarios, so more than two add little evidence.
    surprises = [n * _divergence(low, usual) for low, usual, n in alive]
    return math.exp(-fmean(surprises) * min(len(alive), 2))


def _divergence(seen: float, usual: float) -> float:
    """Kullback-Leibler: n times it bounds the log-odds against so low a mean by chance."""
    return sum(p * math.log(p / q) for p, q in ((seen, usual), (1 - seen, 1 - usual)) if p)
