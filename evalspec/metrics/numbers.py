"""The number that a text ends on, for `numeric_match`. Part of an expression is no number."""

import re
from decimal import Decimal

from evalspec.patterns import Regex
from evalspec.values import shorten

# A minus after a letter or digit is a hyphen, as in "10-12". Commas only group thousands.
_MINUS = r"(?:(?<![\w)])(?P<minus>[-−–])[$€£]?)?"
_NUMBER = Regex(
    _MINUS + r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?P<exponent>[eE][-+]?\d{1,3}\b)?"
)
_UNIT_POWER = Regex(
    r"(?<![a-z])([kcdm]?m|s|ft|in|yd|mi|units?|inches|feet|met(?:er|re)s)\s?\}?\^\{?[23]\}?"
)
# These are set against the text before the last number, and after it.
_NUMERATOR = Regex(
    _MINUS + r"(?<![\d.,/])(?:(?P<whole>\d+) ?(?=\\)|(?P<spaced>\d+) )?"
    r"(?:\\[dt]?frac\{(?P<braced>-?\d+(?:\.\d+)?)\}\{|(?P<plain>\d+(?:\.\d+)?) ?/ ?)$"
)
_DATE = Regex(r"\d/\d\d?/$")
_OPERATOR_BEFORE = Regex(r"(\\[dt]?frac|\}\{|\\sqrt(\[\d\])?|√|\^|[\w)}π] ?/) ?[{(]?$")
_OPERATOR_AFTER = Regex(r"\}\{| ?(\\pi|π|\\sqrt|√|[¼-¾⅐-⅞²³]|\^(?!\{?\\circ))")
# Of these, only the end would be compared: a decimal comma, a time, an unknown.
_NOT_ONE_NUMBER = Regex(r"-?[\d.]+,(\d{1,2}|\d{4,})|-?\d+ ?: ?\d+|-?[\d.]+[ixy]")
_PROSE = Regex(r"(?<![\\a-z])[^\W\d_]{2}|[=#\n]")


def last_number(text: str) -> Decimal | None:
    """A fraction of two numbers has its value. A root, a power or the like has none."""
    if not (found := _last(text)):
        return None
    number, before, after = found
    if _OPERATOR_AFTER.match(after):
        return None
    if number and (fraction := _NUMERATOR.search(before)):
        value = Decimal(fraction["braced"] or fraction["plain"]) / number
        value += Decimal(fraction["whole"] or fraction["spaced"] or 0)
        return -value if fraction["minus"] else value
    return None if _OPERATOR_BEFORE.search(before) and not _DATE.search(before) else number


def expected_number(text: str) -> Decimal:
    """It may end a worked solution, as in "48 + 24 = 72", but it must be a plain number."""
    if (found := _last(text)) and not _NOT_ONE_NUMBER.fullmatch(text):
        number, before, after = found
        several = re.search(r"\d", before) and not _PROSE.search(text)
        if not (several or _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(after)):
            return number
    raise ValueError(
        f'the expected "{shorten(text, 40)}" is not a number like 1.5; '
        "for a fraction or an expression, use `math_match`"
    )


def _last(text: str) -> tuple[Decimal, str, str] | None:
    """The last number, with what stands just before it and after it."""
    text = _UNIT_POWER.sub(r"\1", text.replace("{,}", ","))  # as LaTeX groups thousands
    if not (matches := list(_NUMBER.finditer(text))):
        return None
    (minus, digits, exponent), (start, end) = matches[-1].groups(""), matches[-1].span()
    number = Decimal(("-" if minus else "") + digits.replace(",", "") + exponent)
    return number, text[max(0, start - 60) : start], text[end : end + 10]
