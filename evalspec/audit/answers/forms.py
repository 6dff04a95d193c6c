"""Whether two answers say the same, and in what way their forms differ."""

import ast
import html
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from evalspec.audit.answers.quantities import Amount, amount_of, moments_of, same_amount
from evalspec.patterns import Regex
from evalspec.values import json_or_text, to_json, to_text

IDENTICAL = "nothing"
LONGEST = 20_000
"""Characters of one text that the experiments look at."""

_SCALARS = (str, int, float)
_LOOKALIKES = str.maketrans(
    "\u2018\u2019\u201a\u201c\u201d\u201e\u2013\u2014\u2212\u2010\u2011\u2044",
    "'''" + '"""' + "-----/",
    "\u200b\u200c\u200d\ufeff\u00ad",
)
_ACCENTS = Regex("[\u0300-\u036f\u064b-\u0652]")
_LATEX = Regex(r"\\(?:boxed|text\w*|math\w+|fbox)\{((?:[^{}]|\{[^{}]*\})*)\}")
_FRACTION = Regex(r"\\frac(?:\{(-?\w+)\}|(\d))(?:\{(\w+)\}|(\d))")
_MARKS = Regex(
    r"\*\*|__|`+|\\(?:left|right|[()\[\],!;])|\\(?=[%$])"
    r"|</?[a-zA-Z_]{1,20}/?>|<\|\w+\|>|^#{1,3} |^> ",
    re.M,
)
_PAIRED = Regex(r"(?<![\w*$])([*_$])(?=\S)([^*_$\n]{1,200})(?<=\S)\1(?![\w*$])")
FENCE = Regex(r"```[\w+-]*[ \t]*\n(.*?)\n?```", re.S)
_WRAPPED = Regex(r"[(\[{<]([^()\[\]{}<>,]*)[)\]}>]")
_FORMULA = Regex(r"[=+*^\\<>{}\[\]]|\(-?\d[^()]{0,20},|/\(|\)/")
_STOPS = Regex(r"(?<!\d)[,:;]|[,:;](?!\d)|\.(?!\d)|[!?\"'«»。、¿¡()「」]")
_JOINS = Regex(r"(?<=[^\W\d]{2})[-_](?=\w)|^- ")
_ARTICLES = Regex(r"(?<!\S)(?:the|an?) (?=\w{2})")
_SPACES = Regex(r"(?<!\d) | (?!\d)")
_TRUTHS = dict.fromkeys(["yes", "true", "y"], "yes") | dict.fromkeys(["no", "false", "n"], "no")
_NULLS = ("", "none", "null", "n/a", "nan")
_LETTERS = Regex(r"[A-J](?:(?:[,;] ?| | and )?[A-J]){1,5}\.?")
_TUPLE = Regex(r"([(\[]?)(-?\d+(?:\.\d+)?(?:,(?!\d{3}\b)-?\d+(?:\.\d+)?)+)([)\]]?)\.?")
_SEPARATOR = Regex(r"\s?[,;\n]\s?(?:and )?| and ")
_QUALIFIER = Regex(r"#|::|[/\\@?]|:(?=\d)|_(?=chunk|part|\d+$)|\.(?=[a-z]{2,4}$)")


def plain_unicode(text: str) -> str:
    if text.isascii():
        return text
    with suppress(UnicodeError):
        text = text.encode("cp1252").decode()  # it was read in the wrong encoding
    text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    return re.sub(r"\d", lambda digit: str(int(digit[0])), text)


