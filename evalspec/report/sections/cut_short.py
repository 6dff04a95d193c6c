"""What a run found on the scenarios that finished before a budget or Ctrl-C stopped it."""

from dataclasses import replace

from evalspec.compare.comparisons import Comparison
from evalspec.compare.samples import CUT_SHORT
from evalspec.report.headline import verdicts
from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.stats.intervals import Interval, verdict
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import count

_SCENARIOS = f"""
    select count(distinct scenario_id) as planned, (select count(*) from ({CUT_SHORT})) as cut
    from trials where run_id = $run
"""


def section(db: Connection, report: Report) -> Section:
    assert report.scoring is not None
    nothing = Section(json={"cut_short": None})
    if report.status == "complete" or not report.run["reason"]:
        return nothing
    (row,) = fetch(db, _SCENARIOS, run=report.run_id, scoring=report.scoring.scoring_id)
    if not row["cut"]:
        return nothing
    finished = row["planned"] - row["cut"]
    so_far = [_so_far(report, found, row["cut"]) for found in report.decisive]
    said = verdicts(replace(report, results=replace(report.results, comparisons=so_far)))
    share = f"{finished:,} of {count(row['planned'], 'scenario')}"
    opening = f"This result is partial: {share} finished before the run stopped."
    found = [{"agent": c.agent, "baseline": c.baseline, "verdict": c.verdict} for c in so_far]
    return Section(
        headlines=[f"{opening} {said[0]}", *said[1:]] if finished and said else [opening],
        json={"cut_short": {"scenarios": finished, "of": row["planned"], "verdicts": found}},
    )


def _so_far(report: Report, found: Comparison, cut: int) -> Comparison:
    """With the scenarios that never had their turn not held against it, as errors would be."""
    lost, rule = max(found.lost - cut, 0), report.rules[found.metric]
    if found.low is None or found.high is None or found.unobserved:
        return replace(found, lost=lost)
    interval = Interval(found.low, found.high)
    so_far = verdict(interval, lost / (lost + found.pairs), rule.better, rule.margin)
    return replace(found, lost=lost, verdict=so_far)
