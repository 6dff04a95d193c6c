"""The filters that evalspec adds to Jinja, and those it makes stricter."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jinja2 import Undefined

from evalspec.errors import suggest
from evalspec.values import parse_json, shorten, to_json, to_number, to_text

_REQUIRED: Any = object()


def plain(value: Any) -> Any:
    """What an expression gave, as JSON data. Undefined and methods are refused at any depth."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {to_text(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [plain(item) for item in value]
    raise ValueError(f"a {type(value).__name__} is not data; did you forget `()`?")


def text(value: Any) -> str:
    return value if isinstance(value, str) else to_text(plain(value))


def field(holder: Any, name: Any) -> Any:
    """A mapping's field or a list's element; never a method, and never silently missing."""
    if isinstance(holder, dict):
        key = name if isinstance(name, str) or name in holder else to_text(name)
        if key in holder:
            return holder[key]
        raise LookupError(f'there is no field "{name}". {suggest(key, map(str, holder))}')
    if isinstance(holder, list | tuple | str) and isinstance(name, int):
        if -len(holder) <= name < len(holder):
            return holder[name]
        raise LookupError(f"there is no element {name} among {len(holder)}")
    raise LookupError(f'{shorten(to_json(plain(holder)), 60)} has no field "{name}"')


def identity(value: Any) -> Any:
    """Something hashable that is equal where the values are."""
    return (json.dumps(value, sort_keys=True),) if isinstance(value, dict | list) else value


def members(value: Any) -> dict[Any, Any]:
    """A list's distinct elements, or a mapping's keys, in order and by identity."""
    return {identity(item): item for item in _collection(value)}


def _both_members(left: Any, right: Any) -> list[dict[Any, Any]]:
    """A mapping's keys are text, so against a mapping the number 1 counts as "1"."""
    sides = [members(left), members(right)]
    if isinstance(left, Mapping) or isinstance(right, Mapping):
        return [{to_text(item): item for item in side.values()} for side in sides]
    return sides


def _collection(value: Any) -> list[Any] | dict[str, Any]:
    data = plain(value)
    if not isinstance(data, list | dict):
        raise ValueError(f"expected a list or a mapping, not {shorten(to_json(data), 60)}")
    return data


def _elements(value: Any) -> list[Any]:
    value = _collection(value)
    return list(value.values()) if isinstance(value, dict) else value


def difference(left: Any, right: Any) -> list[Any]:
    """The elements of the left that the right lacks. A mapping counts as its keys."""
    own, other = _both_members(left, right)
    return [item for key, item in own.items() if key not in other]


def intersect(left: Any, right: Any) -> list[Any]:
    """The elements of the left that the right has too."""
    own, other = _both_members(left, right)
    return [item for key, item in own.items() if key in other]


def union(left: Any, right: Any) -> list[Any]:
    """The elements of both, in order, each once."""
    own, other = _both_members(left, right)
    return list((own | other).values())


def flatten(value: Any) -> list[Any]:
    """Nested lists, or the values of a mapping, as one list without `none`."""
    flat: list[Any] = []
    for item in _elements(value):
        if isinstance(item, list):
            flat += flatten(item)
        elif item is not None:
            flat.append(item)
    return flat


def pluck(value: Any, name: str) -> Any:
    """That field of each element: a list gives a list, a mapping keeps its keys."""
    plucked = [None if item is None else field(item, name) for item in _elements(value)]
    return dict(zip(value, plucked, strict=True)) if isinstance(value, dict) else plucked


def key_by(value: Any, name: str) -> dict[str, Any]:
    """A list as a mapping from that field to its element. A repeated key is an error."""
    keyed: dict[str, Any] = {}
    for item in _elements(value):
        if item is not None:
            key = to_text(field(item, name))
            if key in keyed:
                raise ValueError(f'two elements have {name} "{key}", so key_by would lose one')
            keyed[key] = item
    return keyed


def majority(value: Any) -> Any:
    """The commonest element, `none` ignored, the earliest on a tie."""
    votes = [item for item in _elements(value) if item is not None]
    tally = Counter(map(identity, votes))
    return max(votes, key=lambda vote: tally[identity(vote)], default=None)


def from_json(value: str) -> Any:
    """The data that this JSON text holds."""
    return parse_json(value)


def regex_findall(value: str, pattern: str) -> list[Any]:
    """Every match of a Python regular expression, or of its groups."""
    return re.findall(pattern, value)


def _float(value: Any, default: Any = _REQUIRED) -> Any:
    try:
        return to_number(plain(value))
    except ValueError:
        if default is _REQUIRED:
            raise
        return default


def _int(value: Any, default: Any = _REQUIRED) -> Any:
    if isinstance(value, int) or (isinstance(value, str) and value.removeprefix("-").isdecimal()):
        return int(value)
    number = _float(value, default)
    return int(number) if isinstance(number, float) else number


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    absent = value is None or isinstance(value, Undefined) or (boolean and not value)
    return default_value if absent else value


def _join(value: Any, d: str = "", attribute: str | None = None) -> str:
    return d.join(map(text, pluck(value, attribute) if attribute else plain(value)))


def _tojson(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(value), ensure_ascii=False, indent=indent)


ADDED: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        difference, intersect, union, flatten, pluck, key_by, majority, from_json, regex_findall,
    )
}  # fmt: skip
STRICTER: dict[str, Callable[..., Any]] = {
    "int": _int,
    "float": _float,
    "default": _default,
    "d": _default,
    "join": _join,
    "string": text,
    "tojson": _tojson,
    "pprint": lambda value: _tojson(value, 2),
}
