"""A part of the scenarios that is unlike the whole."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean, pstdev
from typing import Any

from evalspec.audit.chance import at_least_drawn
from evalspec.audit.evidence import Before
from evalspec.audit.wording import quote
from evalspec.plugins import Finding, finding
from evalspec.values import to_text

_LUCK = 0.002
_APART = 0.25  # of the share of rows
_DEVIATIONS = 4.0


@finding("skewed-sample", stage="before", rank=36)
def skewed_sample(evidence: Before) -> Iterator[Finding]:
    scenarios, compare = evidence.spec.scenarios, evidence.spec.compare
    if not scenarios.left_out or scenarios.sampled or len(scenarios.rows) < 3:
        return
    taken, rest = list(scenarios.rows.values()), list(scenarios.left_out.values())
    rest = rest[:: max(1, len(rest) // 20_000)]
    for name in dict.fromkeys([*compare.slices, *scenarios.fields]):
        ours, theirs = ([row.get(name) for row in side] for side in (taken, rest))
        if name not in (scenarios.id_field, compare.cluster) and (
            skew := _by_value(name, ours, theirs) or _by_size(name, ours, theirs)
        ):
            yield Finding(
                f"`--limit` took the first {len(taken):,} of {scenarios.total:,} scenarios, "
                f"and they are unlike the rest: {skew}. The scores hold for those alone. "
                f"Fix: `--sample {len(taken)}`, which draws from the whole file.",
            )
            return


def _by_value(name: str, taken: list[Any], rest: list[Any]) -> str | None:
    ours, whole = Counter(map(to_text, taken)), Counter(map(to_text, taken + rest))
    total = whole.total()
    if not 1 < len(whole) <= total / 4:
        return None
    values = sorted(ours, key=lambda value: whole[value] / total - ours[value] / len(taken))
    for size in range(1, 6):  # the first rows may span a few of many groups
        n, marked = (sum(side[value] for value in values[:size]) for side in (ours, whole))
        luck = at_least_drawn(n, len(taken), marked, total) * len(whole) ** size
        if n / len(taken) - marked / total >= _APART and luck < _LUCK:
            named = " or ".join(map(quote, values[:size]))
            return (
                f"{name} is {named} in {n / len(taken):.0%} of them, and in "
                f"{marked / total:.0%} of all"
            )
    return None


def _by_size(name: str, taken: list[Any], rest: list[Any]) -> str | None:
    """Rows sorted by a number, such as difficulty, or by length. A row number is neither."""
    values = taken + rest
    numeric = all(type(value) in (int, float) for value in values)
    sizes = values if numeric else [len(to_text(value)) for value in values]
    if numeric and all(type(v) is int for v in values) and len(set(values)) == len(values):
        return None
    ours, usual, spread = fmean(sizes[: len(taken)]), fmean(sizes), pstdev(sizes)
    gap = abs(ours - usual)
    may_be_luck = gap * len(taken) ** 0.5 < _DEVIATIONS * spread
    if may_be_luck or gap <= max(0.7 * spread, 0.25 * abs(usual)):
        return None
    what = name if numeric else f"the length of {name}"
    return f"{what} averages {ours:.3g} in them, and {usual:.3g} in all"
