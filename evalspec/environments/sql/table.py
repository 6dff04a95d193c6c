"""One table of a `tables` environment: where its rows come from, and how they are loaded."""

import csv
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from evalspec.environments.base import Environment, in_scenario
from evalspec.environments.sql.columns import JSON, TEXT, type_of_cells, type_of_values
from evalspec.errors import SpecError, suggest
from evalspec.spec.data_file import DataFile, data_file
from evalspec.spec.documents import Node, read_text
from evalspec.spec.environments import mistake
from evalspec.spec.paths import find_under
from evalspec.spec.rows import read_rows
from evalspec.spec.templates import Scope
from evalspec.values import Row, digest, json_or_text, shorten, to_json, to_text

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_DELIMITED = {".csv", ".tsv", ".txt"}  # whose cells are all text


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True, eq=False)
class Rows:
    rows: list[Row]
    untyped: bool = False
    header: tuple[str, ...] = ()  # of a file that has no rows


class Table:
    """Its columns are those of all scenarios together, so one with no rows still has them."""

    def __init__(self, environment: Environment, node: Node) -> None:
        self.name, self.node = str(node.path[-1]), node
        self._environment = environment
        self._source = node
        if isinstance(node.value, dict):
            self._source = node["file"] if "file" in node else node["values"]
        self._varies = bool(environment.declared.part(self._source).snippets)
        self._fixed: Rows | None = None  # read once, unless they vary
        self._types: dict[str, str] = {}
        self._nested: set[str] = set()

    @property
    def may_differ(self) -> bool:
        """Between trials. A column's default can be the time or a random id."""
        return self._varies or "default" in to_json(self.node.get("types", {})).lower()

    def prepare(self, scopes: Iterable[tuple[str, Scope]], textual: Collection[str]) -> None:
        """Learn the columns. Cells of those in `textual` are never taken for numbers."""
        values: dict[str, list[Any]] = defaultdict(list)
        untyped, seen = True, set[str]()
        for scenario_id, scope in scopes:
            try:
                found = self.rows(scope)
            except SpecError as error:
                raise in_scenario(scenario_id, error) if self._varies else error from None
            if (key := digest(found.rows)) not in seen:
                seen.add(key)
                untyped &= found.untyped or not found.rows
                for row in (dict.fromkeys(found.header), *found.rows):
                    for column, value in row.items():
                        values[column] += [] if value is None else [value]
            if not self._varies:
                self._fixed = found
                break
        for column, held in values.items():
            kind = type_of_cells(held) if untyped else type_of_values(held)
            numeral = untyped and kind not in ("BOOLEAN", "DATE") and column.lower() in textual
            self._types[column] = TEXT if numeral else kind
        self._nested = {c for c, kind in self._types.items() if kind.endswith((JSON, "]"))}
        self._declare_types()
        self._encoded = self._encode(self._fixed) if self._fixed else None

    def _declare_types(self) -> None:
        known = list(self._types)
        for column, kind in self.node["types"].items():
            if column not in known and (hint := suggest(column, known)).startswith("Did you"):
                raise mistake(kind, f'the rows have no "{column}". {hint}')
            self._types[column] = kind.value
        if not self._types:
            raise mistake(self.node, "it has no rows, so name its columns: `types: {id: text}`")

    def rows(self, scope: Scope) -> Rows:
        if self._fixed:
            return self._fixed
        given = self._environment.render(self._source, scope)
        if isinstance(given, str) and self._varies and "file" not in self.node:
            given = json_or_text(given) if given.lstrip().startswith("[") else given  # a CSV cell
        if isinstance(given, str):
            return self._read_file(given)
        given = [] if given is None else given
        if not isinstance(given, list) or not all(isinstance(row, dict) for row in given):
            shown = shorten(to_json(given), 60)
            raise mistake(self._source, f"must give a file's name or a list of rows, not {shown}")
        return Rows(given)

    def _read_file(self, name: str) -> Rows:
        file = data_file(self.node if "file" in self.node else self._source)
        try:
            if self._varies:
                file = replace(file, path=find_under(name, self._environment.folders), url=None)
            elif not file.url and file.path.is_file():
                self._environment.files.add(file.path.resolve())
            return _read(file)
        except ValueError as error:
            raise mistake(self._source, str(error)) from None
        except SpecError as error:
            raise error.named_at(self._source.where) from None

    def _encode(self, found: Rows) -> str:
        """A JSON list of rows, each a list of cells as text."""

        def cell(column: str, value: Any) -> str | None:
            if value is None:
                return None
            return to_json(value) if column in self._nested else to_text(value)

        return to_json([[cell(c, row.get(c)) for c in self._types] for row in found.rows])

    def load(self, db: "DuckDBPyConnection", found: Rows) -> None:
        columns = ", ".join(f"{quoted(column)} {kind}" for column, kind in self._types.items())
        db.execute(f"create table {quoted(self.name)} ({columns})")
        given = {column for row in found.rows for column in row}  # the rest take their defaults
        cells = {
            quoted(column): f"cells[{place}]{'::json' if column in self._nested else ''}"
            for place, column in enumerate(self._types, 1)
            if column in given
        }
        if cells:
            db.execute(
                f"insert into {quoted(self.name)} ({', '.join(cells)}) "
                f"select {', '.join(cells.values())} "
                """from (select unnest(from_json(?, '[["VARCHAR"]]')) as cells)""",
                [self._encoded or self._encode(found)],
            )


def _read(file: DataFile) -> Rows:
    rows = [row for _, row in read_rows(file)]
    if not _DELIMITED & {suffix.lower() for suffix in file.path.suffixes}:
        return Rows(rows)
    rows = [{column: None if cell == "" else cell for column, cell in row.items()} for row in rows]
    return Rows(rows, untyped=True, header=() if rows else file.columns or _header(file))


def _header(file: DataFile) -> tuple[str, ...]:
    """Of a CSV file that holds nothing else."""
    lines = [] if file.compressed else read_text(file.path, encoding=file.encoding).split("\n")
    header = [line for line in lines if line.strip()][-1:]
    split = (row for mark in ",;\t|" for row in csv.reader(header, delimiter=mark))
    names: list[str] = max(split, key=len, default=[])
    return tuple(name.strip() for name in names if name.strip())
