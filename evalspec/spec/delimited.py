"""CSV and TSV as spreadsheets save them. Cells stay text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from evalspec.errors import Location, SpecError

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([,;|:\t])"?\n', re.IGNORECASE)
_NAME = re.compile(r"[^\W\d][\w .()/#-]{0,63}")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+\d\s.,%$€£]*")

Line = tuple[int, list[str]]


def read_delimited(text: str, file: str, tabs: bool) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = io.StringIO(text, newline=None).read()  # line ends within cells too
    if declared := _DECLARED.match(text):
        text, separator = "\n" + text[declared.end() :], declared[1]
    else:
        separator = _separator(text, "\t" + _SEPARATORS if tabs else _SEPARATORS)
    lines = _without_title(list(_lines(text, separator, file)))
    if not lines:
        return
    (header_line, header), rows = lines[0], lines[1:]
    names = _column_names(header, Location(file, header_line))
    unnamed = [index for index, name in enumerate(names) if not name]
    for number, cells in rows:
        if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
            raise SpecError.at(
                Location(file, number),
                f"this row has {len(cells)} cells, but the header on line {header_line} names "
                f'{len(names)}. Quote cells that hold "{separator}", and remove any title or note',
            )
        if filled := [index for index in unnamed if cells[index].strip()]:
            message = f"column {filled[0] + 1} holds data but has no name; name or remove it"
            raise SpecError.at(Location(file, header_line), message)
        yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    if len(rows) > 1 and _is_total(rows[-1][1]):
        message = "this looks like a row of totals; remove it, or move it up if it is data"
        raise SpecError.at(Location(file, rows[-1][0]), message)


def _column_names(header: list[str], where: Location) -> list[str]:
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    name, times = Counter(filter(None, names)).most_common(1)[0]
    if times > 1:
        raise SpecError.at(where, f'two columns are named "{name}"')
    return names


def _is_total(cells: list[str]) -> bool:
    label, *rest = (cell.strip() for cell in cells)
    return bool(rest and _TOTAL.fullmatch(label)) and all(map(_FIGURE.fullmatch, rest))


def _lines(text: str, separator: str, file: str) -> Iterator[Line]:
    """The rows that are not empty, each with the line that it starts on."""
    # Under a header typed as `a, b, c`, the space belongs to the separator.
    _, *later = text[:10_000].lstrip().partition("\n")[0].split(separator)
    spaced = bool(later) and all(name.startswith(" ") for name in later)
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=separator, strict=True, skipinitialspace=spaced)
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
