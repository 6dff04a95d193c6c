"""A stored run, opened to be scored with the spec's metrics as they are now."""

import dataclasses
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from msgspec.structs import replace

from evalspec.compare.changes import difference, earlier_scoring
from evalspec.errors import SpecError
from evalspec.redaction import redact
from evalspec.report.model import Report
from evalspec.report.text import MOVED_SHOWN, paragraph
from evalspec.runner.drift import (
    judge_excuses,
    removed_scenarios,
    stale_agents,
    unpaid,
    with_names_of,
)
from evalspec.runner.prepare import Prepared, prepare
from evalspec.runner.progress import say
from evalspec.runner.readiness import judge_problems
from evalspec.runner.resuming import latest_run, refuse_if_changed
from evalspec.runner.run import Run, import_journals, open_run
from evalspec.spec.declarations import Overrides
from evalspec.spec.includes import Merged, merge
from evalspec.store.cache import Cache
from evalspec.store.database import Store
from evalspec.store.queries import find_run, stream
from evalspec.store.schema import Connection
from evalspec.store.scratch import narrow
from evalspec.values import Row


@asynccontextmanager
async def reopen_run(
    path: Path, store: Store, wanted: str | None, judge: bool, quiet: bool
) -> AsyncIterator[Run]:
    declared = merge(path)
    async with AsyncExitStack() as stack:
        stack.callback(import_journals, store)
        db, cache = stack.enter_context(store.reader()), stack.enter_context(closing(Cache()))
        name = declared.one("name").value or path.stem
        row = find_run(db, wanted) if wanted else latest_run(db, name)
        prepared, run_id = _prepare_for(row, path, declared, store, judge), row["run_id"]
        if any(scorer.models for scorer in prepared.scorers.values()):
            cache.add(db, row["name"], since=None, judged=run_id)
        narrow(db, run_id)
        scenarios, changed = _scenarios(db, prepared)
        refuse_if_changed(db, row, prepared, prepared.folders.hashes(scenarios.values()))
        early, named = await prepared.audit(), with_names_of(db, row, prepared)
        run = await stack.enter_async_context(open_run(store, run_id, named, early, db, cache))
        run.views.scenarios, run.changed, run.calls.may_call = scenarios, changed, judge
        run.scorer_context.excuses.update(judge_excuses(db, prepared))
        run.progress.total = row["planned"] if judge and not quiet else 0
        yield run
        notes = [*stale_agents(db, row, prepared), *removed_scenarios(scenarios, prepared.spec)]
        for note in () if quiet else (*notes, *unpaid(run.scorer_context, row, path)):
            say(paragraph(note))


def with_changes(run: Run, report: Report) -> Report:
    diff = None
    if (new := report.scoring) and (old := earlier_scoring(run.db, new)):
        diff = difference(run.db, old, new, MOVED_SHOWN)
    return dataclasses.replace(report, diff=diff, judge_calls=run.calls.budget.calls)


def _prepare_for(run: Row, path: Path, declared: Merged, store: Store, judge: bool) -> Prepared:
    prepared = prepare(path, as_it_was_run(run, declared), store, "rescore")
    if judge and (problems := list(judge_problems(prepared.spec, prepared.scorers))):
        raise SpecError(problems)
    return replace(prepared, spec=replace(prepared.spec, name=run["name"]))


def as_it_was_run(run: Row, merged: Merged) -> Overrides:
    """The run's command line, less what the spec no longer declares. Judges may depend on it."""
    options, declared = run["options"], merged.named
    models = {"default", *declared["models"]}
    return Overrides(
        models={name: given for name, given in options["models"].items() if name in models},
        api_base=options["api_base"],
        vars={name: given for name, given in options["vars"].items() if name in declared["vars"]},
        agents=tuple(name for name in options["agents"] if name in declared["agents"]),
        stop_early=_could_stop_early(run),
    )


def _could_stop_early(run: Row) -> bool:
    """That decides which interval holds for it, whatever the spec says now."""
    flag = run["options"].get("stop_early")
    return bool(run["spec"].get("compare", {}).get("stop_early") if flag is None else flag)


def _scenarios(db: Connection, prepared: Prepared) -> tuple[dict[str, Row], dict[str, Row]]:
    """The run's scenarios as they are now, or as stored if they are gone; and those changed."""
    scenarios, changed = {}, {}
    for row in stream(db, "select scenario_id, data from scenarios"):
        key = row["scenario_id"]
        scenarios[key] = prepared.spec.scenarios.rows.get(key) or row["data"]
        if scenarios[key] != row["data"] and redact(scenarios[key]) != row["data"]:
            changed[key] = scenarios[key]
    declared = prepared.spec.scenarios.rows
    if declared == scenarios:  # so that only one copy stays in memory
        return declared, changed
    return scenarios, changed
