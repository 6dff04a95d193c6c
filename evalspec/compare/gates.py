"""Conditions for CI. A gate passes only on evidence, so missing data fails it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from evalspec.compare.comparisons import Comparison
from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring
from evalspec.compare.signs import reads
from evalspec.metrics.rules import Rule
from evalspec.spec.declarations import Gate, agent_of
from evalspec.values import count

_UNSEEN = "what the metric reads could not be observed"


@dataclass(frozen=True)
class GateResult:
    metric: str
    agent: str
    condition: str
    limit: float | None  # None for `no_regression`
    passed: bool
    reason: str


def check_gates(scoring: Scoring, results: Results) -> Iterator[GateResult]:
    for gate in scoring.gates:
        check = _check_corrected if gate.corrected else _check
        for agent in _agents_of(gate, scoring):
            for condition, limit in gate.conditions.items():
                if lacking := _missing(scoring, results, gate.metric, agent):
                    passed, reason = False, lacking
                else:
                    passed, reason = check(scoring, results, gate.metric, agent, condition, limit)
                yield GateResult(gate.metric, agent, condition, limit, passed, reason)


def _agents_of(gate: Gate, scoring: Scoring) -> list[str]:
    if gate.agent is not None:
        named = [a for a in scoring.baselines if gate.agent in (a, agent_of(a))]
        return named or [gate.agent]
    challengers = [agent for agent, _ in scoring.pairs] or list(scoring.baselines)
    covers = scoring.rules[gate.metric].covers
    return [*filter(covers, challengers)] or [*filter(covers, scoring.baselines)] or challengers


def _check(
    scoring: Scoring, results: Results, metric: str, agent: str, condition: str, limit: float | None
) -> tuple[bool, str]:
    if limit is None or condition == "not_worse_by":
        baseline = scoring.baselines[agent]
        if baseline == agent:
            return False, f"this run has no baseline for {agent} but itself"
        if lacking := _missing(scoring, results, metric, baseline):
            return False, lacking
        found = results.comparison(agent, metric)
        if found is None or found.low is None:
            return False, "there are too few pairs with the baseline for an interval"
        rule = scoring.rules[metric]
        return _no_regression(found, rule) if limit is None else _not_worse(found, rule, limit)
    summary = results.agents[agent].metrics[metric]
    mean = round(summary.mean or 0.0, 12)
    passed = mean >= limit if condition == "min" else mean <= limit
    reason = f"the mean is {mean:,.6g}"
    if summary.not_applicable:
        reason += f", with {summary.not_applicable:,} of {summary.trials:,} trials not applicable"
    return passed, reason


def _check_corrected(
    scoring: Scoring, results: Results, metric: str, agent: str, condition: str, limit: float | None
) -> tuple[bool, str]:
    """The same check, with the figures that labels correct in place of the judge's."""
    labelled, own = results.calibrations.get(metric), results.agents[agent]
    found, summary = results.comparison(agent, metric), own.metrics[metric]
    if condition in ("min", "max") and summary.corrected:
        metrics = {metric: replace(summary, mean=summary.corrected.mean)}
        results = replace(results, agents={agent: replace(own, metrics=metrics)})
    elif condition not in ("min", "max") and found and (gap := found.corrected):
        found = replace(found, diff=gap.diff, low=gap.low, high=gap.high, verdict=gap.verdict)
        results = replace(results, comparisons=[found])
    else:
        why = labelled and (labelled.lacking(agent) or labelled.lacking(scoring.baselines[agent]))
        return False, f"there is no corrected figure{f': {why}' if why else ''}"
    passed, reason = _check(scoring, results, metric, agent, condition, limit)
    return passed, f"corrected by labels, {reason.replace('add scenarios', 'add labels')}"


def _loss(low: float | None, high: float | None, rule: Rule) -> tuple[float, float]:
    """The least and the greatest loss that this interval of a difference allows."""
    assert low is not None and high is not None
    return (low, high) if rule.better == "lower" else (-high, -low)


def _no_regression(found: Comparison, rule: Rule) -> tuple[bool, str]:
    least, most = _loss(found.low, found.high, rule)
    if found.verdict == "invalid":
        return False, "there is no verdict"
    if found.verdict == "worse":
        return False, f"it is worse than {found.baseline}, by {least:,.3g} to {most:,.3g}"
    if most <= 0:
        return True, "any loss is ruled out"
    return True, f"the verdict is {found.verdict}; a loss of up to {most:,.3g} is not ruled out"


def _not_worse(found: Comparison, rule: Rule, limit: float) -> tuple[bool, str]:
    least, most = _loss(found.low, found.high, rule)
    if most <= limit:
        return True, "any loss is ruled out" if most <= 0 else f"the loss is {most:,.3g} at most"
    if least > 0:
        return False, f"it is worse than {found.baseline}, by {least:,.3g} to {most:,.3g}"
    seen, _ = _loss(found.diff, found.diff, rule)
    advice = f"the loss seen is {seen:,.3g}" if seen >= limit and seen > 0 else "add scenarios"
    return False, f"{count(found.n, 'pair')} cannot rule out a loss of {most:,.3g}; {advice}"


def _missing(scoring: Scoring, results: Results, metric: str, agent: str) -> str | None:
    summary = results.agents[agent].metrics.get(metric) if agent in results.agents else None
    if summary is None or summary.mean is None:
        return f"{agent} has no scores" + (f": {_UNSEEN}" if summary and summary.unobserved else "")
    if summary.errors:
        return f"{summary.errors} of {agent}'s {summary.trials} scores are missing through errors"
    if summary.skipped and scoring.rules[metric].definition.get("on_failure") != "skip":
        return (
            f"{agent} has {count(summary.skipped, 'failed trial')} with no score; set `on_failure`"
        )
    if summary.not_applicable:  # which is what a metric makes of unknown spending
        spent = results.agents[agent]
        for column, unknown in (("tokens", spent.unmetered), ("cost_usd", spent.unpriced)):
            if unknown and reads(scoring.rules[metric], column):
                return f"{unknown:,} of {agent}'s {spent.trials:,} trials have unknown {column}"
    if summary.unobserved:
        return f"on {summary.unobserved:,} of {agent}'s {summary.trials:,} trials, {_UNSEEN}"
    return None
