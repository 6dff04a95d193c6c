"""Rows from a data file: JSONL, JSON, YAML, CSV, TSV or Parquet."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from evalspec.errors import Location, SpecError
from evalspec.spec.delimited import read_delimited
from evalspec.spec.documents import parse_yaml, read_text
from evalspec.values import MAX_DEPTH, clean

MAX_DATA_BYTES = 1_000_000_000
FORMATS = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv", ".txt", ".parquet")

Row = dict[str, Any]


def read_rows(
    path: Path, encoding: str = "utf-8", spellings: Iterable[str] = ()
) -> Iterator[tuple[int, Row]]:
    """Each row with its line number.

    A field whose name differs from one of `spellings` only in letter case, spaces or hyphens
    takes that spelling, so that a column headed "Task ID" is the spec's `task_id`.
    """
    exact = set(spellings)
    wanted = {_loosely(name): name for name in sorted(exact)}
    renamed: dict[str, str] = {}
    for line, row in _read(path, encoding):
        if not isinstance(row, dict):
            raise SpecError.at(Location(str(path), line), "a row must be a mapping of fields")
        for name in row.keys() - renamed.keys():
            spelling = name if name in exact else wanted.get(_loosely(name)) or name
            taken = any(other != name and _loosely(other) == _loosely(name) for other in row)
            renamed[name] = sys.intern(name if taken else spelling)
        try:
            yield line, {renamed[name]: clean(value) for name, value in row.items()}
        except ValueError as error:
            raise SpecError.at(Location(str(path), line), str(error)) from None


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
    if kind in (".csv", ".tsv", ".txt"):
        return read_delimited(text, file, tabs=kind != ".csv")
    if kind in (".yaml", ".yml"):
        document = parse_yaml(text, file)
        if not isinstance(document.value, list):
            raise SpecError.at(Location(file, 1), "expected a list of rows")
        return ((row.where.line, row.value) for row in document)
    return _json_values(text, file)


def _json_values(text: str, file: str) -> Iterator[tuple[int, Any]]:
    """One array of rows, or rows one after another, however they are laid out."""
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
    space, start, counted, line = re.compile(r"\s*"), 0, 0, 1
    while (start := space.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, start = decode(text, start)
        except json.JSONDecodeError as error:
            where = Location(file, error.lineno if text[counted] == "[" else line)
            raise SpecError.at(where, f"not valid JSON: {error.msg}") from None
        except ValueError as error:
            raise SpecError.at(Location(file, line), str(error)) from None
        except RecursionError:
            raise SpecError.at(Location(file, line), f"nested more than {MAX_DEPTH} deep") from None
        yield from ((line, row) for row in (value if isinstance(value, list) else [value]))


def _without_repeats(pairs: list[tuple[str, Any]]) -> Row:
    row = dict(pairs)
    if len(row) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f'the key "{name}" is given twice')
    return row


def _parquet(path: Path) -> Iterator[Row]:
    import duckdb

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("select to_json(t) from read_parquet(?) t", [str(path.resolve())])
            while batch := connection.fetchmany(1000):
                yield from (json.loads(row) for (row,) in batch)
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise SpecError.at(Location(str(path)), f"cannot be read as Parquet: {reason}") from None
