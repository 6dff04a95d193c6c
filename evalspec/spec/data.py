"""A spec's `data`: files of rows that templates read beside the scenarios."""

from evalspec.errors import Location, SpecError
from evalspec.spec.data_file import data_file
from evalspec.spec.documents import Node
from evalspec.spec.rows import read_rows
from evalspec.values import Row


def load_data(node: Node, spellings: set[str]) -> list[Row]:
    """As in scenarios, a field that only some rows have is `none` in the others."""
    file = data_file(node)
    rows = [row for _, row in read_rows(file, spellings)]
    if not rows:
        raise SpecError.at(Location(str(file)), "there are no rows")
    blank = dict.fromkeys(name for row in rows for name in row)
    return [row if len(row) == len(blank) else blank | row for row in rows]
