"""The JSON values that flow through a run: making them plain and printable."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from evalspec.redaction import redact, redact_message

Row = dict[str, Any]
"""One record by its fields' names: of a table, a journal or a file of scenarios."""

MAX_DEPTH = 100

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATE = re.compile("[\ud800-\udfff]")

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def to_bytes(value: Any) -> bytes:
    return to_json(value).encode(errors="replace")


def digest(value: Any) -> str:
    return hashlib.blake2b(to_bytes(value), digest_size=16).hexdigest()


def to_text(value: Any) -> str:
    """Text as it is; anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tidy(value: Any) -> Any:
    """For a reader: without the rounding error that makes 0.44 read as 0.43999999999999995."""
    if isinstance(value, dict):
        return {key: tidy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(tidy, value)]
    return float(f"{value:.12g}") if isinstance(value, float) and abs(value) < 1e9 else value


def clean(value: Any, depth: int = 0) -> Any:
    """A value from outside as plain JSON data, without NaN or lone surrogates."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, (float, Decimal)):
        return float(value) if math.isfinite(value) else None
    if depth >= MAX_DEPTH:
        raise ValueError(f"data is nested more than {MAX_DEPTH} deep")
    if isinstance(value, (list, tuple)):
        return [clean(item, depth + 1) for item in value]
    if isinstance(value, (dict, Mapping)):  # `dict` first, which is far quicker to ask
        return {clean(str(key)): clean(item, depth + 1) for key, item in value.items()}
    return clean(_unwrap(value, outermost=depth == 0), depth + 1)


def _unwrap(value: Any, outermost: bool) -> Any:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):  # pydantic, numpy
        if hasattr(value, method):
            return getattr(value, method)()
    # Objects further in stay shut, since they may be clients that hold credentials.
    if outermost and _has_no_text(value):
        public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
        return public or str(value)
    return str(value)


def _has_no_text(value: Any) -> bool:
    return all("__str__" not in vars(kind) for kind in type(value).__mro__[:-1])


def parse_json(text: str | bytes) -> Any:
    """JSON from outside, cleaned. Whatever is wrong with it is a ValueError."""
    try:
        return clean(json.loads(text))
    except RecursionError:
        raise ValueError(f"data is nested more than {MAX_DEPTH} deep") from None


def json_or_text(text: str) -> Any:
    """A bare number stays text if parsing would change how it is written, as with 1.10."""
    with suppress(ValueError):
        value = parse_json(text)
        if not isinstance(value, float) or to_json(value) == text.strip():
            return value
    return clean(text.removesuffix("\n"))


def to_number(value: Any) -> float:
    """A finite number, from a number, a boolean or text that is a number."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        comma = isinstance(value, str) and re.fullmatch(r"\s*-?[\d.]+,[\d,.]+\s*", value)
        hint = " (write it with a decimal point and no comma)" if comma else ""
        raise ValueError(f"{shorten(to_json(value), 60)} is not a number{hint}")
    return number


def truth(value: Any) -> bool:
    """A condition's value. A CSV cell or a rendered block that says "false" is false."""
    if isinstance(value, str):
        return value.strip().casefold() not in ("", "false", "no", "0", "null")
    return bool(value)


def printable(text: str) -> str:
    """Text that cannot steer a terminal: control characters are spelt out, secrets hidden."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), redact(text))


def shorten(text: str, width: int) -> str:
    """One line of at most `width` characters."""
    if len(text := clean(text)) > width or "\n" in text:
        text = redact_message(text)  # part of a secret could not be hidden later
    line = " ".join(text.split(maxsplit=width)[:width])
    return line if len(line) <= width else line[: width - 1] + "…"


def first(row: Row, *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    return next((row[key] for key in keys if row.get(key) is not None), None)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], most: int = 4) -> str:
    """Names for a sentence: "a, b and c"."""
    words = [str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
