"""The filters `shuffle` and `sample`. Their order depends on the scenario's id alone.

Draws come from a hash, not from `random`, whose methods may change between Python's versions and
so change prompts that were paid for.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from jinja2 import pass_context
from jinja2.runtime import Context

from evalspec.spec.filters import plain
from evalspec.spec.scenarios import scenario_id
from evalspec.values import digest, shorten, to_json, to_number

ID_FIELD = "id field"  # a name in the scope that no template can spell


@pass_context
def shuffle(context: Context, value: Any) -> list[Any]:
    """The list in this scenario's order. Lists of one length get the same order."""
    return list(_drawn(_list("shuffle", value), _seed("shuffle", context)))


@pass_context
def sample(context: Context, value: Any, n: Any) -> list[Any]:
    """`n` of the list's elements, drawn for this scenario. A larger `n` only adds to them."""
    items, size = _list("sample", value), to_number(plain(n))
    if not size.is_integer() or not 0 <= size <= len(items):
        raise ValueError(f"`sample` cannot take {size:g} of {len(items)} elements")
    return list(islice(_drawn(items, _seed("sample", context)), int(size)))


def _list(name: str, value: Any) -> list[Any]:
    items = value if isinstance(value, list) else plain(value)  # which would copy a long list
    if not isinstance(items, list):
        raise ValueError(f"`{name}` expected a list, not {shorten(to_json(items), 60)}")
    return items


def _seed(name: str, context: Context) -> list[str]:
    scenario = context.parent.get("scenario") or {}
    return [name, scenario_id(scenario.get(context.parent[ID_FIELD]))]


def _drawn(items: list[Any], seed: list[str]) -> Iterator[Any]:
    """A Fisher-Yates shuffle that touches only as many elements as are taken."""
    moved: dict[int, int] = {}
    for place in range(len(items)):
        pick = place + int(digest([*seed, place]), 16) % (len(items) - place)
        yield items[moved.get(pick, pick)]
        moved[pick] = moved.get(place, place)


SEEDED: dict[str, Callable[..., Any]] = {"shuffle": shuffle, "sample": sample}
