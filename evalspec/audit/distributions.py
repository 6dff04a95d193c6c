"""Findings from how a metric's scores are spread."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from evalspec.audit.evidence import After, listed, some
from evalspec.compare.results import Slice
from evalspec.metrics.rules import Rule
from evalspec.plugins import Finding, finding
from evalspec.values import count, shorten

_NEAR_WORST = 0.1
_SURPRISING = math.log(100)

_EXTREMES = f"""
    select metric, agent, min(value) as least, max(value) as most, count(*) as n,
      count(distinct scenario_id) as scenarios, {some()} as trials
    from scores where status = 'ok' group by all order by agent
"""


def _extremes(evidence: After) -> Iterator[tuple[Rule, list[dict[str, Any]]]]:
    rows = evidence.query(_EXTREMES)
    for rule in evidence.rules:
        if own := [row for row in rows if row["metric"] == rule.name]:
            yield rule, own


@finding("constant")
def constant(evidence: After) -> Iterator[Finding]:
    for rule, rows in _extremes(evidence):
        value, n = rows[0]["least"], sum(row["n"] for row in rows)
        if n < 3 or any((row["least"], row["most"]) != (value, value) for row in rows):
            continue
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
            severity="warning" if n >= (10 if value == rule.best else 5) else "note",
        )


@finding("one-sided")
def one_sided(evidence: After) -> Iterator[Finding]:
    for rule, rows in _extremes(evidence):
        varying = [row["agent"] for row in rows if row["least"] != row["most"]]
        for row in rows if varying else ():
            agent, value = row["agent"], row["least"]
            if agent in varying or row["scenarios"] < 8 or (rule.is_cost and value):
                continue
            # A good agent may well be always right, unless the others seldom are.
            means = [evidence.results.agents[a].metrics[rule.name].mean or 0 for a in varying]
            width = rule.range[1] - rule.range[0] if rule.range else 0
            believable = value == rule.best and min(abs(m - value) for m in means) < width * 0.6
            yield Finding(
                f"{rule.name} is {value:g} on all {row['n']:,} finished trials of {agent}, while "
                f"it varies for {listed(varying)}. If {agent} has no way to score otherwise, the "
                "comparison is empty: limit the metric with `agents`.",
                metric=rule.name,
                agent=agent,
                trials=tuple(row["trials"]),
                severity="note" if believable else "warning",
            )


@finding("dead-slice")
def dead_slice(evidence: After) -> Iterator[Finding]:
    for part in evidence.results.slices:
        dead = [rule for rule in evidence.rules if rule.is_quality and _dead(evidence, part, rule)]
        if dead:
            (row,) = evidence.query(
                f"select {some()} as trials from trials join scenario_groups using (scenario_id) "
                "where field = $field and slice = $value",
                field=part.field,
                value=part.value,
            )
            yield Finding(
                f"Every agent is near the worst {listed(rule.name for rule in dead)} where "
                f"{part.field} is {shorten(part.value, 60)}, and not elsewhere. When all fail "
                "alike, suspect the harness: a question never sent, or wrong expected values. "
                "Read what those trials were given.",
                metric=dead[0].name,
                also=tuple(rule.name for rule in dead[1:]),
                trials=tuple(row["trials"]),
            )


def _dead(evidence: After, part: Slice, rule: Rule) -> bool:
    def shares(of: Slice) -> list[tuple[float, int]]:
        """Each agent's distance from the worst score, as a share of the range, and its n."""
        found = (metrics.get(rule.name) for metrics in of.agents.values())
        return [(abs(s.mean - worst) / width, s.n) for s in found if s and s.mean is not None]

    if rule.range is None or rule.worst is None:
        return False
    worst, width = rule.worst, rule.range[1] - rule.range[0]
    others = [s for s in evidence.results.slices if s.field == part.field and s is not part]
    here = shares(part)
    if not here or max(share for share, _ in here) > _NEAR_WORST or min(n for _, n in here) < 3:
        return False
    if not (elsewhere := [pair for other in others for pair in shares(other)]):
        return False
    low, usual = (fmean([s for s, _ in side], [n for _, n in side]) for side in (here, elsewhere))
    # Agents fail on the same scenarios, so more than two add little evidence.
    observations = max(n for _, n in here) * min(len(here), 2)
    return usual >= 0.25 and observations * _divergence(low, min(usual, 0.99)) >= _SURPRISING


def _divergence(seen: float, usual: float) -> float:
    """Kullback-Leibler: n times it bounds the log-odds against so low a mean by chance."""
    return sum(p * math.log(p / q) for p, q in ((seen, usual), (1 - seen, 1 - usual)) if p)


@finding("unscored")
def unscored(evidence: After) -> Iterator[Finding]:
    rows = evidence.query(
        f"""
        select metric, count(*) as n, count(value) as scored,
          count(*) filter (s.status = 'error') as errors,
          count(*) filter (s.status = 'not_applicable' and (detail->>'excluded') is null) as blank,
          min(detail->>'error') filter (s.status = 'error') as error,
          {some()} filter (s.status = 'error') as broken,
          {some()} filter (value is null) as unscored
        from scores as s semi join (from trials where status = 'ok') using (trial_id) group by all
        """
    )
    for row in rows:
        name, applicable = row["metric"], row["scored"] + row["blank"] + row["errors"]
        if row["errors"]:
            yield Finding(
                f"{name} could not score {row['errors']:,} of {count(applicable, 'finished trial')}"
                f": {shorten(row['error'], 200).rstrip('.')}. Its mean leaves them out. Mend the "
                "cause, then `rescore`.",
                metric=name,
                trials=tuple(row["broken"]),
            )
        elif not row["scored"] or (applicable >= 5 and row["blank"] > applicable / 2):
            yield Finding(
                f"{name} gave a score on only {row['scored']:,} of "
                f"{count(applicable or row['n'], 'finished trial')}; on the rest it is not "
                "applicable. Its mean may not be typical. Check what it reads, or say with `when` "
                "where it applies.",
                metric=name,
                trials=tuple(row["unscored"]),
            )
