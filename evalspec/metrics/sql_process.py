"""Runs one metric's query, read from stdin: `sql_process.py DATABASE SECONDS`."""

import faulthandler
import json
import sys
from decimal import Decimal

import duckdb

_MAX_ROWS_PER_TRIAL = 100


def main(database: str, seconds: str) -> None:
    faulthandler.dump_traceback_later(float(seconds) + 5, exit=True)  # in case the parent is gone
    config = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": "4GB",
    }
    db = duckdb.connect(database, read_only=True, config=config)  # type: ignore[arg-type]
    db.execute("set enable_progress_bar = false; set temp_directory = ''")
    db.execute("set enable_external_access = false; set lock_configuration = true")
    trials = {trial_id for (trial_id,) in db.execute("select trial_id from trials").fetchall()}
    db.execute(sys.stdin.buffer.read().decode())
    names = [column[0].lower() for column in db.description]
    as_json = [n for n, column in zip(names, db.description, strict=True) if column[1] == "JSON"]
    rows = 0
    while batch := db.fetchmany(1000):
        if (rows := rows + len(batch)) > _MAX_ROWS_PER_TRIAL * (len(trials) + 10):
            sys.exit("the query gives far more rows than there are trials; group by trial_id")
        for values in batch:
            row = dict(zip(names, values, strict=True))
            row |= {name: json.loads(row[name] or "null") for name in as_json}
            if row["trial_id"] is not None and row["trial_id"] not in trials:
                sys.exit(f"the query gives the trial_id {row['trial_id']!r}, which no trial has")
            print(json.dumps([row["trial_id"], row["value"], row.get("detail")], default=_plain))


def _plain(value: object) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except duckdb.Error as error:
        sys.exit(str(error).partition("\n\nLINE ")[0])
