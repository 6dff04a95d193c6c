"""What each page of a run shows."""

from typing import Any

from evalspec.report.html import Links, overview
from evalspec.report.model import Report, build_report
from evalspec.report.selection import (
    Listing,
    Page,
    Selection,
)
from evalspec.store.queries import fetch, find_run, list_runs
from evalspec.view.documents import as_yaml
from evalspec.view.visit import Shown, Visit

_RUN_FACTS = """
    select run_id, planned, spec ->> 'description' as description, (
      select count(*) from findings where findings.run_id = runs.run_id and severity = 'warning'
    ) as warnings, run_id in (select run_id from scoring_log) as scored from runs
"""
_SCORINGS = """
    select scoring_id, scored_at, json_keys(metrics) as metrics from scoring_log
    where run_id = $run order by scored_at
"""
_UNDER_WAY = """
    select trial_id, count(*) as calls, sum(input_tokens + output_tokens)::bigint as tokens,
      arg_max(path, seq) as path
    from call_log anti join (select trial_id from trials where run_id = $run) using (trial_id)
    where run_id = $run group by trial_id order by length(trial_id), trial_id limit 25
"""


def runs(visit: Visit) -> Shown:
    facts = {row["run_id"]: row for row in fetch(visit.db, _RUN_FACTS)}
    rows = [row | facts[row["run_id"]] for row in list_runs(visit.db)]
    scored = [row for row in rows if row["scored"]]
    return "runs.html", {"page": Page.of(rows, visit.page), "scored": scored}


def about(visit: Visit, wanted: str) -> dict[str, Any]:
    """What all pages of a run have: its overview, which is kept once the run is scored."""
    row = find_run(visit.db, wanted)
    scorings = fetch(visit.db, _SCORINGS, run=row["run_id"])

    def work_out() -> dict[str, Any]:
        return overview(visit.db, build_report(visit.db, row["run_id"]))

    if scorings and row["status"] != "running":
        shown = visit.memory.recall(scorings[-1]["scoring_id"], work_out)
    else:
        shown = work_out()
    return shown | {"scorings": scorings, "to": Links(row["run_id"])}


def run(visit: Visit, wanted: str) -> Shown:
    shown = about(visit, wanted)
    report: Report = shown["report"]
    if report.status != "running":
        return "run.html", shown
    listing = Listing(visit.db, report.run_id, None, Selection(sort="newest"))
    under_way = fetch(visit.db, _UNDER_WAY, run=report.run_id)
    return "live.html", shown | {"under_way": under_way, "finished": listing.trials()}


def spec(visit: Visit, wanted: str) -> Shown:
    shown = about(visit, wanted)
    row = shown["report"].run
    document, overrides = (as_yaml(row[key] or {}) for key in ("spec", "options"))
    return "spec.html", shown | {"document": document, "overrides": overrides}
