"""A spec's scenarios: rows with distinct ids and one set of fields."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct, field

from evalspec.errors import Location, Problem, SpecError, suggest
from evalspec.spec.data_file import DataFile, data_file
from evalspec.spec.documents import Node
from evalspec.spec.rows import missing_header, read_rows
from evalspec.values import Row, to_text

_REPEATED = ". If the file has a row for each trial, add `repeated: true`"


class Scenarios(Struct, frozen=True):
    rows: dict[str, Row] = field(default_factory=dict)
    fields: tuple[str, ...] = ()
    id_field: str = "id"
    expected: frozenset[str] = frozenset()
    file: str = ""
    source: DataFile | None = None  # None for a list in place
    hints: tuple[Problem, ...] = ()  # why a template may read fields that are not there
    left_out: dict[str, Row] = field(default_factory=dict)  # by `--limit` or `--sample`
    sampled: bool = False

    @property
    def total(self) -> int:
        return len(self.rows) + len(self.left_out)


def scenario_id(value: Any) -> str:
    """An id as text, so that 7 in JSON is the "7" of a CSV file."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else to_text(value).strip()


def load_scenarios(node: Node, spellings: Iterable[str]) -> Scenarios:
    id_field, expected = node.get("id", "id"), [name.value for name in node["expected"]]
    wanted = [*spellings, id_field, *expected]
    if isinstance(node.value, list):
        source, file, lines = None, node.file, [(row.where.line, dict(row.value)) for row in node]
    else:
        source = data_file(node)
        file, lines = str(source), list(read_rows(source, wanted))
    if not lines:
        raise SpecError.at(Location(file), "there are no scenarios")
    blank = dict.fromkeys(name for _, row in lines for name in row)
    hints = missing_header(source, blank, wanted) if source else []
    _check_fields(node, blank, hints)
    rows: dict[str, Row] = {}
    problems: list[Problem] = []
    for number, (line, row) in enumerate(lines, 1):
        key = scenario_id(row.get(id_field)) if id_field in blank else str(number)
        if not key or (key in rows and not node.get("repeated")):
            why = f'the {id_field} "{key}" is already taken' if key else f"has no {id_field}"
            hint = _REPEATED if key and source and not problems else ""
            problems.append(Problem(Location(file, line), f"scenario {number}: {why}{hint}"))
        rows.setdefault(key, row if len(row) == len(blank) else blank | row)
        if id_field not in blank:
            rows[key][id_field] = key
    if problems:
        raise SpecError(problems[:20])
    fields = tuple({**blank, id_field: None})
    return Scenarios(rows, fields, id_field, frozenset(expected), file, source, tuple(hints))


def _check_fields(node: Node, fields: Collection[str], hints: list[Problem]) -> None:
    problems = [
        Problem(name.where, f'no scenario has "{name.value}". {suggest(name.value, fields)}')
        for name in (*node["expected"], *node["id"])
        if name.value not in fields
    ]
    if node.get("repeated") and "id" not in node and "id" not in fields:
        message = "`repeated` needs `id`, the field that the rows of one scenario share"
        problems.append(Problem(node["repeated"].where, message))
    if problems:
        raise SpecError(problems + hints)
