"""The geometry of the report's pictures. templates/charts.html draws them.

Positions are percentages, so a picture fills any width while its text keeps its size.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evalspec.compare.comparisons import Comparison
from evalspec.metrics.rules import Rule
from evalspec.report.model import Report
from evalspec.stats.groups import grouped
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row

_MEANS = """
    with means as (
      select metric, agent, round(avg(value), 12) as x from score_history
      where scoring_id = $scoring and value is not null group by metric, agent, scenario_id
    )
"""
_EXTENTS = f"{_MEANS} select metric, [min(x), max(x)] as ends from means group by metric"
_BINS = f"""
    {_MEANS} select metric, agent, round((x - low) / width) * width + low as middle,
      count(*) as scenarios, min(x) as least, max(x) as most
    from means join (
      select unnest($metrics) as metric, unnest($lows) as low, unnest($widths) as width
    ) using (metric) group by all order by all
"""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float

    @classmethod
    def over(cls, values: Iterable[float | None], steps: int = 5) -> "Axis":
        """With round ends that hold every value, about so many steps apart."""
        known = [value for value in values if value is not None] or [0]
        low, high = min(known), max(known)
        if math.isclose(low, high, abs_tol=1e-12):
            low, high = min(low, 0), (max(high, 0) if abs(high) > 1e-12 else 1)
        rough = high / steps - low / steps
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * m for m in (1, 2, 5, 10) if unit * m >= rough * (1 - 1e-9))
        return cls(math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step, step)

    @classmethod
    def around_zero(cls, values: Iterable[float | None]) -> "Axis":
        half = cls.over([0, *(abs(value) for value in values if value)], steps=3)
        return cls(-half.high, half.high, half.step)

    def share(self, value: float) -> float:
        """From 0 at the low end to 100 at the high one."""
        return round(min(max((value - self.low) / (self.high - self.low), 0), 1) * 100, 2)

    @property
    def steps(self) -> int:
        return round((self.high - self.low) / self.step)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = (self.low + n * self.step for n in range(self.steps + 1))
        return [(self.share(v), short_number(round(v / self.step) * self.step)) for v in values]

    @property
    def bins(self) -> int:
        """So many that round values fall in the middle of one."""
        return self.steps * (5 if f"{self.step:e}".startswith("5") else 4)


def short_number(value: float) -> str:
    for size, suffix in ((1e12, ""), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return (f"{value / size:g}{suffix}" if suffix else f"{value:g}").replace("-", "−")
    return f"{value + 0.0:g}".replace("-", "−")


@dataclass(frozen=True)
class Forest:
    """One metric's paired differences."""

    rule: Rule
    axis: Axis
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Spread:
    """One metric's scenario means, counted in bins for each agent."""

    rule: Rule
    axis: Axis
    bins: dict[str, list[Row]]

    @property
    def tallest(self) -> int:
        return max(int(row["scenarios"]) for rows in self.bins.values() for row in rows)


def _in_order(report: Report) -> list[Rule]:
    return sorted(report.rules.values(), key=lambda rule: rule.name != report.primary)


def forests(report: Report) -> list[Forest]:
    found = []
    for rule in _in_order(report):
        if rows := [c for c in report.results.comparisons if c.metric == rule.name]:
            ends = [rule.margin, *(end for c in rows for end in (c.low, c.diff, c.high))]
            found.append(Forest(rule, Axis.around_zero(ends), rows))
    return found


def metric_axis(
    rule: Rule, summaries: Iterable[Any], also: Iterable[float] = (), steps: int = 5
) -> Axis:
    ends = [end for s in summaries if s for end in (s.low, s.mean, s.high)]
    return Axis.over([*(rule.range or ()), *ends, *also], steps)


def spreads(db: Connection, report: Report, scoring_id: str) -> list[Spread]:
    agents = report.results.agents.values()
    axes = {
        name: metric_axis(report.rules[name], (a.metrics.get(name) for a in agents), ends)
        for name, ends in db.execute(_EXTENTS, {"scoring": scoring_id}).fetchall()
    }
    if not axes:
        return []
    lows = [axis.low for axis in axes.values()]
    widths = [(axis.high - axis.low) / axis.bins for axis in axes.values()]
    bins = fetch(db, _BINS, scoring=scoring_id, metrics=[*axes], lows=lows, widths=widths)
    return [
        Spread(rule, axes[name], grouped((b["agent"], b) for b in bins if b["metric"] == name))
        for rule in _in_order(report)
        if (name := rule.name) in axes
    ]
