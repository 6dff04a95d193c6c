"""How the built-in metrics read an answer and the value that was expected."""

import ast
import re
import unicodedata
import warnings
from contextlib import suppress
from typing import Any

from evalspec.patterns import Regex
from evalspec.values import json_or_text, shorten, to_text, truth

_MISSING = "the expected value is missing; use `when` to skip such scenarios"
_ANSWER_FIELDS = ("final_answer", "answer", "choice", "option", "letter")
_PYTHON_LIST = Regex(r"""\[(?:(['"])(?:\\.|(?!\1)[^\\])*+\1(?:, ?|(?=\])))+\]""")
# Scripts written without spaces: Thai and Lao, Myanmar, Khmer, kana, and Han.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u3005\u3007\u3041-\u309f"
    "\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
)
# Accents and the vowel signs of Arabic and of Indian scripts, which `\w` leaves out.
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0971-\u0df3"
_WORD = Regex(
    rf"[{_UNSPACED}]|(?:(?<![\w)-])-(?=\d))?(?:[^\W{_UNSPACED}]|[{_MARKS}])+"
)  # a number keeps its minus


def answer_text(value: Any) -> str:
    """An accent is the same whether it was saved as part of its letter or after it."""
    return "" if value is None else unicodedata.normalize("NFC", to_text(value)).strip()


def reply_text(actual: Any) -> str:
    """Without its reasoning, closed or not. Of structured output, the field with the answer."""
    if isinstance(actual, str):
        actual = re.split("<think(?:ing)?>", re.split("</think(?:ing)?>", actual)[-1])[0]
        data = json_or_text(actual.strip().strip("`").removeprefix("json"))
        actual = data if isinstance(data, dict) else actual
    if isinstance(actual, dict):
        fields = {name.casefold(): value for name, value in actual.items()}
        actual = next((fields[name] for name in _ANSWER_FIELDS if name in fields), actual)
    return ", ".join(map(answer_text, actual)) if isinstance(actual, list) else answer_text(actual)


def expected_text(expected: Any) -> str:
    if isinstance(expected, list | dict):
        shown = shorten(to_text(expected), 40)
        hint = "; add `any_of: true` to accept any of them" if isinstance(expected, list) else ""
        raise ValueError(f"the expected value must be one text or number, not {shown}{hint}")
    if not (text := answer_text(expected)):
        raise ValueError(_MISSING)
    return text


def listed_in(value: Any) -> list[Any] | None:
    """A list, or the list in a text such as a CSV cell: JSON, or texts as pandas writes them."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = json_or_text(value)
    if isinstance(value, str) and _PYTHON_LIST.fullmatch(value.strip()):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(value.strip())
    return value if isinstance(value, list) else None


def acceptable(expected: Any, any_of: Any) -> list[Any]:
    """The expected value, or with `any_of` those that it lists."""
    if not truth(any_of):
        return [expected]
    options = listed_in(expected)
    if found := [one for one in ([expected] if options is None else options) if answer_text(one)]:
        return found
    raise ValueError(_MISSING)


def expected_texts(expected: Any, any_of: Any) -> list[str]:
    return [expected_text(one) for one in acceptable(expected, any_of)]


def words(text: str) -> list[str]:
    """Without case or punctuation. In a script that has no spaces, each character is a word."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    return _WORD.findall(folded) or text.split()
