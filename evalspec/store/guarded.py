"""A user's SQL: one statement that can only read, and only from the tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

import duckdb

from evalspec.errors import EvalspecError
from evalspec.store.queries import column_names, stream
from evalspec.store.schema import Connection
from evalspec.values import Row

TABLE_LIST = """
    select table_name as "table", string_agg(column_name, ', ' order by ordinal_position) as columns
    from information_schema.columns
    where table_schema = 'main' and not starts_with(table_name, 'packed_')
      and (table_catalog = 'memory' or table_name not in (select view_name from duckdb_views()
        where database_name = 'memory'))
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


@contextmanager
def run_query(db: Connection, sql: str) -> Iterator[tuple[list[str], Iterator[Row]]]:
    """Column names, and rows as they come. The connection stays locked down."""
    try:
        lock_down(db)
        check_select(db, sql)
        db.execute("begin transaction read only")  # a SELECT can hide a DELETE in its WITH
        rows = stream(db, sql)
        first = [*islice(rows, 1)]
        yield column_names(db), chain(first, rows)
    except duckdb.Error as error:
        raise EvalspecError(explain(error)) from None
