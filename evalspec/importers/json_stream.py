"""JSON read piece by piece, so that memory holds one sample of a log and not all of them."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from evalspec.values import clean

CHUNK = 1 << 20
MAX_RECORD_BYTES = 256_000_000

Address = tuple[str | int, ...]

_VISIBLE = re.compile(r"[^ \t\r\n\ufeff]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_LONGEST_TOKEN = 64  # a number or an escape that ends the buffer may go on in the next chunk
_decode = json.JSONDecoder(parse_constant=lambda _: None).raw_decode


class BadJson(ValueError):
    """Its text completes a sentence that starts with the file's name."""


class JsonStream:
    """Any number of JSON documents, one after another. NaN and infinity are read as null."""

    def __init__(self, read: Callable[[int], str]) -> None:
        self._read = read
        self._text, self._at, self._ended = "", 0, False
        self.line = 1  # where the value last read begins
        self._counted = 0

    def documents(self) -> Iterator[Any]:
        while self._peek():
            yield self._value()

    def rows(self) -> Iterator[Any]:
        """The documents, or the items of those that are lists."""
        while opening := self._peek():
            for _ in self._items("]") if opening == "[" else [0]:
                yield self._value()

    def walk(
        self, lists: Collection[str], through: Collection[str] = ()
    ) -> Iterator[tuple[Address, Any]]:
        """Each member of each document, with an address that starts with the document's number.

        Lists under the keys `lists` come item by item, and what is under `through` is entered.
        """
        number = 0
        while self._peek():
            yield from self._enter((number := number + 1,), lists, through)

    def _enter(
        self, address: Address, lists: Collection[str], through: Collection[str]
    ) -> Iterator[tuple[Address, Any]]:
        opening = self._peek()
        if opening == "[":
            for index in self._items("]"):
                if address[-1] in lists:
                    yield (*address, index), self._value()
                else:
                    yield from self._enter((*address, index), lists, through)
        elif opening == "{":
            for _ in self._items("}"):
                key = str(self._value())
                self._expect(":")
                if key in through or (key in lists and self._peek() == "["):
                    yield from self._enter((*address, key), lists, through)
                else:
                    yield (*address, key), self._value()
        else:
            yield address, self._value()

    def _items(self, closing: str) -> Iterator[int]:
        self._at += 1
        index = 0
        while self._peek() != closing:
            if index:
                self._expect(",")
            yield index
            index += 1
        self._at += 1

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._mistake(self._at, f"expected '{mark}'")
        self._at += 1

    def _peek(self) -> str:
        while not (found := _VISIBLE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._fill():
                return ""
        self._at = found.start()
        return found[0]

    def _value(self) -> Any:
        self._peek()
        self._count_lines(self._at)
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                left = len(self._text) - error.pos
                is_open = error.msg.startswith("Unterminated")
                if (is_open or left < _LONGEST_TOKEN) and self._fill():
                    continue
                raise self._mistake(len(self._text) if is_open else error.pos, error.msg) from None
            if len(self._text) - end >= _LONGEST_TOKEN or not self._fill():
                start, self._at = self._at, end
                return clean(value) if _SURROGATE.search(self._text, start, end) else value

    def _mistake(self, at: int, what: str) -> BadJson:
        """It is cut short if no more than the start of a token follows."""
        self._count_lines(at)
        is_cut = self._ended and not re.search(r"[\s\]}]", self._text[at:].strip())
        return BadJson(CUT_SHORT if is_cut else f"is not valid JSON: {what}")

    def _fill(self) -> bool:
        """Double what is held of the current value, so that a long one is parsed in linear time."""
        held = len(self._text) - self._at
        if held > MAX_RECORD_BYTES:
            raise BadJson(TOO_LARGE)
        wanted = max(CHUNK, min(held, MAX_RECORD_BYTES - held))
        if self._ended or not (more := self._read(wanted)):
            self._ended = True
            return False
        self._count_lines(self._at)
        self._text, self._at, self._counted = self._text[self._at :] + more, 0, 0
        return True

    def _count_lines(self, end: int) -> None:
        self.line += self._text.count("\n", self._counted, end)
        self._counted = end


CUT_SHORT = "is cut short. Copy it again, or wait until the tool has finished writing it"
TOO_LARGE = f"holds a sample of over {MAX_RECORD_BYTES // 10**6} MB, which is the limit"
