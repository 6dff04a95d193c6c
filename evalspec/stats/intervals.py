"""95% intervals for a mean and for a paired difference, and the verdict that follows.

Two pseudo-observations at the extremes guard the t interval. Without them, an agent that
occasionally scores 0 looks flawless in most small samples, and the interval is far too narrow.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evalspec.stats.student import critical_t, two_sided_p

Range = tuple[float, float] | None
Verdict = Literal["invalid", "equivalent", "better", "worse", "differs", "inconclusive"]

MAX_LOST_SHARE = 0.2
MAX_SCENARIOS = 100_000
_POWER_Z = 0.8416  # 80% power
_ROUND_SIZES = sorted({n * 10**zeros for n in range(2, 101) for zeros in range(4)})  # two digits


class Sample(Struct, frozen=True):
    """All that the intervals need to know of some values."""

    n: int
    mean: float
    variance: float  # of the population: divided by n
    least: float
    most: float
    scale: float  # the largest absolute score behind the values

    @classmethod
    def of(cls, values: Sequence[float], scale: float | None = None) -> "Sample":
        mean = math.fsum(values) / len(values)
        variance = math.fsum((value - mean) ** 2 for value in values) / len(values)
        largest = max(map(abs, values)) if scale is None else scale
        return cls(len(values), mean, variance, min(values), max(values), largest)


class Interval(Struct, frozen=True):
    low: float
    high: float
    p: float | None = None


def mean_interval(sample: Sample, bounds: Range, guarded: bool = True) -> Interval | None:
    spread = (sample.most - sample.least) or sample.scale or 1
    guards = bounds or (sample.least - spread, sample.most + spread)
    return _interval(sample, guards if guarded else (), bounds)


def difference_interval(sample: Sample, bounds: Range, guarded: bool = True) -> Interval | None:
    seen = max(abs(sample.least), abs(sample.most)) or sample.scale or 1
    reach = bounds[1] - bounds[0] if bounds else seen
    extremes = (-reach, reach)
    return _interval(sample, extremes if guarded else (), extremes if bounds else None)


def _interval(sample: Sample, guards: Sequence[float], possible: Range) -> Interval | None:
    if sample.n < 2:
        return None
    size = sample.n + len(guards)
    centre = (sample.n * sample.mean + sum(guards)) / size
    squares = sample.n * (sample.variance + (sample.mean - centre) ** 2)
    squares += sum((guard - centre) ** 2 for guard in guards)
    error = math.sqrt(squares / (size - 1) / size)
    half = critical_t(sample.n - 1) * error
    without_error = math.inf if centre else 0.0
    t = abs(centre) / error if error else without_error
    floor, ceiling = possible or (-math.inf, math.inf)
    low, high = max(centre - half, floor), min(centre + half, ceiling)
    return Interval(low, high, two_sided_p(t, sample.n - 1))


def verdict(
    interval: Interval | None, lost_share: float, better: str, margin: float | None
) -> Verdict:
    if interval is None or lost_share > MAX_LOST_SHARE:
        return "invalid"
    if margin is not None and -margin <= interval.low and interval.high <= margin:
        return "equivalent"
    if interval.low <= 0 <= interval.high:
        return "inconclusive"
    if better == "neither":
        return "differs"
    return "better" if (interval.low > 0) == (better == "higher") else "worse"


def scenarios_needed(
    sample: Sample, bounds: Range, margin: float | None, guarded: bool = True
) -> int | None:
    """About how many pairs give a verdict four times in five, if the sample is typical."""

    def settles(n: int) -> bool:
        interval = difference_interval(replace(sample, n=n), bounds, guarded)
        assert interval is not None
        luck = _POWER_Z * math.sqrt(sample.variance / n)
        low, high = interval.low - luck, interval.high + luck
        return low > 0 or high < 0 or (margin is not None and -margin <= low and high <= margin)

    return least_size(sample.n, settles)


def least_size(above: int, settles: Callable[[int], bool]) -> int | None:
    """The first round number of pairs that settles it."""
    sizes = [n for n in _ROUND_SIZES if n > above]
    first = bisect_left(sizes, True, key=settles)
    return sizes[first] if first < len(sizes) else None
