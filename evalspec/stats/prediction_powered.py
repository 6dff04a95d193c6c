"""A judge's mean, corrected by a random sample of labels: PPI++ (Angelopoulos et al., 2023).

The estimate is λ × the judge's mean over everything, plus the mean of (label − λ × judge) over what
is labelled. λ is near 1 for a good judge, and 0 for a useless one, which leaves the labels alone.

A small sample often shows no mistake by the judge, and the plain interval is then far too narrow.
So two pseudo-labels contradict the judge outright, one each way, and the interval uses t.
"""

import math
from collections.abc import Mapping
from statistics import fmean

from msgspec import Struct

from evalspec.stats.student import critical_t

MIN_LABELLED = 10


class Unit(Struct, frozen=True):
    """One agent on one scenario or cluster. Its mean score is `judged + fixed`."""

    judged: float  # the part of the mean that comes from the judge
    share: float = 1.0  # of its trials that the judge scored; the others failed
    fixed: float = 0.0  # the part that comes from those, which no label can change
    label: float | None = None  # the mean of its labels
    labelled: float = 0.0  # the judge's mean on the trials that have them


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float


class _Fit(Struct, frozen=True):
    value: float
    centre: float  # with the pseudo-labels
    influence: dict[str, float]  # how far each unit moves it; their squares sum to the variance
    pseudo_variance: float
    labelled: int  # units


def corrected_mean(units: Mapping[str, Unit], bounds: tuple[float, float]) -> Estimate | None:
    """None if too few units have a label."""
    fit = _fit(units, bounds)
    return _estimate(fit, bounds) if fit else None


def corrected_difference(
    ours: Mapping[str, Unit], theirs: Mapping[str, Unit], bounds: tuple[float, float]
) -> Estimate | None:
    """Over the units that both have. Their labels need not be on the same ones."""
    shared = [key for key in ours if key in theirs]
    a, b = (_fit({key: side[key] for key in shared}, bounds) for side in (ours, theirs))
    if a is None or b is None:
        return None
    influence = {key: a.influence[key] - b.influence[key] for key in shared}
    pseudo, fewer = a.pseudo_variance + b.pseudo_variance, min(a.labelled, b.labelled)
    reach = bounds[1] - bounds[0]
    both = _Fit(a.value - b.value, a.centre - b.centre, influence, pseudo, fewer)
    return _estimate(both, (-reach, reach))


def _fit(units: Mapping[str, Unit], bounds: tuple[float, float]) -> _Fit | None:
    known = {key: (u.share, u.labelled, u.label) for key, u in units.items() if u.label is not None}
    if len(known) < MIN_LABELLED:
        return None
    low, high = bounds
    rows = [*known.values(), (1.0, high, low), (1.0, low, high)]
    weights, trust = [weight for weight, _, _ in rows], _trust(rows)
    residuals = [label - trust * judged for _, judged, label in rows]
    seen, guarded = fmean(residuals[:-2], weights[:-2]), fmean(residuals, weights)
    share = fmean(unit.share for unit in units.values())
    predicted = {key: u.fixed + trust * u.judged + u.share * guarded for key, u in units.items()}
    centre = fmean(predicted.values())
    influence = {key: (value - centre) / len(units) for key, value in predicted.items()}
    scale = share / sum(weights) * math.sqrt(len(rows) / (len(rows) - 1))
    errors = [scale * w * (r - guarded) for w, r in zip(weights, residuals, strict=True)]
    for key, error in zip(known, errors, strict=False):
        influence[key] += error
    value = centre + share * (seen - guarded)
    return _Fit(value, centre, influence, errors[-2] ** 2 + errors[-1] ** 2, len(known))


def _trust(rows: list[tuple[float, float, float]]) -> float:
    """λ: the slope of the labels on the judge's scores, kept between 0 and 1."""
    weights, judged, labels = zip(*rows, strict=True)
    x, y = fmean(judged, weights), fmean(labels, weights)
    together = sum(w * (score - x) * (label - y) for w, score, label in rows)
    return min(max(together / sum(w * (score - x) ** 2 for w, score, _ in rows), 0.0), 1.0)


def _estimate(fit: _Fit, possible: tuple[float, float]) -> Estimate:
    variance = math.fsum(part**2 for part in fit.influence.values()) + fit.pseudo_variance
    half = critical_t(fit.labelled - 2) * math.sqrt(variance)  # λ takes a degree of freedom
    found = (fit.value, min(fit.centre - half, fit.value), max(fit.centre + half, fit.value))
    return Estimate(*(min(max(value, possible[0]), possible[1]) for value in found))
