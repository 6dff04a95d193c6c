"""A file of rows as a spec names it, with the options that say how to read it."""

from functools import cached_property
from pathlib import Path

from msgspec import Struct

from evalspec.errors import Location, SpecError
from evalspec.spec.documents import Node

MAX_DATA_BYTES = 1_000_000_000


class DataFile(Struct, frozen=True, dict=True):
    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None  # of a workbook
    columns: tuple[str, ...] = ()  # names for a table that has no header
    rows: str | None = None  # the key that holds the list, with dots between nested keys
    url: str | None = None  # set for a file on the Hugging Face hub; `path` is then only its name

    def __str__(self) -> str:
        return self.url or str(self.path)

    def error(self, message: str, line: int = 0) -> SpecError:
        return SpecError.at(Location(str(self), line), message)

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @cached_property
    def format(self) -> str:
        """The ending that tells how to read it: ".csv" for cases.csv.gz."""
        return (Path(self.path.stem) if self.compressed else self.path).suffix.lower()

    def has_rows_of(self, other: "DataFile | None") -> bool:
        if other is None or (self.sheet, self.rows) != (other.sheet, other.rows):
            return False
        return self.path.resolve() == other.path.resolve()


def data_file(node: Node) -> DataFile:
    """From a path, or a mapping of `file` and its options."""
    name, sheet = node.get("file", node.value), node.get("sheet")
    url = name if name.startswith("hf://") else None
    return DataFile(
        path=Path(url) if url else node.folder / name,
        encoding=node.get("encoding", "utf-8"),
        sheet=None if sheet is None else str(sheet),
        columns=tuple(node.get("columns", ())),
        rows=node.get("rows"),
        url=url,
    )
