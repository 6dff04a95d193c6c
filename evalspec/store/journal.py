"""A journal: a folder with one JSONL file per table, appended to under a file lock."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from evalspec.store.schema import StoreError
from evalspec.values import Row, to_bytes

MAKE_ROOM = "Make room, then run again: the replies stored so far are reused"


class WriteError(StoreError):
    """The disk refused a row, so the run is incomplete."""

    exit_code = 3


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / "lock", timeout=0, thread_local=False)


def is_alive(folder: Path) -> bool:
    try:
        with _lock(folder):
            return False
    except Timeout:
        return True


class Journal:
    """Rows reach the operating system at once, so that killing the process loses none."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self._lock = _lock(folder)
        self._lock.acquire()
        self._files: dict[str, int] = {}

    def append(self, table: str, row: Row) -> None:
        self._write(table, to_bytes(row) + b"\n")

    def extend(self, table: str, rows: Iterable[Row]) -> None:
        lines = map(to_bytes, rows)
        while batch := list(islice(lines, 1000)):
            self._write(table, b"\n".join(batch) + b"\n")

    def _write(self, table: str, data: bytes) -> None:
        written = 0
        try:
            if table not in self._files:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                self._files[table] = os.open(self.folder / f"{table}.jsonl", flags, 0o666)
            while written < len(data):
                written += os.write(self._files[table], data[written:])
        except OSError as error:
            if written:  # a later row must not be glued to half of this one
                file = self._files[table]
                os.ftruncate(file, os.fstat(file).st_size - written)
            raise WriteError(
                f"cannot write results to {self.folder.parent}: {error.strerror}. {MAKE_ROOM}"
            ) from None

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])
        self._lock.release()


def drop_torn_lines(folder: Path) -> None:
    """Cut off the half-written last line that a crash can leave."""
    for path in folder.glob("*.jsonl"):
        with path.open("r+b") as file:
            end = size = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(0, end - 65536))
                kept = file.read(end - start).rfind(b"\n") + 1
                end = start + kept
                if kept:
                    break
            if end < size:
                file.truncate(end)