def without_markup(text: str) -> str:
    if "```" in text:
        text = FENCE.sub(r"\1", text)
    if "&" in text and ";" in text:
        text = html.unescape(text)
    if "\\" in text:
        text = re.sub(r"\\sqrt ?(\w)", r"\\sqrt{\1}", re.sub(r"\\[dt]frac", r"\\frac", text))
        text = re.sub(r"([_^])\{(\w)\}", r"\1\2", text)
        text = _LATEX.sub(r"\1", _LATEX.sub(r"\1", text)).replace("{,}", ",")
        text = _FRACTION.sub(lambda f: f"{f[1] or f[2]}/{f[3] or f[4]}", text)
        text = text.replace("^\\circ", "°").replace("^{\\circ}", "°")
    return _PAIRED.sub(r"\2", _MARKS.sub("", text)).strip()


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))


def _without_punctuation(text: str) -> str:
    """In a formula, only what stands around it."""
    text = text.strip(" \"'").rstrip(".,;:!。")
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1]
    if _FORMULA.search(text):
        return text
    return " ".join(_STOPS.sub(" ", _JOINS.sub(" ", text)).split())


_TIDYINGS: dict[str, Callable[[str], str]] = {
    "Unicode forms": plain_unicode,
    "markup": without_markup,
    "white space": lambda text: " ".join(text.split()),
    "letter case": str.casefold,
    "accents": _without_accents,
    "punctuation": _without_punctuation,
    "articles": lambda text: _ARTICLES.sub("", text),
    "spacing": lambda text: _SPACES.sub("", text),
}


@lru_cache(maxsize=2048)
def _stages(text: str) -> tuple[str, ...]:
    stages = [text]
    for tidy in _TIDYINGS.values():
        stages.append(tidy(stages[-1]))
    return tuple(stages)


def tidy(text: str) -> str:
    """Lower-case words, without markup or punctuation."""
    return _stages(text[:LONGEST])[6]


@lru_cache(maxsize=2048)
def amount(text: str) -> Amount | None:
    bare = _stages(text)[4].strip("\"'") if len(text) < 100 else ""
    return amount_of(wrapped[1] if (wrapped := _WRAPPED.fullmatch(bare)) else bare)


def key_of(value: Any) -> str:
    """Equal for values that say the same, in most of the ways that `difference` knows."""
    if isinstance(value, list):
        return to_json(sorted(map(key_of, value)))
    if isinstance(value, dict):
        return to_json(sorted((key, key_of(item)) for key, item in value.items()))
    text = to_text(value)[:LONGEST]
    if found := amount(text):
        return str(found.value)
    return _TRUTHS.get(key := _stages(text)[-1], key) or text.strip()


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, list | dict):
        return all(map(is_blank, value.values() if isinstance(value, dict) else value))
    return value is None


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS)


def structure_in(value: Any) -> Any:
    """The list or mapping that text spells, as JSON or as Python; anything else as it is."""
    if not isinstance(value, str) or len(value) > LONGEST:
        return value
    text = fenced[1].strip() if (fenced := FENCE.search(value)) else value.strip()
    if text[:1] in "[{" and text[-1:] in "]}" and text:
        if isinstance(found := json_or_text(text), list | dict):
            return found
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            if "\\" not in text:  # Python warns of odd escapes
                return json_or_text(to_json(ast.literal_eval(text)))
    return value


def difference(given: Any, wanted: Any) -> str | None:
    """The way in which `given` is written otherwise; None if it says something else."""
    if given == wanted and type(given) is type(wanted):
        return IDENTICAL
    ours, theirs = structure_in(given), structure_in(wanted)
    if isinstance(ours, list | dict) or isinstance(theirs, list | dict):
        way = _of_structures(ours, theirs)
        if way or not (is_scalar(given) and is_scalar(wanted)):
            return "JSON spelling" if way == IDENTICAL else way
    if given is None or wanted is None:
        other = to_text(wanted if given is None else given)
        return "how nothing is written" if other.strip().lower() in _NULLS else None
    texts = to_text(given), to_text(wanted)
    if texts[0] == texts[1]:
        return "type"
    return _of_texts(*texts) if max(map(len, texts)) <= LONGEST else None


