"""The `checklist` rubric. The judge says which criteria are met, and evalspec does the sum."""

from collections.abc import Iterator
from typing import Any

from evalspec.metrics.answers import listed_in
from evalspec.metrics.judge import Question, object_with, strict_object
from evalspec.metrics.pointwise import PointwiseScorer
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.values import Row, shorten, to_text

MOST_CRITERIA = 100

_REPLY = (
    "Reply with JSON alone: an object with each criterion's number as a key. Under it give "
    '"reasoning", a sentence, and then "met", true or false.'
)


class ChecklistScorer(PointwiseScorer, frozen=True):
    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.judge is not None and metric.judge.rubric == "checklist"

    def mistakes(self, spec: Spec) -> Iterator[str]:
        yield from super().mistakes(spec)
        written = self.judge.arguments.parts.get("criteria") if self.judge.arguments else None
        if written is not None and not Template(written, self.metric.where).snippets:
            try:
                _criteria(written)
            except RenderError as wrong:
                yield f".judge.with: {wrong}"

    def question(self, scope: Scope) -> Question:
        criteria = _criteria(scope["criteria"])
        numbered = {str(number): text for number, text in enumerate(criteria, 1)}

        def read(given: Row) -> Row:
            found = [
                {"criterion": text, "met": given[n]["met"], "reasoning": given[n].get("reasoning")}
                for n, text in numbered.items()
            ]
            unmet = "; ".join(one["criterion"] for one in found if not one["met"])
            share = sum(one["met"] for one in found) / len(found)
            reasoning = f"Not met: {unmet}" if unmet else "Every criterion is met."
            return {"score": share, "reasoning": reasoning, "criteria": found}

        met = {"type": "boolean"}
        asked = dict.fromkeys(numbered, strict_object(reasoning={"type": "string"}, met=met))
        usable = object_with(**dict.fromkeys(numbered, object_with(met=met)))
        prompt = self.prompt({**scope, "criteria": criteria})
        return Question(prompt, _REPLY, strict_object(**asked), usable, read)


def _criteria(given: Any) -> list[str]:
    criteria = [to_text(one).strip() for one in listed_in(given) or () if one is not None]
    if not 1 <= len(found := [*filter(None, criteria)]) <= MOST_CRITERIA:
        shown = shorten(to_text(given), 40)
        raise RenderError(
            f'`criteria` must be a list of 1 to {MOST_CRITERIA} texts, not "{shown}". '
            "For a cell that holds several, write .split(';')"
        )
    return found
