"""The DuckDB file, shared with other runs and with the user's own shell.

DuckDB admits one writer or several readers. So runs write journals, which are imported when the
file is free, and readers see the file, or a snapshot of it, together with the journals.
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import FileLock

from evalspec.store import schema
from evalspec.store.deleting import delete_runs
from evalspec.store.importing import import_ended
from evalspec.store.journal import Journal, WriteError, is_alive
from evalspec.store.loading import State, insert_journal, run_of
from evalspec.store.schema import STORED, TABLES, Connection, StoreError, literal
from evalspec.store.scratch import scratch
from evalspec.store.writing import export_run
from evalspec.values import Row

DEFAULT_PATH = Path("results/evalspec.duckdb")


def _is_held(error: Exception) -> bool:
    return any(sign in str(error) for sign in ("set lock", "file handle conflict", "already open"))


def _why(error: Exception) -> str:
    return "another program has it open" if _is_held(error) else str(error).splitlines()[0]


class Store:
    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or DEFAULT_PATH)
        self.file = self.path.resolve()
        self.journals = self.file.with_name(f"{self.file.name}.journals")
        self.draft = self.journals / "new.duckdb"

    def _exists(self) -> bool:
        return self.file.exists() and self.file.stat().st_size > 0

    def is_empty(self) -> bool:
        return not self._folders() and not self._exists()

    def _refuse_if_open_here(self) -> None:
        """Locks belong to a process, so closing our own handle would drop a notebook's lock."""
        for handle in Path("/dev/fd").glob("*"):
            with suppress(OSError):
                if os.path.samestat(os.fstat(int(handle.name)), self.file.stat()):
                    raise duckdb.IOException("it is already open in this process")

    def _turn(self) -> FileLock:
        """evalspec's own processes take turns to begin, import and list journals."""
        return FileLock(self.journals / "lock")

    def _folders(self) -> list[Path]:
        return sorted(self.journals.glob("r*.*"))

    def begin(self, run_id: str) -> Journal:
        try:
            self.journals.mkdir(parents=True, exist_ok=True)
            with self._turn():
                return Journal(self.journals / f"{run_id}.{secrets.token_hex(4)}")
        except OSError as error:
            raise StoreError(f"cannot write results to {self.path}: {error.strerror}") from None

    def import_journals(self, patience: float = 0) -> str | None:
        """Import the journals that have ended. If some must wait, say why."""
        deadline = time.monotonic() + patience
        while self._folders():
            try:
                with self._turn():
                    if ended := [path for path in self._folders() if not is_alive(path)]:
                        self._refuse_if_open_here()
                        import_ended(ended, self.file, self.draft)
                break
            except (duckdb.Error, OSError, WriteError) as error:
                if not _is_held(error) or time.monotonic() > deadline:
                    return _why(error)
                time.sleep(0.1)
        return None

    def live_runs(self) -> set[str]:
        """Those that are being run or rescored."""
        with suppress(OSError), self._turn():
            return {run_of(path) for path in self._folders() if is_alive(path)}
        return set()

    def delete(self, run_ids: list[str]) -> None:
        try:
            with self._turn():
                journals = [path for path in self._folders() if run_of(path) in run_ids]
                if live := [run_of(path) for path in journals if is_alive(path)]:
                    raise StoreError(f"run {live[0]} is still running; wait for it, or stop it")
                self._refuse_if_open_here()
                delete_runs(run_ids, self.file, self.draft)
                for path in journals:
                    shutil.rmtree(path)
        except (duckdb.Error, OSError) as error:
            raise StoreError(f"cannot delete from {self.path}: {_why(error)}") from None

    def replace_with(self, db: Connection, run: Row) -> None:
        """Make this a store of one run of the reader `db`. It may replace an earlier copy."""
        if run["status"] == "running":
            raise StoreError(f"run {run['run_id']} is still running; wait for it, or stop it")
        if not self.is_empty():
            with self.reader() as own:
                if own.execute("select run_id from runs").fetchall() != [(run["run_id"],)]:
                    raise StoreError(f"{self.path} holds other data; name a new file")
        try:
            export_run(db, run["run_id"], self.file)
        except (duckdb.IOException, OSError) as error:
            raise StoreError(f"cannot write {self.path}: {_why(error)}") from None

    @contextmanager
    def reader(self, long: bool = True) -> Iterator[Connection]:
        """Every table and view, over the file and the journals together. Keep it briefly.

        Without `long` it opens sooner, but long values read as NULL.
        """
        self.import_journals()
        with scratch() as (db, folder):
            try:
                self._open(db, folder, long)
            except duckdb.Error as error:
                reason = str(error).splitlines()[0]
                raise StoreError(f"cannot read {self.path}: {reason}") from None
            yield db

    def _open(self, db: Connection, folder: Path, long: bool) -> None:
        turn = self._turn()
        with suppress(OSError):  # nobody can be writing where we may not even lock
            if self.journals.exists():
                turn.acquire()
        try:
            stored = self._exists() and self._attach(db, folder / "snapshot.duckdb")
            held = schema.tables_in(db, "stored") if stored else {}
            done = db.execute("from stored.imports").fetchall() if stored else []
            waiting = [path for path in self._folders() if (path.name,) not in done]
            _join_tables(db, held, with_pending=bool(waiting or schema.incomplete(held)))
            for path in waiting:
                state: State = "alive" if is_alive(path) else "damaged"
                insert_journal(db, path, state, prefix="pending.")
        finally:
            turn.release()
        schema.create_views(db, long=long)
        if held:  # for tables and views that the user has made
            db.execute("set search_path = 'memory.main,stored.main'")

    def _attach(self, db: Connection, snapshot: Path) -> bool:
        """Attach the file, or a copy if it is held. False if it has no tables yet."""
        try:
            self._refuse_if_open_here()
            db.execute(f"attach {literal(self.file)} as stored (read_only)")
        except duckdb.Error as error:
            if not _is_held(error):
                raise
            self._copy(snapshot, holder=str(error).splitlines()[0])
            db.execute(f"attach {literal(snapshot)} as stored")
        return schema.version_of(db, "stored") > 0

    def _copy(self, snapshot: Path, holder: str) -> None:
        copier = [sys.executable, "-I", str(Path(__file__).with_name("snapshot.py"))]
        copied = subprocess.run([*copier, self.file, snapshot], capture_output=True, text=True)
        if copied.returncode:
            why = copied.stderr.strip().rpartition("\n")[2]
            raise StoreError(f"cannot read {self.path} ({holder}), nor a copy of it ({why})")


def _join_tables(db: Connection, held: dict[str, int], with_pending: bool) -> None:
    """Views of the file's tables and of those for journals, which supply what an old file lacks."""
    if with_pending:
        db.execute("create schema pending")
        schema.create_tables(db, "pending.")
    views = []
    in_format_1 = {schema.stored_name(table): table for table in TABLES}
    for table in STORED:
        name = table if table in held else in_format_1.get(table)
        sources = [f"from stored.{name}"] * (name in held)
        sources += [f"from memory.pending.{table}"] * with_pending
        views.append(f"create view {table} as {' union all by name '.join(sources)}")
    db.execute(";".join(views))
