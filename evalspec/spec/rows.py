"""Rows from a data file: JSONL, JSON, YAML, CSV, TSV or Parquet."""

import glob
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from evalspec.errors import Location, SpecError
from evalspec.spec.data_file import DataFile
from evalspec.spec.delimited import read_delimited
from evalspec.spec.documents import REMOVE_FENCE, check_file, parse_yaml, read_text
from evalspec.values import MAX_DEPTH, Row, clean

MAX_DATA_BYTES = 1_000_000_000
FORMATS = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv", ".txt", ".parquet")

_VISIBLE = re.compile(r"[^\s\ufeff]")  # joined files keep their byte-order marks


def read_rows(file: DataFile, spellings: Iterable[str] = ()) -> Iterator[tuple[int, Row]]:
    """Each row with its line number.

    A field whose name differs from one of `spellings` only in letter case, spaces or hyphens
    takes that spelling, so that a column headed "Task ID" is the spec's `task_id`.
    """
    path, encoding = file.path, file.encoding
    exact = set(spellings)
    wanted = {_loosely(name): name for name in sorted(exact)}

    @lru_cache(maxsize=1000)
    def respelt(names: tuple[str, ...]) -> list[str]:
        alike = Counter(map(_loosely, names))
        free = {name for name in names if name not in exact and alike[_loosely(name)] == 1}
        return [wanted.get(_loosely(name), name) if name in free else name for name in names]

    for line, row in _read(path, encoding):
        if not isinstance(row, dict):
            raise SpecError.at(Location(str(path), line), "a row must be a mapping of fields")
        try:
            row = clean(row)
        except ValueError as error:
            raise SpecError.at(Location(str(path), line), str(error)) from None
        yield line, dict(zip(respelt(tuple(row)), row.values(), strict=True))


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _read(path: Path, encoding: str) -> Iterable[tuple[int, Any]]:
    kind, file = path.suffix.lower(), str(path)
    if kind not in FORMATS:
        message = f"cannot read {kind or 'such'} files; save it as one of {', '.join(FORMATS)}"
        raise SpecError.at(Location(file), message)
    if kind == ".parquet":
        return enumerate(_parquet(path), 1)
    text = read_text(path, MAX_DATA_BYTES, encoding)
    if "\0" in text[:4]:
        message = "looks like UTF-16. Save it as UTF-8, or name its `encoding`"
        raise SpecError.at(Location(file, 1), message)
    if text.startswith("```"):
        raise SpecError.at(Location(file, 1), REMOVE_FENCE)
    if kind in (".csv", ".tsv", ".txt"):
        return read_delimited(text, file, tabs=kind != ".csv")
    if kind in (".yaml", ".yml"):
        document = parse_yaml(text, file)
        if not isinstance(document.value, list | None):
            raise SpecError.at(Location(file, 1), "expected a list of rows")
        return ((row.where.line, row.value) for row in document)
    return _json_rows(text, file) if kind == ".json" else _json_values(text, file)


def _json_rows(text: str, file: str) -> list[tuple[int, Any]]:
    """As JSONL, but `{"data": [rows]}` must not pass for a single row."""
    rows = list(_json_values(text, file))
    if len(rows) == 1 and text.lstrip().startswith("{"):
        for name, held in rows[0][1].items():
            if isinstance(held, list) and held and isinstance(held[0], dict):
                message = (
                    f'the rows seem to be under "{name}"; make the file a list: [{{…}}, {{…}}]'
                )
                raise SpecError.at(Location(file, 1), message)
    return rows


def _json_values(text: str, file: str) -> Iterator[tuple[int, Any]]:
    """Arrays of rows, or rows one after another, however they are laid out."""
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
    at = _skip_space(text, 0)
    line, counted = 1, 0  # the line of the last value, and where that began
    in_array = False
    while at < len(text) or in_array:
        line += text.count("\n", counted, at)
        counted = at
        if not in_array and text[at] == "[":
            at = _skip_space(text, at + 1)
            in_array = not text.startswith("]", at)
            at = at if in_array else _skip_space(text, at + 1)
            continue
        try:
            value, at = decode(text, at)
            at = _skip_space(text, at)
            if in_array:
                if not text.startswith((",", "]"), at):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
                in_array, at = text[at] == ",", _skip_space(text, at + 1)
        except json.JSONDecodeError as error:
            where = Location(file, error.lineno if in_array else line)
            raise SpecError.at(where, f"not valid JSON: {_json_fault(error)}") from None
        except ValueError as error:
            raise SpecError.at(Location(file, line), str(error)) from None
        except RecursionError:
            raise SpecError.at(Location(file, line), f"nested more than {MAX_DEPTH} deep") from None
        yield line, value


def _skip_space(text: str, at: int) -> int:
    found = _VISIBLE.search(text, at)
    return found.start() if found else len(text)


def _json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 2]
    if after.startswith(("#", "//", "/*")):
        return "JSON has no comments"
    if after.startswith(",") or (before == "," and after.startswith(("]", "}"))):
        return "remove the extra comma"
    if after.startswith(("'", "“", "”")):
        return 'text goes in straight double quotes (")'
    return error.msg.removesuffix(" at").removesuffix(" starting")


def _without_repeats(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f'the key "{name}" is given twice')
    return row


def _parquet(path: Path) -> Iterator[Row]:
    import duckdb

    check_file(path, MAX_DATA_BYTES)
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
        raise SpecError.at(Location(str(path)), f"cannot be read as Parquet: {reason}") from None
