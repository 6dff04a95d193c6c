"""One finished trial, with the answer and the expected value that a metric found in it."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from msgspec import Struct

from evalspec.audit.answers.forms import LONGEST, amount, difference, is_blank, is_scalar
from evalspec.audit.answers.options import LETTERS, letter_of, option_named, options_of
from evalspec.audit.answers.prose import mentions, stated, without_reasoning
from evalspec.audit.reading import Reading, at, put
from evalspec.metrics.options import Options
from evalspec.spec.templates import Scope
from evalspec.values import Row, to_text


class Graded(Struct, eq=False, dict=True):
    """A finished trial, as one metric saw and scored it."""

    id: str
    agent: str
    scenario_id: str
    view: Scope
    score: float
    detail: Any
    reading: Reading

    @property
    def scenario(self) -> Row:
        scenario: Row = self.view["scenario"]
        return scenario

    @cached_property
    def raw(self) -> Any:
        """The part of the trial that the metric reads, before any extraction."""
        return at(self.view, self.reading.slots[0])

    @cached_property
    def answer(self) -> Any:
        if self.reading.metric.imported and isinstance(self.detail, dict):
            found = self.raw if self.detail.get("answer") is None else self.detail["answer"]
            return found[0] if isinstance(found, list) and len(found) == 1 else found
        return self.reading.answer(self.view)

    @cached_property
    def expected(self) -> Any:
        return self.reading.expected(self.view)

    @cached_property
    def accepted(self) -> list[Any]:
        """The expected value, or each of them where a list is set against one answer."""
        wanted = self.expected
        if isinstance(wanted, list) and all(map(is_scalar, wanted)):
            wraps_one = len(wanted) == 1 and self.reading.expects_one(self.view)
            if is_scalar(self.answer) or wraps_one:
                return [value for value in wanted if not is_blank(value)]
        return [] if is_blank(wanted) else [wanted]

    @cached_property
    def options(self) -> list[str]:
        return options_of(self.scenario, self.reading.fields)

    @cached_property
    def said(self) -> Any:
        """The answer as short as it can be had, right or wrong."""
        if self.reading.metric.use == "numeric_match" and isinstance(self.detail, dict):
            found = self.detail.get("found")
            return int(found) if isinstance(found, float) and found.is_integer() else found
        return self.stated_in(self.answer) if isinstance(self.answer, str) else self.answer

    def stated_in(self, text: str) -> str:
        """Among options, the one that `choice_match` would find, named as the expected one is."""
        given = stated(text)[0]
        if 1 < len(self.options) <= len(LETTERS) and option_named(given, self.options) is None:
            chosen = Options(tuple(self.options)).chosen_in(without_reasoning(text[-LONGEST:]))
            if len(chosen) == 1:
                return (self.options if self.expected in self.options else LETTERS)[min(chosen)]
        return given

    @cached_property
    def has_the_default(self) -> bool:
        """Whether the answer is only what the extraction gives when it finds nothing."""
        if not isinstance(self.raw, str) or self.raw == self.answer or not is_scalar(self.answer):
            return False
        default = self.reading.answer(put(self.view, self.reading.slots[0], "…"))
        return self.answer == default and not mentions(self.raw[-LONGEST:], default)

    @cached_property
    def question(self) -> str:
        """All that the agent was given of the scenario, or may have been."""
        given = map(self.scenario.get, self.reading.asked)
        return "\n".join(to_text(value) for value in given if value is not None)[:LONGEST]

    def means(self, given: Any, wanted: Any) -> str | None:
        """As `difference`, and an option is the same by its letter as by its text."""
        if way := difference(given, wanted):
            return way
        if not (is_scalar(given) and is_scalar(wanted)):
            return None
        if self.options and (chosen := option_named(given, self.options)) is not None:
            same = chosen == option_named(wanted, self.options)
        else:
            same = len(to_text(wanted)) <= 3 and (letter_of(given) or "?") == letter_of(wanted)
        return "how the option is named" if same else None

    def is_rescaled(self, wanted: Any) -> bool:
        """Whether it gives a share for a percentage, or units for thousands, or the reverse."""
        given, right = amount(to_text(self.said)), amount(to_text(wanted))
        if not (given and right and given.value * right.value > 0):
            return False
        small, large = sorted((abs(given.value), abs(right.value)))
        if large / small in (10**3, 10**6, 10**9):
            return bool(re.search("thousand|illion", f"{self.question} {self.raw}", re.I))
        return large == 100 * small and small < 1


def by_agent(trials: Iterable[Graded]) -> dict[str, list[Graded]]:
    found: dict[str, list[Graded]] = {}
    for trial in trials:
        found.setdefault(trial.agent, []).append(trial)
    return found
