"""Conditions for CI. A gate passes only on evidence, so missing data fails it."""

from collections.abc import Iterator
from dataclasses import dataclass

from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring
from evalspec.spec.declarations import Gate
from evalspec.values import count


@dataclass(frozen=True)
class GateResult:
    metric: str
    agent: str
    condition: str
    limit: float
    passed: bool
    reason: str


def check_gates(scoring: Scoring, results: Results) -> Iterator[GateResult]:
    for gate in scoring.gates:
        for agent in _agents(gate, scoring):
            for condition in ("min", "max", "not_worse_by"):
                if (limit := getattr(gate, condition)) is not None:
                    passed, reason = _check(scoring, results, gate.metric, agent, condition, limit)
                    yield GateResult(gate.metric, agent, condition, limit, passed, reason)


def _agents(gate: Gate, scoring: Scoring) -> list[str]:
    if gate.agent is None:
        return [agent for agent, _ in scoring.pairs] or list(scoring.baselines)
    named = [a for a in scoring.baselines if gate.agent in (a, a.partition("[")[0])]
    return named or [gate.agent]


def _check(
    scoring: Scoring, results: Results, metric: str, agent: str, condition: str, limit: float
) -> tuple[bool, str]:
    paired = condition == "not_worse_by" and agent in scoring.baselines
    for side in (agent, scoring.baselines[agent]) if paired else (agent,):
        if lacking := _missing(scoring, results, metric, side):
            return False, lacking
    if not paired:
        mean = results.agents[agent].metrics[metric].mean or 0.0
        rounded = round(mean, 12)
        return (
            rounded >= limit if condition == "min" else rounded <= limit,
            f"the mean is {mean:.4g}",
        )
    found = results.comparison(agent, metric)
    if found is None or found.low is None or found.high is None or found.verdict == "invalid":
        return False, "there are too few pairs with the baseline for an interval"
    lower_is_better = scoring.rules[metric].better == "lower"
    most, least = (found.high, found.low) if lower_is_better else (-found.low, -found.high)
    if most <= limit:
        return True, f"a loss of more than {max(most, 0):.3g} is ruled out"
    if least > 0:
        return False, f"it is worse than {found.baseline}, by {least:.3g} to {most:.3g}"
    return False, f"{count(found.n, 'pair')} cannot rule out a loss of {most:.3g}; add scenarios"


def _missing(scoring: Scoring, results: Results, metric: str, agent: str) -> str | None:
    summary = results.agents[agent].metrics.get(metric) if agent in results.agents else None
    if summary is None or summary.mean is None:
        return f"{agent} has no scores"
    if summary.errors:
        return f"{summary.errors} of {agent}'s {summary.trials} scores are missing through errors"
    if summary.skipped and scoring.rules[metric].definition.get("on_failure") != "skip":
        return (
            f"{agent} has {count(summary.skipped, 'failed trial')} with no score; set `on_failure`"
        )
    return None
