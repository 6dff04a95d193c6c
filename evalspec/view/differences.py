"""The page of what moved between two runs, or between two scorings of one."""

from evalspec.compare.changes import Change, Diff, between_runs, changes
from evalspec.compare.scoring import Scoring, require_scorings, scorings_of
from evalspec.errors import EvalspecError
from evalspec.report.charts import Axis
from evalspec.report.html import Links
from evalspec.report.selection import PAGE_SIZE, Page
from evalspec.store.queries import fetch, find_run
from evalspec.view.visit import BadAddress, Shown, Visit


def _scoring(visit: Visit, side: str) -> Scoring:
    """By its id, or the latest of a run."""
    if not (wanted := visit.text(side)):
        raise BadAddress("name two runs or two scorings, as `before` and `after`")
    named = fetch(visit.db, "select run_id from scoring_log where scoring_id = $id", id=wanted)
    run_id = (named[0] if named else find_run(visit.db, wanted))["run_id"]
    scorings = require_scorings(visit.db, run_id)
    return next((each for each in scorings if each.scoring_id == wanted), scorings[-1])


def _diff(visit: Visit, old: Scoring, new: Scoring, limit: int) -> Diff:
    if old.run_id != new.run_id:
        return between_runs(visit.db, old.run_id, new.run_id, limit)
    if old.scoring_id == new.scoring_id:
        raise BadAddress(f"both are the same scoring of run {new.run_id}; choose two that differ")
    if not (found := changes(visit.db, old, new, limit)):
        raise EvalspecError("neither scoring has a score")
    return Diff(old.run_id, new.run_id, found, [])


def _axis(of_one_metric: list[Change]) -> Axis:
    compared = [change.comparison for change in of_one_metric if change.comparison]
    return Axis.around_zero(end for c in compared for end in (c.low, c.diff, c.high))


def difference(visit: Visit) -> Shown:
    old, new = _scoring(visit, "before"), _scoring(visit, "after")
    limit = visit.page * PAGE_SIZE
    if old.run_id != new.run_id:  # runs are compared as they are scored now
        old, new = (scorings_of(visit.db, side.run_id)[-1] for side in (old, new))
    key = (old.scoring_id, new.scoring_id, limit)
    diff = visit.memory.recall(key, lambda: _diff(visit, old, new, limit))
    found, metrics = diff.changes, {change.metric for change in diff.changes}
    metric = visit.choice("metric", metrics)
    agent = visit.choice("agent", {change.agent for change in found})
    asked = [c for c in found if metric in (None, c.metric) and agent in (None, c.agent)] or found
    chosen = next((change for change in asked if change.moved), asked[0])
    return "difference.html", {
        "old": old,
        "new": new,
        "to_old": Links(old.run_id),
        "to": Links(new.run_id),
        "diff": diff,
        "axes": {name: _axis([c for c in found if c.metric == name]) for name in metrics},
        "chosen": chosen,
        "page": Page(chosen.most_moved[limit - PAGE_SIZE : limit], chosen.moved, visit.page),
    }
