"""The code that tools and metrics read: a folder, a git commit or a PyPI release.

A commit or a release is fetched once into the cache and never refreshed, so only origins that
cannot move are accepted. A git branch is refused: cached, it would go stale unnoticed, and
followed, it would change between a run and its rescoring.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from evalspec.errors import EvalspecError, describe
from evalspec.tools.fetching import redact
from evalspec.tools.git import fetch_git
from evalspec.tools.pypi import fetch_pypi

_NOT_SOURCE = frozenset(
    {
        ".DS_Store",
        ".git",
        ".hypothesis",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".ruff_cache",
        ".tox",
        ".venv",
        "__pycache__",
    }
)


def fetch(origin: Mapping[str, str], base: Path) -> Path:
    """The absolute folder of a rendered `{path}`, `{git, rev}` or `{pypi}` origin."""
    for key, value in origin.items():
        if not isinstance(value, str) or not value.strip() or not value.isprintable():
            raise EvalspecError(f'A source\'s "{key}" must be one line of text, and not empty.')
    match sorted(origin):
        case ["path"]:
            return _existing_folder(base / os.path.expanduser(origin["path"]))  # noqa: PTH111
        case ["git", "rev"]:
            return fetch_git(origin["git"].strip(), origin["rev"].strip(), base)
        case ["git"]:
            raise EvalspecError('A git source needs a "rev": a tag or a commit.')
        case ["pypi"]:
            return fetch_pypi(origin["pypi"])
    raise EvalspecError(
        f"A source is {{path}}, {{git, rev}} or {{pypi}}, not {{{', '.join(origin)}}}."
    )


def tree_hash(folder: Path) -> str:
    """SHA-256 over relative names and contents. A link counts as the text of its target."""
    digest = hashlib.sha256()
    root = _existing_folder(folder)
    try:
        for name in sorted(path.relative_to(root).as_posix() for path in _files(root)):
            digest.update(os.fsencode(name) + b"\0" + content_hash(root / name))
    except OSError as error:
        raise EvalspecError(f"Cannot read the source {folder}: {describe(error)}") from error
    return digest.hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in _NOT_SOURCE:
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir():
            yield from _files(path)


def content_hash(path: Path) -> bytes:
    if path.is_symlink():
        return b"link" + hashlib.sha256(os.fsencode(path.readlink())).digest()
    with path.open("rb") as file:
        return b"file" + hashlib.file_digest(file, "sha256").digest()


def _existing_folder(path: Path) -> Path:
    if not path.is_dir():
        raise EvalspecError(f"The source {redact(str(path))} is not a folder.")
    return path.resolve()
