"""A file to import: a look at its beginning, its JSON, and errors that name it."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from evalspec.errors import EvalspecError, Location
from evalspec.importers.json_stream import (
    CUT_SHORT,
    MAX_RECORD_BYTES,
    Address,
    BadJson,
    JsonStream,
)
from evalspec.plugins import describe_in_plugin
from evalspec.values import shorten

MAX_EXPANSION = 500
HEAD_BYTES = 1 << 20


class LogFile:
    """`.gz` files are unpacked as they are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stream: JsonStream | None = None

    def __str__(self) -> str:
        return str(self.path)

    @property
    def stem(self) -> str:
        return Path(self.path.name.removesuffix(".gz")).stem

    @cached_property
    def start(self) -> bytes:
        """Its first megabyte."""
        with self._open() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def head(self) -> Any:
        """As much of its first JSON document as `start` holds; None if it is not JSON."""
        from pydantic_core import from_json

        text = self.start.decode("utf-8-sig", errors="replace")
        try:
            return from_json(re.sub(r"\\u[dD]", r"\\u0", text), allow_partial=True)
        except ValueError:
            return None

    def head_has(self, *keys: str) -> bool:
        """Whether its first row has all these keys."""
        row = self.head[0] if isinstance(self.head, list) and self.head else self.head
        return isinstance(row, dict) and all(key in row for key in keys)

    def forget_head(self) -> None:
        """A folder may hold thousands of logs."""
        for name in ("start", "head"):
            vars(self).pop(name, None)

    def rows(self) -> Iterator[Any]:
        """The lines of JSON lines, or the items of a JSON list."""
        return self._read(JsonStream.rows)

    def documents(self) -> Iterator[Any]:
        return self._read(JsonStream.documents)

    def walk(
        self, lists: Collection[str], through: Collection[str] = ()
    ) -> Iterator[tuple[Address, Any]]:
        return self._read(lambda stream: stream.walk(lists, through))

    def check_expansion(self, size: int) -> None:
        if size > MAX_RECORD_BYTES and size > MAX_EXPANSION * self.path.stat().st_size:
            most = f"{MAX_RECORD_BYTES // 10**6} MB and {MAX_EXPANSION} times its own size"
            raise self.error(f"expands past the limit of {most}")

    def error(self, message: str) -> EvalspecError:
        line = self._stream.line if self._stream else 0
        return EvalspecError(f"{Location(str(self.path), line)}: this file {message}")

    @contextmanager
    def reading(self, kind: str) -> Iterator[None]:
        """Whatever goes wrong inside becomes an error that names the file."""
        try:
            yield
        except EvalspecError:
            raise
        except BadJson as bad:
            raise self.error(str(bad)) from None
        except EOFError:
            raise self.error(CUT_SHORT) from None
        except UnicodeDecodeError:
            raise self.error("is not UTF-8 text. Save it as UTF-8") from None
        except RecursionError:
            raise self.error("is nested too deeply") from None
        except (OSError, zlib.error) as error:
            raise self.error(f"cannot be read: {getattr(error, 'strerror', 0) or error}") from None
        except Exception as error:
            cause = f"{error} is missing" if type(error) is KeyError else describe_in_plugin(error)
            raise self.error(f"cannot be read as {kind}: {shorten(cause, 300)}") from None

    def _open(self) -> gzip.GzipFile | io.BufferedReader:
        return gzip.open(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb")

    def _read(self, take: Callable[[JsonStream], Iterator[Any]]) -> Iterator[Any]:
        with self._open() as file, io.TextIOWrapper(file, "utf-8", newline="") as text:

            def read(size: int) -> str:
                chunk = text.read(size)
                self.check_expansion(file.tell())
                return chunk

            self._stream = JsonStream(read)
            yield from take(self._stream)
            self._stream = None
