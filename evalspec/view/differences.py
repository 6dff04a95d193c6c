"""The page that compares two runs, or two scorings of one, and the form that leads to it."""

from dataclasses import replace
from typing import Any

from evalspec.compare.changes import (
    Change,
    Diff,
    between,
    earlier_scoring,
    moves_of,
    named_scoring,
    runs_to_compare,
)
from evalspec.compare.moves import KINDS
from evalspec.compare.scoring import Scoring
from evalspec.report import changes as words
from evalspec.report.charts import Axis
from evalspec.report.evidence import evidence
from evalspec.report.html import Links
from evalspec.report.scenario_data import add_scenarios
from evalspec.report.selection import PAGE_SIZE, Page
from evalspec.report.word_diff import word_diff
from evalspec.store.queries import fetch
from evalspec.view.visit import BadAddress, Shown, Visit

_SCORINGS = """
    select run_id, name, scoring_id, started_at, status,
      row_number() over (partition by run_id order by scored_at) as number,
      count(*) over (partition by run_id) as scorings
    from scoring_log join runs using (run_id)
    order by scoring_id in ($before, $after) desc nulls last, started_at desc limit 500
"""


def _form(visit: Visit, old: Scoring | None, new: Scoring | None) -> dict[str, Any]:
    chosen = {"before": old and old.scoring_id, "after": new and new.scoring_id}
    rows = fetch(visit.db, _SCORINGS, **chosen)
    rows.sort(key=lambda row: (row["started_at"], row["number"]), reverse=True)
    return {"choices": rows, "chosen": chosen}


def _earlier(visit: Visit, new: Scoring, wanted: str) -> Scoring | None:
    """The scoring before a scoring, or the run before a run."""
    if wanted == new.scoring_id:
        return earlier_scoring(visit.db, new)
    pair = runs_to_compare(visit.db, new.run_id)
    return named_scoring(visit.db, pair[0]) if pair else None


def _sides(visit: Visit) -> tuple[Scoring | None, Scoring | None]:
    before, after = visit.text("before"), visit.text("after")
    old = named_scoring(visit.db, before) if before else None
    if after:
        new = named_scoring(visit.db, after)
        return old or _earlier(visit, new, after), new
    if old:
        return old, None
    if pair := runs_to_compare(visit.db):
        return named_scoring(visit.db, pair[0]), named_scoring(visit.db, pair[1])
    if not (choices := _form(visit, None, None)["choices"]):
        return None, None
    new = named_scoring(visit.db, choices[0]["scoring_id"])
    return earlier_scoring(visit.db, new), new


def _axis(of_one_metric: list[Change]) -> Axis:
    compared = [change.comparison for change in of_one_metric if change.comparison]
    return Axis.around_zero(end for c in compared for end in (c.low, c.diff, c.high))


def difference(visit: Visit) -> Shown:
    old, new = _sides(visit)
    if not (old and new and visit.text("after")):
        return "compare.html", _form(visit, old, new)
    if old.scoring_id == new.scoring_id:
        raise BadAddress(f"both are the same scoring of run {new.run_id}; choose two that differ")
    visit.db.execute("set threads = 2")  # no page shows a sum's last bit, which may then vary
    key = (old.scoring_id, new.scoring_id)
    diff = visit.memory.recall(key, lambda: between(visit.db, old, new, 0))
    metrics = dict.fromkeys(change.metric for change in diff.changes)
    shown = _form(visit, old, new) | {"old": old, "new": new, "diff": diff}
    shown |= {"words": words, "evidence": evidence, "word_diff": word_diff}
    return "difference.html", shown | _listing(visit, old, new, diff) | {
        "links": {"before": Links(old.run_id), "after": Links(new.run_id)},
        "axes": {name: _axis([c for c in diff.changes if c.metric == name]) for name in metrics},
    }


def _listing(visit: Visit, old: Scoring, new: Scoring, diff: Diff) -> dict[str, Any]:
    """By default what got worse, on the primary metric or else the first that moved."""
    metric = visit.choice("metric", {change.metric for change in diff.changes})
    agent = visit.choice("agent", {change.agent for change in diff.changes})
    kind = visit.choice("show", KINDS)
    own = [c for c in diff.changes if agent in (None, c.agent)]
    own.sort(key=lambda c: c.metric != new.compare.primary)
    stirred = [c for c in own if (getattr(c, kind) if kind else c.moved)]
    metric = metric or (stirred or [c for c in own if c.errors] or own)[0].metric
    totals = {k: sum(getattr(c, k) for c in own if c.metric == metric) for k in KINDS}
    kind = kind or next((k for k, total in totals.items() if total), "worse")
    rows = []
    if totals[kind]:
        moves = moves_of(visit.db, old, new)
        agents = {agent: moves.agents[agent]} if agent else moves.agents
        moves = replace(moves, metrics=[metric], agents=agents)
        rows = moves.page(kind, PAGE_SIZE, (visit.page - 1) * PAGE_SIZE)
        moves.explain(rows, errors=kind == "errors")
        moves.add_outputs(rows)
        add_scenarios(visit.db, old, metric, rows)
        for row in rows:
            row["expected_before"] = row["expected"]
        add_scenarios(visit.db, new, metric, rows)
    page = Page(rows, totals[kind], visit.page)
    return {"metric": metric, "agent": agent, "kind": kind, "totals": totals, "page": page}
