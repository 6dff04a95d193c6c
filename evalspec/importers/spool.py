"""Groups more objects than memory holds."""

import os
import pickle
import tempfile
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Objects in a private temporary file, which is gone when it is closed."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._groups: dict[Hashable, list[int]] = {}

    def put(self, item: Item) -> int:
        """Gives its place."""
        place = self._file.seek(0, os.SEEK_END)
        pickle.dump(item, self._file)
        return place

    def get(self, place: int) -> Item:
        self._file.seek(place)
        item: Item = pickle.load(self._file)
        return item

    def add(self, group: Hashable, item: Item) -> None:
        self._groups.setdefault(group, []).append(self.put(item))

    def groups(self) -> Iterator[list[Item]]:
        """In the order that they were first added to."""
        return ([*map(self.get, places)] for places in self._groups.values())

    def close(self) -> None:
        self._file.close()
