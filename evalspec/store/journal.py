"""A journal: a folder with one JSONL file per table, appended to under a file lock."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import json

from evalspec.redaction import holds_secret, keep_environment_secrets
from evalspec.store.redacting import note_quoted_credentials, redacted_row
from evalspec.store.schema import PACKED, StoreError
from evalspec.store.texts import SHORTEST_CHUNK, chunks_of, hash_of
from evalspec.values import Row, to_bytes, to_json

MAKE_ROOM = "Make room, then run again: the replies stored so far are reused"
_LONG_ROW = 1024
_OF_TRIALS = {*PACKED, "plan"}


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


def _encoded(table: str, row: Row) -> bytes:
    """msgspec is ten times as quick, but has no infinity, which the range of a metric may hold."""
    try:
        return json.encode(row) if table in _OF_TRIALS else to_bytes(row)
    except UnicodeEncodeError:  # half a character
        return to_bytes(row)


class Journal:
    """Rows reach the operating system at once, so that killing the process loses none."""

    def __init__(self, folder: Path, redacts: bool = True) -> None:
        keep_environment_secrets()
        self._redacts = redacts
        folder.mkdir()
        self.folder = folder
        self.run_id = folder.name.partition(".")[0]
        self._lock = _lock(folder)
        self._lock.acquire()
        self._files: dict[str, int] = {}
        self._texts: set[str] = set()
        self._chunks: set[str] = set()

    def append(self, table: str, *rows: Row) -> None:
        if rows:
            self._write(table, b"".join([self._line(table, row) for row in rows]))

    def extend(self, table: str, rows: Iterable[Row]) -> None:
        lines = (self._line(table, row) for row in rows)
        while batch := b"".join(islice(lines, 1000)):
            self._write(table, batch)

    def _line(self, table: str, row: Row) -> bytes:
        line = _encoded(table, row)
        note_quoted_credentials(table, row)
        if self._redacts and holds_secret(line.decode()):
            line = _encoded(table, row := redacted_row(table, row))
        if len(line) >= _LONG_ROW and table in PACKED:
            row = dict(row)
            for column in PACKED[table]:
                if len(data := to_bytes(row.get(column))) >= SHORTEST_CHUNK:
                    row |= {column: None, f"{column}_hash": self._keep(data)}
            line = to_bytes(row)
        return line + b"\n"

    def _keep(self, data: bytes) -> str:
        """A journal holds all that its rows refer to, whatever is deleted from the store."""
        if (name := hash_of(data)) not in self._texts:
            chunks = [(hash_of(chunk), chunk) for chunk in chunks_of(data)]
            new = {key: chunk.decode() for key, chunk in chunks if key not in self._chunks}
            lines = (f'{{"hash":"{key}","text":{to_json(text)}}}\n' for key, text in new.items())
            self._write("packed_chunks", "".join(lines).encode())
            self._chunks.update(new)
            self.append("packed_texts", {"hash": name, "chunks": [key for key, _ in chunks]})
            self._texts.add(name)
        return name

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
