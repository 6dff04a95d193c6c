"""The lists of runs, and the pages that show a run as a whole."""

from dataclasses import replace
from typing import Any

from evalspec.compare.changes import earlier_scoring
from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring
from evalspec.compare.stored import read_results
from evalspec.report.history import runs_of
from evalspec.report.html import Links
from evalspec.report.model import Report, in_full, outline
from evalspec.report.overview import overview
from evalspec.report.selection import Listing, Page, Selection
from evalspec.report.timeline import timeline
from evalspec.store.queries import fetch, find_run
from evalspec.view.documents import as_yaml
from evalspec.view.visit import Shown, Visit

_RUNS = """
    select run_id, name,
      lag(if(run_id in (select run_id from scoring_log), run_id, null) ignore nulls)
        over (partition by name order by started_at) as previous,
      (select arg_min(run_id, started_at) from runs as later
       where later.resumed_from = runs.run_id and later.planned > 0) as resumed_by
    from runs order by started_at desc
"""
_SCORINGS = """
    select scoring_id, scored_at, json_keys(metrics) as metrics from scoring_log
    where run_id = $run order by scored_at
"""
_UNDER_WAY = """
    select trial_id, count(*) as calls, sum(input_tokens + output_tokens)::bigint as tokens,
      arg_max(path, seq) as path, count(*) over () as total
    from call_log anti join (select trial_id from trials where run_id = $run) using (trial_id)
    where run_id = $run and purpose != 'judge' and trial_id is not null
    group by trial_id order by length(trial_id), trial_id limit 10
"""
_JUDGED = """
    select path as metric, count(distinct trial_id) as trials, count(*) as calls from call_log
    where run_id = $run and purpose = 'judge' and trial_id is not null group by all order by metric
"""


def _outline(visit: Visit, wanted: str, sliced: bool = False) -> Report:
    def results_of(scoring: Scoring) -> Results:
        key = ("results", scoring.scoring_id, sliced)
        return visit.memory.recall(key, lambda: read_results(visit.db, scoring, sliced))

    return outline(visit.db, find_run(visit.db, wanted, unstarted=True), results_of)


def _listed(visit: Visit, among: list[str] | None = None) -> Page:
    """A page of runs. Each row has a `report`, and the `previous` scored run of its spec."""
    rows = [row for row in fetch(visit.db, _RUNS) if among is None or row["run_id"] in among]
    page = Page.of(rows, visit.page)
    return replace(page, rows=[r | {"report": _outline(visit, r["run_id"])} for r in page.rows])


def runs(visit: Visit) -> Shown:
    return "runs.html", {"page": _listed(visit)}


def history(visit: Visit) -> Shown:
    name, tag = visit.text("spec") or find_run(visit.db)["name"], visit.text("tag")
    page = _listed(visit, runs_of(visit.db, name, [tag] if tag else []))
    reports: list[Report] = [row["report"] for row in page.rows]
    metrics = [name for report in reports for name in (report.primary, *report.rules) if name]
    agents = list(dict.fromkeys(agent for r in reports if r.scoring for agent in r.results.agents))
    # Another tag or page may lack the metric or the agent that is chosen, which is no mistake.
    metric, agent = visit.text("metric") or next(iter(metrics), ""), visit.text("agent")
    return "history.html", {
        "name": name,
        "page": page,
        "tags": sorted({*filter(None, [tag]), *(t for r in reports for t in r.run["tags"] or ())}),
        "metrics": list(dict.fromkeys(metrics)),
        "metric": metric,
        "agents": agents,
        "agent": agent,
        "chart": timeline(reports[::-1], metric, [agent] if agent else agents),
    }


def about(visit: Visit, wanted: str) -> dict[str, Any]:
    """What all pages of a run have."""
    report = _outline(visit, wanted, sliced=True)
    return {
        "report": report,
        "agents": list(report.results.agents),
        "scorings": fetch(visit.db, _SCORINGS, run=report.run_id),
        "to": Links(report.run_id),
    }


def run(visit: Visit, wanted: str) -> Shown:
    shown = about(visit, wanted)
    report = shown["report"] = in_full(visit.db, shown["report"])
    if report.status != "running":
        shown["earlier"] = report.scoring and earlier_scoring(visit.db, report.scoring)
        return "run.html", shown | overview(visit.db, report)
    return "live.html", shown | {
        "under_way": fetch(visit.db, _UNDER_WAY, run=report.run_id),
        "judged": fetch(visit.db, _JUDGED, run=report.run_id),
        "finished": Listing(visit.db, report, Selection(sort="newest")).trials(),
    }


def spec(visit: Visit, wanted: str) -> Shown:
    shown = about(visit, wanted)
    row = shown["report"].run
    document, overrides = (as_yaml(row[key] or {}) for key in ("spec", "options"))
    return "spec.html", shown | {"document": document, "overrides": overrides}
