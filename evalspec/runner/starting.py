"""Everything that happens between a checked spec and its first trial."""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from importlib.metadata import version

from msgspec.structs import asdict

from evalspec import plan
from evalspec.agents.base import agents_of
from evalspec.compare.scoring import utc_now
from evalspec.errors import SpecError
from evalspec.providers.endpoint import preload
from evalspec.report.text import paragraph
from evalspec.runner.executors import Executor, open_executor
from evalspec.runner.prepare import EarlyAudit, Prepared
from evalspec.runner.progress import say
from evalspec.runner.readiness import used_models, whereabouts
from evalspec.runner.resuming import agents_hash, at_new_prices, refuse_other_tools, run_to_resume
from evalspec.runner.run import Run, Settings, import_journals, open_run
from evalspec.runner.schedule import Schedule, schedule_of
from evalspec.spec.variables import without_secrets
from evalspec.store.cache import Cache
from evalspec.store.database import Store
from evalspec.store.redacting import DAMAGED_TRIAL
from evalspec.store.scratch import workspace
from evalspec.store.traces import read_traces
from evalspec.tools.git import checked_out
from evalspec.values import Row, clean, digest


@asynccontextmanager
async def start_run(
    prepared: Prepared, store: Store, settings: Settings
) -> AsyncIterator[tuple[Run, Executor, Schedule]]:
    sources = prepared.folders.hashes(prepared.spec.scenarios.rows.values())
    started, run_id = utc_now(), f"r{secrets.token_hex(4)[:7]}"
    async with AsyncExitStack() as stack:
        stack.callback(import_journals, store)
        cache = stack.enter_context(closing(Cache()))
        resumed = _consult_store(prepared, store, settings, cache, sources)
        if cache.is_empty:  # or there may be no call to make
            preload(used_models(prepared.spec, prepared.scorers))
        db = stack.enter_context(workspace())  # DuckDB frees the GIL for those imports
        early = await prepared.audit()
        for note in () if settings.quiet else _announcements(prepared, early):
            say(note)
        executor = await stack.enter_async_context(open_executor(prepared, settings.dask))
        refuse_other_tools(resumed, executor.tools_hash)
        run = await stack.enter_async_context(open_run(store, run_id, prepared, early, db, cache))
        run.row = describe_run(run, settings, started, resumed) | {
            "tools_hash": executor.tools_hash
        }
        run.journal.append("runs", run.row | {"planned": 0})  # not yet one to report on or resume
        await _check_examples(run)
        _write_sources(run, sources)
        _find_earlier_traces(run, store, resumed)
        schedule = schedule_of(run)
        schedule.begin()
        run.journal.append("runs", run.row)
        if not settings.quiet:
            done = run.earlier.count_among(plan.trials(run.spec, run.id))
            run.progress.total = run.row["planned"] - done
        yield run, executor, schedule


def _announcements(prepared: Prepared, early: EarlyAudit) -> Iterator[str]:
    for found in early.findings:
        if found.severity == "warning":
            yield paragraph(found.message, f"warning {found.code}: ")
    for agent in () if prepared.spec.scenarios.left_out else agents_of(prepared.spec).values():
        yield from agent.notes()
    yield from map(whereabouts, used_models(prepared.spec, prepared.scorers))


def _consult_store(
    prepared: Prepared, store: Store, settings: Settings, cache: Cache, sources: list[Row]
) -> Row:
    """Fill the cache. Gives the run to resume, or an empty row."""
    if store.is_empty() and not settings.resume:
        return {}
    with store.reader(long=settings.resume) as db:
        resumed = run_to_resume(db, prepared, sources) if settings.resume else {}
        if resumed or not settings.fresh:
            cache.add(db, prepared.spec.name, since=resumed.get("fresh_since"))
    return resumed


def describe_run(run: Run, settings: Settings, started: str, resumed: Row) -> Row:
    spec = clean(without_secrets(run.spec.document))
    fresh_since = None
    if resumed.get("fresh_since"):  # a fresh run stays fresh when resumed
        fresh_since = str(resumed["fresh_since"])
    elif settings.fresh and not resumed:
        fresh_since = started
    return {
        "run_id": run.id,
        "name": run.spec.name,
        "status": "running",
        "started_at": started,
        "planned": sum(map(len, plan.scenarios(run.spec, run.id))),
        "spec": spec,
        "spec_hash": digest(spec),
        "agents_hash": agents_hash(run.spec),
        "inputs": sorted(run.prepared.flow.inputs),
        "options": clean(without_secrets(asdict(settings.overrides))),
        "resumed_from": resumed.get("run_id"),
        "fresh_since": fresh_since,
        "overlap": {n: a.overlap for n, a in agents_of(run.spec).items() if a.overlap} or None,
        "version": version("evalspec"),
        "git_commit": checked_out(run.spec.path.parent),
        "tags": clean([*dict.fromkeys(settings.tags)]),
        "spec_path": str(run.spec.path.resolve()) if run.spec.path.is_file() else None,
        "scenarios_declared": run.spec.scenarios.total,
    }


async def _check_examples(run: Run) -> None:
    context, scorers = run.scorer_context, run.prepared.scorers.values()
    problems = [wrong for scorer in scorers for wrong in await scorer.check_paid_examples(context)]
    if problems and not run.cancellation.reason:
        run.cancellation.cancel("a judge got one of its examples wrong")
        run.end(whole=False, planned=0)
        raise SpecError(problems)


def _write_sources(run: Run, sources: list[Row]) -> None:
    run.calls.sources = sorted(row["hash"] for row in sources)
    run.journal.extend("sources", ({"run_id": run.id} | row for row in sources))


def _find_earlier_traces(run: Run, store: Store, resumed: Row) -> None:
    compared = [agents_of(run.spec)[name] for name in run.spec.compare.agents]
    for agent in compared:
        run.earlier.add(agent.earlier_traces(run.spec))
    if resumed:
        live = {agent.name for agent in compared if not agent.is_recorded}
        with store.reader() as db:
            finished = read_traces(
                db, resumed["run_id"], {}, where=f"t.status != 'error' and not {DAMAGED_TRIAL}"
            )
            kept = (trace for trace in finished if trace.trial.agent in live)
            run.earlier.add((t.trial.label, t) for t in at_new_prices(kept, resumed, run.spec))
