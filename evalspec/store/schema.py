"""The store's tables and views, their version, and the migrations between versions."""

from pathlib import Path

import duckdb

from evalspec.errors import EvalspecError
from evalspec.spec.documents import read_yaml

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


class StoreError(EvalspecError):
    """Results cannot be read or written."""


def literal(text: object) -> str:
    """Text as an SQL literal, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def create_tables(db: Connection, prefix: str = "") -> None:
    statements = []
    for name, columns in TABLES.items():
        declared = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        statements.append(f"create table {prefix}{name} ({declared})")
    db.execute(";".join(statements))


def create_views(db: Connection) -> None:
    db.execute(";".join(f"create or replace view {name} as {sql}" for name, sql in VIEWS.items()))


def version_of(db: Connection, catalog: str) -> int:
    """0 for a DuckDB file in which evalspec has made no tables yet."""
    try:
        version = int(db.execute(f"select version from {catalog}.store_version").fetchall()[0][0])
    except duckdb.CatalogException:
        return 0
    if version > VERSION:
        raise StoreError(f"this store is in format {version}, from a newer evalspec. Upgrade")
    return version


def missing(db: Connection, catalog: str) -> list[tuple[str, str]]:
    """The tables and columns of `tables.yaml` that the catalog lacks."""
    query = "select table_name, column_name from duckdb_columns() where database_name = ?"
    held = set(db.execute(query, [catalog]).fetchall())
    return [(t, c) for t, columns in TABLES.items() for c in columns if (t, c) not in held]


def upgrade(db: Connection, catalog: str) -> None:
    """Give a writable catalog, the one in use, all that it lacks, in one transaction."""
    version, lacking = version_of(db, catalog), missing(db, catalog)
    if version == VERSION and not lacking:
        return
    db.begin()
    if version:
        for table, column in lacking:
            declared = f"{column} {TABLES[table][column]}"
            db.execute(f"create table if not exists {table} ({declared})")
            db.execute(f"alter table {table} add column if not exists {declared}")
    else:
        create_tables(db)
        db.execute("create table imports (journal VARCHAR)")
    create_views(db)
    db.execute(f"create or replace table store_version as select {VERSION} as version")
    db.commit()


def in_use(db: Connection) -> str:
    """The catalog and schema whose tables the connection sees."""
    return str(db.execute("select current_database() || '.' || current_schema()").fetchall()[0][0])


def second_connection(db: Connection) -> Connection:
    """To the same tables, for streaming rows while `db` does something else."""
    cursor = db.cursor()
    cursor.execute(f"use {in_use(db)}; set max_streaming_buffer_size = '1MB'")
    return cursor
