"""Trials that are not run again: those of a run that is resumed, and of `run` agents."""

import pickle
import sqlite3
from collections.abc import Iterable

from msgspec.structs import replace

from evalspec.store.journal import Journal
from evalspec.store.traces import trace_rows
from evalspec.trace import ModelCall, ToolCall, Trace, Trial


class EarlierTraces:
    """They wait for their scenario's turn in a temporary file, and not in memory."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("", check_same_thread=False)
        self._file.execute("create table traces (place text primary key, trace blob)")
        self._is_empty = True

    def add(self, traces: Iterable[tuple[str, Trace]]) -> None:
        """Each comes with the label that it gets in this run."""
        for label, trace in traces:
            for span in trace.spans:
                if isinstance(span.data, ModelCall | ToolCall):
                    span.data.reused = True
            row = (_place(label, trace.trial), pickle.dumps(trace))
            self._file.execute("insert or replace into traces values (?, ?)", row)
            self._is_empty = False

    def get(self, trial: Trial) -> Trace | None:
        if self._is_empty:
            return None
        query = "select trace from traces where place = ?"
        found = self._file.execute(query, [_place(trial.label, trial)]).fetchone()
        return replace(pickle.loads(found[0]), trial=trial) if found else None

    def has(self, trial: Trial) -> bool:
        if self._is_empty:
            return False
        query = "select 1 from traces where place = ?"
        return self._file.execute(query, [_place(trial.label, trial)]).fetchone() is not None

    def count_among(self, trials: Iterable[Trial]) -> int:
        return 0 if self._is_empty else sum(map(self.has, trials))

    def store(self, trials: Iterable[Trial], journal: Journal) -> None:
        """Write theirs before any trial runs, so that a kill cannot lose them."""
        for trace in filter(None, map(self.get, trials)):
            for table, row in trace_rows(trace):
                journal.append(table, row)

    def close(self) -> None:
        self._file.close()


def _place(label: str, trial: Trial) -> str:
    return repr((label, trial.scenario_id, trial.repeat))
