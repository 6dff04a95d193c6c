"""Student's t distribution, without the second that importing SciPy takes."""

import math
from functools import cache


def two_sided_p(t: float, df: int) -> float:
    """The chance of a value at least this far from 0."""
    if math.isinf(t):
        return 0.0
    return incomplete_beta(df / (df + t * t), t * t / (df + t * t), df / 2, 0.5)


@cache
def critical_t(df: int) -> float:
    """For a 95% interval."""
    low, high = 0.0, 1000.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided_p(middle, df) > 0.05 else (low, middle)
    return high


def incomplete_beta(x: float, rest: float, a: float, b: float) -> float:
    """The regularised incomplete beta function; `rest` is 1 − x, without its rounding error."""
    if x == 0 or rest == 0:
        return 0.0 if x == 0 else 1.0
    if x > (a + 1) / (a + b + 2):  # the continued fraction converges quickly on the other side
        return 1 - incomplete_beta(rest, x, b, a)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / a
    fraction, upper, lower = 1.0, 1.0, 0.0
    for index in range(1, 10_000):
        m = index // 2
        scale = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        term = scale * x / ((a + index - 1) * (a + index))
        lower = 1 / ((1 + term * lower) or 1e-300)
        upper = (1 + term / upper) or 1e-300
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    return front / fraction
