"""Simulates evalspec's intervals and prints the tables of docs/statistics.md.

python benchmarks/intervals.py
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from evalspec.stats.intervals import Interval, Range, Sample, difference_interval, mean_interval

SIZES = (5, 10, 30, 100, 200)
EXPERIMENTS = 2000

Draw = Callable[[Random], float]


@dataclass(frozen=True)
class World:
    """How two agents score on a scenario. `mean` is the agent's true mean."""

    agent: Draw
    baseline: Draw
    mean: float
    bounds: Range = (0, 1)


def passes(rate: float) -> Draw:
    return lambda random: float(random.random() < rate)


def around(centre: float, reach: float) -> Draw:
    return lambda random: random.uniform(centre - reach, centre + reach)


def sometimes_fails(random: Random) -> float:
    return 0.0 if random.random() < 0.1 else random.uniform(0.75, 0.85)


def skewed(random: Random) -> float:
    return random.random() ** 0.25


def counts(random: Random) -> float:
    return float(random.getrandbits(6).bit_count())


def tokens(random: Random) -> float:
    return random.lognormvariate(-0.5, 1)


EQUAL = {
    "pass or fail, 50%": World(passes(0.5), passes(0.5), 0.5),
    "pass or fail, 95%": World(passes(0.95), passes(0.95), 0.95),
    "graded, skewed high": World(skewed, skewed, 0.8),
    "steady, but 1 in 10 scores 0": World(sometimes_fails, around(0.72, 0.05), 0.72),
    "small counts, no range": World(counts, counts, 3, None),
    "log-normal tokens, no range": World(tokens, around(1, 0.2), 1, None),
}
UNEQUAL = {
    "steady gain of 0.1": World(around(0.7, 0.1), around(0.6, 0.1), 0.7),
    "passes 80% against 50%": World(passes(0.8), passes(0.5), 0.8),
    "passes 80% against 70%": World(passes(0.8), passes(0.7), 0.8),
}


def experiments(world: World, n: int, times: int) -> Iterator[tuple[Sample, Sample]]:
    """The agent's scores, and their differences from the baseline's."""
    random = Random(n)
    for _ in range(times):
        ours = [world.agent(random) for _ in range(n)]
        theirs = [world.baseline(random) for _ in range(n)]
        differences = [a - b for a, b in zip(ours, theirs, strict=True)]
        yield Sample.of(ours), Sample.of(differences, max(*ours, *theirs))


def holds(interval: Interval | None, value: float) -> bool:
    return interval is not None and interval.low <= value <= interval.high


def rates(world: World, n: int, times: int = EXPERIMENTS) -> dict[str, tuple[float, float]]:
    """How often the mean is covered, and how often a winner is named: guarded, then plain t."""
    covered, named = [0, 0], [0, 0]
    for scores, differences in experiments(world, n, times):
        for index, guarded in enumerate((True, False)):
            covered[index] += holds(mean_interval(scores, world.bounds, guarded), world.mean)
            named[index] += not holds(difference_interval(differences, world.bounds, guarded), 0)
    return {
        "coverage": (covered[0] / times, covered[1] / times),
        "verdicts": (named[0] / times, named[1] / times),
    }


def print_table(
    title: str, results: dict[str, list[dict[str, tuple[float, float]]]], key: str
) -> None:
    print(f"| {title} | {' | '.join(f'n = {n}' for n in SIZES)} |")
    print(f"|---|{'---:|' * len(SIZES)}")
    for name, by_size in results.items():
        cells = (f"{100 * found[key][0]:.1f} ({100 * found[key][1]:.1f})" for found in by_size)
        print(f"| {name} | {' | '.join(cells)} |")
    print()


def main() -> None:
    equal, unequal = (
        {name: [rates(world, n) for n in SIZES] for name, world in worlds.items()}
        for worlds in (EQUAL, UNEQUAL)
    )
    print_table("Coverage of the mean, %", equal, "coverage")
    print_table("False verdicts, %", equal, "verdicts")
    print_table("Power, %", unequal, "verdicts")


if __name__ == "__main__":
    main()
