"""Temporary folders. One that a killed process leaves is removed when the next is made."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "evalspec-"
_LOCK = ".in-use"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    _remove_abandoned(tempfile.gettempdir())
    with ExitStack() as held, tempfile.TemporaryDirectory(prefix=_PREFIX) as name:
        fcntl.flock(held.enter_context(Path(name, "new").open("w")), fcntl.LOCK_EX)
        Path(name, "new").rename(Path(name, _LOCK))  # so that it is never seen unlocked
        yield Path(name)


@cache
def _remove_abandoned(parent: str) -> None:
    for path in Path(parent).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if path.lstat().st_uid == os.getuid():
                with (path / _LOCK).open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path)
