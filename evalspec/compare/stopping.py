"""Early stopping: the order of the scenarios, how many may have started, and when to stop.

Scores are fed to the confidence sequences in that order, however the trials finish. So which
scenarios run depends on their scores alone, and a rerun makes the same calls.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from msgspec import Struct, field

from evalspec.compare.samples import mostly_unobserved
from evalspec.errors import Problem
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored
from evalspec.spec.declarations import Compare, Gate, Spec, agent_of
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


class _Side(Struct):
    """One agent's scores on one scenario."""

    values: list[float] = field(default_factory=list)
    finished: bool = False
    error: bool = False
    unobserved: bool = False


class _Race(Struct):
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
        self.admit(self._least_ahead)

    @property
    def is_over(self) -> bool:
        return self._fed == self.admitted

    @property
    def differences(self) -> dict[str, float]:
        """For each agent, its mean difference from its baseline so far."""
        seen = {race.agent: race.differences for race in self._races}
        return {agent: each.total / each.n for agent, each in seen.items() if each.n}

    def record(self, scenario_id: str, scores: Iterable[tuple[str, Scored]]) -> None:
        """Take a scenario's scores on the primary metric, each with its agent."""
        sides = self._waiting[scenario_id] = defaultdict(_Side)
        for agent, scored in scores:
            side = sides[agent]
            side.values += [] if scored.value is None else [scored.value]
            side.finished |= scored.status == "ok"
            side.error |= scored.status == "error"
            side.unobserved |= scored.excluded and "unknown" in scored.detail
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
            self.admit(self._fed + max(self._least_ahead, int(SHARE_IN_FLIGHT * self._fed)))

    def admit(self, wanted: int) -> None:
        """At least so many scenarios, in whole clusters."""
        while self.admitted < min(wanted, len(self.order)):
            self.admitted += len(self._units[self._units_admitted])
            self._units_admitted += 1


def _limits(gates: Sequence[Gate], agent: str) -> list[float]:
    own = (gate for gate in gates if gate.agent in (None, agent, agent_of(agent)))
    return [gate.not_worse_by for gate in own if gate.not_worse_by is not None]


def stopping_problems(spec: Spec, rules: Mapping[str, Rule]) -> Iterator[Problem]:
    """Why this spec cannot stop early, if it asks to."""
    if not spec.compare.stop_early or not spec.compare.agents:
        return
    primary = spec.compare.primary
    if primary is None:
        yield Problem(
            spec.place("compare"), "early stopping: there is no metric to stop on; add one"
        )
    elif rule := rules.get(primary):
        for why in _unfit(spec, rule):
            yield Problem(spec.metrics[primary].where, f"early stopping: {why}")
    for gate in spec.gates:
        if gate.corrected:
            message = "a `corrected` gate needs the whole run; run with --no-stop-early"
            yield Problem(spec.place("gates"), f"early stopping: {message}")
        elif gate.metric != primary or gate.min is not None or gate.max is not None:
            yield Problem(
                spec.place("gates"),
                f'early stopping: the gate on "{gate.metric}" could not be trusted after a '
                f"stop. Keep only `no_regression` and `not_worse_by` on the primary metric, "
                f'"{primary}", or run with --no-stop-early',
            )


def _unfit(spec: Spec, rule: Rule) -> Iterator[str]:
    other = "or name another metric as `compare.primary`"
    if rule.kind == "sql":
        yield f'"{rule.name}" is SQL, which is scored only at the end. Use a template, {other}'
    elif rule.range is None:
        yield f'"{rule.name}" needs bounds. Give it a `range`, such as `range: [0, 1]`, {other}'
    if not decisive_pairs(spec, rule):
        yield f'no agent is compared with a baseline on "{rule.name}"; run with --no-stop-early'


def decisive_pairs(spec: Spec, rule: Rule) -> list[tuple[str, str]]:
    """Each agent with its baseline, where the metric scores both."""
    base, others = spec.compare.baseline, spec.compare.agents
    pairs = [(c.label(a), c.label(base)) for c in spec.cells for a in others if a != base]
    return [] if rule.reads_baseline else [pair for pair in pairs if all(map(rule.covers, pair))]
