"""The chart of a spec's history: runs from left to right, under their commits, in percentages."""

from dataclasses import dataclass
from itertools import groupby, pairwise

from evalspec.compare.summaries import Summary
from evalspec.report.charts import Axis
from evalspec.report.model import Report

_APART = {"always": 27.0, "wide": 9.0}  # the least distance between names, on a phone and elsewhere


@dataclass(frozen=True)
class Dot:
    x: float
    report: Report
    summary: Summary

    @property
    def is_whole(self) -> bool:
        """Whether it is a mean over all the scenarios, which a line may join to another."""
        return self.report.status == "complete" and not self.report.left_scenarios_out


@dataclass(frozen=True)
class Commit:
    """Runs in a row at one commit, or a single run outside a repository."""

    name: str
    left: float
    width: float
    shown: str  # on which screens there is room for its name, if on any


@dataclass(frozen=True)
class Timeline:
    axis: Axis
    series: dict[str, list[Dot]]  # by agent
    commits: list[Commit]
    redefined: list[float]  # where the metric's definition changes


def timeline(reports: list[Report], metric: str, agents: list[str]) -> Timeline | None:
    """`reports` come oldest first. Those without the metric are left out."""
    reports = [r for r in reports if metric in r.rules]
    series: dict[str, list[Dot]] = {}
    for number, report in enumerate(reports):
        for name in (name for name in agents if name in report.results.agents):
            summary = report.results.agents[name].metrics.get(metric)
            if summary and summary.mean is not None:
                dot = Dot(round((number + 0.5) * 100 / len(reports), 2), report, summary)
                series.setdefault(name, []).append(dot)
    if not series:
        return None
    summaries = [dot.summary for dots in series.values() for dot in dots]
    definitions = [r.rules[metric].definition for r in reports]
    changes = (n for n, (old, new) in enumerate(pairwise(definitions), 1) if old != new)
    return Timeline(
        Axis.over(end for s in summaries for end in (s.low, s.mean, s.high)),
        series,
        _commits(reports),
        [round(number * 100 / len(reports), 2) for number in changes],
    )


def _commits(reports: list[Report]) -> list[Commit]:
    """The newest first, since its name must not be the one that is left out."""
    commits, right, last = [], 100.0, dict.fromkeys(_APART, 200.0)
    names = ((r.run["git_commit"] or "")[:7] or r.run_id for r in reversed(reports))
    for name, runs in groupby(names):
        width = len(list(runs)) * 100 / len(reports)
        middle, right = right - width / 2, right - width
        fits = [screens for screens, gap in _APART.items() if last[screens] - middle >= gap]
        shown = fits[0] if "wide" in fits else ""
        last |= dict.fromkeys(fits if shown else (), middle)
        commits.append(Commit(name, round(max(right, 0), 2), round(width, 2), shown))
    return commits
