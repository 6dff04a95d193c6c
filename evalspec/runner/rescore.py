"""`evalspec rescore`: a stored run, scored with the spec's metrics as they are now."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from evalspec.compare.changes import Change, changes
from evalspec.compare.scoring import scorings_of
from evalspec.errors import SpecError
from evalspec.metrics.views import Views
from evalspec.report.model import Report, build_report
from evalspec.report.text import MOVED_SHOWN, paragraph
from evalspec.runner.drift import (
    judge_excuses,
    removed_scenarios,
    stale_agents,
    unpaid,
    with_names_of,
)
from evalspec.runner.ledger import Ledger
from evalspec.runner.prepare import EarlyAudit, Prepared, prepare
from evalspec.runner.progress import say
from evalspec.runner.readiness import judge_problems
from evalspec.runner.resuming import latest_run, refuse_if_changed
from evalspec.runner.run import hand_in
from evalspec.runner.scheduling import stopping_on_signal
from evalspec.runner.scoring import ScoringPass
from evalspec.spec.declarations import Overrides
from evalspec.spec.includes import Merged, merge
from evalspec.store.cache import Cache
from evalspec.store.database import Store
from evalspec.store.queries import find_run, stream
from evalspec.store.schema import Connection
from evalspec.store.scratch import narrow
from evalspec.values import Row

_UNPAID = """
    select distinct scoring_id from score_history
    where status = 'error' and (detail->>'unpaid') = 'true'
"""


async def rescore(path: Path, store: Store, wanted: str | None, judge: bool, quiet: bool) -> Report:
    declared = merge(path)
    name = declared.one("name").value or path.stem
    try:
        with store.reader() as db, closing(Cache()) as stored:
            run = find_run(db, wanted) if wanted else latest_run(db, name)
            prepared = _prepare_for(run, path, declared, store, judge)
            if any(metric.judge for metric in prepared.spec.metrics.values()):
                stored.add(db, run["name"], since=None, judged=run["run_id"])
            narrow(db, run["run_id"])
            scenarios, changed = _scenarios(db, prepared)
            refuse_if_changed(db, run, prepared, prepared.folders.hashes(scenarios.values()))
            with closing(store.begin(run["run_id"])) as journal:
                ledger = Ledger(prepared.spec, run["run_id"], journal, stored)
                ledger.may_call = judge
                early = await prepared.audit()
                named = with_names_of(db, run, prepared)
                views = Views(db, named.spec, scenarios, prepared.folders)
                scoring = ScoringPass(named, ledger, views, quiet or not judge)
                scoring.judging.excuses = judge_excuses(db, prepared)
                report = await _score(scoring, early, changed)
            if not quiet:
                for note in (
                    *stale_agents(db, run, prepared),
                    *removed_scenarios(scenarios, prepared.spec),
                    *unpaid(scoring.judging, run, path),
                ):
                    say(paragraph(note))
            return report
    finally:
        hand_in(store)


def _prepare_for(run: Row, path: Path, declared: Merged, store: Store, judge: bool) -> Prepared:
    prepared = prepare(path, _as_it_was_run(run, declared), store, "rescore")
    if judge and (problems := list(judge_problems(prepared.spec))):
        raise SpecError(problems)
    return replace(prepared, spec=replace(prepared.spec, name=run["name"]))


async def _score(scoring: ScoringPass, early: EarlyAudit, changed: dict[str, Row]) -> Report:
    ledger, db = scoring.ledger, scoring.db
    try:
        with stopping_on_signal(ledger.cancellation):
            results = await scoring.run(early, changed)
    finally:
        await ledger.close()
    moved = _what_moved(db, ledger.run_id)
    report = build_report(db, ledger.run_id, results)
    return replace(report, changes=moved, judge_calls=ledger.calls)


def _what_moved(db: Connection, run_id: str) -> list[Change]:
    *earlier, now = scorings_of(db, run_id)
    if not earlier:
        return []
    # After `--judge`, the new verdicts are set against the old ones, not against their absence.
    lacking = {row["scoring_id"] for row in stream(db, _UNPAID)}
    paid = [old for old in earlier if old.scoring_id not in lacking]
    return changes(db, (paid or earlier)[-1], now, MOVED_SHOWN)


def _as_it_was_run(run: Row, merged: Merged) -> Overrides:
    """The run's command line, less what the spec no longer declares. Judges may depend on it."""
    options, declared = run["options"], merged.named
    models = {"default", *declared["models"]}
    return Overrides(
        models={name: given for name, given in options["models"].items() if name in models},
        api_base=options["api_base"],
        vars={name: given for name, given in options["vars"].items() if name in declared["vars"]},
        agents=tuple(name for name in options["agents"] if name in declared["agents"]),
    )


def _scenarios(db: Connection, prepared: Prepared) -> tuple[dict[str, Row], dict[str, Row]]:
    """The run's scenarios as they are now, or as stored if they are gone; and those changed."""
    scenarios, changed = {}, {}
    for row in stream(db, "select scenario_id, data from scenarios"):
        key = row["scenario_id"]
        scenarios[key] = prepared.spec.scenarios.rows.get(key) or row["data"]
        if scenarios[key] != row["data"]:
            changed[key] = scenarios[key]
    declared = prepared.spec.scenarios.rows
    if declared == scenarios:  # so that only one copy stays in memory
        return declared, changed
    return scenarios, changed
