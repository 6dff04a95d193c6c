"""How likely a count is by luck alone."""

import math
from collections.abc import Iterable


def _ways(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def at_least(hits: int, tries: int, chance: float) -> float:
    """The binomial tail."""
    if hits <= 0 or chance >= 1:
        return 1.0
    if chance <= 0:
        return 0.0
    logs = (
        _ways(tries, k) + k * math.log(chance) + (tries - k) * math.log1p(-chance)
        for k in range(hits, tries + 1)
    )
    return sum(map(math.exp, logs))


def at_least_drawn(hits: int, drawn: int, marked: int, total: int) -> float:
    """The hypergeometric tail: the chance of so many marked ones among those drawn."""
    possible = range(max(hits, drawn + marked - total), min(drawn, marked) + 1)
    logs = (_ways(marked, k) + _ways(total - marked, drawn - k) for k in possible)
    return sum(math.exp(log - _ways(total, drawn)) for log in logs)


def mean(values: Iterable[float]) -> float:
    given = list(values)
    return sum(given) / len(given) if given else 0.0
