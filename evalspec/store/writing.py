"""Opens a store's file for writing, so that a kill at any moment leaves it whole."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evalspec.store import schema
from evalspec.store.journal import Journal
from evalspec.store.loading import insert_journal
from evalspec.store.queries import stream
from evalspec.store.schema import PACKED, STORED, Connection, literal
from evalspec.store.scratch import ROW_GROUP, copy_run, scratch


@contextmanager
def new_file(db: Connection, file: Path, draft: Path) -> Iterator[None]:
    """Use an empty catalog, `new`. It is made as `draft`, and replaces `file` once it is whole."""
    options = f"row_group_size {ROW_GROUP}, storage_version 'v1.4.0', recovery_mode no_wal_writes"
    db.execute(f"attach {literal(draft)} as new ({options}); use new")
    try:
        yield
        db.execute("checkpoint new; use memory; detach new")
        if file.exists():
            shutil.copymode(file, draft)
        Path(f"{file}.wal").unlink(missing_ok=True)
        draft.replace(file)
    finally:
        _remove(draft)


def _remove(draft: Path) -> None:
    for path in (draft, Path(f"{draft}.wal")):
        path.unlink(missing_ok=True)


@contextmanager
def writer(file: Path, draft: Path, compact: bool = False) -> Iterator[Connection]:
    """The file in the current format. DuckDB keeps freed space, so `compact` copies the rest."""
    _remove(draft)  # a kill may have left one
    with scratch() as (db, folder):
        if not file.exists() or not file.stat().st_size:
            with new_file(db, file, draft):
                upgrade(db, folder)
                yield db
            return
        db.execute(f"attach {literal(file)} as stored (row_group_size {ROW_GROUP}); use stored")
        compact |= upgrade(db, folder)
        yield db
        db.execute("checkpoint stored")
        if compact:  # while it is still attached, so that nobody else can write to the old file
            with new_file(db, file, draft):
                db.execute("copy from database stored to new")


def export_run(db: Connection, run_id: str, file: Path) -> None:
    """Write a store of one run of the reader `db`, which is of no more use afterwards."""
    source = schema.in_use(db)
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(dir=file.parent, prefix=".evalspec-") as folder,
        new_file(db, file, Path(folder, "new.duckdb")),
    ):
        upgrade(db, Path(folder))
        copy_run(db, source, run_id)
        schema.create_views(db, in_file=True)


def upgrade(db: Connection, folder: Path) -> bool:
    """Give the catalog in use all that it lacks, in one transaction. True if rows were moved."""
    catalog = schema.in_use(db).partition(".")[0]
    held = schema.tables_in(db, catalog)
    version = schema.version_of(db, catalog) if held else 0
    if version == schema.VERSION and not schema.incomplete(held):
        return False
    unpacked = [table for table in PACKED if table in held] if version else []
    db.begin()
    with closing(Journal(folder / "old", redacts=False)) as journal:
        for table in unpacked:
            journal.extend(table, stream(db, f"from {table}"))
            db.execute(f"drop table {table}")
    schema.create_tables(db)
    for table in held.keys() & schema.incomplete(held):
        for column, kind in STORED[table].items():
            db.execute(f"alter table {table} add column if not exists {column} {kind}")
    insert_journal(db, journal.folder, scored=True)
    schema.create_views(db, in_file=True)
    db.execute("create table if not exists imports (journal VARCHAR)")
    db.execute(f"create or replace table store_version as select {schema.VERSION} as version")
    db.commit()
    return bool(unpacked)
