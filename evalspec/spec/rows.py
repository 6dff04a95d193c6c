"""The one reader of data files: scenarios, recorded results, labels and `data`."""

import glob
import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

from evalspec.errors import Location, Problem
from evalspec.spec.data_file import MAX_DATA_BYTES, DataFile
from evalspec.spec.delimited import read_delimited
from evalspec.spec.documents import REMOVE_FENCE, Node, check_file, decode, parse_yaml, read_text
from evalspec.spec.headings import NAME_THE_COLUMNS, loosely
from evalspec.spec.hub import download
from evalspec.spec.json_rows import key_of_rows, read_json
from evalspec.spec.workbook import read_sheet
from evalspec.values import Row, clean, listed

_DELIMITED = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm")
_NESTED = (".jsonl", ".ndjson", ".json", ".yaml", ".yml")
_TAKEN_BY = {"sheet": _WORKBOOKS, "columns": _DELIMITED + _WORKBOOKS, "rows": _NESTED}
FORMATS = (*_NESTED, *_DELIMITED, *_WORKBOOKS, ".parquet")


def read_rows(file: DataFile, spellings: Iterable[str] = ()) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. `spellings` are the fields that the spec names.

    A field whose name differs from one of them only in letter case, spaces or hyphens takes that
    spelling, so that a column headed "Task ID" is the spec's `task_id`.
    """
    exact = set(spellings)
    wanted = {loosely(name): name for name in sorted(exact)}

    @lru_cache(maxsize=1000)
    def respelt(names: tuple[str, ...]) -> list[str]:
        alike = Counter(map(loosely, names))
        free = {name for name in names if name not in exact and alike[loosely(name)] == 1}
        return [wanted.get(loosely(name), name) if name in free else name for name in names]

    for line, row in _read(file, exact):
        if not isinstance(row, dict):
            raise file.error("a row must be a mapping of fields", line)
        try:
            row = clean(row)
        except ValueError as error:
            raise file.error(str(error), line) from None
        yield line, dict(zip(respelt(tuple(row)), row.values(), strict=True))


def read_data(file: DataFile, spellings: Iterable[str]) -> list[Row]:
    """For `data`. As in scenarios, a field that only some rows have is `none` in the others."""
    if not (rows := [row for _, row in read_rows(file, spellings)]):
        raise file.error("there are no rows")
    blank = dict.fromkeys(name for row in rows for name in row)
    return [row if len(row) == len(blank) else blank | row for row in rows]


def missing_header(file: DataFile, fields: Collection[str], wanted: Iterable[str]) -> list[Problem]:
    """To add to an error about absent fields, if the table's first row resembles none of them."""
    names = sorted(wanted)
    if file.columns or file.format not in _TAKEN_BY["columns"]:
        return []
    if any(get_close_matches(name, fields) for name in names):
        return []
    looked_for = listed(f'"{name}"' for name in [n for n in names if n != "id"] or names)
    message = f"the first row has no heading like {looked_for}. {NAME_THE_COLUMNS}"
    return [Problem(Location(str(file), 1), message)]


def _read(file: DataFile, wanted: set[str]) -> Iterable[tuple[int, Any]]:
    _check_format(file)
    path = download(file.url) if file.url else file.path
    check_file(path, MAX_DATA_BYTES)
    if file.format == ".parquet":
        return enumerate(_parquet(file, path), 1)
    if file.format in _WORKBOOKS:
        return read_sheet(file, path, wanted)
    text = _text(file, path)
    if file.format in _DELIMITED:
        return read_delimited(text, file)
    if file.format in (".yaml", ".yml"):
        return _yaml(file, parse_yaml(text, str(file)), wanted)
    return read_json(text, file, wanted)


def _check_format(file: DataFile) -> None:
    kind = file.format
    if kind not in FORMATS:
        message = f"cannot read {kind or 'such'} files; save it as one of {', '.join(FORMATS)}"
        raise file.error(message)
    if file.compressed and kind not in _NESTED + _DELIMITED:
        raise file.error(f"a {kind} file is compressed already; unpack it with gunzip")
    for option, formats in _TAKEN_BY.items():
        if getattr(file, option) and kind not in formats:
            raise file.error(f"`{option}` is only for {listed(formats, most=9)} files")


def _text(file: DataFile, path: Path) -> str:
    if file.compressed:
        text = decode(_gunzip(file, path), str(file), file.encoding)
    else:
        text = read_text(path, MAX_DATA_BYTES, file.encoding)
    if "\0" in text[:4]:
        message = "looks like UTF-16. Save it as UTF-8, or name its `encoding`"
    elif text.startswith("```"):
        message = REMOVE_FENCE
    elif re.match(r"\s*<(!doctype )?html[\s>]", text[:100], re.IGNORECASE):
        message = "is a web page; download the raw file, not the page that shows it"
    else:
        return text
    raise file.error(message, 1)


def _gunzip(file: DataFile, path: Path) -> bytes:
    try:
        with gzip.open(path) as unpacked:
            if unpacked.seek(MAX_DATA_BYTES + 1) <= MAX_DATA_BYTES:  # seeking keeps none of it
                unpacked.seek(0)
                return unpacked.read()
    except (OSError, EOFError, zlib.error) as error:
        raise file.error(f"cannot be unpacked: {error}") from None
    raise file.error(f"unpacks to over the limit of {MAX_DATA_BYTES // 10**6:,} MB")


def _yaml(file: DataFile, document: Node, wanted: set[str]) -> Iterator[tuple[int, Any]]:
    rows = reduce(Node.__getitem__, key_of_rows(document.value, file, wanted), document)
    if not isinstance(rows.value, list | None):
        raise file.error("expected a list of rows", 1)
    return ((row.where.line, row.value) for row in rows)


def _parquet(file: DataFile, path: Path) -> Iterator[Row]:
    import duckdb

    # The alias is one that no column has, and DuckDB would take the path for a pattern.
    query = 'select to_json(" row") from read_parquet(?, hive_partitioning = false) " row"'
    pattern = glob.escape(str(path.resolve()))
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute(query, [pattern])
            while batch := connection.fetchmany(1000):
                yield from (json.loads(row) for (row,) in batch)
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise file.error(f"cannot be read as Parquet: {reason}") from None
