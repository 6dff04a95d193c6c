"""A 95% confidence sequence for a bounded mean: an interval that may be read at any time.

It follows Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting". To
test that the mean is at most m, bet on each value being above m. If the claim is true the game is
not in the bettor's favour, and by Ville's inequality the chance that their wealth ever grows
40-fold is at most 2.5%. The same is done from above.

The wealth is split evenly among bettors who each stake a fixed share. So it depends on which
values were seen and not on their order, and a report can work it out again from stored scores.
"""

import math
from collections import Counter
from collections.abc import Iterable

_STAKES = (0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.75, 0.9, 0.99)
_ENOUGH = math.log(40 * len(_STAKES))
_LEVELS = 2**14  # values are rounded against the bettor, which bounds the work of an interval


class _LowerBound:
    """On the mean of values from 0 to 1."""

    def __init__(self) -> None:
        self._seen: Counter[float] = Counter()
        self._watched: dict[float, list[float]] = {}  # for each m, each bettor's log wealth

    def add(self, value: float) -> None:
        value = min(max(math.floor(value * _LEVELS + 1e-6), 0), _LEVELS) / _LEVELS
        self._seen[value] += 1
        for m, logs in self._watched.items():
            for index, stake in enumerate(_STAKES):
                logs[index] += math.log1p(stake * (value / m - 1))

    def exceeds(self, m: float, times: float) -> bool:
        if not 0 < m < 1:
            return m < 0
        if m not in self._watched:
            self._watched[m] = self._log_wealth(m)
        return _is_rich([times * log for log in self._watched[m]])

    def bound(self) -> float:
        low, high = 0.0, 1.0
        for _ in range(36):
            middle = (low + high) / 2
            low, high = (middle, high) if _is_rich(self._log_wealth(middle)) else (low, middle)
        return low

    def _log_wealth(self, m: float) -> list[float]:
        gains = [(value / m - 1, times) for value, times in self._seen.items()]
        return [sum(n * math.log1p(stake * gain) for gain, n in gains) for stake in _STAKES]


def _is_rich(logs: list[float]) -> bool:
    most = max(logs)
    return most + math.log(sum(math.exp(log - most) for log in logs)) >= _ENOUGH


class ConfidenceSequence:
    """For the mean of differences that lie within ±`reach`."""

    def __init__(self, reach: float, values: Iterable[float] = ()) -> None:
        self._reach = reach
        self._sides = _LowerBound(), _LowerBound()  # of the values, and of their negatives
        self.n, self.total = 0, 0.0
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        self.n, self.total = self.n + 1, self.total + value
        self._sides[0].add(self._scaled(value))
        self._sides[1].add(self._scaled(-value))

    def above(self, value: float, times: float = 1) -> bool:
        """Whether the interval lies above this, or would after `times` as many such values."""
        return self._sides[0].exceeds(self._scaled(value), times)

    def below(self, value: float, times: float = 1) -> bool:
        return self._sides[1].exceeds(self._scaled(-value), times)

    def settled(self, margin: float | None, times: float = 1) -> bool:
        """Whether the interval excludes 0, or lies within ±`margin`."""
        if self.above(0, times) or self.below(0, times):
            return True
        return margin is not None and self.above(-margin, times) and self.below(margin, times)

    def interval(self) -> tuple[float, float]:
        low, high = (self._reach * (2 * side.bound() - 1) for side in self._sides)
        return low, -high

    def _scaled(self, value: float) -> float:
        return (value / self._reach + 1) / 2
