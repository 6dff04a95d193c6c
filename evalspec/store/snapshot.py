"""Copies a DuckDB file that is in use: `snapshot.py SOURCE TARGET`.

It is a program of its own because a process that opens and closes a file drops any lock that it
has on it, and the holder may be the notebook that evalspec runs in.
"""

import shutil
import sys
from pathlib import Path


def copy(source: str, target: str) -> None:
    pairs = [(Path(source + suffix), Path(target + suffix)) for suffix in ("", ".wal")]

    def stamps() -> list[int]:
        return [path.stat().st_mtime_ns if path.exists() else 0 for path, _ in pairs]

    for _ in range(5):
        before = stamps()
        for original, copied in pairs:
            copied.unlink(missing_ok=True)
            if original.exists():
                shutil.copyfile(original, copied)
        if stamps() == before:
            return
    sys.exit("it kept changing")


if __name__ == "__main__":
    copy(*sys.argv[1:])
