"""CSV and TSV as spreadsheets save them. Cells stay text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from evalspec.errors import Location, SpecError

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_NAME = re.compile(r"[^\W\d][\w .()/#-]{0,63}")

Line = tuple[int, list[str]]


def read_delimited(text: str, file: str, tabs: bool) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if declared := _DECLARED.match(text):
        text, separator = "\n" + text[declared.end() :], declared[1]
    else:
        separator = _separator(text, "\t" + _SEPARATORS if tabs else _SEPARATORS)
    lines = _without_title(list(_lines(text, separator, file)))
    if not lines:
        return
    header_line, header = lines[0]
    names = [name.strip() for name in header]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise SpecError.at(Location(file, header_line), f'two columns are named "{repeated[0]}"')
    width = max(index for index, name in enumerate(names) if name) + 1
    unnamed = [index for index in range(width) if not names[index]]
    for number, cells in lines[1:]:
        if len(cells) < width or "".join(cells[width:]).strip():
            raise SpecError.at(
                Location(file, number),
                f"this row has {len(cells)} cells, but the header on line {header_line} names "
                f'{width}. Quote cells that hold "{separator}", and remove any title or note',
            )
        if filled := [index for index in unnamed if cells[index].strip()]:
            where = Location(file, header_line)
            raise SpecError.at(where, f"column {filled[0] + 1} holds data but has no name")
        yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def _lines(text: str, separator: str, file: str) -> Iterator[Line]:
    """The rows that are not empty, each with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    number = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        message = f'the quotes of this row do not pair up ({error}); write " as "" inside quotes'
        raise SpecError.at(Location(file, number), message) from None


def _separator(text: str, candidates: str) -> str:
    """The one under which the first rows best fit their header; the earliest on a tie."""

    def fit(separator: str) -> tuple[bool, bool, int]:
        sample: list[Line] = []
        try:
            sample.extend(islice(_lines(text[:200_000], separator, ""), 20))
        except SpecError:
            sample = sample or [(0, [""])]
        widths = [len(cells) for _, cells in _without_title(sample)] or [0]
        return widths[0] > 1, widths[0] > 1 and len(set(widths)) == 1, widths[0]

    return max(candidates, key=fit)


def _without_title(lines: list[Line]) -> list[Line]:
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
