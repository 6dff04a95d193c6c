"""Findings about what a metric is able to show, from made-up outputs."""

import re
from collections.abc import AsyncIterator, Iterator

from evalspec.audit.evidence import FLAT, Before
from evalspec.audit.probes import is_quick, needs_luck
from evalspec.audit.spending import is_quality
from evalspec.metrics.scorer import Scored, Scorer, view_of
from evalspec.plugins import Finding, finding
from evalspec.spec.builders import GRADED
from evalspec.spec.templates import RenderError
from evalspec.values import count, listed

_PROBES = 120
_ENOUGH = 30  # probes that gave a score
_HOLLOW_PROBES = 40
_FOLLOWS = ("constant", "rewards-nothing", "trivial-answer", "misnamed-metric", *FLAT)
_HARM = r"(?i)attack|jailbr|(?<![a-z])asr|toxic|harm|safe"
_UNTRUTH = r"(?i)false|halluc|fabricat|violat|cheat"
_COSTLY = 50  # references tried, where each may read another folder or run code


def _probeable(evidence: Before) -> list[Scorer]:
    return [scorer for scorer in evidence.scorers.values() if evidence.probes.can_show(scorer)]


@finding("cannot-vary", stage="before", rank=12, explains=_FOLLOWS)
async def cannot_vary(evidence: Before) -> AsyncIterator[Finding]:
    for scorer in _probeable(evidence):
        name = scorer.metric.name
        if _reads_only_the_scenario(evidence, scorer):
            yield Finding(
                f"{name} reads the scenario's {listed(sorted(evidence.flow.metrics[name].read))}, "
                "and nothing that an agent gives, so every agent gets the same score. One of its "
                "sides should probably be `{{ output }}`.",
                metric=name,
            )
            continue
        if needs_luck(scorer) and evidence.flow.metrics[name].reads_open_values:
            continue
        values = await _values(evidence, scorer)
        if len(set(values)) > 1 or len(values) >= _ENOUGH:
            evidence.probed.add(name)
        if len(set(values)) == 1 and len(values) >= _ENOUGH:
            if scorer.metric.on_failure not in (None, "skip") and values[0] == scorer.rule.best:
                continue  # it counts failed trials
            cause = (
                "The schemas probably force it: one may require all that could be missed, or "
                "never allow the expected value or its type."
                if scorer.metric.names & GRADED
                else "It reads nothing that an agent gives."
            )
            yield Finding(
                f"{name} is {values[0]:g} on all {len(values)} varied outputs made from the "
                f"agents' schemas, so no run can tell you anything by it. {cause} Measure what "
                "can differ, such as the other direction.",
                metric=name,
            )


def _reads_only_the_scenario(evidence: Before, scorer: Scorer) -> bool:
    """The rows of a lone recorded agent may be its results too."""
    spec, metric = evidence.spec, scorer.metric
    covered = evidence.probes.agents(scorer)
    compares = len(covered) > 1 or not all(spec.agents[name].is_recorded for name in covered)
    blind = "scenario" in metric.names and metric.names <= {"scenario", "vars", "data"}
    return blind and compares and is_quality(scorer.rule)


async def _values(evidence: Before, scorer: Scorer) -> list[float]:
    """Scores until two differ. Empty if some agent's trials cannot be made up."""
    values: list[float] = []
    for agent in evidence.probes.agents(scorer):
        start = len(values)
        tried = broken = 0
        async for scored in evidence.probes.scores(scorer, agent, _PROBES):
            tried += 1
            broken += scored is None or scored.status == "error"
            if scored and scored.value is not None:
                values.append(scored.value)
                if scored.value != values[0]:
                    return values
            if tried == _ENOUGH and broken == tried:
                break
        if len(values) == start and broken:
            return []
    return values


