"""Simulates corrected intervals and rankings, and prints the tables of docs/reference/judges.md.

python benchmarks/judges.py [EXPERIMENTS]

With `ppi-python` and `choix` installed, it also sets evalspec's results against theirs.
"""

import math
import sys
from importlib.util import find_spec
from itertools import combinations, product
from random import Random
from statistics import fmean

from evalspec.stats.bradley_terry import ratings
from evalspec.stats.intervals import Sample, mean_interval
from evalspec.stats.prediction_powered import Unit, corrected_difference, corrected_mean

# The chances that a judge passes a right answer, and a wrong one.
JUDGES = {"good": (0.97, 0.03), "lenient": (0.98, 0.6), "harsh": (0.6, 0.02), "useless": (0.7, 0.7)}
RATES = (0.5, 0.7, 0.85, 0.95)
LABELS = (10, 30, 100)
SCENARIOS = 300
LEAST_COVERAGE = 0.93


def judged(chance: Random, judge: str, rate: float, labels: int, size: int) -> dict[str, Unit]:
    units = {}
    for index in range(size):
        right = chance.random() < rate
        score = float(chance.random() < JUDGES[judge][not right])
        units[str(index)] = Unit(score, label=right if index < labels else None, labelled=score)
    return units


def corrections(judge: str, rate: float, labels: int, experiments: int) -> tuple[float, ...]:
    """Coverage of the mean and of a difference of 0.1, and the width against labels alone."""
    chance, rows = Random(f"{judge} {rate} {labels}"), []
    for _ in range(experiments):
        ours, theirs = (judged(chance, judge, r, labels, SCENARIOS) for r in (rate, rate - 0.1))
        mean, diff = corrected_mean(ours, (0, 1)), corrected_difference(ours, theirs, (0, 1))
        known = [unit.label for unit in ours.values() if unit.label is not None]
        alone = mean_interval(Sample.of(known), (0, 1))
        assert mean and diff and alone
        covered = (mean.low <= rate <= mean.high, diff.low <= 0.1 <= diff.high)
        rows.append((*covered, mean.high - mean.low, alone.high - alone.low))
    means, diffs, width, plain = map(fmean, zip(*rows, strict=True))
    return means, diffs, width / plain


def tournament(chance: Random, strengths: list[float], size: int) -> list[dict]:
    """Each scenario's matches. The strengths are log-odds."""
    units = []
    for _ in range(size):
        unit = {}
        for a, b in combinations(range(len(strengths)), 2):
            won = chance.random() < 1 / (1 + math.exp(strengths[b] - strengths[a]))
            unit |= {(str(a), str(b)): float(won), (str(b), str(a)): float(not won)}
        units.append(unit)
    return units


STRENGTHS = [-0.9, -0.1, 0.2, 0.8]
ELO = 400 / math.log(10)


def rating_coverage(size: int, experiments: int) -> float:
    chance = Random(size)
    return fmean(
        found.low <= 1000 + ELO * STRENGTHS[int(agent)] <= found.high
        for _ in range(experiments)
        for agent, found in ratings(tournament(chance, STRENGTHS, size)).items()
    )


def against_references() -> None:
    import choix
    import numpy as np
    from ppi_py import ppi_mean_ci

    for judge in JUDGES:
        units = judged(Random(judge), judge, 0.7, 2000, 20_000)
        known = np.array([(u.label, u.judged) for u in units.values() if u.label is not None])
        rest = np.array([u.judged for u in units.values() if u.label is None])
        low, high = (end.item() for end in ppi_mean_ci(known[:, 0], known[:, 1], rest, alpha=0.05))
        ours = corrected_mean(units, (0, 1))
        print(f"{judge}: ppi-python {low:.4f} {high:.4f}, evalspec {ours.low:.4f} {ours.high:.4f}")
    units = tournament(Random(0), STRENGTHS, 1000)
    wins = [(int(a), int(b)) for unit in units for (a, b), won in unit.items() if won]
    print("choix:   ", *(f"{1000 + ELO * s:.1f}" for s in choix.ilsr_pairwise(4, wins)))
    print("evalspec:", *(f"{found.rating:.1f}" for found in ratings(units).values()))


def main(experiments: int) -> int:
    print("| Judge | Labels | Mean covered | Difference covered | Width against labels alone |")
    print("| --- | --- | --- | --- | --- |")
    least = 1.0
    for judge, labels in product(JUDGES, LABELS):
        found = (corrections(judge, rate, labels, experiments) for rate in RATES)
        means, diffs, widths = zip(*found, strict=True)
        least = min(least, *means, *diffs)
        width = f"{min(widths):.2f} to {max(widths):.2f}"
        print(f"| {judge} | {labels} | {min(means):.1%} | {min(diffs):.1%} | {width} |", flush=True)
    for size in (10, 30, 100):
        print(f"Ratings covered, {size} scenarios: {rating_coverage(size, experiments // 4):.1%}")
    if find_spec("ppi_py") and find_spec("choix"):
        against_references()
    return int(least < LEAST_COVERAGE)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
