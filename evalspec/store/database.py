"""The DuckDB file, shared with other runs and with the user's own shell.

DuckDB admits one writer or several readers. So runs write journals, which are imported when the
file is free, and readers see the file, or a snapshot of it, together with the journals.
"""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import FileLock

from evalspec.store import schema
from evalspec.store.importing import import_ended
from evalspec.store.journal import Journal, WriteError, is_alive
from evalspec.store.loading import State, load
from evalspec.store.schema import TABLES, Connection, StoreError, literal
from evalspec.store.scratch import scratch

DEFAULT_PATH = Path("results/evalspec.duckdb")


def _is_held(error: Exception) -> bool:
    return any(sign in str(error) for sign in ("set lock", "file handle conflict", "already open"))


class Store:
    def __init__(self, path: str | Path | None = None) -> None:
        self.path = Path(path or DEFAULT_PATH)
        self.file = self.path.resolve()
        self.journals = self.file.with_name(f"{self.file.name}.journals")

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
                        import_ended(ended, self.file, is_new=not self._exists())
                break
            except (duckdb.Error, OSError, WriteError) as error:
                held = _is_held(error)
                if not held or time.monotonic() > deadline:
                    return "another program has it open" if held else str(error).splitlines()[0]
                time.sleep(0.1)
        return None

    @contextmanager
    def reader(self) -> Iterator[Connection]:
        """Every table and view, over the file and the journals together. Keep it briefly."""
        self.import_journals()
        with scratch() as (db, folder):
            try:
                self._open(db, folder)
            except duckdb.Error as error:
                reason = str(error).splitlines()[0]
                raise StoreError(f"cannot read {self.path}: {reason}") from None
            yield db

    def _open(self, db: Connection, folder: Path) -> None:
        turn = self._turn()
        with suppress(OSError):  # nobody can be writing where we may not even lock
            if self.journals.exists():
                turn.acquire()
        try:
            stored = self._exists() and self._attach(db, folder / "snapshot.duckdb")
            done = db.execute("from stored.imports").fetchall() if stored else []
            waiting = [path for path in self._folders() if (path.name,) not in done]
            if stored and not waiting:
                db.execute("use stored")
                return
            db.execute("create schema pending")
            schema.create_tables(db, "pending.")
            for path in waiting:
                state: State = "alive" if is_alive(path) else "damaged"
                load(db, path, state, prefix="pending.")
        finally:
            turn.release()
        db.execute("create schema joined; use memory.joined")
        for table in TABLES:
            kept = f"from stored.{table} union all by name" if stored else ""
            db.execute(f"create view {table} as {kept} from memory.pending.{table}")
        schema.create_views(db)

    def _attach(self, db: Connection, snapshot: Path) -> bool:
        """Attach the file, or a copy if it is held or old. False if it has no tables yet."""
        holder = "it is in an older format"
        try:
            self._refuse_if_open_here()
            db.execute(f"attach {literal(self.file)} as stored (read_only)")
            version = schema.version_of(db, "stored")
            if not version or not schema.missing(db, "stored"):
                return version > 0
            db.execute("detach stored")
        except duckdb.Error as error:
            if not _is_held(error):
                raise
            holder = str(error).splitlines()[0]
        copier = [sys.executable, "-I", str(Path(__file__).with_name("snapshot.py"))]
        copied = subprocess.run([*copier, self.file, snapshot], capture_output=True, text=True)
        if copied.returncode:
            why = copied.stderr.strip().rpartition("\n")[2]
            raise StoreError(f"cannot read {self.path} ({holder}), nor a copy of it ({why})")
        db.execute(f"attach {literal(snapshot)} as stored; use stored")
        schema.upgrade(db, "stored")
        db.execute("use memory")
        return True
