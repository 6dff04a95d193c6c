"""A table's cells as rows of named fields: its title, its header, and rows that are no data."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from evalspec.spec.data_file import DataFile

NAME_THE_COLUMNS = "If the file has no header, name its columns: {file: …, columns: [a, b]}"

_NAME = re.compile(r"[^\W\d][\w .()/#-]{0,63}")
_TOTAL = re.compile(r"(?:((?:grand )?totals?)|sum|average):?", re.IGNORECASE)
_UNIT = re.compile(r"\D{0,12}")
_FIGURE = re.compile(r"[-+\d\s.,%$€£]*")

Line = tuple[int, list[str]]
"""A row that is not empty, with the line that it starts on."""


def loosely(name: str) -> str:
    """A field's name, whatever its case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def named_rows(
    lines: list[Line], file: DataFile, if_ragged: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """The first line is the header, unless `columns` are given. `if_ragged` is advice."""
    if not lines:
        return
    if columns := file.columns:
        has_header = [loosely(cell) for cell in lines[0][1] if cell] == [*map(loosely, columns)]
        line, names, rows = lines[0][0], list(columns), lines[has_header:]
        named_by = "`columns`"
    else:
        (line, header), *rows = without_title(lines)
        names, named_by = _column_names(header, file, line), f"the header on line {line}"
        if not all(_NAME.fullmatch(name) for name in names if name):
            if_ragged += f". {NAME_THE_COLUMNS}"
    unnamed = [index for index, name in enumerate(names) if not name]
    for number, cells in rows:
        if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
            message = f"this row has {len(cells)} cells, but {named_by} names {len(names)}"
            raise file.error(f"{message}. {if_ragged}", number)
        if len(names) > 1 and cells[: len(names)] == names:
            message = "this row repeats the header, as when files are joined; remove it"
            raise file.error(message, number)
        if filled := [index for index in unnamed if cells[index].strip()]:
            message = f"column {filled[0] + 1} holds data but has no name; name or remove it"
            raise file.error(f"{message}. {NAME_THE_COLUMNS}", line)
        yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    named = [index for index, name in enumerate(names) if name]
    if len(rows) > 2 and _starts_with_units(rows, named):
        message = "this looks like a row of units; remove it, or move it down if it is data"
        raise file.error(message, rows[0][0])
    if len(rows) > 1 and _ends_in_totals(rows, named):
        message = "this looks like a row of totals; remove it, or move it up if it is data"
        raise file.error(message, rows[-1][0])


def without_title(lines: list[Line]) -> list[Line]:
    """Skip lone cells above what is plainly a header: a row of names over rows as wide."""
    start = 0
    while start < len(lines) and sum(1 for cell in lines[start][1] if cell.strip()) == 1:
        start += 1
    if not 0 < start < len(lines) - 1:
        return lines
    header = lines[start][1]
    named = all(_NAME.fullmatch(cell) for cell in header if cell)
    even = all(len(cells) == len(header) for _, cells in lines[start:])
    # A lone word may be the header of one column, whose cells hold unquoted commas.
    lone_name = len(lines[0][1]) == 1 and lines[0][1][0].strip().isidentifier()
    return lines[start:] if named and even and not lone_name else lines


def _column_names(header: list[str], file: DataFile, line: int) -> list[str]:
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    name, times = Counter(filter(None, names)).most_common(1)[0]
    if times > 1:
        raise file.error(f'two columns are named "{name}". {NAME_THE_COLUMNS}', line)
    return names


def _starts_with_units(rows: list[Line], named: list[int]) -> bool:
    """Only short marks above columns of figures, and nothing where every other row has a cell."""
    first = {index: rows[0][1][index].strip() for index in named}
    if not all(_UNIT.fullmatch(cell) for cell in first.values()):
        return False
    below = {index: [cells[index].strip() for _, cells in rows[1:]] for index in named}
    marked = [cell for index in named if first[index] for cell in below[index]]
    has_gap = any(not first[index] and all(below[index]) for index in named)
    return has_gap and any(marked) and all(map(_FIGURE.fullmatch, marked))


def _ends_in_totals(rows: list[Line], named: list[int]) -> bool:
    """A label such as "sum" may be data, so the cells beside it must look like totals too."""
    label, *rest = (rows[-1][1][index].strip() for index in named)
    if not (found := _TOTAL.fullmatch(label)) or not all(map(_FIGURE.fullmatch, rest)):
        return False
    for index, last in zip(named[1:], rest, strict=True):
        above = [cells[index].strip() for _, cells in rows[:-1]]
        if (all(above) and not last) or (found[1] and _is_sum(last, above)):
            return True
    return False


def _is_sum(total: str, parts: list[str]) -> bool:
    try:
        whole, *rest = (float(re.sub(r"[\s,%$€£]", "", cell)) for cell in (total, *parts))
    except ValueError:
        return False
    return math.isclose(whole, sum(rest))
