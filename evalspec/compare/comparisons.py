"""An agent against its baseline on one metric."""

from dataclasses import dataclass
from typing import Any

from evalspec.compare.calibration import CorrectedDifference
from evalspec.compare.samples import mostly_unobserved
from evalspec.compare.signs import is_free
from evalspec.metrics.rules import Rule
from evalspec.spec.declarations import Compare
from evalspec.stats.betting import ConfidenceSequence
from evalspec.stats.intervals import (
    Interval,
    Sample,
    Verdict,
    difference_interval,
    least_size,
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
    corrected: CorrectedDifference | None = None  # by a judge's labels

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
        if interval and (sequence := _sequence(row[f"each{ending}"], rule)):
            interval = Interval(*sequence.interval())
        return Difference(
            n=sample.n if sample else 0,
            mean=row[f"mean{ending}"],
            baseline_mean=row[f"baseline_mean{ending}"],
            diff=sample.mean if sample else None,
            low=interval.low if interval else None,
            high=interval.high if interval else None,
            p=interval.p if interval and not settings.stop_early else None,
            verdict=verdict(interval, lost_share, rule.better, rule.margin),
        )

    counted = difference(row["counted"])
    open_question = counted.verdict == "inconclusive" and not row["field"]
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
        sign_p=sign_p(*signs) if counted.n and lost_share < 1 and not settings.stop_early else None,
        sign_wins=signs[0],
        sign_losses=signs[1],
        unobserved=row["unobserved"],
        lost=row["lost"],
        finished=difference(row["finished"], "_finished"),
        scenarios_needed=_needed(row, rule, guarded) if open_question else None,
    )


def _sequence(differences: list[float] | None, rule: Rule) -> ConfidenceSequence | None:
    if not differences or rule.range is None:
        return None
    return ConfidenceSequence(rule.range[1] - rule.range[0], differences)


def _needed(row: dict[str, Any], rule: Rule, guarded: bool) -> int | None:
    sample = row["counted"]
    if sequence := _sequence(row["each"], rule):
        units = least_size(sample.n, lambda n: sequence.settled(rule.margin, n / sample.n))
    else:
        units = scenarios_needed(sample, rule.range, rule.margin, guarded)
    return round(units * row["paired"] / sample.n) if units else None  # from clusters to scenarios
