"""Built-in metrics of ranked retrieval. A repeated item takes up a rank, but counts once."""

import math
from collections.abc import Mapping
from typing import Any

from evalspec.metrics.answers import answer_text, listed_in
from evalspec.plugins import Score, metric
from evalspec.spec.scenarios import scenario_id
from evalspec.values import json_or_text, shorten, to_number, to_text


def _usable_k(given: Mapping[str, Any]) -> str | None:
    k = given.get("k")
    is_wrong = isinstance(k, int | float) and (k < 1 or k % 1)
    return f"needs a `k` that is a whole number from 1, not {k}" if is_wrong else None


@metric(range=(0, 1), parses_text=False, requires=_usable_k)
def recall_at_k(actual: Any, expected: Any, k: int | None = None) -> Score:
    """The share of the relevant items that are among the first `k`; not applicable with none."""
    gains = _gains(expected)
    ranks = _ranks(actual, gains, k)
    return _score(len(ranks), len(gains), ranks, gains)


@metric(range=(0, 1), parses_text=False, requires=_usable_k)
def mrr(actual: Any, expected: Any, k: int | None = None) -> Score:
    """One over the rank of the first relevant item, or 0 if none is among the first `k`."""
    gains = _gains(expected)
    ranks = _ranks(actual, gains, k)
    return _score(1 / min(ranks.values(), default=math.inf), bool(gains), ranks, gains)


@metric(range=(0, 1), parses_text=False, requires=_usable_k)
def ndcg(actual: Any, expected: Any, k: int | None = None) -> Score:
    """Discounted gain as a share of the best ranking's. `expected` may map items to grades."""
    gains = _gains(expected)
    ranks = _ranks(actual, gains, k)
    got = sum(gains[item] / math.log2(rank + 1) for item, rank in ranks.items())
    ideal = sorted(gains.values(), reverse=True)[: _cutoff(k)]
    best = sum(gain / math.log2(rank + 1) for rank, gain in enumerate(ideal, 1))
    return _score(got, best, ranks, gains)


def _score(part: float, whole: float, ranks: dict[str, int], gains: dict[str, float]) -> Score:
    detail = {"ranks": ranks, "missing": [item for item in gains if item not in ranks]}
    return Score(part / whole if whole else None, detail)


def _gains(expected: Any) -> dict[str, float]:
    """Each relevant item's grade."""
    if isinstance(expected, str) and expected.lstrip().startswith("{"):
        expected = json_or_text(expected)
    if isinstance(expected, dict):
        grades = {item.strip(): to_number(grade) for item, grade in expected.items()}
        return {item: grade for item, grade in grades.items() if grade > 0}
    items = listed_in(expected)
    return dict.fromkeys(filter(None, map(_id, [expected] if items is None else items)), 1.0)


def _ranks(actual: Any, gains: dict[str, float], k: Any) -> dict[str, int]:
    """The first rank of each relevant item that was found."""
    ranking = listed_in(actual)
    if ranking is None and answer_text(actual):
        shown = shorten(to_text(actual), 60)
        raise ValueError(f"`actual` must be a list of ids, the best first, not {shown}")
    ranks: dict[str, int] = {}
    for rank, item in enumerate(map(_id, (ranking or [])[: _cutoff(k)]), 1):
        if item in gains:
            ranks.setdefault(item, rank)
    return ranks


def _id(item: Any) -> str:
    if isinstance(item, list | dict):
        shown = shorten(to_text(item), 60)
        raise ValueError(f"{shown} is no id; pick the field that is, as with `| pluck('id')`")
    return scenario_id(item)


def _cutoff(k: Any) -> int | None:
    if k is None:
        return None
    if (number := to_number(k)) < 1 or not number.is_integer():
        raise ValueError(f"`k` must be a whole number from 1, not {k}")
    return int(number)
