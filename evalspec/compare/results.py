"""Everything that one scoring of a run comes to."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from evalspec.compare import samples
from evalspec.compare.calibration import Calibration, calibrations_of
from evalspec.compare.comparisons import Comparison, compare
from evalspec.compare.leaderboard import Frontier, Place, frontier, leaderboard
from evalspec.compare.rankings import Ranking, rankings_of
from evalspec.compare.scoring import Scoring
from evalspec.compare.summaries import AgentResult, Summary, reliability, summarise, totals
from evalspec.store.schema import Connection


@dataclass(frozen=True)
class Slice:
    field: str
    value: str
    agents: dict[str, dict[str, Summary]]  # by agent, then by metric
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Results:
    agents: dict[str, AgentResult]
    comparisons: list[Comparison] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)
    frontier: Frontier | None = None
    leaderboard: list[Place] = field(default_factory=list)
    rankings: list[Ranking] = field(default_factory=list)  # by pairwise judges
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # of judges with labels

    @property
    def is_whole(self) -> bool:
        """Whether no trial or score is an error."""
        agents = self.agents.values()
        return not any(a.errors or any(m.errors for m in a.metrics.values()) for a in agents)

    def comparison(self, agent: str, metric: str) -> Comparison | None:
        return next((c for c in self.comparisons if (c.agent, c.metric) == (agent, metric)), None)

    def ratios(self, agent: str, baseline: str) -> dict[str, float | None]:
        """What a trial of the agent takes, as a multiple of one of the baseline."""
        sizes = {"token": "tokens_per_trial", "cost": "cost_per_trial", "latency": "latency_s"}
        found = {}
        for name, key in sizes.items():
            ours, theirs = (getattr(self.agents[side], key) for side in (agent, baseline))
            found[f"{name}_ratio"] = ours / theirs if ours is not None and theirs else None
        return found


def results_of(db: Connection, scoring: Scoring) -> Results:
    samples.gather(db, scoring)
    repeated = reliability(db, scoring)
    slices = {samples.WHOLE: Slice(*samples.WHOLE, {}, [])}
    for row in _in_order(samples.of_agents(db), scoring):
        key, rule = (row["field"], row["slice"]), scoring.rules[row["metric"]]
        part = slices.setdefault(key, Slice(*key, {}, []))
        extra = repeated.get((rule.name, row["agent"]), {}) if key == samples.WHOLE else {}
        if _applies(scoring, rule.name, row["agent"]):
            summary = summarise(row, rule, scoring.compare, **extra)
            part.agents.setdefault(row["agent"], {})[rule.name] = summary
    if scoring.sequential:
        samples.keep_unbroken_start(db, scoring)
    for row in _in_order(samples.of_pairs(db, scoring.pairs, itemised=scoring.sequential), scoring):
        key, rule = (row["field"], row["slice"]), scoring.rules[row["metric"]]
        if all(_applies(scoring, rule.name, row[side]) for side in ("agent", "baseline")):
            decides = rule.name == scoring.compare.primary and key == samples.WHOLE
            slices[key].comparisons.append(compare(row, rule, scoring.compare, decides))
    labelled = calibrations_of(db, scoring)
    for found in labelled.values():
        for name in ("", *dict.fromkeys(scoring.compare.slices)):
            members = "select scenario_id, slice from scenario_groups where field = ?"
            for value, own in found.split(dict(db.execute(members, [name]).fetchall())).items():
                _correct(slices[name, value], own)
    whole, spent = slices.pop(samples.WHOLE), totals(db, scoring.run_id)
    agents = {
        name: replace(spent.get(name, AgentResult()), metrics=whole.agents.get(name, {}))
        for name in scoring.baselines
    }
    return Results(
        agents,
        whole.comparisons,
        list(slices.values()),
        frontier(agents, scoring),
        leaderboard(db, agents, scoring),
        rankings_of(db, scoring),
        labelled,
    )


def _correct(part: Slice, found: Calibration) -> None:
    """Put the figures that labels correct beside a judge's own."""
    metric = found.rule.name
    for agent, summaries in part.agents.items():
        if metric in summaries:
            summaries[metric] = replace(summaries[metric], corrected=found.mean(agent))
    for number, given in enumerate(part.comparisons):
        if given.metric == metric and given.verdict != "invalid":
            corrected = found.difference(given.agent, given.baseline)
            part.comparisons[number] = replace(given, corrected=corrected)


def _applies(scoring: Scoring, metric: str, agent: str) -> bool:
    rule = scoring.rules[metric]
    return rule.covers(agent) and not (rule.reads_baseline and scoring.baselines[agent] == agent)


def _in_order(rows: list[dict[str, Any]], scoring: Scoring) -> list[dict[str, Any]]:
    metrics = {name: n for n, name in enumerate(scoring.rules)}
    metrics[scoring.compare.primary or ""] = -1
    agents = {name: n for n, name in enumerate(scoring.baselines)}
    fields = ["", *scoring.compare.slices]

    def place(row: dict[str, Any]) -> tuple[Any, ...]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), row["slice"])  # 2 before 10
        return fields.index(row["field"]), padded, metrics[row["metric"]], agents[row["agent"]]

    return sorted(rows, key=place)
