"""Outputs that score as well against another scenario's expected value."""

from collections.abc import Iterator
from statistics import median_high

from evalspec.audit.evidence import After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.plugins import Finding, finding
from evalspec.values import digest, listed

_TRIED = 60  # trials of each agent
_KEPT = 0.85  # of its score
_MOST = 0.8  # of the outputs


@finding("ignores-scenario", rank=42, explains=["constant", "lenient-metric"])
def ignores_scenario(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        flow = evidence.flow.metrics[on.name]
        fields = sorted(flow.expected | (flow.compared & evidence.spec.scenarios.expected))
        if not fields or not on.can_rescore:
            continue
        if on.reading.has_expected and not on.rewards_matching:
            continue
        swaps = {agent: _swaps(on, fields, own) for agent, own in by_agent(on.sample).items()}
        swaps = {a: own for a, own in swaps.items() if sum(own.values()) >= _MOST * len(own) > 0}
        same = [trial.id for own in swaps.values() for trial, kept in own.items() if kept]
        if len(same) >= 6:
            yield Finding(
                f"{len(same)} of {sum(map(len, swaps.values()))} high-scoring outputs of "
                f"{listed(swaps)} get as good a {on.name} against another scenario's expected "
                "value. The metric does not tell a right answer from any other: outputs may list "
                "every option, or all expected values share most of their words. Tighten it.",
                metric=on.name,
                agent=next(iter(swaps)) if len(swaps) == 1 else None,
                trials=tuple(same),
            )


def _swaps(on: Experiment, fields: list[str], own: list[Graded]) -> dict[Graded, bool]:
    """For the better trials: is the score about as good where something else is expected?"""
    trials = sorted(own, key=lambda trial: digest(trial.scenario_id))[:_TRIED]
    merits = [on.merit(trial.score) for trial in trials]
    middle, least, most, kept = median_high(merits), min(merits), max(merits), {}
    for n, (trial, merit) in enumerate(zip(trials, merits, strict=True)):
        if merit < middle or least == merit < most or trial.score == on.rule.worst:
            continue
        others = trials[n + 1 :] + trials[:n]
        unlike = (
            o for o in others if any(o.scenario.get(f) != trial.scenario.get(f) for f in fields)
        )
        if (other := next(unlike, None)) and (score := on.in_place_of(trial, other)) is not None:
            kept[trial] = on.merit(score) >= merit * (_KEPT if on.rule.range else 1) - 1e-9
    return kept
