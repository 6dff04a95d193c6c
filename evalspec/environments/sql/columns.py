"""The SQL type of each column of a `tables` environment, from the values that it holds."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

TEXT, JSON = "VARCHAR", "JSON"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,11})(?:\.([0-9]{1,6}))?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def type_of_values(values: Sequence[Any]) -> str:
    """For data that has types of its own, as JSON has. None of the values is None."""
    kinds = {type(value) for value in values}
    if kinds <= {str}:
        return TEXT
    if kinds == {bool}:
        return "BOOLEAN"
    if kinds <= {int, float} and all(abs(value) < 2**53 for value in values):
        return "DOUBLE" if float in kinds else "BIGINT"
    if kinds == {list}:
        inner = type_of_values([item for value in values for item in value if item is not None])
        return JSON if inner == JSON else f"{inner}[]"
    return JSON


def type_of_cells(cells: Sequence[str]) -> str:
    """For a CSV file's cells, none of them empty. One such as `007` keeps its column text."""
    distinct = set(cells)
    if not distinct:
        return TEXT
    if all(map(_INTEGER.fullmatch, distinct)):
        return "BIGINT"
    if all(cell.lower() in ("true", "false") for cell in distinct):
        return "BOOLEAN"
    if all(map(_is_date, distinct)):
        return "DATE"
    if not all(map(_DECIMAL.fullmatch, distinct)):
        return TEXT
    places = {len(cell.partition(".")[2]) for cell in distinct} - {0}
    if len(places) == 1:  # as money is written, and exact so that sums are
        return f"DECIMAL(18, {max(places.pop(), 2)})"
    # 1.10 beside 1.9 may be a version, which as a number would become 1.1.
    return TEXT if any("." in cell and cell.endswith("0") for cell in distinct) else "DOUBLE"


def _is_date(cell: str) -> bool:
    try:
        return bool(_DATE.fullmatch(cell) and date.fromisoformat(cell))
    except ValueError:
        return False
