"""One request: its connection, its checked query string, and what earlier ones worked out."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from evalspec.errors import EvalspecError, suggest
from evalspec.store.schema import Connection
from evalspec.values import to_number

T = TypeVar("T")
Shown = tuple[str, dict[str, Any]]
"""A template's name, and what it is given."""

KEPT = 128


class BadAddress(EvalspecError):
    """The query string asks for something that makes no sense."""


class Memory:
    """The most recently used results. A scoring never changes, so its id makes a safe key."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}

    def recall(self, key: Hashable, work_out: Callable[[], T]) -> T:
        found: T = self._kept.pop(key) if key in self._kept else work_out()
        self._kept[key] = found
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return found


@dataclass(frozen=True)
class Visit:
    db: Connection
    query: dict[str, str]
    memory: Memory

    def text(self, name: str) -> str | None:
        """None if it is empty, as a form sends the fields that were left alone."""
        return self.query.get(name) or None

    def choice(self, name: str, known: Iterable[str]) -> str | None:
        given, choices = self.text(name), list(known)
        if given is not None and given not in choices:
            raise BadAddress(f'there is no {name} "{given}" here. {suggest(given, choices)}')
        return given

    def number(self, name: str) -> float | None:
        try:
            return to_number(self.query[name]) if self.text(name) else None
        except ValueError as error:
            raise BadAddress(f"{name}: {error}") from None

    def ordinal(self, name: str) -> int | None:
        number = self.number(name)
        if number is not None and not (number.is_integer() and 1 <= number < 1e9):
            raise BadAddress(f"{name} must be a whole number from 1")
        return None if number is None else int(number)

    @property
    def page(self) -> int:
        return self.ordinal("page") or 1
