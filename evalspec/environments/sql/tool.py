"""A tool that is SQL. Its arguments are checked against their schemas and bound, never spliced."""

import json
import re
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

from evalspec.errors import suggest
from evalspec.spec.documents import Node
from evalspec.spec.environments import DeclaredEnvironment, mistake
from evalspec.spec.outputs import OutputSchema, schema_mistakes
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.values import Row, clean, shorten, to_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_RESULT_ROWS = 10_000

_COMPARED = re.compile(r'(\w+)"?\s*=\s*\$(\w+)')
_RUNS_TEXT = re.compile(r"\bquery(_table)?\s*\(", re.IGNORECASE)
_PLAIN = ("VARCHAR", "BIGINT", "INTEGER", "BOOLEAN")
_SAMPLES = {"string": "1", "integer": 1, "number": 1.0, "boolean": True}


class SqlTool:
    def __init__(self, declared: DeclaredEnvironment, node: Node) -> None:
        self.node, self.sql = node, node.get("sql")
        self.parameters: dict[str, Row] = node.get("parameters", {})
        schema = {
            "type": "object",
            "properties": self.parameters,
            "required": [name for name, part in self.parameters.items() if "default" not in part],
            "additionalProperties": False,
        }
        for wrong in schema_mistakes(schema):
            raise mistake(node["parameters"], wrong.replace("$.properties.", ""))
        name = str(node.path[-1])
        self.definition = ToolDefinition(name, node.get("description", ""), schema, declared)
        self._schema = OutputSchema(name, schema)

    @property
    def text_columns(self) -> set[str]:
        """Names that it treats as text, whatever their cells look like."""
        texts = {name for name, part in self.parameters.items() if part.get("type") == "string"}
        compared = {column for column, name in _COMPARED.findall(self.sql) if name in texts}
        return {name.lower() for name in texts | compared}

    def check(self, db: "DuckDBPyConnection") -> None:
        """Try it with made-up arguments, and raise what would be wrong with every call."""
        import duckdb

        node = self.node["sql"]
        if "{{" in self.sql and re.search(r"\{\{\s*(scenario|vars|matrix|input)\b", self.sql):
            raise mistake(node, "SQL is no template. Declare a parameter, and fix it with `bind`")
        samples = {name: _SAMPLES.get(str(p.get("type"))) for name, p in self.parameters.items()}
        always = (duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException)
        try:
            self._check_statements(db.extract_statements(self.sql))
            if not _RUNS_TEXT.search(self.sql):
                self._execute(db, samples, keep=False)
        except (duckdb.ParserException, *always) as error:
            mixed = "VARCHAR" in str(error) and isinstance(error, duckdb.BinderException)
            hint = " A column's type can be set under its table's `types`." if mixed else ""
            raise mistake(node, shorten(_reason(error), 300) + hint) from None
        except duckdb.Error:
            return  # it may be the made-up arguments

    def _check_statements(self, statements: list[Any]) -> None:
        if not statements:
            raise mistake(self.node["sql"], "there is no statement")
        for statement in statements:
            if statement.type.name == "TRANSACTION":
                raise mistake(self.node["sql"], "each call is a transaction already")
            for name in sorted(statement.named_parameters - self.parameters.keys()):
                hint = suggest(name, self.parameters) if self.parameters else ""
                wrong = "write $NAME for `?`" if name.isdigit() else f"${name} is not declared"
                raise mistake(self.node["sql"], f"{wrong} under `parameters`. {hint}".strip())

    def call(self, db: "DuckDBPyConnection", arguments: Row) -> ToolResult:
        import duckdb

        defaults = {name: p["default"] for name, p in self.parameters.items() if "default" in p}
        given = {k: v for k, v in arguments.items() if v is not None or k not in defaults}
        if errors := self._schema.errors(given):
            return ToolResult.error("; ".join(re.sub(r"^\$(\.|: )", "", f) for f in errors))
        try:
            rows = self._execute(db, defaults | given, keep=True)
        except (duckdb.Error, ValueError, OverflowError) as error:
            return ToolResult.error(_reason(error))
        return ToolResult(rows, to_text(rows))

    def _execute(self, db: "DuckDBPyConnection", arguments: Row, keep: bool) -> list[Row]:
        """The rows of the last statement. If any statement fails, none has an effect."""
        import duckdb

        rows: list[Row] = []
        db.execute("begin")
        try:
            for statement in db.extract_statements(self.sql):
                db.execute(statement, {key: arguments[key] for key in statement.named_parameters})
                rows = fetch(db, MAX_RESULT_ROWS)
            db.execute("commit" if keep else "rollback")
        except BaseException:
            with suppress(duckdb.TransactionException):  # a failed commit has ended it
                db.execute("rollback")
            raise
        return rows


def fetch(db: "DuckDBPyConnection", most: int | None = None) -> list[Row]:
    """The result of the last query, as plain data."""
    names = _distinct([name for name, *_ in db.description or ()])
    kinds = [str(kind) for _, kind, *_ in db.description or ()]
    found = db.fetchall() if most is None else db.fetchmany(most + 1)
    if most is not None and len(found) > most:
        raise ValueError(f"the result has over {most:,} rows; ask for fewer")
    rows = [dict(zip(names, row, strict=True)) for row in found]
    for name, kind in zip(names, kinds, strict=True):
        for row in () if kind in _PLAIN else rows:
            if (value := row[name]) is not None:
                row[name] = clean(json.loads(value) if kind == "JSON" else value)
    return rows


def _distinct(names: list[str]) -> list[str]:
    """A join may give two columns one name, and neither must be lost."""
    seen: list[str] = []
    for name in names:
        numbered = (f"{name}_{n}" for n in count(1))
        seen.append(next(n for n in numbered if n not in names + seen) if name in seen else name)
    return seen


def _reason(error: Exception) -> str:
    """Without the quoted SQL, and without a prefix for what `error('…')` raised."""
    return str(error).partition("\n\nLINE ")[0].removeprefix("Invalid Input Error: ").strip()
