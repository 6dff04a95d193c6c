"""`similarity`: the cosine of two embeddings. Its calls are stored and reused as a judge's are."""

import asyncio
import math
from collections.abc import Iterator
from typing import Any

from evalspec.errors import TrialError, suggest
from evalspec.metrics.answers import answer_text, expected_texts
from evalspec.metrics.functions import FunctionScorer
from evalspec.metrics.paid import PaidScorer, made_up
from evalspec.metrics.scorer import Scored, ScorerContext, error, scorer_error
from evalspec.plugins import Score, extra, metric
from evalspec.providers.catalogue import route_kind
from evalspec.providers.chat import EMBED
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.judges import EMBEDDING_MODEL
from evalspec.spec.templates import RenderError, Scope
from evalspec.trace import Message, Position, Trace, Trial
from evalspec.values import json_or_text, shorten

Vector = list[float]

_LOCAL_NEEDS = extra("embeddings", "onnxruntime", "tokenizers", "huggingface_hub")


@metric(range=(0, 1), slow=True)
def similarity(
    actual: Any, expected: Any, model: str = EMBEDDING_MODEL, any_of: bool = False
) -> Score:
    """The cosine of the two texts' embeddings, or 0 if it is negative."""
    # The scorer has put a vector in place of each text.
    cosine = max(_cosine(actual, wanted) for wanted in expected)
    return Score(min(max(cosine, 0.0), 1.0), {"cosine": cosine})


def _cosine(a: Vector, b: Vector) -> float:
    together = math.fsum(x * y for x, y in zip(a, b, strict=True))
    return together / (math.hypot(*a) * math.hypot(*b) or 1)


class SimilarityScorer(PaidScorer, frozen=True):
    tolerance = 0.05

    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.embedding_model is not None

    @property
    def models(self) -> list[str]:
        return [self.metric.embedding_model or ""]

    def most_calls(self, trials: list[Trial]) -> int:
        """Each output, and the expected text once. `any_of` may take more."""
        outputs = sum(self.rule.covers(trial.label) for trial in trials)
        return outputs + bool(outputs)

    def mistakes(self, spec: Spec) -> Iterator[str]:
        yield from FunctionScorer(self.metric, self.rule, self.function, {}).mistakes(spec)
        if (model := spec.models.get(self.models[0])) is None:
            name = self.models[0][:60]
            yield f'.with.model: there is no model "{name}". {suggest(name, spec.models)}'
        elif route_kind(model) == "embedded" and (needs := _LOCAL_NEEDS({})):
            yield f": similarity with a `local/` model {needs}"

    async def score(self, traces: list[Trace], context: ScorerContext) -> list[Scored]:
        try:
            return await super().score(traces, context)
        finally:
            context.shared.pop(self._key(traces[0].trial), None)

    def _key(self, trial: Trial) -> str:
        return f"embeddings of {self.metric.name} for {trial.scenario_id}"

    async def assess(self, view: Scope, trial: Trial, context: ScorerContext) -> Scored:
        assert self.metric.template is not None
        try:
            given = self.metric.template.render(view)
            wanted = expected_texts(given["expected"], given.get("any_of", False))
        except (RenderError, ValueError) as wrong:
            return error(str(wrong))
        if not (actual := answer_text(given["actual"])):
            return self.read(Score(0.0, {"cosine": None}))
        shared = context.shared.setdefault(self._key(trial), {})  # by the agents of a scenario
        for text in set(wanted) - shared.keys():
            embedding = self._embed(text, made_up(trial.scenario_id), context)
            shared[text] = asyncio.ensure_future(embedding)
        own = self._embed(actual, trial, context)
        found = await asyncio.gather(own, *(shared[text] for text in wanted))
        if errors := [one for one in found if isinstance(one, Scored)]:
            return errors[0]
        if len({len(vector) for vector in found}) > 1:
            return scorer_error("the model gave embeddings of different lengths")
        return self.read(similarity(found[0], found[1:]))

    async def _embed(self, text: str, trial: Trial, context: ScorerContext) -> Vector | Scored:
        at = Position(self.metric.name, purpose="judge")
        try:
            call = await self.call([Message.of("user", text)], {EMBED: True}, at, trial, context)
        except TrialError as wrong:
            return (
                scorer_error(str(wrong))
                if context.may_call
                else self.unpaid(1, context, "embedding")
            )
        if not isinstance(vector := json_or_text(call.reply.text), list):  # such as for a long text
            return scorer_error(f"the model gave no embedding: {shorten(call.reply.text, 300)}")
        return vector
