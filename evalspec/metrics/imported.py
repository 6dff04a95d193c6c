"""Scores that another tool gave. They travel with the trace, and cannot be worked out again."""

from collections.abc import Iterator
from functools import cached_property

from evalspec.metrics.scorer import Scored, Scorer, ScorerContext, excluded
from evalspec.plugins import Score
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.templates import Scope
from evalspec.trace import Trial


class ImportedScorer(Scorer, frozen=True):
    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.imported is not None

    @cached_property
    def reads(self) -> frozenset[str]:
        return self.metric.names | {"steps"}

    async def assess(self, view: Scope, trial: Trial, context: ScorerContext) -> Scored:
        name = self.metric.imported
        scores, details = (view["steps"].get(part) for part in ("scores", "details"))
        if not isinstance(scores, dict) or name not in scores:
            return excluded("its log has no such score")
        return self.read(
            Score(scores[name], details.get(name) if isinstance(details, dict) else None)
        )

    def mistakes(self, spec: Spec) -> Iterator[str]:
        if self.metric.examples or self.metric.reference:
            yield ": an imported score cannot be run, so it takes no `examples` or `reference`"
