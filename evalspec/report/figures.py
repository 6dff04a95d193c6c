"""Numbers as a report writes them."""

import math

from evalspec.compare.calibration import CorrectedDifference
from evalspec.compare.comparisons import Difference

UNKNOWN = "unknown"


def number(value: float | None, signed: bool = False) -> str:
    if value is None:
        return "–"
    size, sign = abs(value), "+" if signed else ""
    if 0 < size < 0.01 or size >= 1e12:  # three decimals would make small costs look alike
        return f"{value:{sign}.2g}"
    if size >= 1000:
        return f"{value:{sign},.0f}"
    decimals = 3 if size < 10 else 1
    return f"{value + 0.0:{sign},.{decimals}f}"


def with_interval(
    value: float | None, low: float | None, high: float | None, signed: bool = False
) -> str:
    around = "" if low is None else f" [{number(low)}, {number(high)}]"
    return number(value, signed) + around


def difference(found: Difference | CorrectedDifference | None) -> str:
    return with_interval(found.diff, found.low, found.high, signed=True) if found else ""


def p_value(p: float | None) -> str:
    if p is None:
        return ""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if usd >= 0.1 or not usd:
        return f"${usd:,.2f}"
    decimals = max(4, 1 - math.floor(math.log10(abs(usd))))  # two digits, however small
    return f"${usd:.{min(decimals, 12)}f}"


def seconds(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.{2 if value < 10 else 1}f} s"


def multiple(ratio: float) -> str:
    if ratio >= 100:
        return f"{ratio:,.0f}×"
    return f"{ratio:.1f}×" if ratio >= 0.95 else f"{ratio:.2g}×"
