"""Places the names of a chart's points so that none covers a point or another name."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

LINE = 14
"""The height of a name, which is set at 12 pixels."""
MARK = 7
_DISTANCES = (9, 20, 32, 46, 62, 80, 100, 124, 150, 180)
_DEGREES = (0, 180, 35, 325, 145, 215, 90, 270, 60, 300, 120, 240, 18, 342, 162, 198)

Spot = tuple[float, float]


@dataclass(frozen=True)
class Box:
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, reach: float) -> "Box":
        return cls(x - reach, y - reach, x + reach, y + reach)

    def meets(self, other: "Box") -> bool:
        apart = self.right <= other.left or other.right <= self.left
        return not (apart or self.bottom <= other.top or other.bottom <= self.top)

    def holds(self, other: "Box") -> bool:
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom


@dataclass(frozen=True)
class Label:
    text: str
    box: Box
    anchor: str  # which end of the text is next to its point
    joint: Spot  # where a line from the point meets it
    is_far: bool  # so it needs that line


def short_names(names: list[str], most: int) -> list[str]:
    """Without an agent or a provider that all share, and without the middle of a long one."""
    openings = [names[0][: end.end()] for end in re.finditer(r"[\[=/]", names[0])]
    shared = [opening for opening in openings if all(name.startswith(opening) for name in names)]
    if shared:
        closing = "]" if "[" in shared[-1] else ""
        names = [name.removeprefix(shared[-1]).removesuffix(closing) or name for name in names]
    half = most // 2
    return [name if len(name) <= most else f"{name[: half - 1]}…{name[-half:]}" for name in names]


def place(named: list[tuple[str, Spot]], points: list[Spot], frame: Box) -> list[Label | None]:
    """A label for each, or None where there is no room. The most crowded points choose first."""

    def crowd(index: int) -> int:
        return sum(math.dist(named[index][1], other) < 40 for other in points)

    labels: list[Label | None] = [None] * len(named)
    chart = _Chart(frame, {point: Box.around(*point, MARK) for point in points})
    for index in sorted(range(len(named)), key=crowd, reverse=True):
        labels[index] = chart.add(*named[index])
    return labels


@dataclass
class _Chart:
    frame: Box
    marks: dict[Spot, Box]
    names: list[Box] = field(default_factory=list)
    lines: list[Box] = field(default_factory=list)

    def add(self, text: str, point: Spot) -> Label | None:
        best, least = None, math.inf
        for label in _candidates(text, point):
            if math.dist(point, label.joint) >= least:
                break
            if (cost := self._cost(label, point)) < least:
                best, least = label, cost
        if best:
            self.names.append(best.box)
            self.lines += _line(point, best)
        return best

    def _cost(self, label: Label, point: Spot) -> float:
        """Its distance, and more for whatever could make a reader take it for another point's."""
        box = label.box
        if not self.frame.holds(box) or any(map(box.meets, [*self.marks.values(), *self.names])):
            return math.inf
        others = [mark for at, mark in self.marks.items() if math.dist(at, point) > MARK]
        halo = Box(box.left - 6, box.top - 2, box.right + 6, box.bottom + 2)
        dots = _line(point, label)
        crossed = sum(any(map(thing.meets, dots)) for thing in (*others, *self.names) if dots)
        crossed += any(map(box.meets, self.lines))
        return math.dist(point, label.joint) + 25 * sum(map(halo.meets, others)) + 90 * crossed


def _candidates(text: str, point: Spot) -> Iterator[Label]:
    width = sum(map(_width, text))
    for distance in _DISTANCES:
        for angle in map(math.radians, _DEGREES):
            across, down = round(math.cos(angle), 2), round(-math.sin(angle), 2)
            x, y = point[0] + distance * across, point[1] + distance * down
            anchor = "start" if across > 0 else "end" if across < 0 else "middle"
            left = x - width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
            top = y + (down - 1) * LINE / 2
            box = Box(left, top, left + width, top + LINE)
            yield Label(text, box, anchor, (x, y), distance > _DISTANCES[0])


def _line(point: Spot, label: Label) -> list[Box]:
    """The line to a far label, as dots."""
    steps = int(math.dist(point, label.joint) / 5) if label.is_far else 0
    dx, dy = label.joint[0] - point[0], label.joint[1] - point[1]
    shares = (step / steps for step in range(2, steps))
    return [Box.around(point[0] + dx * share, point[1] + dy * share, 1) for share in shares]


def _width(character: str) -> float:
    """A little more than in any common font."""
    if not character.isascii() or character in "mwMW@%":
        return 12.5
    return 4.6 if character in "ijlft.,:/[]()- " else 9.2 if character.isupper() else 7.6
