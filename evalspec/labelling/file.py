"""Adds rows to a labels file, and takes them back. Each is on disk before the next is asked for."""

import codecs
import csv
import io
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from evalspec.errors import EvalspecError
from evalspec.metrics.labels import FORMULA_SIGNS, OWN_FIELDS
from evalspec.spec.data_file import DataFile
from evalspec.spec.headings import loosely
from evalspec.values import Row, to_json

_DELIMITERS = {".csv": ",;\t|", ".tsv": "\t"}
_LINES = (".jsonl", ".ndjson")


class LabelFile:
    def __init__(self, file: DataFile) -> None:
        self.path = file.path
        self._encoding = codecs.lookup(file.encoding).name.removesuffix("-sig")
        self._delimiters = _DELIMITERS.get(file.format, "")
        plain = not (file.url or file.compressed or file.columns or file.rows)
        narrow = "\n".encode(self._encoding) == b"\n"  # which UTF-16 is not
        if not (plain and narrow and file.format in (*_DELIMITERS, *_LINES)):
            raise EvalspecError(
                f"cannot add labels to {file}. Give `labels` a plain .jsonl or .csv file in UTF-8"
            )
        if not self.path.parent.is_dir():
            raise EvalspecError(
                f"there is no folder {self.path.parent} for the labels. Make it, or if the spec "
                "has moved, `evalspec rescore` it"
            )
        if self._delimiters:
            self._header(self._read())  # so that it is refused now, and not at the first label

    def append(self, row: Row) -> bytes:
        """Gives what it wrote, for `remove`."""
        line = self._as_cells(row) if self._delimiters else to_json(row) + "\n"
        written = line.encode(self._encoding)
        held = self._read()
        _write(self.path, "ab", (b"" if held[-1:] in b"\r\n" else b"\n") + written)
        return written

    def remove(self, written: bytes) -> None:
        before, found, after = self._read().rpartition(written)
        if not found:
            raise EvalspecError(f"that label has been edited in {self.path}; remove it there")
        self._replace(before + after)

    def _as_cells(self, row: Row) -> str:
        held = self._read()
        header, delimiter = self._header(held)
        ending = "\r\n" if b"\r\n" in held else "\n"

        def lines(rows: Iterable[list[str]]) -> str:
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
            return text.getvalue()

        if missing := [field for field in OWN_FIELDS if loosely(field) not in map(loosely, header)]:
            header, blanks = header + missing, [""] * len(missing)
            old = [cells + blanks for cells in self._cells(held, delimiter)[1:] if cells]
            mark = codecs.BOM_UTF8 if held.startswith(codecs.BOM_UTF8) else b""
            self._replace(mark + lines([header, *old]).encode(self._encoding))
        cells = {loosely(field): _as_text(value) for field, value in row.items()}
        return lines([[cells.get(loosely(name), "") for name in header]])

    def _header(self, held: bytes) -> tuple[list[str], str]:
        for delimiter in self._delimiters:
            header = next(iter(self._cells(held, delimiter)), [])
            if not held.strip() or "score" in map(loosely, header):
                return header, delimiter
        raise EvalspecError(f"to have labels added, {self.path} must begin with its header")

    def _cells(self, held: bytes, delimiter: str) -> list[list[str]]:
        text = held.removeprefix(codecs.BOM_UTF8).decode(self._encoding)
        spaced = f"{delimiter} " in text.partition("\n")[0]  # typed as `a, b, c`
        lines = io.StringIO(text, newline="")
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced))

    def _read(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _replace(self, content: bytes) -> None:
        """Whole or not at all."""
        target = self.path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        _write(draft, "wb", content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _write(path: Path, mode: str, content: bytes) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _as_text(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_SIGNS) else str(value)
