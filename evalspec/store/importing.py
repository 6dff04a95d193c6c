"""Moves journals that have ended into the DuckDB file, each once and whole."""

import shutil
from pathlib import Path

import duckdb

from evalspec.store.journal import drop_torn_lines
from evalspec.store.loading import insert_journal, run_of
from evalspec.store.schema import Connection, keeping_views
from evalspec.store.writing import writer

_RESTATE = """
    update runs set status = if(
      exists (from scores where run_id = $run and status = 'error')
      or exists (from trials where run_id = $run and status = 'error'), 'incomplete', 'complete')
    where run_id = $run and planned > 0 and status in ('complete', 'incomplete')
"""


def import_ended(folders: list[Path], file: Path, draft: Path) -> None:
    """A journal that cannot be read stays, and its error is raised once the others are in."""
    errors: dict[Path, duckdb.Error] = {}
    with writer(file, draft) as db:
        for folder in folders:
            try:
                _import_one(db, folder)
            except (duckdb.InvalidInputException, duckdb.DataError) as error:
                db.rollback()
                errors[folder] = error
    for folder in folders:
        if folder not in errors:
            shutil.rmtree(folder)
    if errors:
        raise next(iter(errors.values()))


def _import_one(db: Connection, folder: Path) -> None:
    """In one transaction that notes the journal's name, so that a second import does nothing."""
    if db.execute("from imports where journal = ?", [folder.name]).fetchall():
        return
    drop_torn_lines(folder)
    db.begin()
    with keeping_views(db, in_file=True):
        insert_journal(db, folder)
    if not (folder / "plan.jsonl").exists():  # a rescoring
        db.execute(_RESTATE, {"run": run_of(folder)})
    db.execute("insert into imports values (?)", [folder.name])
    db.commit()
