"""Rows of a query or a table, for a terminal, a spreadsheet or another program."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import duckdb

from evalspec.errors import EvalspecError
from evalspec.redaction import redact
from evalspec.report.section import Table
from evalspec.report.text import lay_out
from evalspec.store.queries import column_names, stream
from evalspec.store.schema import TABLES, Connection, literal
from evalspec.values import Row, clean, printable, to_json, to_text

MAX_CELL = 200
_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_STEERING = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def as_json(value: Any) -> str:
    return _inert(json.dumps(redact(clean(value)), ensure_ascii=False, indent=2))


def write_json(file: TextIO, rows: Iterable[Row]) -> None:
    """What `as_json` makes of a list, a row at a time."""
    before = "["
    for row in rows:
        file.write(before + as_json([row])[1:-2])
        before = ","
    file.write("[]\n" if before == "[" else "\n]\n")


def _inert(encoded: str) -> str:
    """The same JSON, with no character that can steer a terminal or break a line."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)


def as_table(columns: list[str], rows: Iterable[Row]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.1f}"
        text = "NULL" if value is None else to_text(clean(value))
        return text if len(text) <= MAX_CELL else f"{text[: MAX_CELL - 1]}…"

    cells, right = [], set(range(len(columns)))
    for row in rows:
        cells.append([cell(row[column]) for column in columns])
        right = {n for n in right if isinstance(row[columns[n]], int | float | None)}
    return lay_out(Table(columns, cells, frozenset(right)))


def write_csv(file: TextIO, columns: list[str], rows: Iterable[Row]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> str:
        text = "" if value is None else printable(to_text(clean(value)))
        risky = isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
        return f"'{text}" if risky else text

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row[column]) for column in columns] for row in rows)


def write_rows(db: Connection, query: str, kind: str, file: TextIO) -> None:
    if kind == "csv":
        db.execute(f"from ({query}) limit 0")
        write_csv(file, column_names(db), stream(db, query))
    else:
        file.writelines(_inert(to_json(clean(row))) + "\n" for row in stream(db, query))


def export_query(db: Connection, run_id: str, table: str) -> str:
    """`results` is no table: it is the trials, with a column of scores for each metric."""
    own = f"where run_id = {literal(run_id)}"
    if table != "results":
        return f"from {table} {own}"
    metrics = [row["metric"] for row in stream(db, f"select distinct metric from scores {own}")]
    columns = ["trial_id"]
    for metric in sorted(metrics):
        taken = metric.lower() in TABLES["trials"]
        title = (f"{metric}_score" if taken else metric).replace('"', '""')
        columns.append(f'any_value(value) filter (metric = {literal(metric)}) as "{title}"')
    return f"""
        select * exclude (step_results) from trials
        left join (select {", ".join(columns)} from scores {own} group by trial_id) using (trial_id)
        {own} order by length(trial_id), trial_id
    """


def export(db: Connection, query: str, kind: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "parquet":
            options = "format parquet, row_group_size_bytes '16MB'"  # one thread keeps the order
            db.execute("set preserve_insertion_order = false")
            db.execute(f"copy ({query}) to {literal(path.resolve())} ({options})")
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                write_rows(db, query, kind, file)
    except (OSError, duckdb.IOException) as error:
        raise EvalspecError(f"cannot write {path}: {error}") from None
