"""What metrics that call a model share: calls are counted apart, stored, and paid for once."""

from typing import ClassVar

from evalspec.errors import Problem
from evalspec.metrics.scorer import Scored, Scorer, ScorerContext, scorer_error
from evalspec.trace import Message, ModelCall, Position, Trial
from evalspec.values import Row


class PaidScorer(Scorer, frozen=True):
    tolerance: ClassVar[float]  # on its examples, as a share of the range

    @property
    def bounds(self) -> tuple[float, float]:
        return self.rule.range or (0, 1)

    async def call(
        self, messages: list[Message], options: Row, at: Position, about: Trial, on: ScorerContext
    ) -> ModelCall:
        """Raises TrialError if there is no reply, stored or new."""
        (model,) = self.models
        options = on.spec.models[model].params | options
        sent = {key: value for key, value in options.items() if value is not None}
        span = await on.backend(about).generate(model, messages, sent, at, 0.0)
        assert isinstance(span.data, ModelCall)
        if about.id:
            used = {"model": span.data.model, "thread": span.data.thread}
            on.record("scoring_calls", [{"trial_id": about.id, "metric": self.metric.name, **used}])
        return span.data

    def unpaid(self, calls: int, context: ScorerContext, what: str = "verdict") -> Scored:
        """The score of a trial whose calls this rescoring may not make."""
        context.unpaid[self.metric.name] += calls
        why = context.excuses.get(self.metric.name, f"this {what} is not stored")
        whom = "judge" if self.metric.judge else "model"
        return scorer_error(
            f"{why}, and only `evalspec rescore --judge` may call the {whom}", unpaid=True
        )

    async def check_paid_examples(self, context: ScorerContext) -> list[Problem]:
        """A model is never exact, so it need only come close to each example."""
        problems: list[Problem] = []
        reach = self.tolerance * (self.bounds[1] - self.bounds[0])
        for example in self.metric.examples:
            view = self.example_view(example, context.spec, context.folders)
            got = self.settle(view, next(iter(self.rule.agents or [""])), "ok")
            got = got or await self.assess(view, made_up("example"), context)
            problems += self.mismatch(example, got, reach)
        return problems


def made_up(what: str) -> Trial:
    """Stands for the trial in a call that is about no trial's output."""
    return Trial("", "", what, {}, 0)
