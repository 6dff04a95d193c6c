"""Measures early stopping and `no_regression`, and prints the tables of docs/stopping.md.

python -m benchmarks.stopping [example_model_solutions.jsonl[.gz]]

The file is that of openai/grade-school-math (MIT): four models' answers to the 1,319 GSM8K test
problems, marked by its authors. Without it, only the simulations run.
"""

import heapq
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean, median, quantiles

from benchmarks.intervals import around, passes, skewed, sometimes_fails
from evalspec.compare.stopping import EarlyStopping, shuffled_units
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored
from evalspec.spec.data_file import DataFile
from evalspec.spec.declarations import Compare
from evalspec.spec.rows import read_rows
from evalspec.stats.betting import ConfidenceSequence
from evalspec.stats.intervals import Sample, difference_interval, verdict

ORDERS = 200
EXPERIMENTS = 500
SCENARIOS = 1000
MODELS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")

RULE = Rule("score", "value", {}, "higher", (0, 1), None, None, False, False)

Pair = tuple[float, float]  # the agent's score, and the baseline's
Seconds = Callable[[Pair], float]


@dataclass(frozen=True)
class Outcome:
    started: int  # scenarios, those in flight at the decision included
    winner: int  # 1 for the agent, -1 for the baseline, 0 for neither


def replay(scores: list[Pair], seed: int, seconds: Seconds = lambda pair: 1) -> Outcome:
    """A run with unlimited concurrency, in which a scenario takes so many `seconds`."""
    compare = Compare(("baseline", "agent"), "baseline", "score", seed=seed)
    units = shuffled_units({str(n): {} for n in range(len(scores))}, compare)
    stopping = EarlyStopping(units, RULE, [("agent", "baseline")])
    now, started, in_flight = 0.0, 0, list[tuple[float, str]]()
    while not stopping.is_over:
        for key in stopping.order[started : stopping.admitted]:
            heapq.heappush(in_flight, (now + seconds(scores[int(key)]), key))
        started = stopping.admitted
        now, key = heapq.heappop(in_flight)
        sides = zip(("agent", "baseline"), scores[int(key)], strict=True)
        stopping.record(key, [(agent, Scored("ok", value)) for agent, value in sides])
    seen = (scores[int(key)] for key in stopping.order[:started])
    reported = ConfidenceSequence(1, (ours - theirs for ours, theirs in seen))
    return Outcome(started, reported.above(0) - reported.below(0))


def independent(agent: Callable[[Random], float], baseline: Callable[[Random], float]) -> "Draw":
    return lambda random, place: (agent(random), baseline(random))


def sorted_by_difficulty(random: Random, place: float) -> Pair:
    """The agent is the better on the easy first half, and the baseline on the hard second."""
    return passes(1 - place)(random), passes(0.7 - 0.4 * place)(random)


Draw = Callable[[Random, float], Pair]  # the float is the place in the file, from 0 to 1

EQUAL: dict[str, tuple[Draw, Seconds]] = {
    "pass or fail, 50%": (independent(passes(0.5), passes(0.5)), lambda pair: 1),
    "pass or fail, 95%": (independent(passes(0.95), passes(0.95)), lambda pair: 1),
    "graded, skewed high": (independent(skewed, skewed), lambda pair: 1),
    "steady, but 1 in 10 scores 0": (
        independent(sometimes_fails, around(0.72, 0.05)),
        lambda pair: 1,
    ),
    "a file sorted by difficulty": (sorted_by_difficulty, lambda pair: 1),
    "the agent's wrong answers arrive 100 times sooner": (
        independent(passes(0.5), passes(0.5)),
        lambda pair: 100 if pair[0] else 1,
    ),
}


def false_verdicts(name: str, times: int = EXPERIMENTS, size: int = SCENARIOS) -> float:
    """The share of runs that name a winner, whether they stop early or not."""
    draw, seconds = EQUAL[name]
    random, named = Random(name), 0
    for seed in range(times):
        scores = [draw(random, (n + 0.5) / size) for n in range(size)]
        named += replay(scores, seed, seconds).winner != 0
    return named / times


def gates_passed(size: int, times: int = EXPERIMENTS) -> tuple[float, float]:
    """`no_regression` and `not_worse_by: 0.05`, for an unchanged agent that is 95% right."""
    random, right, unharmed, close = Random(size), passes(0.95), 0, 0
    for _ in range(times):
        gaps = [right(random) - right(random) for _ in range(size)]
        interval = difference_interval(Sample.of(gaps, 1), (0, 1))
        assert interval is not None
        unharmed += verdict(interval, 0, "higher", None) != "worse"
        close += interval.low >= -0.05
    return unharmed / times, close / times


def gsm8k(path: Path) -> bool:
    """Whether each gap of 0.15 or more takes at most a tenth of the calls."""
    rows = [row for _, row in read_rows(DataFile(path))]
    marks = {model: [float(row[model]["is_correct"]) for row in rows] for model in MODELS}
    ranked = sorted(MODELS, key=lambda model: -fmean(marks[model]))
    pairs = {(a, b): fmean(marks[a]) - fmean(marks[b]) for a, b in combinations(ranked, 2)}
    print("| Pair | Gap | Median problems | Share of calls | 90th percentile | Right | Wrong |")
    print(f"|---|{'---:|' * 6}")
    met = True
    for (a, b), gap in sorted(pairs.items(), key=lambda entry: -entry[1]):
        runs = [replay([*zip(marks[a], marks[b], strict=True)], seed) for seed in range(ORDERS)]
        sizes, winners = [run.started for run in runs], [run.winner for run in runs]
        share = median(sizes) / len(rows)
        print(
            f"| {a}, {b} | {gap:.3f} | {median(sizes):,.0f} | {share:.1%} "
            f"| {quantiles(sizes, n=10)[-1]:,.0f} | {winners.count(1)} | {winners.count(-1)} |"
        )
        met &= gap < 0.15 or share <= 0.1
    return met


def main() -> None:
    met = gsm8k(Path(sys.argv[1])) if sys.argv[1:] else True
    print("\n| Equal agents | False verdicts |\n|---|---:|")
    for name in EQUAL:
        rate = false_verdicts(name)
        print(f"| {name} | {rate:.1%} |", flush=True)
        met &= rate <= 0.05
    print(
        "\n| Scenarios | `no_regression` passes | `not_worse_by: 0.05` passes |\n|---:|---:|---:|"
    )
    for size in (30, 100, 300, 1000):
        unharmed, close = gates_passed(size)
        print(f"| {size:,} | {unharmed:.1%} | {close:.1%} |")
        met &= unharmed >= 0.95
    sys.exit(0 if met else "missed a target")


if __name__ == "__main__":
    main()
