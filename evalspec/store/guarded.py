"""A user's SQL: one statement that can only read, and only from the tables."""

from typing import Any

import duckdb

from evalspec.errors import EvalspecError
from evalspec.store.queries import column_names, stream
from evalspec.store.schema import Connection

TABLE_LIST = """
    select table_name as "table", string_agg(column_name, ', ' order by ordinal_position) as columns
    from information_schema.columns
    where table_catalog = current_database() and table_schema = current_schema()
    group by all order by all
"""
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)


def lock_down(db: Connection) -> None:
    db.execute("set enable_external_access = false; set lock_configuration = true")


def explain(error: duckdb.Error) -> str:
    """DuckDB's message without its drawing of the query."""
    return " ".join(str(error).partition("\n\nLINE ")[0].split())


def check_select(db: Connection, sql: str) -> None:
    kinds = [statement.type for statement in db.extract_statements(sql)]
    if len(kinds) != 1 or kinds[0] not in _READING:
        raise EvalspecError("the query must be one SELECT (and a PIVOT needs its IN list)")


def run_query(db: Connection, sql: str) -> tuple[list[str], list[dict[str, Any]]]:
    """Column names and rows. The connection stays locked down."""
    try:
        lock_down(db)
        check_select(db, sql)
        db.execute("begin transaction read only")  # a SELECT can hide a DELETE in its WITH
        rows = list(stream(db, sql))
        return column_names(db), rows
    except duckdb.Error as error:
        raise EvalspecError(explain(error)) from None
