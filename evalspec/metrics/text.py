"""Built-in metrics that compare an answer with what was expected."""

import re
from collections import Counter
from decimal import Decimal
from typing import Any

from evalspec.metrics.answers import acceptable, answer_text, expected_text, expected_texts, words
from evalspec.metrics.numbers import expected_number, last_number
from evalspec.plugins import Score, metric
from evalspec.spec.outputs import OutputSchema
from evalspec.values import json_or_text, to_number, truth


@metric(range=(0, 1), parses_text=False)
def exact_match(
    actual: Any, expected: Any, ignore_case: bool = False, any_of: bool = False
) -> bool:
    """Whether the two are equal, outer white space aside."""
    return any(_equal(actual, one, truth(ignore_case)) for one in acceptable(expected, any_of))


def _equal(actual: Any, expected: Any, ignore_case: bool) -> bool:
    if isinstance(expected, list | dict):
        return bool((json_or_text(actual) if isinstance(actual, str) else actual) == expected)
    given, wanted = answer_text(actual), "" if expected == "" else expected_text(expected)
    if isinstance(actual, str) or isinstance(expected, str):
        caseless = ignore_case or isinstance(actual, bool) or isinstance(expected, bool)
        return given.casefold() == wanted.casefold() if caseless else given == wanted
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)


@metric(range=(0, 1), parses_text=False)
def contains(actual: Any, expected: Any, ignore_case: bool = False, any_of: bool = False) -> bool:
    """Whether the expected text occurs in the actual."""
    fold = str.casefold if truth(ignore_case) else str
    given = fold(answer_text(actual))
    return any(fold(wanted) in given for wanted in expected_texts(expected, any_of))


@metric(range=(0, 1), parses_text=False)
def token_f1(actual: Any, expected: Any, any_of: bool = False) -> float:
    """The F1 of the words that the two share, whatever their case and punctuation."""
    given = Counter(words(answer_text(actual)))
    options = (Counter(words(wanted)) for wanted in expected_texts(expected, any_of))
    return max(2 * (given & one).total() / (given.total() + one.total()) for one in options)


@metric(range=(0, 1), parses_text=False)
def numeric_match(actual: Any, expected: Any, tolerance: float = 0, any_of: bool = False) -> Score:
    """Whether the last number in the text is within `tolerance` of the expected one."""
    options = [expected_number(wanted) for wanted in expected_texts(expected, any_of)]
    found, margin = last_number(answer_text(actual)), Decimal(str(to_number(tolerance)))
    close = found is not None and any(abs(found - wanted) <= margin for wanted in options)
    return Score(close, {"found": found})


@metric(range=(0, 1))
def regex_match(actual: Any, pattern: str | list[str], any_of: bool = False) -> bool:
    """Whether the Python regular expression matches anywhere in the text."""
    patterns: list[Any] = acceptable(pattern, any_of) if isinstance(pattern, list) else [pattern]
    if any(isinstance(one, list) for one in patterns):
        raise ValueError("`pattern` is a list; add `any_of: true` to accept any of them")
    return any(re.search(one, answer_text(actual)) for one in patterns)


@metric(range=(0, 1))
def matches_schema(actual: Any, schema: dict[str, Any]) -> Score:
    """Whether the value, or the JSON in the text, fits a JSON Schema: a mapping, or its name."""
    if not isinstance(actual, str):
        errors = OutputSchema("", schema).errors(actual)
        return Score(not errors, {"faults": "; ".join(errors)} if errors else None)
    try:
        OutputSchema("", schema).read(actual)
    except ValueError as error:
        return Score(False, {"faults": str(error)})
    return Score(True)
