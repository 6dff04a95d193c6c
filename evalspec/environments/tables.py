"""An environment that is a private database, with tools written in SQL."""

from collections.abc import Iterable
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from evalspec.environments.base import Environment, Instance
from evalspec.environments.sql.table import Table, quoted
from evalspec.environments.sql.tool import SqlTool, fetch
from evalspec.errors import Problem, SpecError
from evalspec.spec.environments import mistake
from evalspec.spec.templates import Scope
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.values import Row, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,  # which also keeps rows in order
    "async_threads": 0,
    "memory_limit": "1GB",
}
_LOCK = (
    "set enable_progress_bar = false; set temp_directory = ''; "
    "set enable_external_access = false; set lock_configuration = true"
)
_CHECK_SECONDS = 0.5  # for trying a tool, whose mistakes show before it computes anything
_SLACK_SECONDS = 30  # DuckDB stops a slow query itself, and the model is told


class Tables(Environment):
    key = "tables"
    untouched: dict[str, list[Row]] | None = None  # if it is the same for every trial

    def prepare(self, scopes: Iterable[tuple[str, Scope]]) -> list[ToolDefinition]:
        scopes = list(scopes)
        self.timeout = self.declared.timeout + _SLACK_SECONDS
        self.tools = {name: SqlTool(self.declared, n) for name, n in self.node["tools"].items()}
        self.tables = [Table(self, node) for _, node in self.node["tables"].items()]
        textual = {name for tool in self.tools.values() for name in tool.text_columns}
        for table in self.tables:
            table.prepare(scopes, textual)
        problems: list[Problem] = []
        for _, scope in scopes[:1]:
            with closing(_Database(self, scope, _CHECK_SECONDS)) as database:
                database.start()
                for tool in self.tools.values():
                    try:
                        tool.check(database.db)
                    except SpecError as error:
                        problems += error.problems
            if not any(table.may_differ for table in self.tables):
                with closing(self.instance(scope)) as fresh:
                    fresh.start()
                    self.untouched = fresh.state()
        if problems:
            raise SpecError(problems)
        return [tool.definition for tool in self.tools.values()]

    def instance(self, scope: Scope) -> Instance:
        return _Database(self, scope, self.declared.timeout)


class _Database(Instance):
    db: "DuckDBPyConnection"

    def __init__(self, environment: Tables, scope: Scope, seconds: float) -> None:
        self._environment, self._scope, self._seconds = environment, scope, seconds
        self._untouched = environment.untouched

    def start(self) -> None:
        import duckdb

        milliseconds = max(1, round(min(self._seconds, 1e6) * 1000))
        self.db = duckdb.connect(":memory:", config=_CONFIG)
        for table in self._environment.tables:
            try:
                table.load(self.db, table.rows(self._scope))
            except duckdb.Error as error:
                reason = shorten(str(error).partition("\n\nLINE ")[0], 300)
                raise mistake(table.node, reason) from None
        self.db.execute(f"set max_execution_time = {milliseconds}; {_LOCK}")

    def call(self, tool: str, arguments: Row) -> ToolResult:
        self._untouched = None
        return self._environment.tools[tool].call(self.db, arguments)

    def state(self) -> dict[str, list[Row]]:
        """A table that a tool made is there too, and one that it dropped has no rows."""
        if self._untouched is not None:
            return self._untouched
        state: dict[str, list[Row]] = {table.name: [] for table in self._environment.tables}
        if (names := self._environment.declared.state_keys) is None:  # asking is slow
            listing = "select table_name from duckdb_tables() where not temporary order by 1"
            names = [name for (name,) in self.db.execute(listing).fetchall()]
        for name in names:
            state[name] = fetch(self.db.execute(f"from {quoted(name)}"))
        return state

    def interrupt(self) -> None:
        import duckdb

        with suppress(AttributeError, duckdb.ConnectionException):  # not open yet, or no longer
            self.db.interrupt()

    def close(self) -> None:
        if hasattr(self, "db"):
            self.db.close()
