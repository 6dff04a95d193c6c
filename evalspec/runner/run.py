"""The state of one run, or of one rescoring, while it is under way."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from msgspec import Struct, field

from evalspec.compare.scoring import utc_now
from evalspec.metrics.scorer import ScorerContext
from evalspec.metrics.views import Views
from evalspec.runner.backend import RunBackend, TrialBackend
from evalspec.runner.earlier import EarlierTraces
from evalspec.runner.prepare import EarlyAudit, Prepared
from evalspec.runner.progress import Progress, say
from evalspec.runner.scheduling import INTERRUPTED, stopping_on_signal
from evalspec.spec.declarations import Overrides
from evalspec.store.cache import Cache
from evalspec.store.database import Store
from evalspec.store.journal import Journal
from evalspec.store.schema import Connection
from evalspec.store.traces import trial_row
from evalspec.trace import Trace, Trial
from evalspec.values import Row, to_json

IMPORT_PATIENCE = 1.0


class Settings(Struct, frozen=True):
    overrides: Overrides = field(default_factory=Overrides)
    fresh: bool = False
    resume: bool = False
    dask: str | None = None
    quiet: bool = False
    tags: tuple[str, ...] = ()


class Run:
    def __init__(
        self, prepared: Prepared, early: EarlyAudit, db: Connection, journal: Journal, cache: Cache
    ) -> None:
        self.id = journal.run_id
        self.prepared = prepared
        self.spec = prepared.spec
        self.early = early
        self.db = db  # private tables for this run alone, filled from the journal at the end
        self.journal = journal
        self.views = Views(db, self.spec, self.spec.scenarios.rows, prepared.folders)
        self.calls = RunBackend(self.spec, journal, cache)
        self.scorer_context = ScorerContext(
            f"s{secrets.token_hex(4)}", self.spec, prepared.folders, self.backend
        )
        self.cancellation = self.calls.cancellation
        self.progress = Progress(self.calls)
        self.earlier = EarlierTraces()
        self.urgent: set[str] = set()  # metrics that must not wait for the end, even if slow
        self.changed: dict[str, Row] = {}  # in a rescoring, scenarios that differ from the run's
        self.row: Row = {}  # its row in `runs`; a rescoring has none of its own

    def backend(self, trial: Trial) -> TrialBackend:
        return TrialBackend(self.calls, trial)

    def store(self, trace: Trace) -> None:
        """Its spans are stored already. If one could not be, the trial must run again."""
        if not self.calls.write_error:
            self.calls.write("trials", [trial_row(trace)])

    def end(self, whole: bool, **changes: Any) -> None:
        if not self.row:
            return
        reason = None if whole else self.cancellation.reason
        status = "complete" if whole else "interrupted" if reason == INTERRUPTED else "incomplete"
        ended = {"status": status, "finished_at": utc_now(), "reason": reason}
        self.journal.append("runs", self.row | ended | changes)
        self.update(**ended, planned=self.row["planned"])
        if stopped := self.row.get("stopped_early"):
            self.update(stopped_early=to_json(stopped))

    def update(self, **columns: Any) -> None:
        """Its row in its private tables, which the results and the report are made from."""
        self.db.execute(f"update runs set {', '.join(f'{c} = ${c}' for c in columns)}", columns)


@asynccontextmanager
async def open_run(
    store: Store, run_id: str, prepared: Prepared, early: EarlyAudit, db: Connection, cache: Cache
) -> AsyncIterator[Run]:
    """Within this, the run has a journal and a signal stops it gently."""
    with closing(store.begin(run_id)) as journal:
        run = Run(prepared, early, db, journal, cache)
        try:
            with closing(run.earlier), stopping_on_signal(run.cancellation):
                yield run
        finally:
            await run.calls.close()


def import_journals(store: Store) -> None:
    if why := store.import_journals(IMPORT_PATIENCE):
        say(f"The results wait in {store.path}.journals, as {why}. A later command imports them.")
