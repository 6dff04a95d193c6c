"""The pages that list a run's scenarios and trials, and those that show one."""

from dataclasses import replace
from typing import Any

from evalspec.errors import EvalspecError
from evalspec.report.model import Report
from evalspec.report.scenario_data import scenario_data
from evalspec.report.selection import (
    OUTCOMES,
    SCENARIO_ORDERS,
    TRIAL_ORDERS,
    Listing,
    Page,
    Selection,
)
from evalspec.report.trace import TrialDetail, find_scoring, ranked, read_trace
from evalspec.store.queries import fetch
from evalspec.view.pages import about
from evalspec.view.visit import BadAddress, Shown, Visit

TRIAL_STATUSES = ("ok", "failed", "error")
SCORE_STATUSES = ("ok", "not_applicable", "failed", "error")
REPEATS_PER_PAGE = 5
NODES_PER_PAGE = 100
TURNS_PER_PAGE = 100

_OF_SCENARIO = "where run_id = $run and scenario_id = $id and repeat between $first and $last"
_ALONGSIDE = """
    select trial_id, agent from trials
    where run_id = $run_id and scenario_id = $scenario_id and repeat = $repeat
    order by length(trial_id), trial_id
"""


def _selection(visit: Visit, report: Report, orders: dict[str, str]) -> Selection:
    slices = {f"{p.field}={p.value}": (p.field, p.value) for p in report.results.slices}
    return Selection(
        metric=visit.choice("metric", report.rules) or report.primary or None,
        agent=visit.choice("agent", report.results.agents),
        status=visit.choice("status", TRIAL_STATUSES),
        min=visit.number("min"),
        max=visit.number("max"),
        slice=slices.get(visit.choice("slice", slices) or ""),
        text=visit.text("text"),
        sort=visit.choice("sort", orders),
        page=visit.page,
    )


def scenarios(visit: Visit, wanted: str) -> Shown:
    shown = about(visit, wanted)
    report: Report = shown["report"]
    chosen = _selection(visit, report, SCENARIO_ORDERS)
    if outcome := visit.choice("outcome", OUTCOMES):
        if not report.pairs:
            raise BadAddress("wins, ties and losses need an agent that has a baseline")
        chosen = replace(chosen, outcome=outcome)
    page = Listing(visit.db, report, chosen).scenarios()
    rule = report.rules.get(chosen.metric or "")
    titles = ("higher", "same", "lower") if rule and rule.better == "neither" else OUTCOMES
    outcomes = dict(zip(OUTCOMES, titles, strict=True))
    choices = {"orders": SCENARIO_ORDERS, "outcomes": outcomes, "statuses": TRIAL_STATUSES}
    return "scenarios.html", shown | choices | {"chosen": chosen, "page": page}


def trials(visit: Visit, wanted: str) -> Shown:
    shown = about(visit, wanted)
    report: Report = shown["report"]
    findings = {str(rank): finding for rank, finding in enumerate(report.findings, 1)}
    finding = findings.get(visit.choice("finding", findings) or "")
    chosen = _selection(visit, report, TRIAL_ORDERS)
    if finding and finding.metric in report.rules:
        chosen = replace(chosen, metric=visit.text("metric") or finding.metric)
    chosen = replace(
        chosen,
        score=visit.choice("score", SCORE_STATUSES),
        repeat=visit.ordinal("repeat"),
        finding=visit.ordinal("finding"),
    )
    page = Listing(visit.db, report, chosen).trials()
    choices = {"orders": TRIAL_ORDERS, "statuses": TRIAL_STATUSES, "scores": SCORE_STATUSES}
    return "trials.html", shown | choices | {"chosen": chosen, "page": page, "finding": finding}


def scenario(visit: Visit, wanted: str) -> Shown:
    shown, scenario_id = about(visit, wanted), visit.query.get("id", "")
    given: dict[str, Any] = {"run": shown["report"].run_id, "id": scenario_id}
    scoring, superseded = find_scoring(visit.db, given["run"], visit.text("scoring"))
    if not (data := scenario_data(visit.db, given["run"], scoring, [scenario_id]).get(scenario_id)):
        raise EvalspecError(f'run {given["run"]} has no scenario "{scenario_id}"')
    every = "select distinct repeat from trials where run_id = $run and scenario_id = $id"
    repeats = sorted(row["repeat"] for row in fetch(visit.db, every, **given))
    page = Page.of(repeats, visit.page, REPEATS_PER_PAGE)
    given |= {"first": min(page.rows, default=0), "last": max(page.rows, default=0)}
    rows = fetch(visit.db, f"from trials {_OF_SCENARIO}", **given)
    scored = f"from score_history {_OF_SCENARIO} and scoring_id = $scoring"
    given["scoring"] = scoring and scoring.scoring_id
    scores = ranked(fetch(visit.db, scored, **given), scoring)
    for row in rows:
        row["scores"] = [score for score in scores if score["trial_id"] == row["trial_id"]]
    cells = {(row["repeat"], row["agent"]): row for row in rows}
    shown |= {"id": scenario_id, "data": data, "superseded": superseded}
    return "scenario.html", shown | {"page": page, "cells": cells}


def _traced(visit: Visit, trial_id: str) -> tuple[TrialDetail, dict[str, Any]]:
    trace = read_trace(visit.db, trial_id, visit.text("scoring"))
    return trace, about(visit, trace.trial["run_id"]) | {"trace": trace}


def trial(visit: Visit, trial_id: str) -> Shown:
    trace, shown = _traced(visit, trial_id)
    others = fetch(visit.db, _ALONGSIDE, **trace.trial)
    page = Page.of(trace.conversation, visit.page, TURNS_PER_PAGE)
    return "trial.html", shown | {"others": others, "page": page}


def raw(visit: Visit, trial_id: str) -> Shown:
    return "raw.html", _traced(visit, trial_id)[1]


def node(visit: Visit, trial_id: str, key: str) -> Shown:
    trace, shown = _traced(visit, trial_id)
    if not (route := trace.find(key)):
        raise EvalspecError(f'trial {trial_id} has no "{key}"')
    page = Page.of(route[-1].children, visit.page, NODES_PER_PAGE)
    return "node.html", shown | {"route": route, "page": page}
