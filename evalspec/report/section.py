"""What a feature adds to a report, as plain text that every format lays out in its own way."""

from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct


class Table(Struct, frozen=True):
    header: list[str]
    rows: list[list[str]]
    right: frozenset[int] = frozenset()  # columns of figures
    title: str = ""  # for a page; in text, the first heading says enough

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        right = frozenset(new for new, old in enumerate(kept) if old in self.right)
        rows = [[row[i] for i in kept] for row in self.rows]
        return Table([self.header[i] for i in kept], rows, right, self.title)


@dataclass(frozen=True, kw_only=True)
class Section:
    """The terminal's one screen shows `headlines` and `alerts`. Other formats show it all."""

    headlines: list[str] = field(default_factory=list)  # in place of the usual ones
    alerts: list[str] = field(default_factory=list)  # right under the headline
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    json: dict[str, Any] = field(default_factory=dict)  # top-level fields of the JSON report
