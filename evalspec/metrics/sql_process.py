"""Answers SQL metrics' queries, a line of JSON each. Run as a script, so that it starts quickly.

DuckDB's limits on time and memory are requests, which `sleep_ms` or one huge string ignores.
So the operating system enforces both.
"""

import json
import resource
import signal
import sys
from decimal import Decimal
from typing import Any

import duckdb

_MAX_ROWS_PER_TRIAL = 100
_OWN_MEGABYTES = 300  # the interpreter, the library and its threads' stacks
_CONFIG = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 4,
}


def _columns(db: duckdb.DuckDBPyConnection, sql: str) -> dict[str, str]:
    return {row[0].lower(): row[1] for row in db.execute(f"describe {sql}").fetchall()}


def _rows(db: duckdb.DuckDBPyConnection, sql: str) -> dict[str, list[Any]]:
    trials = {trial_id for (trial_id,) in db.execute("select trial_id from trials").fetchall()}
    db.execute(sql)
    names = [column[0].lower() for column in db.description]
    as_json = [n for n, column in zip(names, db.description, strict=True) if column[1] == "JSON"]
    found: dict[str, list[Any]] = {}
    seen = 0
    while batch := db.fetchmany(1000):
        if (seen := seen + len(batch)) > _MAX_ROWS_PER_TRIAL * (len(trials) + 10):
            raise ValueError("the query gives far more rows than trials; group by trial_id")
        for values in batch:
            row = dict(zip(names, values, strict=True))
            row |= {name: json.loads(row[name] or "null") for name in as_json}
            if (trial_id := row["trial_id"]) is None:  # a total, or an outer join's remainder
                continue
            if not isinstance(trial_id, str) or trial_id not in trials:
                raise ValueError(f"the query gives the trial_id {trial_id!r:.60}, of no trial")
            found.setdefault(trial_id, []).append([row["value"], row.get("detail")])
    return found


def _limit(seconds: float, megabytes: int) -> None:
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))  # SIGALRM ends the process
    if sys.platform == "linux":  # elsewhere, this limit leaves out mapped memory
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        wanted = min(megabytes + _OWN_MEGABYTES, 1 << 30) << 20
        soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _answer(database: str, task: str, sql: str, seconds: float, megabytes: int) -> str:
    config: dict[str, Any] = _CONFIG | {"memory_limit": f"{megabytes}MB"}
    try:
        with duckdb.connect(database, read_only=True, config=config) as db:
            db.execute("set enable_progress_bar = false; set temp_directory = ''")
            db.execute("set enable_external_access = false; set lock_configuration = true")
            _limit(seconds, megabytes)
            if [s.type for s in db.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
                raise ValueError("the query must be one SELECT (and a PIVOT needs its IN list)")
            given = _columns(db, sql) if task == "columns" else _rows(db, sql)
            return json.dumps(given, default=_plain)
    except (duckdb.OutOfMemoryException, MemoryError):
        return json.dumps(f"the query needs more than {megabytes:,} MB; `memory_mb` allows more")
    except (duckdb.Error, ValueError, TypeError, RecursionError) as error:
        return json.dumps(" ".join(str(error).partition("\n\nLINE ")[0].split()))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _plain(value: object) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)


if __name__ == "__main__":
    for query in json.load(sys.stdin):
        print(_answer(sys.argv[1], sys.argv[2], **query), flush=True)
