"""The run loop. Start reading here.

    spec ─▶ plan ─▶ for each scenario: run its trials ─▶ store ─▶ score ─▶ stop? ─▶ compare, report

`prepare` has read the YAML into a Spec and checked it. `plan.py` turns that into trials,
`context.py` runs one, and `trace.py` says what comes out. Rows go to a journal as they are made,
which is imported into the DuckDB file when the run ends.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

from evalspec.audit.auditor import audit_run
from evalspec.audit.evidence import After
from evalspec.compare.results import results_of
from evalspec.report.model import Report, build_report
from evalspec.runner.importing import Import, ImportSettings, read_logs, start_import, store_whole
from evalspec.runner.prepare import Prepared
from evalspec.runner.rescoring import reopen_run, with_changes
from evalspec.runner.run import Run, Settings
from evalspec.runner.schedule import Schedule
from evalspec.runner.scheduling import for_each, gather, scenarios_at_once, wait_for
from evalspec.runner.scoring import Scores
from evalspec.runner.starting import start_run
from evalspec.store.database import Store
from evalspec.trace import Trace, Trial

Scenario = TypeVar("Scenario")


async def evaluate(
    run: Run,
    scenarios: Iterable[Scenario],
    traces_of: Callable[[Scenario], Awaitable[list[Trace]]],
    at_once: int,
    schedule: Schedule | None = None,
) -> Report:
    """The one path from traces to a report, whether they are made now or were stored before."""
    scores = Scores(run)

    async def work(scenario: Scenario) -> None:
        if traces := await traces_of(scenario):
            by_metric = await scores.add(traces)  # scores them, and stores the scores
            if schedule:
                schedule.record(traces, by_metric)  # which may stop the run early

    with run.progress:
        await for_each(scenarios, work, at_once)

    scoring = await scores.finish()  # SQL metrics, which need the whole run, and failed trials
    results = results_of(run.db, scoring)  # means, and paired differences
    evidence = After(run.spec, run.prepared.flow, scores.scorers, scoring, results, run.views)
    scores.commit(results, await audit_run(run.prepared.checks, evidence, run.early.findings))
    run.end(results.is_whole)
    return build_report(run.db, run.id, results)


async def run_spec(prepared: Prepared, store: Store, settings: Settings) -> Report:
    """`evalspec run`: each trace comes from running a trial."""
    async with start_run(prepared, store, settings) as (run, executor, schedule):
        places = asyncio.Semaphore(executor.at_once)

        async def trace_of(trial: Trial) -> Trace:
            if earlier := run.earlier.get(trial):  # of a resumed run, and already stored
                return earlier
            async with places:
                if run.cancellation.reason:
                    trace = Trace(trial, "error", run.cancellation.reason)
                else:
                    backend = run.backend(trial)  # stores each span as it ends
                    trace = backend.completed(await executor.run(trial, backend))
                    run.progress.advance(trace.status)
            run.store(trace)
            return trace

        async def traces_of(trials: list[Trial]) -> list[Trace]:
            return await gather(map(trace_of, trials)) if await schedule.admits(trials) else []

        at_once = scenarios_at_once(prepared, executor.at_once)
        return await evaluate(run, schedule.scenarios(), traces_of, at_once, schedule)


async def rescore(path: Path, store: Store, wanted: str | None, judge: bool, quiet: bool) -> Report:
    """`evalspec rescore`: each trace comes from the store."""
    async with reopen_run(path, store, wanted, judge, quiet) as run:

        async def traces_of(traces: list[Trace]) -> list[Trace]:
            for trace in traces:
                run.progress.advance(trace.status)
            return traces

        at_once = scenarios_at_once(run.prepared, 1)
        return with_changes(run, await evaluate(run, run.views.traces(), traces_of, at_once))


def import_logs(settings: ImportSettings, store: Store) -> Report:
    """`evalspec import`: each trace comes from another tool's log."""
    with read_logs(settings, store) as logs:
        return logs.earlier or wait_for(_evaluate_logs(logs, store, settings.quiet))


async def _evaluate_logs(logs: Import, store: Store, quiet: bool) -> Report:
    async with start_import(logs, store, quiet) as run:

        async def traces_of(trials: list[tuple[Trial, int]]) -> list[Trace]:
            return store_whole(run, logs.collection.traces(trials))

        scenarios = logs.collection.trials(run.id, run.spec.scenarios.rows)
        return await evaluate(run, scenarios, traces_of, at_once=1)
