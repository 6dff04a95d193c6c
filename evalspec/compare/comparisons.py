"""An agent against its baseline on one metric."""

from dataclasses import dataclass
from typing import Any

from evalspec.metrics.rules import Rule
from evalspec.stats.intervals import (
    Sample,
    Verdict,
    difference_interval,
    scenarios_needed,
    verdict,
)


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
    lost: int  # scenarios without a pair because of errors
    finished: Difference  # with failed trials left out
    scenarios_needed: int | None

    @property
    def pairs(self) -> int:
        return self.wins + self.ties + self.losses


def compare(row: dict[str, Any], rule: Rule, guarded: bool, primary: bool) -> Comparison:
    lost_share = row["lost"] / (row["lost"] + row["paired"] or 1)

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
    wins, losses = row["above"], row["below"]
    if rule.better == "lower":
        wins, losses = losses, wins
    return Comparison(
        **vars(counted),
        agent=row["agent"],
        baseline=row["baseline"],
        metric=rule.name,
        exploratory=not primary,
        wins=wins,
        ties=row["paired"] - wins - losses,
        losses=losses,
        lost=row["lost"],
        finished=difference(row["finished"], "_finished"),
        scenarios_needed=needed,
    )
