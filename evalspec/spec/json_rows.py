"""Rows in JSON: one a line, a list of them, or a list under a key. Each keeps its line number."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalspec.errors import suggest
from evalspec.spec.data_file import DataFile
from evalspec.spec.headings import loosely
from evalspec.values import MAX_DEPTH, Row, listed

Keys = tuple[str, ...]

_SPACE = re.compile(r"[\s\ufeff]*")  # joined files keep their byte-order marks
_SPACE_AND_COMMENTS = re.compile(r"(?:[\s\ufeff]+|(?:#|//)[^\r\n]*)*+")


def read_json(text: str, file: DataFile, wanted: set[str]) -> Iterator[tuple[int, Any]]:
    """Lists of rows, or rows one after another, however they are laid out."""
    cursor = _Cursor(text, file)
    first = cursor.skip(_SPACE_AND_COMMENTS)
    while (start := cursor.at) < len(text):
        if text[start] == "[" and not file.rows:
            yield from cursor.elements()
        else:
            line, value = cursor.line(), cursor.value()
            end = cursor.skip(_SPACE_AND_COMMENTS)
            whole_file = file.format == ".json" and (start, end) == (first, len(text))
            keys = key_of_rows(value, file, wanted, line) if whole_file or file.rows else ()
            yield from cursor.elements_under(start, keys) if keys else [(line, value)]
            cursor.at = end
        cursor.skip(_SPACE_AND_COMMENTS)


def key_of_rows(document: Any, file: DataFile, wanted: set[str], line: int = 1) -> Keys:
    """The keys that lead to a document's list of rows. None do if it is itself a row or a list."""
    lists = dict(_lists(document))
    by_name = {".".join(keys): keys for keys in lists}
    if file.rows:
        if file.rows in by_name:
            return by_name[file.rows]
        hint = suggest(file.rows, by_name) if by_name else "Remove `rows`."
        raise file.error(f'there is no list of objects under "{file.rows}". {hint}', line)
    if _is_by_column(document):
        raise file.error(
            'holds its table by column. Save a list of rows, as to_json(orient="records") of '
            "pandas does. If it is one row, put it in [ ]",
            line,
        )
    filled = {keys: rows for keys, rows in lists.items() if rows}
    read = set(map(loosely, wanted)) - {"id"}
    inner = {name for rows in filled.values() for row in rows[:100] for name in _fields(row)}
    if not filled or any(name in read - inner for name in _fields(document, but=filled)):
        return ()  # the spec reads fields of the document itself
    longest = max(filled, key=lambda keys: len(filled[keys]))
    if len(filled) == 1 and (len(longest) == 1 or read & inner):
        return longest
    if read & _fields(document) and not read & inner:
        return ()
    found = listed((f'"{".".join(keys)}" ({len(rows)})' for keys, rows in filled.items()), most=8)
    raise file.error(
        f"is one object, with lists under {found}. Say which holds the rows, "
        f"as in {{file: {file.path.name}, rows: {'.'.join(longest)}}}",
        line,
    )


def _is_by_column(document: Any) -> bool:
    """Whether every field holds as many plain values, in a list or under the same row numbers."""
    if not isinstance(document, dict) or len(document) < 2:
        return False
    first, *rest = document.values()
    if isinstance(first, dict) and len(first) > 1 and all(str(key).isdecimal() for key in first):
        return all(isinstance(held, dict) and held.keys() == first.keys() for held in rest)
    return all(
        isinstance(held, list) and len(held) == len(first) > 1 and not isinstance(held[0], dict)
        for held in document.values()
    )


def _fields(row: Any, but: Any = ()) -> set[str]:
    holders = {keys[0] for keys in but}
    return {loosely(name) for name in row if name not in holders} if type(row) is dict else set()


def _lists(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, list[Any]]]:
    """The lists of objects that keys alone lead to."""
    if isinstance(value, dict) and len(keys) < MAX_DEPTH:
        for name, held in value.items():
            yield from _lists(held, (*keys, name))
    elif keys and isinstance(value, list) and (not value or isinstance(value[0], dict)):
        yield keys, value


class _Cursor:
    """A place in JSON text."""

    def __init__(self, text: str, file: DataFile) -> None:
        self.text, self.file, self.at = text, file, 0
        self._line, self._counted = 1, 0
        self._decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def skip(self, pattern: re.Pattern[str] = _SPACE, past: int = 0) -> int:
        found = pattern.match(self.text, self.at + past)
        self.at = found.end() if found else self.at
        return self.at

    def value(self, in_list: bool = False) -> Any:
        line = self.line()
        try:
            value, self.at = self._decode(self.text, self.at)
            self.skip()
            if in_list and not self.text.startswith((",", "]"), self.at):
                raise json.JSONDecodeError("Expecting ',' or ']'", self.text, self.at)
            return value
        except json.JSONDecodeError as error:
            # A line of JSON lines that is cut short only shows on the next one.
            cut_short = not in_list and self.text[error.pos : error.pos + 1] in "{"
            line, message = line if cut_short else error.lineno, f"not valid JSON: {_cause(error)}"
        except ValueError as error:
            message = str(error)
        except RecursionError:
            message = f"nested more than {MAX_DEPTH} deep"
        raise self.file.error(message, line)

    def elements(self) -> Iterator[tuple[int, Any]]:
        """Those of the list that starts here."""
        more = not self.text.startswith("]", self.skip(past=1))
        while more:
            yield self.line(), self.value(in_list=True)
            if more := self.text[self.at] == ",":
                self.skip(past=1)
        self.skip(past=1)

    def elements_under(self, start: int, keys: Keys) -> Iterator[tuple[int, Any]]:
        """Read the object at `start` again, for the lines of the rows under these keys."""
        self.at = start
        for key in keys:
            self.skip(past=1)  # the brace
            while self.value() != key:
                self.skip(past=1)  # the colon
                self.value()
                self.skip(past=1)  # the comma
            self.skip(past=1)
        return self.elements()


def _cause(error: json.JSONDecodeError) -> str:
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
