"""A judge that disagrees with itself, or with its labels."""

import math
from collections.abc import Iterator

from evalspec.audit.evidence import After, some
from evalspec.metrics.labels import AGREEING
from evalspec.plugins import Finding, finding
from evalspec.values import count

_UNSTABLE = 0.22  # scores drawn at random differ by 0.33 of the scale; coin flips, by 0.5
_SPREAD = f"""
    select count(*) as n, count(*) filter (wide) as wide, avg(gap) / $width as gap,
      {some()} filter (wide) as trials
    from (
      select trial_id, list_max(xs) - list_min(xs) >= $width / 2 as wide,
        list_sum([list_sum([abs(a - b) for b in xs]) for a in xs]) / len(xs) / (len(xs) - 1) as gap
      from (
        select trial_id, (detail->>'$.samples[*].score')::double[] as xs
        from scores where metric = $metric and status = 'ok'
      ) where len(xs) > 1
    )
"""


@finding("judge-unstable", rank=64)
def judge_unstable(evidence: After) -> Iterator[Finding]:
    for rule in evidence.rules:
        if rule.kind != "judge" or rule.range is None:
            continue
        (row,) = evidence.query(_SPREAD, metric=rule.name, width=rule.range[1] - rule.range[0])
        if row["wide"] >= 3 and row["gap"] >= _UNSTABLE:
            yield Finding(
                f"Two verdicts of the judge of {rule.name} on one answer differ by "
                f"{row['gap']:.0%} of the scale on average, and by half of it or more on "
                f"{row['wide']:,} of {row['n']:,} trials. Its rubric is probably vague. Say what "
                "earns each score, or use a stronger judge.",
                metric=rule.name,
                trials=tuple(row["trials"]),
            )


@finding("judge-disagrees", rank=48)
def judge_disagrees(evidence: After) -> Iterator[Finding]:
    for rule in evidence.rules:
        if (found := rule.agreement) is None:
            continue
        if not found["n"]:
            yield Finding(
                f"The judge of {rule.name} was checked against none of its {found['labels']} "
                "labels. They may name scenarios or agents that this run lacks.",
                metric=rule.name,
            )
        elif found["agreeing"] < 0.7:
            yield Finding(
                f"The judge of {rule.name} is within {AGREEING:.0%} of the scale of only "
                f"{found['agreeing']:.0%} of {count(found['n'], 'known score')}. It grades "
                "something other than what you mean. Read its reasons there, and fix the rubric.",
                metric=rule.name,
                severity="warning" if _surely_poor(found["agreeing"], found["n"]) else "note",
            )


def _surely_poor(agreeing: float, n: int) -> bool:
    """Whether a judge that agrees 85% of the time would seldom do this badly."""
    return (0.85 - agreeing) / math.sqrt(0.85 * 0.15 / n) >= 2 and n >= 3
