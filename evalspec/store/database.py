"""The DuckDB file, shared with other runs and with the user's own shell.

DuckDB admits one writer or several readers. So runs write journals, which are imported when the
file is free, and readers see the file, or a snapshot of it, together with the journals.
"""

import errno
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import FileLock

from evalspec.store import schema
from evalspec.store.journal import MAKE_ROOM, Journal, WriteError, drop_torn_lines, is_alive
from evalspec.store.loading import State, load, run_of
from evalspec.store.schema import TABLES, Connection, StoreError, literal

DEFAULT_PATH = Path("results/evalspec.duckdb")

_OFFLINE = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
# DuckDB's defaults suit a warehouse. One thread also makes sums come out the same every time.
_FRUGAL = {
    "threads": 1,
    "allocator_flush_threshold": "4MB",
    "allocator_bulk_deallocation_flush_threshold": "4MB",
    "enable_external_file_cache": False,
    "write_buffer_row_group_count": 1,
}
_ROW_GROUP = 16384
_RESTATE = """
    update runs set status = if(
      exists (from scores where run_id = $run and status = 'error')
      or exists (from trials where run_id = $run and status = 'error'), 'incomplete', 'complete')
    where run_id = $run and status in ('complete', 'incomplete')
"""


@contextmanager
def _own_errors() -> Iterator[None]:
    """What DuckDB and SQLite make of a full disk and of Ctrl-C, as what they are."""
    try:
        yield
    except (duckdb.IOException, duckdb.FatalException, sqlite3.OperationalError) as error:
        raise WriteError(
            f"cannot write to disk: {str(error).splitlines()[0]}. {MAKE_ROOM}"
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise WriteError(f"cannot write to disk: {error.strerror}. {MAKE_ROOM}") from None
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        raise KeyboardInterrupt from None


@contextmanager
def scratch() -> Iterator[tuple[Connection, Path]]:
    """A private DuckDB that downloads nothing, and a folder that lasts as long."""
    with _own_errors(), tempfile.TemporaryDirectory(prefix="evalspec-") as folder:
        config = {**_OFFLINE, **_FRUGAL, "temp_directory": str(Path(folder, "spill"))}
        with duckdb.connect(config=config) as db:  # type: ignore[arg-type]
            db.execute("set enable_progress_bar = false; set max_streaming_buffer_size = '1MB'")
            yield db, Path(folder)


@contextmanager
def workspace() -> Iterator[Connection]:
    """Empty tables and views, for scoring one run."""
    with scratch() as (db, _):
        _make_workspace(db)
        yield db


def _make_workspace(db: Connection) -> None:
    """In a file, where full row groups leave memory. Nothing needs to survive, so it has no log."""
    ((spill,),) = db.execute("select current_setting('temp_directory')").fetchall()
    options = f"row_group_size {_ROW_GROUP}, recovery_mode no_wal_writes"
    db.execute(f"attach {literal(Path(spill).with_name('run.duckdb'))} as run ({options}); use run")
    db.execute("pragma disable_checkpoint_on_shutdown")
    schema.create_tables(db)
    schema.create_views(db)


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

    def absorb(self, patience: float = 0) -> str | None:
        """Import the journals that have ended. If some must wait, say why."""
        deadline = time.monotonic() + patience
        while self._folders():
            try:
                with self._turn():
                    self._import([folder for folder in self._folders() if not is_alive(folder)])
                break
            except (duckdb.Error, OSError, WriteError) as error:
                held = _is_held(error)
                if not held or time.monotonic() > deadline:
                    return "another program has it open" if held else str(error).splitlines()[0]
                time.sleep(0.1)
        return None

    def _import(self, folders: list[Path]) -> None:
        if not folders:
            return
        # A new store takes its name only once it is whole.
        target = self.file if self._exists() else self.journals / "new.duckdb"
        if target != self.file:
            for leftover in (target, Path(f"{target}.wal"), Path(f"{self.file}.wal")):
                leftover.unlink(missing_ok=True)
        faults = []
        self._refuse_if_open_here()
        with scratch() as (db, _):
            options = f"row_group_size {_ROW_GROUP}"
            options += "" if target == self.file else ", storage_version 'v1.4.0'"
            db.execute(f"attach {literal(target)} as stored ({options}); use stored")
            schema.upgrade(db, "stored")
            for folder in folders:
                try:
                    _import_one(db, folder)
                except (
                    duckdb.InvalidInputException,
                    duckdb.DataError,
                ) as fault:  # must not hold up the others
                    db.rollback()
                    faults.append((folder, fault))
            db.execute("checkpoint stored; use memory; detach stored")
        target.replace(self.file)
        for folder in set(folders) - {folder for folder, _ in faults}:
            shutil.rmtree(folder)
        if faults:
            raise faults[0][1]

    @contextmanager
    def reader(self) -> Iterator[Connection]:
        """Every table and view, over the file and the journals together. Keep it briefly."""
        self.absorb()
        with scratch() as (db, folder):
            try:
                self._open(db, folder)
            except duckdb.Error as error:
                reason = str(error).splitlines()[0]
                raise StoreError(f"cannot read {self.path}: {reason}") from None
            yield db

    @staticmethod
    def narrow(db: Connection, run_id: str) -> None:
        """Turn a reader into a workspace that holds this run alone, and let go of the file."""
        source = schema.in_use(db)
        _make_workspace(db)
        for table in TABLES:
            db.execute(
                f"insert into {table} by name from {source}.{table} where run_id = ?", [run_id]
            )
        db.execute("detach database if exists stored")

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
            if (version := schema.version_of(db, "stored")) in (0, schema.current_version()):
                return version > 0
            db.execute("detach stored")
        except duckdb.Error as error:
            if not _is_held(error):
                raise
            holder = str(error).splitlines()[0]
        argv: list[str | Path] = [
            sys.executable,
            "-I",
            Path(__file__).with_name("snapshot.py"),
            self.file,
            snapshot,
        ]
        if (copied := subprocess.run(argv, capture_output=True, text=True, check=False)).returncode:
            why = copied.stderr.strip().rpartition("\n")[2]
            raise StoreError(f"cannot read {self.path} ({holder}), nor a copy of it ({why})")
        db.execute(f"attach {literal(snapshot)} as stored; use stored")
        schema.upgrade(db, "stored")
        db.execute("use memory")
        return True


def _import_one(db: Connection, folder: Path) -> None:
    """In one transaction that notes the journal's name, so that a second import does nothing."""
    if db.execute("from imports where journal = ?", [folder.name]).fetchall():
        return
    drop_torn_lines(folder)
    db.begin()
    load(db, folder)
    if not (folder / "plan.jsonl").exists():  # a rescoring
        db.execute(_RESTATE, {"run": run_of(folder)})
    db.execute("insert into imports values (?)", [folder.name])
    db.commit()
