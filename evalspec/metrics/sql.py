"""SQL metrics. They run in a process of their own, as DuckDB's time limit is only a request."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from evalspec.errors import EvalspecError
from evalspec.store.database import scratch
from evalspec.store.guarded import check_select, explain, lock_down
from evalspec.store.schema import TABLES as ALL_TABLES
from evalspec.store.schema import TRACE_TABLES, VIEWS, Connection, create_tables, literal

SECONDS = 120

Rows = dict[str, list[tuple[Any, Any]]]
"""Each trial's values, with their details."""


def check_query(sql: str) -> bool:
    """Bind the query to empty tables, or raise. True if its values are booleans."""
    with scratch() as (db, _):
        create_tables(db)
        db.execute(f"create view calls as {VIEWS['calls']}")
        for table in ALL_TABLES.keys() - TRACE_TABLES:
            db.execute(f"drop table {table}")
        try:
            lock_down(db)
            check_select(db, sql)
            db.execute("begin transaction read only")
            types = {row[0].lower(): row[1] for row in db.execute(f"describe {sql}").fetchall()}
        except duckdb.Error as error:
            raise EvalspecError(explain(error)) from None
    if not {"trial_id", "value"} <= types.keys():
        raise EvalspecError(f"the query must give trial_id and value, not {', '.join(types)}")
    return bool(types["value"] == "BOOLEAN")


def run_queries(db: Connection, queries: dict[str, str], scoring_id: str) -> dict[str, Rows | str]:
    """For each query, its rows or what went wrong. `db` holds one run."""
    if not queries:
        return {}
    with tempfile.TemporaryDirectory(prefix="evalspec-") as folder:
        file = Path(folder, "run.duckdb")
        db.execute(f"attach {literal(file)} as copied")
        for table in set(TRACE_TABLES) - {"scenarios"}:
            # Judges come later, and a rescoring must see what the first scoring saw.
            traced = "purpose != 'judge'" if table == "call_log" else "true"
            db.execute(f"create table copied.{table} as from {table} where {traced}")
        db.execute(
            "create table copied.scenarios as select run_id, scenario_id, "
            "coalesce(new.data, old.data) as data from scenarios as old left join "
            "(from scenario_changes where scoring_id = ?) as new using (run_id, scenario_id)",
            [scoring_id],
        )
        db.execute(f"use copied; create view calls as {VIEWS['calls']}; use memory; detach copied")
        return {name: _run(file, sql) for name, sql in queries.items()}


def _run(file: Path, sql: str) -> Rows | str:
    program = str(Path(__file__).with_name("sql_process.py"))
    argv = [sys.executable, "-P", program, str(file), str(SECONDS)]
    try:
        done = subprocess.run(
            argv,
            input=sql.encode(),
            capture_output=True,
            timeout=SECONDS,
            check=False,
            start_new_session=True,  # a first Ctrl-C still gets its report
        )
    except subprocess.TimeoutExpired:
        return f"the query ran for more than {SECONDS} s"
    if done.returncode:
        return done.stderr.decode(errors="replace").strip() or "the query's process was killed"
    rows: Rows = {}
    for line in done.stdout.splitlines():
        trial_id, value, detail = json.loads(line)
        rows.setdefault(trial_id, []).append((value, detail))
    return rows
