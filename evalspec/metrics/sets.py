"""Built-in metrics of set arithmetic. A mapping counts as its keys."""

from typing import Any

from evalspec.plugins import Score, metric
from evalspec.spec.filters import difference, members
from evalspec.values import shorten, to_json, to_text


def _overlap(actual: Any, expected: Any) -> tuple[int, dict[str, list[Any]]]:
    missing, extra = difference(expected, actual), difference(actual, expected)
    return len(members(actual)) - len(extra), {"missing": missing, "extra": extra}


def _share(part: float, whole: float, detail: Any) -> Score:
    return Score(part / whole if whole else None, detail)


@metric(range=(0, 1), parses_text=False)
def set_precision(actual: Any, expected: Any) -> Score:
    """The share of the actual members that are expected; not applicable with none."""
    both, detail = _overlap(actual, expected)
    return _share(both, both + len(detail["extra"]), detail)


@metric(range=(0, 1), parses_text=False)
def set_recall(actual: Any, expected: Any) -> Score:
    """The share of the expected members that are there; not applicable with none."""
    both, detail = _overlap(actual, expected)
    return _share(both, both + len(detail["missing"]), detail)


@metric(range=(0, 1), parses_text=False)
def set_f1(actual: Any, expected: Any) -> Score:
    """The harmonic mean of precision and recall; not applicable if both sets are empty."""
    both, detail = _overlap(actual, expected)
    return _share(2 * both, 2 * both + len(detail["missing"]) + len(detail["extra"]), detail)


@metric(better="lower", parses_text=False)
def set_missing(actual: Any, expected: Any) -> Score:
    """How many expected members are not there."""
    missing = difference(expected, actual)
    return Score(len(missing), {"missing": missing})


@metric(better="lower", parses_text=False)
def set_extra(actual: Any, expected: Any) -> Score:
    """How many members are there but not expected."""
    extra = difference(actual, expected)
    return Score(len(extra), {"extra": extra})


@metric(parses_text=False)
def distinct_pairs(edges: Any) -> Score:
    """Unordered pairs, without self-pairs, in a mapping of name to names or a list of pairs."""
    if isinstance(edges, dict):
        listed = {name: to if isinstance(to, list) else [to] for name, to in edges.items()}
        edges = [[name, other] for name, others in listed.items() for other in others]
    if not isinstance(edges, list) or any(not isinstance(e, list) or len(e) != 2 for e in edges):
        raise ValueError(
            f"expected a mapping or a list of pairs, not {shorten(to_json(edges), 60)}"
        )
    named = ({to_text(name) for name in edge if name not in (None, "")} for edge in edges)
    pairs = sorted({tuple(sorted(pair)) for pair in named if len(pair) == 2})
    return Score(len(pairs), {"pairs": pairs})
