"""Ratings from matches, by the Bradley-Terry model, with intervals from resampling scenarios.

Ratings are on the Elo scale: they average 1000, and a lead of 400 means odds of ten to one.
Every pair that met is credited with one extra tie, so winning every match gives a finite rating.
"""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, quantiles

from msgspec import Struct

Wins = Mapping[tuple[str, str], float]
"""By (agent, opponent), the matches that the agent won. A tie is half a win for each."""

RESAMPLES = 400
_MOST_BLOCKS = 200
_HALF = 0.5


class Rating(Struct, frozen=True):
    rating: float
    low: float
    high: float
    behind_first: bool  # whether the 95% interval of its gap to the best rating excludes 0


def ratings(units: Sequence[Wins]) -> dict[str, Rating]:
    """From each scenario's or cluster's matches. A chain of matches must link any two agents."""
    pairs = sorted({ordered for unit in units for a, b in unit for ordered in ((a, b), (b, a))})
    chance = random.Random(0)
    blocks = _blocks([[unit.get(pair, 0.0) for pair in pairs] for unit in units], chance)
    start = {agent: 1.0 for agent, _ in pairs}
    found = _strengths(dict(zip(pairs, (n + _HALF for n in _sums(blocks)), strict=True)), start)
    draws = []
    for _ in range(RESAMPLES):
        # The extra tie is drawn too. Were it not, a clean sweep would look the same in every draw.
        won = _sums(chance.choices(blocks, k=len(blocks)))
        extra = (max(chance.gammavariate(_HALF, 1), 0.05) for _ in pairs)
        wins = {pair: n + more for pair, n, more in zip(pairs, won, extra, strict=True)}
        draws.append(_strengths(wins, found, tolerance=1e-3))
    first = max(found, key=found.__getitem__)

    def rating(agent: str) -> Rating:
        low, *_, high = quantiles((_elo(draw[agent]) for draw in draws), n=40)
        behind = fmean(draw[agent] < draw[first] for draw in draws) > 0.975
        return Rating(_elo(found[agent]), low, high, behind)

    return {agent: rating(agent) for agent in found}


def _blocks(rows: list[list[float]], chance: random.Random) -> list[list[float]]:
    """Random groups of units are as independent as the units, and far quicker to resample."""
    chance.shuffle(rows)
    return [_sums(rows[first::_MOST_BLOCKS]) for first in range(min(len(rows), _MOST_BLOCKS))]


def _sums(rows: Iterable[list[float]]) -> list[float]:
    return [*map(sum, zip(*rows, strict=True))]


def _strengths(wins: Wins, start: Mapping[str, float], tolerance: float = 1e-9) -> dict[str, float]:
    """The likeliest, by Newman's iteration (2023), scaled to a geometric mean of 1."""
    records: dict[str, list[tuple[str, float, float]]] = {agent: [] for agent in start}
    for (agent, other), won in wins.items():
        records[agent].append((other, won, wins[other, agent]))
    now = dict(start)
    for _ in range(1000):
        before = dict(now)
        for agent, record in records.items():
            up = sum(won * now[other] / (now[agent] + now[other]) for other, won, _ in record)
            down = sum(lost / (now[agent] + now[other]) for other, _, lost in record)
            now[agent] = up / down
        middle = math.exp(fmean(map(math.log, now.values())))
        now = {agent: strength / middle for agent, strength in now.items()}
        if all(abs(now[agent] / before[agent] - 1) < tolerance for agent in now):
            break
    return now


def _elo(strength: float) -> float:
    return 1000 + 400 * math.log10(strength)
