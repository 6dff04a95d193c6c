"""The chart of score against cost, in pixels. templates/leaderboard.html draws it.

Names must not overlap, so it is laid out for a wide screen and for a phone, and scaled as a whole.
"""

import math
from dataclasses import dataclass

from evalspec.report.charts import Axis, short_number
from evalspec.report.labels import Box, Label, place, short_names
from evalspec.report.standings import Standing, Standings

MAX_NAMED = 30
_FREE = 44  # room for the agents that cost nothing, which a log axis has no place for
# The width, the height for each agent, and the longest name.
_LAYOUTS = {"wide": (1040, 14, 34), "narrow": (350, 22, 20)}


@dataclass(frozen=True)
class Point:
    row: Standing
    x: float
    y: float
    ends: list[float]  # of its interval
    label: Label | None


@dataclass(frozen=True)
class Tradeoff:
    width: int
    height: int
    frame: Box
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    points: list[Point]  # cheapest first


@dataclass(frozen=True)
class LogAxis:
    """From pixel `left` to `right`, with a margin around the values."""

    low: float  # the powers of ten at its ends
    high: float
    left: float
    right: float

    @classmethod
    def over(cls, values: list[float], left: float, right: float) -> "LogAxis":
        low, high = math.log10(min(values)), math.log10(max(values))
        margin = max((high - low) * 0.08, (0.85 - (high - low)) / 2)
        return cls(low - margin, high + margin, left, right)

    def at(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.left + share * (self.right - self.left), 1)

    def ticks(self, apart: float) -> list[float]:
        """Round values, at least so many pixels apart."""
        decade = (self.right - self.left) / (self.high - self.low)
        multiples = next((m for m in ((1, 2, 5), (1, 3)) if decade / len(m) * 0.9 >= apart), (1,))
        powers = range(math.floor(self.low), math.ceil(self.high) + 1, math.ceil(apart / decade))
        values = (m * 10.0**power for power in powers for m in multiples)
        return [value for value in values if self.low <= math.log10(value) <= self.high]


def tradeoffs(standings: Standings) -> dict[str, Tradeoff]:
    """By the kind of screen. There is none unless two agents have a score and a known cost."""
    rows = [r for r in standings.rows if r.summary and None not in (r.summary.mean, r.spent)]
    rows = [row for row in rows if (row.spent or 0) >= 0]
    if len(rows) < 2 or not any(row.spent for row in rows):
        return {}
    rows.sort(key=lambda row: not row.on_frontier)  # which are named even among very many
    return {kind: _chart(rows, standings.in_dollars, *sizes) for kind, sizes in _LAYOUTS.items()}


def _chart(rows: list[Standing], in_dollars: bool, width: int, each: int, longest: int) -> Tradeoff:
    height = 210 + each * min(len(rows), 18)
    frame = Box(54, 34, width - 14, height - 46)
    has_free = not all(row.spent for row in rows)
    spent = [row.spent for row in rows if row.spent]
    x = LogAxis.over(spent, frame.left + _FREE * has_free, frame.right)
    scores = [(s.mean or 0, s.low, s.high) for row in rows if (s := row.summary)]
    y = Axis.over((value for score in scores for value in score), steps=height // 45)

    def down(share: float) -> float:
        return round(frame.bottom - share / 100 * (frame.bottom - frame.top), 1)

    across = [x.at(row.spent) if row.spent else frame.left + _FREE / 3 for row in rows]
    spots = [(at, down(y.share(score[0]))) for at, score in zip(across, scores, strict=True)]
    names = short_names([row.name for row in rows], longest)
    room = Box(frame.left + 2, frame.top - 12, width - 2, frame.bottom)
    labels = place([*zip(names, spots, strict=True)][:MAX_NAMED], spots, room)
    labels += [None] * (len(rows) - len(labels))
    points = [
        Point(row, *spot, [down(y.share(end)) for end in score[1:] if end is not None], label)
        for row, spot, score, label in zip(rows, spots, scores, labels, strict=True)
    ]
    points.sort(key=lambda point: point.x)
    x_ticks = [(x.at(value), _amount(value, in_dollars)) for value in x.ticks(apart=62)]
    x_ticks = [tick for tick in x_ticks if x.left + 12 * has_free <= tick[0] <= width - 28]
    x_ticks += [(frame.left + _FREE / 3, "$0" if in_dollars else "0")] * has_free
    y_ticks = [(down(share), text) for share, text in y.ticks]
    return Tradeoff(width, height, frame, x_ticks, y_ticks, points)


def _amount(value: float, in_dollars: bool) -> str:
    small = f"{value:.12f}".rstrip("0") if 1e-7 < value < 1 else short_number(value)
    return "$" * in_dollars + small
