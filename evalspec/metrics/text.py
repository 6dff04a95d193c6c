"""Built-in metrics that compare an answer with what was expected."""

import re
from collections import Counter
from decimal import Decimal
from typing import Any

from evalspec.plugins import Score, metric
from evalspec.spec.outputs import OutputSchema
from evalspec.values import json_or_text, shorten, to_number, to_text, truth

# A minus after a letter or digit is a hyphen, as in "10-12". Commas only group thousands.
_NUMBER = re.compile(
    r"(?:(?<![\w)])(?P<minus>[-−–])[$€£]?)?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?P<exponent>[eE][-+]?\d{1,3}\b)?"
)
_WORD = re.compile(r"(?:(?<![\w)-])-(?=\d))?\w+")  # a number keeps its minus
# A decimal comma, a fraction or a time, of which only the end would be compared.
_NOT_ONE_NUMBER = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})|-?\d+ ?[/:] ?\d+")


def _answer(value: Any) -> str:
    return "" if value is None else to_text(value).strip()


def _wanted(expected: Any) -> str:
    if isinstance(expected, list | dict):
        shown = shorten(to_text(expected), 40)
        raise ValueError(f"the expected value must be one text or number, not {shown}")
    if not (text := _answer(expected)):
        raise ValueError("the expected value is missing; use `when` to skip such scenarios")
    return text


@metric(range=(0, 1), parses_text=False)
def exact_match(actual: Any, expected: Any, ignore_case: bool = False) -> bool:
    """Whether the two are equal, outer white space aside."""
    if isinstance(expected, list | dict):
        return bool((json_or_text(actual) if isinstance(actual, str) else actual) == expected)
    given, wanted = _answer(actual), "" if expected == "" else _wanted(expected)
    if isinstance(actual, str) or isinstance(expected, str):
        caseless = truth(ignore_case) or isinstance(actual, bool) or isinstance(expected, bool)
        return given.casefold() == wanted.casefold() if caseless else given == wanted
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)


@metric(range=(0, 1), parses_text=False)
def contains(actual: Any, expected: Any, ignore_case: bool = False) -> bool:
    """Whether the expected text occurs in the actual."""
    given, wanted = _answer(actual), _wanted(expected)
    return wanted.casefold() in given.casefold() if truth(ignore_case) else wanted in given


@metric(range=(0, 1), parses_text=False)
def token_f1(actual: Any, expected: Any) -> float:
    """The F1 of the words that the two share, whatever their case and punctuation."""
    given, wanted = _words(_answer(actual)), _words(_wanted(expected))
    return 2 * (given & wanted).total() / (given.total() + wanted.total())


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(text.casefold().replace("−", "-")) or text.split())


@metric(range=(0, 1), parses_text=False)
def numeric_match(actual: Any, expected: Any, tolerance: float = 0) -> Score:
    """Whether the last number in the text is within `tolerance` of the expected one."""
    wanted, found = _last_number(_wanted(expected)), _last_number(_answer(actual))
    if wanted is None or _NOT_ONE_NUMBER.fullmatch(_answer(expected)):
        raise ValueError(
            f'the expected "{shorten(_answer(expected), 40)}" is not a number like 1.5'
        )
    close = found is not None and abs(found - wanted) <= Decimal(str(to_number(tolerance)))
    return Score(close, {"found": found})


def _last_number(text: str) -> Decimal | None:
    matches = list(_NUMBER.finditer(text.replace("{,}", ",")))  # as LaTeX groups thousands
    if not matches:
        return None
    minus, digits, exponent = matches[-1].groups("")
    return Decimal(("-" if minus else "") + digits.replace(",", "") + exponent)


@metric(range=(0, 1))
def regex_match(actual: Any, pattern: str) -> bool:
    """Whether the Python regular expression matches anywhere in the text."""
    return re.search(pattern, _answer(actual)) is not None


@metric(range=(0, 1))
def matches_schema(actual: Any, schema: dict[str, Any]) -> Score:
    """Whether the value, or the JSON in the text, fits a JSON Schema: a mapping, or its name."""
    if not isinstance(actual, str):
        faults = OutputSchema("", schema).faults(actual)
        return Score(not faults, {"faults": "; ".join(faults)} if faults else None)
    try:
        OutputSchema("", schema).read(actual)
    except ValueError as fault:
        return Score(False, {"faults": str(fault)})
    return Score(True)
