"""Early stopping: the order of the scenarios, how many may have started, and when to stop.

Scores are fed to the confidence sequences in that order, however the trials finish. So which
scenarios run depends on their scores alone, and a rerun makes the same calls.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from evalspec.compare.samples import mostly_unobserved
from evalspec.metrics.rules import Rule
from evalspec.spec.declarations import Compare, Gate, agent_of
from evalspec.stats.betting import ConfidenceSequence
from evalspec.stats.intervals import MAX_LOST_SHARE
from evalspec.values import Row, to_text

LEAST_IN_FLIGHT = 16  # trials
SHARE_IN_FLIGHT = 0.1  # of the scenarios that have been fed


def shuffled_units(scenarios: Mapping[str, Row], compare: Compare) -> list[list[str]]:
    """Scenario ids, by cluster. Adding or moving a row leaves the others in the same order."""
    units = defaultdict(list)
    for key, row in scenarios.items():
        cluster = row.get(compare.cluster) if compare.cluster else None
        units[f"s{key}" if cluster in (None, "") else f"c{to_text(cluster)}"].append(key)

    def place(unit: str) -> bytes:
        return hashlib.sha256(f"{compare.seed}:{unit}".encode(errors="replace")).digest()

    return [units[unit] for unit in sorted(units, key=place)]


@dataclass
class _Side:
    """One agent's scores on one scenario."""

    values: list[float] = field(default_factory=list)
    finished: bool = False
    error: bool = False
    unobserved: bool = False


@dataclass
class _Race:
    """One agent against its baseline."""

    agent: str
    baseline: str
    limits: list[float]  # of its `not_worse_by` gates
    differences: ConfidenceSequence
    paired: int = 0
    lost: int = 0
    observed: int = 0
    unobserved: int = 0

    def feed(self, unit: list[dict[str, _Side]]) -> None:
        gaps = []
        for sides in unit:
            both = ours, theirs = sides[self.agent], sides[self.baseline]
            if ours.values and theirs.values:
                gaps.append(fmean(ours.values) - fmean(theirs.values))
            unseen = ours.unobserved or theirs.unobserved
            self.lost += any(side.error and not side.values for side in both)
            self.unobserved += unseen
            self.observed += not unseen and ours.finished and theirs.finished
        self.paired += len(gaps)
        if gaps:
            self.differences.add(fmean(gaps))

    def is_decided(self, rule: Rule) -> bool:
        seen, sign = self.differences, 1 if rule.better == "lower" else -1
        if seen.n < 2 or self.lost > MAX_LOST_SHARE * (self.lost + self.paired):
            return False
        if mostly_unobserved(self.unobserved, self.observed):
            return False
        gates = (seen.above(sign * limit) or seen.below(sign * limit) for limit in self.limits)
        return seen.settled(rule.margin) and all(gates)


class EarlyStopping:
    """The first `admitted` scenarios of `order` may start. It is over when all of those are scored.

    A decision admits no more. Those in flight still count, and if they undo it the run goes on.
    """

    def __init__(
        self,
        units: list[list[str]],
        rule: Rule,
        pairs: Iterable[tuple[str, str]],
        gates: Sequence[Gate] = (),
        trials_each: int = 2,
    ) -> None:
        assert rule.range is not None
        self.order = [key for unit in units for key in unit]
        self.admitted = 0
        self._units, self._rule = units, rule
        reach = rule.range[1] - rule.range[0]
        self._races = [
            _Race(agent, baseline, _limits(gates, agent), ConfidenceSequence(reach))
            for agent, baseline in pairs
        ]
        self._least_ahead = max(2, math.ceil(LEAST_IN_FLIGHT / trials_each))  # scenarios
        self._waiting: dict[str, dict[str, _Side]] = {}  # scored, but not yet their turn
        self._units_fed = self._units_admitted = self._fed = 0
        self._admit()

    @property
    def is_over(self) -> bool:
        return self._fed == self.admitted

    @property
    def differences(self) -> dict[str, float]:
        """For each agent, its mean difference from its baseline so far."""
        seen = {race.agent: race.differences for race in self._races}
        return {agent: each.total / each.n for agent, each in seen.items() if each.n}

    def record(self, scenario_id: str, scores: Iterable[Mapping[str, Any]]) -> None:
        """Take a scenario's rows for `score_history`."""
        sides = self._waiting[scenario_id] = defaultdict(_Side)
        for row in (row for row in scores if row["metric"] == self._rule.name):
            side, status, detail = sides[row["agent"]], row["status"], row.get("detail")
            side.values += [] if row["value"] is None else [row["value"]]
            side.finished |= status == "ok"
            side.error |= status == "error"
            unknown = isinstance(detail, dict) and "unknown" in detail
            side.unobserved |= status == "not_applicable" and unknown
        while not self.is_over and self._next_is_scored():
            self._feed_next()

    def _next_is_scored(self) -> bool:
        return all(key in self._waiting for key in reversed(self._units[self._units_fed]))

    def _feed_next(self) -> None:
        unit = [self._waiting.pop(key) for key in self._units[self._units_fed]]
        self._units_fed, self._fed = self._units_fed + 1, self._fed + len(unit)
        for race in self._races:
            race.feed(unit)
        if not all(race.is_decided(self._rule) for race in self._races):
            self._admit()

    def _admit(self) -> None:
        wanted = self._fed + max(self._least_ahead, int(SHARE_IN_FLIGHT * self._fed))
        while self.admitted < min(wanted, len(self.order)):
            self.admitted += len(self._units[self._units_admitted])
            self._units_admitted += 1


def _limits(gates: Sequence[Gate], agent: str) -> list[float]:
    own = (gate for gate in gates if gate.agent in (None, agent, agent_of(agent)))
    return [gate.not_worse_by for gate in own if gate.not_worse_by is not None]
