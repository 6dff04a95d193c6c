"""The run loop. Start reading here.

    spec ─▶ plan ─▶ for each scenario: run its trials ─▶ store ─▶ score ─▶ stop?
         then: compare ─▶ audit ─▶ report

`prepare` has read the YAML into a Spec and checked it. `plan.py` turns that into trials,
`context.py` runs one, and `trace.py` says what comes out.

To store a row is to append it to the run's journal, a folder of JSON lines that survives a kill.
Leaving `start_run` imports the journal into the user's DuckDB file.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from evalspec.audit.auditor import audit_run
from evalspec.audit.evidence import After
from evalspec.compare.results import results_of
from evalspec.context import gather
from evalspec.report.model import Report, build_report
from evalspec.runner.prepare import Prepared
from evalspec.runner.run import Run, Settings
from evalspec.runner.schedule import Schedule
from evalspec.runner.scheduling import for_each, scenarios_at_once, wait_for
from evalspec.runner.scoring import Scores
from evalspec.runner.starting import start_run
from evalspec.store.database import Store
from evalspec.trace import Trace, Trial

if TYPE_CHECKING:
    from evalspec.runner.importing import ImportSettings

Group = TypeVar("Group")  # one scenario's trials, or its stored traces


async def evaluate(
    run: Run,
    scenarios: Iterable[Group],
    traces_of: Callable[[Group], Awaitable[list[Trace]]],
    at_once: int,
    schedule: Schedule | None = None,
) -> Report:
    """The one path from traces to a report, whether they are made now or were stored before."""
    scores = Scores(run)

    async def work(scenario: Group) -> None:
        if traces := await traces_of(scenario):
            by_metric = await scores.add(traces)  # scores them, and stores the scores
            if schedule:
                schedule.record(traces, by_metric)  # which may stop the run early

    with run.progress:
        await for_each(scenarios, work, at_once)

    # Loads the journal into `run.db`, a private copy, and gives the scores that need the whole run.
    scoring = await scores.finish()
    results = results_of(run.db, scoring)  # means, and paired differences
    # The audit looks for faults in the eval itself. Its checks of the spec ran before any trial.
    evidence = After(run.spec, run.prepared.flow, scores.scorers, scoring, results, run.views)
    findings = await audit_run(run.prepared.checks, evidence, run.early.findings)
    scores.commit(results, findings)  # until now, readers ignore this scoring
    run.end(results.is_whole)  # `complete` if no trial or score is an error
    return build_report(run.db, run.id, results)


async def run_spec(prepared: Prepared, store: Store, settings: Settings) -> Report:
    """`evalspec run`: each trace comes from running a trial."""
    async with start_run(prepared, store, settings) as (run, executor, schedule):
        trial_slots = asyncio.Semaphore(executor.at_once)

        async def trace_of(trial: Trial) -> Trace:
            if earlier := run.earlier.get(trial):  # of a resumed run, and already stored
                return earlier
            async with trial_slots:
                if run.cancellation.reason:
                    trace = Trace(trial, "error", run.cancellation.reason)
                else:
                    backend = run.backend(trial)  # stores each span as it ends
                    trace = await executor.run(trial, backend)  # `run_trial`, here or on Dask
                    trace = backend.completed(trace)  # adds its spans and usage
                    run.progress.advance(trace.status)
            run.store(trace)
            return trace

        async def traces_of(trials: list[Trial]) -> list[Trace]:
            is_needed = await schedule.admits(trials)  # always, unless the run stops early
            return await gather(map(trace_of, trials)) if is_needed else []

        at_once = scenarios_at_once(prepared, executor.at_once)
        scenarios = schedule.scenarios()  # from `plan.scenarios`
        return await evaluate(run, scenarios, traces_of, at_once, schedule)


async def rescore(path: Path, store: Store, wanted: str | None, judge: bool, quiet: bool) -> Report:
    """`evalspec rescore`: each trace comes from the store."""
    from evalspec.runner.rescoring import reopen_run, with_changes

    async with reopen_run(path, store, wanted, judge, quiet) as run:

        async def traces_of(traces: list[Trace]) -> list[Trace]:
            for trace in traces:
                run.progress.advance(trace.status)
            return traces

        at_once = scenarios_at_once(run.prepared, 1)
        return with_changes(run, await evaluate(run, run.views.traces(), traces_of, at_once))


def import_logs(settings: "ImportSettings", store: Store) -> Report:
    """`evalspec import`: each trace comes from another tool's log."""
    from evalspec.runner.importing import Import, read_logs, start_import, store_whole

    async def evaluate_logs(logs: Import) -> Report:
        async with start_import(logs, store, settings.quiet) as run:

            async def traces_of(trials: list[tuple[Trial, int]]) -> list[Trace]:
                return store_whole(run, logs.collection.traces(trials))

            scenarios = logs.collection.trials(run.id, run.spec.scenarios.rows)
            return await evaluate(run, scenarios, traces_of, at_once=1)

    with read_logs(settings, store) as logs:
        return logs.earlier or wait_for(evaluate_logs(logs))
