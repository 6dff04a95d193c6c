"""Removes runs from a store's file, with the long values that no other run holds."""

from pathlib import Path

from evalspec.store.schema import TABLES, stored_name
from evalspec.store.scratch import REFERRED_TO
from evalspec.store.writing import writer


def delete_runs(run_ids: list[str], file: Path, draft: Path) -> None:
    with writer(file, draft, compact=True) as db:
        db.begin()
        for table in map(stored_name, TABLES):
            db.execute(f"delete from {table} where run_id in ?", [run_ids])
        for table, hashes in REFERRED_TO.items():
            db.execute(f"delete from {table} where hash not in ({hashes})")
        db.commit()
