"""A sheet of an Excel workbook. Cells become text, as in a CSV file saved from it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from evalspec.errors import SpecError, describe, suggest
from evalspec.spec.data_file import MAX_DATA_BYTES, DataFile
from evalspec.spec.headings import Line, loosely, named_rows
from evalspec.values import listed

MAX_CELLS = 5_000_000
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")  # how a workbook holds a control character


def read_sheet(
    file: DataFile, path: Path, wanted: set[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_DATA_BYTES:
                raise file.error(f"unpacks to over the limit of {MAX_DATA_BYTES // 10**6:,} MB")
        with warnings.catch_warnings(action="ignore"):  # of styles and charts, which are not read
            lines = _lines(file, path, wanted)
    except SpecError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through
        raise file.error(
            f"cannot be read as a workbook ({describe(error)}). Save it as .xlsx, with no password",
        ) from None
    return named_rows(lines, file, "Name every column, and remove any note")


def _lines(file: DataFile, path: Path, wanted: set[str]) -> list[Line]:
    lines: list[Line] = []
    blank, width = set(), 0
    with closing(_open(path, formulas=False)) as workbook:
        title = _title(file, workbook, wanted)
        for number, row in _rows(file, workbook[title]):
            cells = [_text(cell, file) for cell in row]
            blank |= {c.coordinate for c in row if hasattr(c, "coordinate") and _lacks_value(c)}
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                lines.append((number, cells))
                _check_size(file, len(lines) * (width := max(width, len(cells))))
    if blank:
        _refuse_formulas(file, path, title, blank)
    width = max(width, len(file.columns))
    return [(number, cells + [""] * (width - len(cells))) for number, cells in lines]


def _open(path: Path, formulas: bool) -> Any:
    from openpyxl import load_workbook

    return load_workbook(path, read_only=True, data_only=not formulas, keep_links=False)


def _title(file: DataFile, workbook: Any, wanted: set[str]) -> str:
    """The sheet that is named, else the only one, else the only one with the spec's fields."""
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    if file.sheet is not None:
        if file.sheet in sheets:
            return file.sheet
        raise file.error(f'has no sheet "{file.sheet}". {suggest(file.sheet, sheets)}')
    tops = {t: _top(file, sheet) for t, sheet in sheets.items() if sheet.sheet_state == "visible"}
    filled = [title for title, top in tops.items() if top]
    fitting = [title for title in filled if tops[title] & set(map(loosely, wanted))]
    if len(filled) > 1 and len(fitting) != 1:
        names = listed((f'"{title}"' for title in filled), most=10)
        example = f"{{file: {file.path.name}, sheet: {(fitting or filled)[0]}}}"
        raise file.error(f"has the sheets {names}. Say which to read, as in {example}")
    return str([*fitting, *filled, *sheets][0])


def _top(file: DataFile, sheet: Any) -> set[str]:
    """The cells of the first rows that are not empty, among which is any header."""
    rows = ({c.value for c in row} - {None} for _, row in _rows(file, sheet))
    return {loosely(str(value)) for row in islice(filter(None, rows), 5) for value in row}


def _rows(file: DataFile, sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs declare too small a sheet
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        _check_size(file, cells := cells + (len(row) or 1))
        yield number, row


def _check_size(file: DataFile, cells: int) -> None:
    if cells > MAX_CELLS:
        message = f"a sheet spans over {MAX_CELLS:,} cells; delete those outside the table"
        raise file.error(message)


def _lacks_value(cell: Any) -> bool:
    return bool(cell.value is None and cell.data_type == "n")


def _refuse_formulas(file: DataFile, path: Path, title: str, blank: set[str]) -> None:
    """Only a spreadsheet program works formulas out, so a script's workbook has no results."""
    with closing(_open(path, formulas=True)) as workbook:
        for number, row in _rows(file, workbook[title]):
            for cell in row:
                if cell.data_type == "f" and cell.coordinate in blank:
                    raise file.error(
                        f"cell {cell.coordinate} holds a formula without its result; "
                        "open the workbook in a spreadsheet program and save it",
                        number,
                    )


def _text(cell: Any, file: DataFile) -> str:
    if cell.data_type == "e":
        raise file.error(f"cell {cell.coordinate} holds the error {cell.value}; fix it", cell.row)
    match cell.value:
        case None:
            return ""
        case bool(value):
            return str(value).upper()
        case int(value) | float(value):
            return _number(value, cell.number_format)
        case datetime() as moment if moment.time() == time():
            return moment.date().isoformat()
        case date() | time() as moment:
            return str(moment)
        case timedelta() as span:
            minutes, seconds = divmod(round(span.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(cell.value))
    return re.sub(r"\r\n?", "\n", text)


def _number(value: float, shown_as: str) -> str:
    """Never rounded, but with the zeros of 007 and 1.10 and the sign of 50%, which were typed."""
    if re.fullmatch(r"[#,0.]+%", shown_as):
        return f"{value * 100:.15g}%"
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if abs(value) >= 1e-9 and "e-" in text:
        text = f"{Decimal(text):f}"
    if "e" in text or not (zeros := re.fullmatch(r"(0+)(?:\.(0+))?", shown_as)):
        return text
    whole, _, decimals = text.lstrip("-").partition(".")
    decimals = decimals.ljust(len(zeros[2] or ""), "0")
    return f"{'-' * (value < 0)}{whole.zfill(len(zeros[1]))}.{decimals}".removesuffix(".")
