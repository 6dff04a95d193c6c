"""Moves journals that have ended into the DuckDB file, each once and whole."""

import shutil
from pathlib import Path

import duckdb

from evalspec.store import schema
from evalspec.store.journal import drop_torn_lines
from evalspec.store.loading import load, run_of
from evalspec.store.schema import Connection, literal
from evalspec.store.scratch import ROW_GROUP, scratch

_RESTATE = """
    update runs set status = if(
      exists (from scores where run_id = $run and status = 'error')
      or exists (from trials where run_id = $run and status = 'error'), 'incomplete', 'complete')
    where run_id = $run and status in ('complete', 'incomplete')
"""


def import_ended(folders: list[Path], file: Path, is_new: bool) -> None:
    """A journal that cannot be read stays, and its fault is raised once the others are in."""
    target, options = file, f"row_group_size {ROW_GROUP}"
    if is_new:  # it takes its name only once it is whole
        target = folders[0].with_name("new.duckdb")
        options += ", storage_version 'v1.4.0'"
        for leftover in (target, Path(f"{target}.wal"), Path(f"{file}.wal")):
            leftover.unlink(missing_ok=True)
    faults: dict[Path, duckdb.Error] = {}
    with scratch() as (db, _):
        db.execute(f"attach {literal(target)} as stored ({options}); use stored")
        schema.upgrade(db, "stored")
        for folder in folders:
            try:
                _import_one(db, folder)
            except (duckdb.InvalidInputException, duckdb.DataError) as fault:
                db.rollback()
                faults[folder] = fault
        db.execute("checkpoint stored; use memory; detach stored")
    target.replace(file)
    for folder in folders:
        if folder not in faults:
            shutil.rmtree(folder)
    if faults:
        raise next(iter(faults.values()))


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
