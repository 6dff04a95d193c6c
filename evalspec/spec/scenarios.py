"""A spec's scenarios: rows with distinct ids and one set of fields."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from evalspec.errors import Location, Problem, SpecError, suggest
from evalspec.spec.data_file import data_file
from evalspec.spec.documents import Node
from evalspec.spec.rows import read_rows
from evalspec.values import Row, to_text


@dataclass(frozen=True)
class Scenarios:
    rows: dict[str, Row] = field(default_factory=dict)
    fields: tuple[str, ...] = ()
    id_field: str = "id"
    expected: frozenset[str] = frozenset()
    file: str = ""


def scenario_id(value: Any) -> str:
    """An id as text, so that 7 in JSON is the "7" of a CSV file."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else to_text(value).strip()


def load_scenarios(node: Node, spellings: Iterable[str]) -> Scenarios:
    id_field, expected = node.get("id", "id"), [name.value for name in node["expected"]]
    if isinstance(node.value, list):
        file, lines = node.file, [(row.where.line, dict(row.value)) for row in node]
    else:
        source = data_file(node)
        names = [*spellings, id_field, *expected]
        file, lines = str(source), list(read_rows(source, names))
    if not lines:
        raise SpecError.at(Location(file), "there are no scenarios")
    blank = dict.fromkeys(name for _, row in lines for name in row)
    named = [*node["expected"], *node["id"]]
    if unknown := [name for name in named if name.value not in blank]:
        raise SpecError(
            Problem(name.where, f'no scenario has "{name.value}". {suggest(name.value, blank)}')
            for name in unknown
        )
    rows: dict[str, Row] = {}
    problems = []
    for number, (line, row) in enumerate(lines, 1):
        key = scenario_id(row.get(id_field)) if id_field in blank else str(number)
        if not key or key in rows:
            fault = f'the {id_field} "{key}" is already taken' if key else f"has no {id_field}"
            problems.append(Problem(Location(file, line), f"scenario {number}: {fault}"))
        rows[key] = row if len(row) == len(blank) else blank | row
        if id_field not in blank:
            rows[key][id_field] = key
    if problems:
        raise SpecError(problems[:20])
    fields = tuple({**blank, id_field: None})
    return Scenarios(rows, fields, id_field, frozenset(expected), file)
