"""A judge's scores beside the labels on the same trials, and the estimates that these correct."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from msgspec import Struct

from evalspec.compare import samples
from evalspec.compare.scoring import Scoring
from evalspec.metrics.rules import Rule
from evalspec.stats.groups import grouped
from evalspec.stats.intervals import MAX_LOST_SHARE, Interval, Verdict, verdict
from evalspec.stats.prediction_powered import (
    MIN_LABELLED,
    Unit,
    corrected_difference,
    corrected_mean,
)
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import count

_SCORES = """
    select trial_id, agent, scenario_id, repeat, value, status = 'ok' as by_judge
    from score_history where scoring_id = $scoring and metric = $metric and value is not null
    order by agent, scenario_id, repeat
"""
_LABELS = """
    select trial_id, avg(label) filter (status = 'trial') as label from label_history
    where scoring_id = $scoring and metric = $metric and status in ('trial', 'lapsed') group by all
"""


@dataclass(frozen=True)
class CorrectedMean:
    mean: float
    low: float
    high: float
    labels: int


@dataclass(frozen=True)
class CorrectedDifference:
    diff: float
    low: float
    high: float
    labels: int  # of both agents
    verdict: Verdict


class JudgedTrial(Struct, frozen=True):
    trial_id: str
    agent: str
    scenario_id: str
    repeat: int
    value: float
    by_judge: bool  # or else the trial failed, and `on_failure` gave the value
    unit: str  # its scenario or cluster


@dataclass(frozen=True)
class Calibration:
    rule: Rule
    trials: list[JudgedTrial]
    labels: dict[str, float]  # by trial
    lapsed: frozenset[str]  # trials whose only labels were given for another output
    unit: str = "scenario"

    @property
    def bounds(self) -> tuple[float, float]:
        return self.rule.range or (0, 1)

    @cached_property
    def by_agent(self) -> dict[str, list[JudgedTrial]]:
        return grouped((trial.agent, trial) for trial in self.trials)

    def split(self, part_of: dict[str, str]) -> dict[str, "Calibration"]:
        """One for each part, given the part that each scenario is in."""
        parts = grouped((part_of[trial.scenario_id], trial) for trial in self.trials)
        return {part: replace(self, trials=trials) for part, trials in parts.items()}

    def labelled(self, *agents: str) -> list[JudgedTrial]:
        """Of these agents, or of all."""
        chosen = (t for agent in agents or self.by_agent for t in self.by_agent.get(agent, ()))
        return [trial for trial in chosen if trial.trial_id in self.labels]

    def lacking(self, agent: str) -> str | None:
        """Why the agent's mean cannot be corrected."""
        trials, labelled = self.by_agent.get(agent, []), self.labelled(agent)
        lapsed = sum(trial.trial_id in self.lapsed for trial in trials)
        # Outputs that stay the same from run to run are the easy ones, and no random sample.
        if lapsed > MAX_LOST_SHARE * (lapsed + len(labelled)):
            given = count(lapsed + len(labelled), "label")
            return f"the output has changed under {lapsed:,} of {agent}'s {given}"
        if (most := len({trial.unit for trial in trials if trial.by_judge})) < MIN_LABELLED:
            return f"{agent} was judged on {count(most, self.unit)}, and it takes {MIN_LABELLED}"
        if (have := len({trial.unit for trial in labelled})) < MIN_LABELLED:
            more = MIN_LABELLED - have
            return f"{agent} has labels on {count(have, self.unit)}, and needs {more} more"
        return None

    def judged_mean(self, agent: str) -> float:
        return fmean(unit.judged + unit.fixed for _, unit in self._units(self.by_agent[agent]))

    def mean(self, agent: str) -> CorrectedMean | None:
        if self.lacking(agent):
            return None
        found = corrected_mean(dict(self._units(self.by_agent[agent])), self.bounds)
        labels = len(self.labelled(agent))
        return CorrectedMean(found.value, found.low, found.high, labels) if found else None

    def difference(self, agent: str, baseline: str) -> CorrectedDifference | None:
        if self.lacking(agent) or self.lacking(baseline):
            return None
        sides = self.by_agent[agent], self.by_agent[baseline]
        paired = set.intersection(*({trial.scenario_id for trial in side} for side in sides))
        ours, theirs = (
            dict(self._units([t for t in side if t.scenario_id in paired])) for side in sides
        )
        if (found := corrected_difference(ours, theirs, self.bounds)) is None:
            return None
        labels = sum(trial.scenario_id in paired for trial in self.labelled(agent, baseline))
        said = verdict(Interval(found.low, found.high), 0, self.rule.better, self.rule.margin)
        return CorrectedDifference(found.value, found.low, found.high, labels, said)

    def _units(self, trials: list[JudgedTrial]) -> Iterator[tuple[str, Unit]]:
        """Weighted as the mean is: repeats within a scenario, then scenarios within a cluster."""
        repeats = Counter(trial.scenario_id for trial in trials)
        for key, group in grouped((trial.unit, trial) for trial in trials).items():
            scenarios = len({trial.scenario_id for trial in group})
            weighted = [(t, 1 / scenarios / repeats[t.scenario_id]) for t in group]
            known = [trial for trial in group if trial.trial_id in self.labels]
            unit = Unit(
                judged=sum(weight * t.value for t, weight in weighted if t.by_judge),
                share=sum(weight for t, weight in weighted if t.by_judge),
                fixed=sum(weight * t.value for t, weight in weighted if not t.by_judge),
                label=fmean(self.labels[trial.trial_id] for trial in known) if known else None,
                labelled=fmean(trial.value for trial in known) if known else 0.0,
            )
            yield key, unit


def calibrations_of(db: Connection, scoring: Scoring) -> dict[str, Calibration]:
    """A run that may stop early has none, since their intervals need a size fixed beforehand."""
    named = [] if scoring.sequential else [n for n, rule in scoring.rules.items() if rule.labels]
    return {name: calibration_of(db, scoring, name) for name in named}


def calibration_of(db: Connection, scoring: Scoring, metric: str) -> Calibration:
    samples.group(db, scoring)
    units = dict(db.execute("select distinct scenario_id, unit from scenario_groups").fetchall())
    which = {"scoring": scoring.scoring_id, "metric": metric}
    trials = [JudgedTrial(**r, unit=units[r["scenario_id"]]) for r in fetch(db, _SCORES, **which)]
    given = {row["trial_id"]: row["label"] for row in fetch(db, _LABELS, **which)}
    return Calibration(
        scoring.rules[metric],
        trials,
        {trial: label for trial, label in given.items() if label is not None},
        frozenset(trial for trial, label in given.items() if label is None),
        "cluster" if scoring.compare.cluster else "scenario",
    )
