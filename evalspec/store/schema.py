"""The store's tables and views, as they are read and as they are stored."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from evalspec.errors import EvalspecError
from evalspec.spec.documents import read_yaml
from evalspec.store import texts

Connection = duckdb.DuckDBPyConnection

VERSION = 2
"""Raise it when a release changes a table or a view, so that older releases refuse the file."""

LAYOUT = read_yaml(Path(__file__).with_name("tables.yaml")).value
TABLES: dict[str, dict[str, str]] = {
    name: {column: text.split()[0] for column, text in entry["columns"].items()}
    for name, entry in LAYOUT.items()
    if "columns" in entry
}
VIEWS: dict[str, str] = {name: entry["view"] for name, entry in LAYOUT.items() if "view" in entry}
TRIAL_TABLES = ("call_log", "steps", "attempts", "tool_calls", "exchanges", "trials")
TRACE_TABLES = ("runs", "scenarios", "sources", *TRIAL_TABLES)

_LONG = {
    name: [c for c, kind in columns.items() if kind == "JSON" or c in ("text", "reasoning")]
    for name, columns in TABLES.items()
    if {"trial_id", "scenario_id"} & {*columns}
}
PACKED = {name: columns for name, columns in _LONG.items() if columns}
"""The columns whose long values are stored once. Each of these tables is a view of `packed_NAME`,
which has a column `COLUMN_hash` to stand in for such a value."""


def stored_name(table: str) -> str:
    return f"packed_{table}" if table in PACKED else table


STORED: dict[str, dict[str, str]] = {
    **{
        stored_name(name): columns | {f"{c}_hash": "UUID" for c in PACKED.get(name, ())}
        for name, columns in TABLES.items()
    },
    "packed_texts": {"hash": "UUID", "chunks": "UUID[]"},
    "packed_chunks": {"hash": "UUID", "text": "VARCHAR"},
}

# Two ways to give `calls` of tables.yaml without taking every long message through its window.
_CALLS = """
    select {columns}, long_values('{{"messages":[' || string_agg(
        coalesce(chr(1) || messages_hash, array_slice(messages::varchar, 2, -2)), ','
      ) over (partition by run_id, trial_id, thread order by turn rows unbounded preceding)
      || '],' || coalesce(chr(1) || options_hash || '}}', substr(options::varchar, 2))) as request
    from packed_call_log
"""
_CALLS_IN_FILE = """
    select * exclude (messages, options),
      ('{{"messages":' || messages::varchar || ',' || substr(options::varchar, 2))::json as request
    from ({threads_of} = 1))
    union all (with call_log as ({threads_of} > 1)) {calls})
"""
_THREADS = "packed_call_log qualify count(*) over (partition by run_id, trial_id, thread)"


class StoreError(EvalspecError):
    """Results cannot be read or written."""


def literal(text: object) -> str:
    """Text as an SQL literal, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def create_tables(db: Connection, prefix: str = "") -> None:
    statements = []
    for name, columns in STORED.items():
        declared = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        statements.append(f"create table if not exists {prefix}{name} ({declared})")
    db.execute(";".join(statements))


def unpacked(table: str, long: bool = True, left_out: Collection[str] = ()) -> str:
    """The table's columns, for a select from its packed rows."""
    columns = {column: column for column in TABLES[table] if column not in left_out}
    for name in columns.keys() & PACKED[table] if long else ():
        value = f"long_value({name}_hash)" + ("" if TABLES[table][name] == "JSON" else "->>'$'")
        columns[name] = f"case when {name}_hash is null then {name} else {value} end as {name}"
    return ", ".join(columns.values())


def has_long_values(db: Connection) -> bool:
    return bool(db.execute("from packed_texts limit 1").fetchall())


def create_views(db: Connection, in_file: bool = False, long: bool = True) -> None:
    """Without long values they are simpler, and spare DuckDB's import of numpy."""
    long = long and has_long_values(db)
    views = {name: f"select {unpacked(name, long)} from packed_{name}" for name in PACKED} | VIEWS
    if long and in_file:
        db.execute(texts.IN_PLAIN_SQL)
        threads_of = f"select {unpacked('call_log')} from (from {_THREADS}"
        views["calls"] = _CALLS_IN_FILE.format(threads_of=threads_of, calls=VIEWS["calls"])
    elif long:
        texts.fetch_on_demand(db, second_connection(db))
        columns = unpacked("call_log", left_out=("messages", "options"))
        views["calls"] = _CALLS.format(columns=columns)
    db.execute(";".join(f"create or replace view {name} as {sql}" for name, sql in views.items()))


@contextmanager
def keeping_views(db: Connection, in_file: bool = False) -> Iterator[None]:
    """Around inserts that may bring the first long value."""
    had_some = has_long_values(db)
    yield
    if not had_some and has_long_values(db):
        create_views(db, in_file)


def version_of(db: Connection, catalog: str) -> int:
    """0 for a DuckDB file in which evalspec has made no tables yet."""
    try:
        version = int(db.execute(f"select version from {catalog}.store_version").fetchall()[0][0])
    except duckdb.CatalogException:
        return 0
    if version > VERSION:
        raise StoreError(f"this store is in format {version}, from a newer evalspec. Upgrade")
    return version


def tables_in(db: Connection, catalog: str) -> dict[str, int]:
    """Each with its number of columns."""
    query = "select table_name, column_count from duckdb_tables() where database_name = ?"
    return dict(db.execute(f"{query} and schema_name = 'main'", [catalog]).fetchall())


def incomplete(held: dict[str, int]) -> list[str]:
    """The tables that a store lacks, or that lack columns."""
    return [table for table, columns in STORED.items() if held.get(table, 0) < len(columns)]


def in_use(db: Connection) -> str:
    """The catalog and schema whose tables the connection sees."""
    return str(db.execute("select current_database() || '.' || current_schema()").fetchall()[0][0])


def second_connection(db: Connection) -> Connection:
    """To the same tables, for streaming rows while `db` does something else."""
    cursor = db.cursor()
    cursor.execute(f"use {in_use(db)}; set max_streaming_buffer_size = '1MB'")
    return cursor
