"""CSV and TSV as spreadsheets save them. Cells stay text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from evalspec.errors import SpecError
from evalspec.spec.data_file import DataFile
from evalspec.spec.headings import Line, named_rows, without_title

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([,;|:\t])"?\n', re.IGNORECASE)


def read_delimited(text: str, file: DataFile) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = io.StringIO(text, newline=None).read()  # line ends within cells too
    if declared := _DECLARED.match(text):
        text, separator = "\n" + text[declared.end() :], declared[1]
    else:
        separator = _separator(text, file)
    advice = f'Quote cells that hold "{separator}", and remove any title or note'
    return named_rows(list(_lines(text, separator, file)), file, advice)


def _lines(text: str, separator: str, file: DataFile) -> Iterator[Line]:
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
        raise file.error(message, number) from None


def _separator(text: str, file: DataFile) -> str:
    """The one under which the first rows best fit their header, or the `columns` given."""

    def fit(separator: str) -> tuple[bool, bool, int]:
        sample: list[Line] = []
        try:
            sample.extend(islice(_lines(text[:200_000], separator, file), 20))
        except SpecError:
            sample = sample or [(0, [""])]
        widths = [len(cells) for _, cells in without_title(sample)] or [0]
        if named := len(file.columns):
            return named == widths[0], set(widths) == {named}, 0
        return widths[0] > 1, widths[0] > 1 and len(set(widths)) == 1, widths[0]

    return max(_SEPARATORS if file.format == ".csv" else "\t" + _SEPARATORS, key=fit)