def _of_texts(given: str, wanted: str) -> str | None:
    ours, theirs = _stages(given), _stages(wanted)
    if _same_tuple(ours[3], theirs[3]):
        return "how several numbers are listed"
    if (one := amount(given)) and (other := amount(wanted)) and ours[4].rstrip(".") != theirs[4]:
        return same_amount(one, other)
    if ours[-1] == theirs[-1] and ours[-1]:
        ways = zip(_TIDYINGS, ours[1:], theirs[1:], strict=True)
        way = next(way for way, a, b in ways if a == b)
        return "white space" if given.split() == wanted.split() else way
    if _LETTERS.fullmatch(given.strip()) and _LETTERS.fullmatch(wanted.strip()):
        chosen = [sorted(re.findall("[A-J]", side)) for side in (given, wanted)]
        return "how several options are listed" if chosen[0] == chosen[1] else None
    if ours[-1][1:2] == "=" != theirs[-1][1:2] and difference(ours[4].partition("=")[2], wanted):
        return "naming the unknown"
    truths = [_TRUTHS.get(side[-1]) for side in (ours, theirs)]
    bits = [{"1": "yes", "0": "no"}.get(side[-1]) for side in (ours, theirs)]
    if any(truths) and (truths[0] or bits[0]) == (truths[1] or bits[1]):
        return "the words for yes and no"
    if (days := moments_of(theirs[4])) and (named := moments_of(ours[4])):
        same = named == days if min(len(named), len(days)) > 1 else set(named) & set(days)
        return "date or time format" if same else None
    return None


def _same_tuple(given: str, wanted: str) -> bool:
    """Where both have brackets, those count: they may close an interval or leave it open."""
    ours, theirs = (_TUPLE.fullmatch(side.replace(" ", "")) for side in (given, wanted))
    if not (ours and theirs and ours[2] == theirs[2]) or given.rstrip(".") == wanted.rstrip("."):
        return False
    return not (ours[1] and theirs[1]) or (ours[1], ours[3]) == (theirs[1], theirs[3])


def _of_structures(given: Any, wanted: Any) -> str | None:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return _of_mappings(given, wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        if len(given) != len(wanted):
            return None
        if way := _gravest(list(map(item_difference, given, wanted))):
            return way
        return "order" if key_of(given) == key_of(wanted) else None
    if isinstance(wanted, list) and isinstance(given, str) and len(wanted) > 1:
        items = _SEPARATOR.split(given.strip())
        return "being text instead of a list" if _of_structures(items, wanted) else None
    whole, part = (given, wanted) if isinstance(given, list | dict) else (wanted, given)
    inner = list(whole.values()) if isinstance(whole, dict) else whole
    return "being wrapped" if len(inner) == 1 and difference(inner[0], part) else None


def _of_mappings(given: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    ours, theirs = ({key_of(k): v for k, v in side.items()} for side in (given, wanted))
    ways = [difference(ours[key], theirs[key]) for key in ours if key in theirs]
    if odd := ours.keys() ^ theirs.keys():
        blank = all(is_blank((ours | theirs)[key]) for key in odd)
        ways.append("empty fields" if blank else None)
    elif given.keys() != wanted.keys():
        ways.append("the spelling of keys")
    return _gravest(ways)


def _gravest(ways: list[str | None]) -> str | None:
    return next((way for way in ways if way != IDENTICAL), IDENTICAL) if all(ways) else None


def item_difference(given: Any, wanted: Any) -> str | None:
    """As `difference`, for items of a list, which are often ids with a path or a part added."""
    if way := difference(given, wanted):
        return way
    if not (isinstance(given, str) and isinstance(wanted, str)) or " " in given + wanted:
        return None
    short, long = sorted((given, wanted), key=len)
    before, found, after = long.partition(short) if len(short) > 1 else ("", "", "")
    bounded = before[-1:] in ("", "/", "\\", ":") and (not after or _QUALIFIER.match(after))
    return "a prefix or suffix on ids" if found and bounded else None
