"""`evalspec run`: from a prepared spec to a stored run and its report."""

import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

from evalspec.compare.scoring import utc_now
from evalspec.errors import SpecError
from evalspec.metrics.views import Views
from evalspec.plan import Trial, trials
from evalspec.plugins import Finding
from evalspec.report.model import Report, build_report
from evalspec.report.text import paragraph
from evalspec.runner.executors import Executor, open_executor
from evalspec.runner.judging import Judging
from evalspec.runner.ledger import Ledger, TrialCaller
from evalspec.runner.prepare import EarlyAudit, Prepared
from evalspec.runner.progress import Progress, say
from evalspec.runner.resuming import agents_hash, run_to_resume
from evalspec.runner.scheduling import INTERRUPTED, for_each, stopping_on_signal
from evalspec.runner.scoring import ScoringPass
from evalspec.spec.declarations import Overrides
from evalspec.spec.variables import without_secrets
from evalspec.store.cache import Cache, take_over
from evalspec.store.database import Store
from evalspec.store.journal import Journal
from evalspec.store.loading import load
from evalspec.store.scratch import workspace
from evalspec.values import Row, clean, count, digest

IMPORT_PATIENCE = 1.0


@dataclass(frozen=True)
class Settings:
    overrides: Overrides = field(default_factory=Overrides)
    fresh: bool = False
    resume: bool = False
    dask: str | None = None
    quiet: bool = False


async def run(prepared: Prepared, store: Store, settings: Settings) -> Report:
    try:
        return await _Run(prepared, store, settings).carry_out()
    finally:
        hand_in(store)


def hand_in(store: Store) -> None:
    if why := store.import_journals(IMPORT_PATIENCE):
        say(f"The results wait in {store.path}.journals, as {why}. A later command imports them.")


