"""The files of a source folder: which count, and how to name one without leaving the folder."""

import hashlib
import os
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

SKIPPED = frozenset(
    [
        ".git",
        ".hg",
        ".svn",
        ".tox",
        ".nox",
        "__pycache__",
        "node_modules",
        ".mypy_cache",
        ".pytest_cache",
        ".ruff_cache",
        ".hypothesis",
    ]
)

Stamp = tuple[tuple[str, int, int], ...]


def source_folder(source: object) -> Path:
    if not isinstance(source, str | Path) or not str(source).strip():
        raise ValueError(f"source must be the path of a folder, not {source!r:.80}.")
    if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        raise ValueError(f'source "{source!s:.200}" is not a folder.')
    return Path(source).resolve()


def list_files(root: Path) -> list[str]:
    """Sorted relative paths, without caches, virtual environments or links that lead outside."""
    found = []
    for folder, folders, names in os.walk(root):
        here = Path(folder)
        folders[:] = [
            name
            for name in folders
            if name not in SKIPPED and not (here / name / "pyvenv.cfg").exists()
        ]
        for path in (here / name for name in names if name not in SKIPPED):
            if path.is_file() and (not path.is_symlink() or path.resolve().is_relative_to(root)):
                found.append(path.relative_to(root).as_posix())
    return sorted(found)


def inside(root: Path, path: str) -> Path:
    """What `path` names once links are followed, refused unless it lies in `root`."""
    try:
        target = (root / path.strip()).resolve()
        target.exists()
    except (OSError, RuntimeError, ValueError):
        raise ValueError(f"{path!r:.100} is not a usable path.") from None
    if not target.is_relative_to(root):
        raise ValueError("That path is outside the source. Give one relative to its root.")
    if hidden := SKIPPED.intersection(target.relative_to(root).parts):
        raise ValueError(f"{min(hidden)} is not part of the source.")
    return target


def read_lines(path: Path) -> list[str]:
    """Lines as Python numbers them: unlike `splitlines`, a form feed does not start one."""
    text = path.read_text("utf-8-sig", "replace")
    return text.removesuffix("\n").split("\n") if text else []


def missing_file(root: Path, path: str) -> str:
    """Say that there is no such file, and name the likeliest ones."""
    files = list_files(root)
    near = (
        [file for file in files if f"/{file}".endswith(f"/{path}")]
        or [file for file in files if Path(file).name == Path(path).name]
        or get_close_matches(path[:200], files, n=2, cutoff=0.7)
    )
    hint = f"Did you mean {' or '.join(near[:3])}?" if near else "map_repository lists the files."
    return f"There is no {path:.200} in the source. {hint}"


def stamp(root: Path) -> Stamp:
    """A cheap key for caches, which changes when any file does."""
    stats = ((file, (root / file).stat()) for file in list_files(root))
    return tuple((file, stat.st_size, stat.st_ctime_ns) for file, stat in stats)


def digest(root: Path) -> str:
    """A hash of the folder's content."""
    return _digest(root, stamp(root))


@lru_cache(maxsize=64)
def _digest(root: Path, files: Stamp) -> str:
    total = hashlib.sha256()
    for file, _, _ in files:
        with (root / file).open("rb") as stream:
            total.update(os.fsencode(file) + b"\0" + hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
