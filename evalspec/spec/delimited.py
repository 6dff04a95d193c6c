"""CSV and TSV as spreadsheets save them. Cells stay text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from evalspec.errors import Location, SpecError
from evalspec.spec.headings import Line, named_rows, without_title

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([,;|:\t])"?\n', re.IGNORECASE)


def read_delimited(
    text: str, file: str, tabs: bool, columns: tuple[str, ...] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = io.StringIO(text, newline=None).read()  # line ends within cells too
    if declared := _DECLARED.match(text):
        text, separator = "\n" + text[declared.end() :], declared[1]
    else:
        separator = _separator(text, "\t" + _SEPARATORS if tabs else _SEPARATORS, len(columns))
    advice = f'Quote cells that hold "{separator}", and remove any title or note'
    return named_rows(list(_lines(text, separator, file)), file, columns, advice)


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


def _separator(text: str, candidates: str, named: int) -> str:
    """The one under which the first rows best fit their header, or so many `named` columns."""

    def fit(separator: str) -> tuple[bool, bool, int]:
        sample: list[Line] = []
        try:
            sample.extend(islice(_lines(text[:200_000], separator, ""), 20))
        except SpecError:
            sample = sample or [(0, [""])]
        widths = [len(cells) for _, cells in without_title(sample)] or [0]
        if named:
            return named == widths[0], set(widths) == {named}, 0
        return widths[0] > 1, widths[0] > 1 and len(set(widths)) == 1, widths[0]

    return max(candidates, key=fit)