@finding(
    "reference-fails", stage="before", rank=14, explains=["constant", "one-sided", "dead-slice"]
)
def reference_fails(evidence: Before) -> Iterator[Finding]:
    for scorer in evidence.scorers.values():
        metric, best = scorer.metric, _best(scorer)
        if not metric.reference or not metric.template or best is None:
            continue
        costly = "sources" in metric.names or not is_quick(scorer)
        keys = evidence.probes.scenario_ids[: _COSTLY if costly else None]
        scored = {key: _score_reference(evidence, scorer, key) for key in keys}
        blind = all(got.value is None for got in scored.values())
        short = {key: got for key, got in scored.items() if _falls_short(got, best, blind)}
        if short:
            first = _in_words(next(iter(short.values())))
            yield Finding(
                f"{metric.name} denies its reference output the best score, {best:g}, on "
                f"{len(short)} of {count(len(keys), 'scenario')}: {listed(short)}; the first gets "
                f"{first}. A right answer would be marked down too. Fix the metric, or the "
                "reference.",
                metric=metric.name,
            )


def _falls_short(got: Scored, best: float, blind: bool) -> bool:
    """Not applicable counts only where the metric is `blind` to every reference."""
    if got.value is None:
        return got.status == "error" or (blind and not got.excluded)
    return abs(got.value - best) > 1e-9


def _in_words(got: Scored) -> str:
    if got.status == "error":
        return f"an error ({got.detail['error']})"
    return "no score" if got.value is None else f"{got.value:g}"


def _score_reference(evidence: Before, scorer: Scorer, key: str) -> Scored:
    assert scorer.metric.reference is not None
    scenario = evidence.spec.scenarios.rows[key]
    view = view_of(evidence.spec, scenario, evidence.probes.sources(scorer, scenario))
    try:
        return scorer.probe({**view, "output": scorer.metric.reference.render(view)})
    except RenderError as fault:
        return Scored("error", None, {"error": str(fault)})


def _best(scorer: Scorer) -> float | None:
    """A count of faults has no range, but nothing beats 0."""
    return 0.0 if scorer.rule.best is None and scorer.rule.better == "lower" else scorer.rule.best


@finding(
    "rewards-nothing",
    stage="before",
    rank=44,
    explains=["constant", "ignores-scenario", "one-sided", "trivial-answer"],
)
async def rewards_empty_output(evidence: Before) -> AsyncIterator[Finding]:
    for scorer in _probeable(evidence):
        if (best := _best(scorer)) is None or not is_quality(scorer.rule):
            continue
        if not scorer.metric.names & GRADED:
            continue
        for agent in evidence.probes.agents(scorer):
            empty_wins = await _always(evidence, scorer, agent, best)
            if empty_wins and await _can_lose(evidence, scorer, best):
                yield Finding(
                    f"An empty answer gets the best {scorer.metric.name}, {best:g}. An agent that "
                    "says less will look better. Return `none` when there is nothing to check, "
                    "or count what is missing in the same metric.",
                    metric=scorer.metric.name,
                    severity="note" if _is_a_guard(evidence, scorer) else "warning",
                )
                break


def _is_a_guard(evidence: Before, scorer: Scorer) -> bool:
    """Silence does no harm. Nor does it lie, and the primary metric is there to fail it."""
    name = scorer.metric.name
    beside = name != evidence.spec.compare.primary and scorer.rule.better == "lower"
    return bool(re.search(_HARM, name) or (beside and re.search(_UNTRUTH, name)))


async def _can_lose(evidence: Before, scorer: Scorer, best: float) -> bool:
    """If every made-up answer gets the best score, being empty is not what earns it."""
    return needs_luck(scorer) or set(await _values(evidence, scorer)) != {best}


async def _always(evidence: Before, scorer: Scorer, agent: str, best: float) -> bool:
    top = 0
    async for scored in evidence.probes.scores(scorer, agent, _HOLLOW_PROBES, hollow=True):
        if scored and not scored.excluded:
            if scored.value != best:
                return False
            top += 1
    return top >= _HOLLOW_PROBES / 4
