"""The store's tables and views, as they are read and as they are stored."""

from pathlib import Path

import duckdb

from evalspec.errors import EvalspecError
from evalspec.spec.documents import read_yaml
from evalspec.store import texts

Connection = duckdb.DuckDBPyConnection

VERSION = 2

LAYOUT = read_yaml(Path(__file__).with_name("tables.yaml")).value
TABLES: dict[str, dict[str, str]] = {
    name: {column: text.split()[0] for column, text in entry["columns"].items()}
    for name, entry in LAYOUT.items()
    if "columns" in entry
}
VIEWS: dict[str, str] = {name: entry["view"] for name, entry in LAYOUT.items() if "view" in entry}
TRIAL_TABLES = ("call_log", "steps", "attempts", "tool_calls", "exchanges", "trials")
TRACE_TABLES = ("runs", "scenarios", "sources", *TRIAL_TABLES)

PACKED: dict[str, list[str]] = {
    name: [c for c, kind in columns.items() if kind == "JSON" or c == "text"]
    for name, columns in TABLES.items()
    if "JSON" in columns.values() and {"trial_id", "scenario_id"} & {*columns}
}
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


def unpacked(table: str, *left_out: str) -> str:
    """The table's columns, for a select from its packed rows."""
    columns = {column: column for column in TABLES[table] if column not in left_out}
    for name in columns.keys() & PACKED[table]:
        value = f"long_value({name}_hash)" + ("" if TABLES[table][name] == "JSON" else "->>'$'")
        columns[name] = f"case when {name}_hash is null then {name} else {value} end as {name}"
    return ", ".join(columns.values())


def create_views(db: Connection, in_file: bool = False) -> None:
    """Those in the file are plain SQL. Any others need `unpack` once they have long values."""
    views = {name: f"select {unpacked(name)} from packed_{name}" for name in PACKED} | VIEWS
    if in_file:
        threads_of = f"select {unpacked('call_log')} from (from {_THREADS}"
        views["calls"] = _CALLS_IN_FILE.format(threads_of=threads_of, calls=VIEWS["calls"])
    else:
        views["calls"] = _CALLS.format(columns=unpacked("call_log", "messages", "options"))
    db.execute(texts.IN_PLAIN_SQL if in_file else texts.WITHOUT_TEXTS)
    db.execute(";".join(f"create or replace view {name} as {sql}" for name, sql in views.items()))


def unpack(db: Connection) -> None:
    """Let the views give long values. Until there is one, this spares DuckDB's import of numpy."""
    if db.execute("from packed_texts limit 1").fetchall():
        texts.fetch_on_demand(db, second_connection(db))


def version_of(db: Connection, catalog: str) -> int:
    """0 for a DuckDB file in which evalspec has made no tables yet."""
    try:
        version = int(db.execute(f"select version from {catalog}.store_version").fetchall()[0][0])
    except duckdb.CatalogException:
        return 0
    if version > VERSION:
        raise StoreError(f"this store is in format {version}, from a newer evalspec. Upgrade")
    return version


def columns_in(db: Connection, catalog: str) -> dict[str, list[str]]:
    """Those of each table, views aside."""
    query = """
        select table_name, list(column_name) from duckdb_columns()
        where table_oid in (select table_oid from duckdb_tables())
          and database_name = ? and schema_name = 'main' group by all
    """
    return dict(db.execute(query, [catalog]).fetchall())


def missing(held: dict[str, list[str]]) -> list[tuple[str, str]]:
    """The tables and columns that a store lacks."""
    return [(t, c) for t, columns in STORED.items() for c in columns if c not in held.get(t, ())]


def in_use(db: Connection) -> str:
    """The catalog and schema whose tables the connection sees."""
    return str(db.execute("select current_database() || '.' || current_schema()").fetchall()[0][0])


def second_connection(db: Connection) -> Connection:
    """To the same tables, for streaming rows while `db` does something else."""
    cursor = db.cursor()
    cursor.execute(f"use {in_use(db)}; set max_streaming_buffer_size = '1MB'")
    return cursor
