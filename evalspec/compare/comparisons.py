"""An agent against its baseline on one metric."""

from dataclasses import dataclass
from typing import Any

from evalspec.compare.samples import mostly_unobserved
from evalspec.compare.signs import is_free
from evalspec.metrics.rules import Rule
from evalspec.spec.declarations import Compare
from evalspec.stats.intervals import (
    Sample,
    Verdict,
    difference_interval,
    scenarios_needed,
    verdict,
)
from evalspec.stats.sign import sign_p


@dataclass(frozen=True, kw_only=True)
class Difference:
    n: int
    mean: float | None  # this and the baseline's are over the pairs alone
    baseline_mean: float | None
    diff: float | None
    low: float | None
    high: float | None
    p: float | None
    verdict: Verdict


@dataclass(frozen=True, kw_only=True)
class Comparison(Difference):
    agent: str
    baseline: str
    metric: str
    exploratory: bool
    wins: int  # scenarios; under `better: neither`, those where the agent is higher
    ties: int
    losses: int
    sign_p: float | None  # of the two counts below
    sign_wins: int  # of clusters, where set
    sign_losses: int
    unobserved: int  # scenarios on which what the metric reads could not be seen
    lost: int  # scenarios without a pair because of errors
    finished: Difference  # with failed trials left out
    scenarios_needed: int | None

    @property
    def pairs(self) -> int:
        return self.wins + self.ties + self.losses


def compare(row: dict[str, Any], rule: Rule, settings: Compare, primary: bool) -> Comparison:
    free = row["counted"] and is_free(rule, row["counted"])
    guarded = settings.interval == "guarded" and not free
    lost_share = row["lost"] / (row["lost"] + row["paired"] or 1)
    if mostly_unobserved(row["unobserved"], row["observed"]):
        lost_share = 1

    def difference(sample: Sample | None, ending: str = "") -> Difference:
        interval = difference_interval(sample, rule.range, guarded) if sample else None
        return Difference(
            n=sample.n if sample else 0,
            mean=row[f"mean{ending}"],
            baseline_mean=row[f"baseline_mean{ending}"],
            diff=sample.mean if sample else None,
            low=interval.low if interval else None,
            high=interval.high if interval else None,
            p=interval.p if interval else None,
            verdict=verdict(interval, lost_share, rule.better, rule.margin),
        )

    counted, needed = difference(row["counted"]), None
    if counted.verdict == "inconclusive" and not row["field"]:
        needed = scenarios_needed(row["counted"], rule.range, rule.margin, guarded)
    if needed:
        needed = round(needed * row["paired"] / counted.n)  # from clusters to scenarios
    up, down = ("below", "above") if rule.better == "lower" else ("above", "below")
    wins, losses, signs = row[up], row[down], (row[f"units_{up}"], row[f"units_{down}"])
    return Comparison(
        **vars(counted),
        agent=row["agent"],
        baseline=row["baseline"],
        metric=rule.name,
        exploratory=not primary,
        wins=wins,
        ties=row["paired"] - wins - losses,
        losses=losses,
        sign_p=sign_p(*signs) if counted.n and lost_share < 1 else None,
        sign_wins=signs[0],
        sign_losses=signs[1],
        unobserved=row["unobserved"],
        lost=row["lost"],
        finished=difference(row["finished"], "_finished"),
        scenarios_needed=needed,
    )