class _Run:
    def __init__(self, prepared: Prepared, store: Store, settings: Settings) -> None:
        self.prepared = prepared
        self.spec = prepared.spec
        self.store = store
        self.settings = settings
        self.id = f"r{secrets.token_hex(4)[:7]}"
        self.row: Row = {}  # its row in `runs`
        self.taken: set[str] = set()  # trials copied from an earlier run

    async def carry_out(self) -> Report:
        early = await self.prepared.audit()
        self._warn(early.findings)
        sources = self.prepared.folders.hashes(self.spec.scenarios.rows.values())
        started = utc_now()
        async with AsyncExitStack() as until_scored:
            stored = until_scored.enter_context(closing(Cache()))
            resumed = self._consult_store(stored, sources)
            self.row = self._describe(started, resumed)
            async with open_executor(self.prepared, self.settings.dask) as (executor, at_once):
                ledger = self._open_ledger(stored, until_scored)
                await self._try_judges(ledger)
                self._write_plan(ledger, sources)
                await self._run_trials(ledger, executor, at_once)
            return await self._score(ledger, early)

    def _warn(self, findings: list[Finding]) -> None:
        for found in findings:
            if found.severity == "warning" and not self.settings.quiet:
                say(paragraph(found.message, f"warning {found.code}: "))
        for name, recording in self.prepared.recordings.items():
            if recording.unmatched and not self.settings.overrides.limit:
                rows = count(len(recording.unmatched), "recorded row")
                say(f'{name}: left out {rows} for no scenario, such as "{recording.unmatched[0]}".')

    def _consult_store(self, stored: Cache, sources: list[Row]) -> Row:
        """Fill `stored` with the replies to reuse. Gives the run to resume, or an empty row."""
        if self.store.is_empty() and not self.settings.resume:
            return {}
        with self.store.reader() as db:
            resumed = run_to_resume(db, self.prepared, sources) if self.settings.resume else {}
            if resumed or not self.settings.fresh:
                stored.add(db, self.spec.name, since=resumed.get("fresh_since"))
        return resumed

    def _describe(self, started: str, resumed: Row) -> Row:
        spec = clean(without_secrets(self.spec.document))
        fresh_since = None
        if resumed.get("fresh_since"):  # a fresh run stays fresh when resumed
            fresh_since = str(resumed["fresh_since"])
        elif self.settings.fresh and not resumed:
            fresh_since = started
        return {
            "run_id": self.id,
            "name": self.spec.name,
            "status": "running",
            "started_at": started,
            "planned": sum(1 for _ in self._trials()),
            "spec": spec,
            "spec_hash": digest(spec),
            "agents_hash": agents_hash(self.spec),
            "inputs": sorted(self.prepared.flow.inputs),
            "options": clean(without_secrets(asdict(self.settings.overrides))),
            "resumed_from": resumed.get("run_id"),
            "fresh_since": fresh_since,
            "version": version("evalspec"),
        }

    def _trials(self) -> Iterator[Trial]:
        return trials(self.spec, self.id, self.prepared.recorded)

    def _open_ledger(self, stored: Cache, stack: AsyncExitStack) -> Ledger:
        """From here until `stack` closes, the run has a journal and a signal stops it gently."""
        journal = stack.enter_context(closing(self.store.begin(self.id)))
        ledger = Ledger(self.spec, self.id, journal, stored)
        stack.push_async_callback(ledger.close)
        stack.enter_context(stopping_on_signal(ledger.cancellation))
        journal.append("runs", self.row | {"planned": 0})  # not yet one to report on or resume
        return ledger

    async def _try_judges(self, ledger: Ledger) -> None:
        try:
            await Judging(self.prepared, ledger).check_examples()
        except SpecError:
            ledger.cancellation.cancel("a judge got one of its examples wrong")
            self._end(ledger, "incomplete", planned=0)
            raise

    def _write_plan(self, ledger: Ledger, sources: list[Row]) -> None:
        journal, named = ledger.journal, {"run_id": self.id}
        ledger.sources = sorted(row["hash"] for row in sources)
        scenarios = self.spec.scenarios.rows.items()
        journal.extend("sources", (named | row for row in sources))
        journal.extend("scenarios", (named | {"scenario_id": k, "data": v} for k, v in scenarios))
        journal.extend("plan", map(self._identify, self._trials()))
        self._take_over(journal)
        journal.append("runs", self.row)

    def _identify(self, trial: Trial) -> Row:
        return {
            "trial_id": trial.id,
            "run_id": self.id,
            "agent": trial.label,
            "variant": trial.cell.variant,
            "scenario_id": trial.scenario_id,
            "repeat": trial.repeat,
        }

    def _take_over(self, journal: Journal) -> None:
        """Copy the trials that are not run again: an earlier run's, and those being resumed."""
        own: dict[str, str] = {}
        for name in self.spec.compare.agents:
            labels = [cell.label(name) for cell in self.spec.cells]
            recording = self.prepared.recordings.get(name)
            if recording is None:
                own |= {label: label for label in labels}
            elif recording.store:
                agents = dict(zip(labels, recording.agents, strict=True))
                with recording.store.reader() as db:
                    self.taken |= take_over(db, journal, recording.run_id, agents)
        if (resumed := self.row["resumed_from"]) and own:
            with self.store.reader() as db:
                self.taken |= take_over(db, journal, resumed, own, only_finished=True)

    async def _run_trials(self, ledger: Ledger, executor: Executor, at_once: int) -> None:
        total = self.row["planned"] - len(self.taken)
        progress = Progress("trials", total, ledger, self.settings.quiet)

        async def work(trial: Trial) -> None:
            if ledger.cancellation.reason or trial.id in self.taken:
                return
            caller = TrialCaller(ledger, trial.id, (trial.label, trial.scenario_id, trial.repeat))
            outcome = await executor.run(trial, caller)
            row = self._identify(trial)
            row.update(status=outcome.status, reason=outcome.reason, output=outcome.output)
            row.update(step_results=outcome.steps, latency_s=outcome.latency_s)
            ledger.write("trials", row | {"tokens": caller.tokens, "cost_usd": caller.cost_usd})
            progress.advance(outcome.status)

        with closing(progress):
            await for_each(self._trials(), work, min(at_once, max(total, 1)))
        if ledger.write_error:
            raise ledger.write_error

    def _end(self, ledger: Ledger, status: str, **changes: Any) -> Row:
        ended = {"status": status, "finished_at": utc_now(), "reason": ledger.cancellation.reason}
        ledger.journal.append("runs", self.row | ended | changes)
        return ended | changes

    async def _score(self, ledger: Ledger, early: EarlyAudit) -> Report:
        if ledger.cancellation.reason:  # so that the trials which never started can say why
            self._end(ledger, "interrupted")
        with workspace() as db:
            load(db, ledger.journal.folder)
            db.execute("delete from packed_call_log where purpose = 'judge'")  # loaded later
            views = Views(db, self.spec, self.spec.scenarios.rows, self.prepared.folders)
            scoring = ScoringPass(self.prepared, ledger, views, self.settings.quiet)
            results = await scoring.run(early)
            if results.is_whole:
                ended = self._end(ledger, "complete", reason=None)
            else:
                interrupted = ledger.cancellation.reason == INTERRUPTED
                ended = self._end(ledger, "interrupted" if interrupted else "incomplete")
            db.execute(
                "update runs set status = $status, finished_at = $finished_at, reason = $reason",
                ended,
            )
            return build_report(db, self.id, results)
