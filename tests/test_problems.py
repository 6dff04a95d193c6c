"""Every answer in specs/data/problems.jsonl, worked out by brute force."""

import json
from collections.abc import Callable, Iterable
from datetime import date
from itertools import combinations, count, pairwise, permutations, product
from math import factorial
from pathlib import Path

import pytest

PROBLEMS = Path(__file__).parents[1] / "specs" / "data" / "problems.jsonl"


def upto(last: int) -> range:
    return range(1, last + 1)


def first(holds: Callable[[int], bool]) -> int:
    return next(filter(holds, count(1)))


def written(numbers: Iterable[int]) -> str:
    return "".join(map(str, numbers))


def digit_sum(*numbers: int) -> int:
    return sum(map(int, written(numbers)))


def is_prime(n: int) -> bool:
    return n > 1 and all(n % d for d in range(2, n))


def paths(x: int, y: int) -> int:
    if min(x, y) < 0 or (x, y) in [(2, 2), (5, 3)]:
        return 0
    return 1 if x == y == 0 else paths(x - 1, y) + paths(x, y - 1)


def climbs(stairs: int) -> int:
    return sum(climbs(stairs - step) for step in (1, 3, 4)) if stairs > 0 else int(stairs == 0)


def collatz(n: int) -> int:
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


def term(n: int, a: int, b: int) -> int:
    return a if n == 1 else term(n - 1, b, a + b)


SOLVERS: dict[str, Callable[[], int]] = {
    "tickets": lambda: first(lambda n: 15 * n + 9 * (120 - n) == 1410),
    "digit-sum": lambda: sum(digit_sum(n) == 17 for n in upto(5000)),
    "coins": lambda: sum(5 * a + 10 * b + 25 * c <= 87 for a, b, c in product(range(18), repeat=3)),
    "handshakes": lambda: sum(a // 2 != b // 2 for a, b in combinations(range(14), 2)),
    "power-remainder": lambda: pow(7, 222, 1000),
    "triangles": lambda: sum(a <= b <= 45 - a - b < a + b for a, b in product(upto(45), repeat=2)),
    "page-digits": lambda: first(lambda n: len(written(upto(n))) == 1542),
    "no-three-heads": lambda: sum("111" not in f"{n:b}" for n in range(2**12)),
    "coprime": lambda: sum(all(n % d for d in (6, 10, 15)) for n in upto(2000)),
    "factorial-zeros": lambda: first(lambda n: factorial(738) % 10**n != 0) - 1,
    "dice": lambda: sum(sum(roll) == 15 for roll in product(upto(6), repeat=4)),
    "blocked-grid": lambda: paths(7, 6),
    "eggs": lambda: first(lambda n: (n % 7, n % 11, n % 13) == (3, 5, 8)),
    "sevens": lambda: written(upto(2777)).count("7"),
    "banana": lambda: sum(all(a != b for a, b in pairwise(p)) for p in {*permutations("BANANAS")}),
    "snail": lambda: first(lambda day: 7 * day - 4 * (day - 1) >= 47),
    "divisor-sum": lambda: sum(d for d in upto(2520) if 2520 % d == 0 and d % 6),
    "circle-points": lambda: sum(x * x + y * y <= 81 for x, y in product(range(-9, 10), repeat=2)),
    "stairs": lambda: climbs(16),
    "two-fixed": lambda: sum(sum(p[i] == i for i in p) == 2 for p in permutations(range(7))),
    "stamps": lambda: max(
        {*upto(100)} - {7 * a + 11 * b + 16 * c for a, b, c in product(range(15), repeat=3)}
    ),
    "palindromes": lambda: sum(
        str(n) == str(n)[::-1] and n % 7 == 0 for n in range(10_000, 100_000)
    ),
    "fridays": lambda: sum(
        date(2000 + year, month, 13).isoweekday() == 5 for year in upto(12) for month in upto(12)
    ),
    "subsets": lambda: sum(sum(chosen) % 5 == 0 for chosen in combinations(upto(14), 4)),
    "collatz": lambda: collatz(39),
    "unit-fractions": lambda: sum(36 * (a + b) == a * b for b in upto(2000) for a in upto(b)[:72]),
    "ages": lambda: 4 * first(lambda son: 4 * son + 18 == 2 * (son + 18)),
    "square-differences": lambda: len(
        {b * b - a * a for a, b in combinations(upto(150), 2)} & {*upto(150)}
    ),
    "fibonacci": lambda: term(40, 2, 5) % 100,
    "clock": lambda: sum(digit_sum(*time) == 14 for time in product(range(24), range(60))),
    "prime-pairs": lambda: sum(is_prime(n) and is_prime(210 - n) for n in upto(105)),
    "round-table": lambda: sum("11" not in f"{n:09b}" * 2 for n in range(2**9)),
}


def answers() -> dict[str, int]:
    rows = map(json.loads, PROBLEMS.read_text(encoding="utf-8").splitlines())
    return {row["id"]: row["answer"] for row in rows}


def test_every_problem_has_a_solver() -> None:
    assert answers().keys() == SOLVERS.keys()


@pytest.mark.parametrize("problem", SOLVERS)
def test_the_shipped_answer_is_right(problem: str) -> None:
    assert answers()[problem] == SOLVERS[problem]()
