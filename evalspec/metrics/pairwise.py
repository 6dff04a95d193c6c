"""A judge that picks the better of two outputs, and is asked again with their order swapped."""

import asyncio
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.metrics.judge import JudgeScorer, Question, object_with, strict_object
from evalspec.metrics.scorer import Scored, ScorerContext, error, excluded
from evalspec.metrics.views import views_of
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.jinja import fence
from evalspec.spec.templates import RenderError, Scope
from evalspec.stats.groups import grouped
from evalspec.trace import Trace, Trial
from evalspec.values import Row

_POINTS = {"A": 1.0, "B": 0.0, "tie": 0.5}  # for the output shown as A
_SPELT = {spelt: name for name in _POINTS for spelt in (name.lower(), name.upper(), name.title())}
_REPLY = (
    "Two answers follow the criteria. Which comes first means nothing, and length is no merit in "
    'itself. Reply with JSON alone: "reasoning", a few sentences, and then "winner", which is '
    '"A", "B" or "tie".'
)


class _Side(Struct):
    trial: Trial
    view: Scope
    settled: Scored | None  # what it scores whatever its matches
    matches: list[Row] = field(default_factory=list)
    errors: list[Scored] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.settled is not None and self.settled.status == "failed"

    @property
    def plays(self) -> bool:
        return self.settled is None or self.settled.value is not None


class PairwiseScorer(JudgeScorer, frozen=True):
    outputs_per_call = 2

    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.judge is not None and metric.judge.pairwise is not None

    def mistakes(self, spec: Spec) -> Iterator[str]:
        agents = [agent for agent in spec.compare.agents if self.rule.covers(agent)]
        if self.judge.pairwise == "baseline" and not self.rule.covers(spec.compare.baseline):
            yield f'.agents must include the baseline, "{spec.compare.baseline}"'
        elif len(agents) * (len(spec.cells) if self.judge.pairwise == "all" else 1) < 2:
            across = " Use `pairwise: all` to compare across a matrix." if spec.cells[1:] else ""
            yield f": a pairwise judge needs two agents to compare.{across}"

    def most_calls(self, trials: list[Trial]) -> int:
        covered = [trial for trial in trials if self.rule.covers(trial.label)]
        # Whichever is the baseline, it has as many matches.
        pairs = self._pairs(covered, covered[0].agent) if covered else []
        return 2 * self.judge.samples * len(pairs)

    def _pairs(self, trials: list[Trial], baseline: str) -> list[tuple[Trial, Trial]]:
        """Repeat 1 meets repeat 1. The baseline meets those in its own cell of the matrix."""
        everyone = self.judge.pairwise == "all"
        groups = grouped(((t.repeat, None if everyone else t.variant), t) for t in trials)
        pairs = (pair for group in groups.values() for pair in combinations(group, 2))
        return [(a, b) for a, b in pairs if everyone or baseline in (a.agent, b.agent)]

    async def assess(self, view: Scope, trial: Trial, context: ScorerContext) -> Scored:
        return error("a pairwise judge needs two outputs")

    async def score(self, traces: list[Trace], context: ScorerContext) -> list[Scored]:
        views = views_of(traces, self.reads, context.spec, context.folders, cut=True)
        sides = {
            t.trial.id: _Side(t.trial, view, self.settle(view, t.trial.label, t.status))
            for t, view in zip(traces, views, strict=True)
        }
        baseline = context.spec.compare.baseline
        pairs = self._pairs([side.trial for side in sides.values() if side.plays], baseline)
        await asyncio.gather(*(self._play(sides[a.id], sides[b.id], context) for a, b in pairs))
        context.record("match_history", [row for side in sides.values() for row in side.matches])
        return [self._result(side, baseline) for side in sides.values()]

    async def _play(self, one: _Side, other: _Side, context: ScorerContext) -> None:
        """Each side keeps the row of the order in which it was shown first."""
        orders = ((one, other), (other, one))
        if one.failed or other.failed:
            for first, second in orders:
                value = 0.5 + (second.failed - first.failed) / 2
                first.matches.append(self._row(first, second, value))
            return
        verdicts = await asyncio.gather(*(self._verdict(*order, context) for order in orders))
        errors = [verdict for verdict in verdicts if verdict.value is None]
        winners = [None if v.value is None else _winner(v.value) for v in verdicts]
        agreed = set(winners) == {"A", "B"}
        for (first, second), verdict, winner in zip(orders, verdicts, winners, strict=True):
            points = None if errors else _POINTS[winner if agreed and winner else "tie"]
            said = {"winner": winner, "reasoning": _reasoning(verdict, winner)}
            first.matches.append(self._row(first, second, points) | said)
            first.errors += errors

    async def _verdict(self, first: _Side, second: _Side, context: ScorerContext) -> Scored:
        try:
            a, b = self.scope(first.view), self.scope(second.view)
            prompt = self.judge.prompt.render(a)
        except RenderError as wrong:
            return error(str(wrong))
        for letter, scope in (("A", a), ("B", b)):
            prompt += f"\n\nAnswer {letter}:\n{fence(scope.get('actual', scope['output']))}"
        winner = {"type": "string", "enum": list(_POINTS)}
        asked = strict_object(reasoning={"type": "string"}, winner=winner)
        question = Question(prompt, _REPLY, asked, object_with(winner={"enum": [*_SPELT]}), _sample)
        path = f"{self.metric.name}/{second.trial.label}"
        return await self.ask(question, first.view, first.trial, path, context)

    def _row(self, first: _Side, second: _Side, value: float | None) -> Row:
        trial, other = first.trial, second.trial
        place = {"scenario_id": trial.scenario_id, "repeat": trial.repeat}
        ours = {"metric": self.metric.name, "trial_id": trial.id, "agent": trial.label, **place}
        return ours | {"opponent_trial_id": other.id, "opponent": other.label, "value": value}

    def _result(self, side: _Side, baseline: str) -> Scored:
        if side.settled and not side.plays:
            return side.settled
        is_reference = self.judge.pairwise == "baseline" and side.trial.agent == baseline
        if side.errors and not is_reference:
            return replace(side.errors[0], by_scorer=True)
        if not side.matches:
            return excluded("there is no finished trial to set against this one")
        shown = ("opponent", "value", "winner", "reasoning")
        ordered = sorted(side.matches, key=lambda row: row["opponent"])
        detail = {"matches": [{key: row.get(key) for key in shown} for row in ordered]}
        value = 0.5 if is_reference else fmean(row["value"] for row in side.matches)
        return Scored("failed" if side.failed else "ok", value, detail)


def _sample(given: Row) -> Row:
    return {"score": _POINTS[_SPELT[given["winner"]]], "reasoning": given.get("reasoning")}


def _winner(points: float) -> str:
    """Of the mean of several samples, too."""
    return "tie" if points == 0.5 else "A" if points > 0.5 else "B"


def _reasoning(verdict: Scored, winner: str | None) -> str | None:
    if winner is None:
        return str(verdict.detail["error"])
    samples = [sample for sample in verdict.detail["samples"] if "score" in sample]
    closest = min(samples, key=lambda sample: abs(sample["score"] - _POINTS[winner]))
    return closest["reasoning"]  # type: ignore[no-any-return]
