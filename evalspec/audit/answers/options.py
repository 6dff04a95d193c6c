"""The options of a multiple-choice question, and which of them an answer names."""

import re
from collections.abc import Iterable
from typing import Any

from evalspec.audit.answers.forms import (
    difference,
    is_scalar,
    plain_unicode,
    structure_in,
    without_markup,
)
from evalspec.patterns import Regex
from evalspec.values import Row, to_text

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_LETTERED = Regex(r"(?:(?i:option|choice) )?[(\[]?([A-J])(?:[)\].:]+(?: (.+))?| - (.+))?")
_SECOND_THOUGHTS = Regex(
    r"\b[B-H]\b|\bA\b(?! [a-z])|^(?:(?:is|does|would|can|seems) ?n[o']t|is (?:wrong|incorrect))\b"
)
_OPTION_LINE = Regex(r"(?:^|\s)\(?([A-J])[.):] +(.+?)(?=\s+\(?[A-J][.):] |$)", re.M)
_OPTION_FIELD = Regex(r"choice|option|candidate|ending|alternative", re.I)


def options_of(scenario: Row, skipped: Iterable[str] = ()) -> list[str]:
    """Those of a multiple-choice question: from a list, from columns, or from its text."""
    fields = {name: value for name, value in scenario.items() if name not in skipped}
    named = [structure_in(value) for name, value in fields.items() if _OPTION_FIELD.search(name)]
    for value in named:
        if isinstance(value, dict):
            value = value.get("text") or list(value.values())
        is_several = isinstance(value, list) and len(value) > 1
        if is_several and not any(isinstance(option, dict) for option in value):
            return [to_text(option) for option in value]
    if len(named) > 1 and all(value is None or is_scalar(value) for value in named):
        return [to_text(value) for value in named if value not in (None, "")]
    for letters in (LETTERS, LETTERS.lower()):
        if letters[0] in fields and letters[1] in fields and letters[2] in fields:
            given = [fields[letter] for letter in letters[:10] if letter in fields]
            return [to_text(value) for value in given if value not in (None, "")]
    for value in fields.values():
        if isinstance(value, str) and (options := options_in(value)):
            return options
    return []


def options_in(text: str) -> list[str]:
    """The last run of lettered options in the text."""
    options: list[str] = []
    if "B" in text and ("B." in text or "B)" in text or "B:" in text):
        for letter, option in _OPTION_LINE.findall(text[-3000:]):
            if letter in ("A", LETTERS[len(options)]):
                options = [*(options if letter != "A" else []), option.strip()]
    return options if len(options) > 1 else []


def option_named(value: Any, options: list[str]) -> int | None:
    """Which option this is, by its text, its letter or both."""
    if not options or not is_scalar(value) or len(text := to_text(value)) > 500:
        return None
    if text in options:
        return options.index(text)
    bare = without_markup(plain_unicode(text)).strip("\"' ")
    if letter := letter_of(bare.upper() if len(bare) <= 3 else bare):
        return index if (index := LETTERS.index(letter)) < len(options) else None
    same = [n for n, option in enumerate(options) if difference(text, option)]
    return same[0] if len(same) == 1 else None


def letter_of(value: Any) -> str | None:
    """The one that text opens with, unless it goes on to another, or to rule that one out."""
    found = _LETTERED.fullmatch(without_markup(value)) if isinstance(value, str) else None
    return found[1] if found and not _SECOND_THOUGHTS.search(found[2] or found[3] or "") else None
