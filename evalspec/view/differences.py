"""The page of what moved between two runs, or between two scorings of one."""

from evalspec.compare.changes import changes
from evalspec.compare.scoring import Scoring, scorings_of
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
    if not (scorings := scorings_of(visit.db, run_id)):
        raise EvalspecError(f"run {run_id} is not scored yet; `evalspec rescore` scores it")
    return next((each for each in scorings if each.scoring_id == wanted), scorings[-1])


def difference(visit: Visit) -> Shown:
    old, new, limit = _scoring(visit, "before"), _scoring(visit, "after"), visit.page * PAGE_SIZE
    found = visit.memory.recall(
        (old.scoring_id, new.scoring_id, limit), lambda: changes(visit.db, old, new, limit)
    )
    if not found:
        raise EvalspecError(f"runs {old.run_id} and {new.run_id} have no scored agent in common")
    metric = visit.choice("metric", {change.metric for change in found})
    agent = visit.choice("agent", {change.agent for change in found})
    asked = [c for c in found if metric in (None, c.metric) and agent in (None, c.agent)] or found
    chosen = next((change for change in asked if change.moved), asked[0])
    ends = {
        name: [end for c in found if c.metric == name and (d := c.comparison) for end in (d.low, d.diff, d.high)]
        for name in {change.metric for change in found}
    }
    return "difference.html", {
        "old": old,
        "new": new,
        "to_old": Links(old.run_id),
        "to": Links(new.run_id),
        "changes": found,
        "axes": {name: Axis.around_zero(values) for name, values in ends.items()},
        "chosen": chosen,
        "page": Page(chosen.most_moved[limit - PAGE_SIZE : limit], chosen.moved, visit.page),
    }
