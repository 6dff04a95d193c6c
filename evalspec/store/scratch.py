"""Private DuckDB connections, which last for one job and leave nothing behind."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from evalspec.store import schema
from evalspec.store.journal import MAKE_ROOM, WriteError
from evalspec.store.schema import PACKED, TABLES, Connection, literal, stored_name
from evalspec.temporary import temporary_folder

ROW_GROUP = 16384
REFERRED_TO = {
    "packed_texts": " union all ".join(
        f"select {column}_hash from packed_{table} where {column}_hash is not null"
        for table, columns in PACKED.items()
        for column in columns
    ),
    "packed_chunks": "select unnest(chunks) from packed_texts",
}
"""For the tables of long values, a query for the hashes that are in use."""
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
    except (RuntimeError, duckdb.InvalidInputException) as error:
        if str(error) != "Query interrupted" and "UDF: KeyboardInterrupt" not in str(error):
            raise
        raise KeyboardInterrupt from None


@contextmanager
def scratch() -> Iterator[tuple[Connection, Path]]:
    """A private DuckDB that downloads nothing, and a folder that lasts as long."""
    with _own_errors(), temporary_folder() as folder:
        config = {**_OFFLINE, **_FRUGAL, "temp_directory": str(folder / "spill")}
        with duckdb.connect(config=config) as db:  # type: ignore[arg-type]
            db.execute("set enable_progress_bar = false; set max_streaming_buffer_size = '1MB'")
            yield db, folder


@contextmanager
def workspace() -> Iterator[Connection]:
    """Empty tables and views, for scoring one run."""
    with scratch() as (db, _):
        _make_workspace(db)
        yield db


def narrow(db: Connection, run_id: str) -> None:
    """Turn a reader into a workspace that holds this run alone, and let go of the file."""
    source = schema.in_use(db)
    _make_workspace(db)
    with schema.keeping_views(db):
        copy_run(db, source, run_id)
    db.execute("detach database if exists stored")


def copy_run(db: Connection, source: str, run_id: str) -> None:
    """Into the empty tables in use."""
    for table in map(stored_name, TABLES):
        db.execute(f"insert into {table} by name from {source}.{table} where run_id = ?", [run_id])
    for table, hashes in REFERRED_TO.items():
        db.execute(f"insert into {table} from {source}.{table} where hash in ({hashes})")


def _make_workspace(db: Connection) -> None:
    """In a file, where full row groups leave memory. Nothing needs to survive, so it has no log."""
    ((spill,),) = db.execute("select current_setting('temp_directory')").fetchall()
    options = f"row_group_size {ROW_GROUP}, recovery_mode no_wal_writes"
    db.execute(f"attach {literal(Path(spill).with_name('run.duckdb'))} as run ({options}); use run")
    db.execute("pragma disable_checkpoint_on_shutdown")
    schema.create_tables(db)
    schema.create_views(db)
