"""The files that a sandbox starts with, as one archive."""

import io
import os
import re
import tarfile
from collections.abc import Iterator
from os.path import exists
from pathlib import Path, PurePosixPath
from typing import Any

from evalspec.environments.base import Environment
from evalspec.spec.documents import Node
from evalspec.spec.environments import mistake
from evalspec.spec.paths import find_under
from evalspec.spec.templates import Scope
from evalspec.values import shorten, to_json, to_text

Files = dict[str, str | Path]
"""By each name in the sandbox, its text or else the file or folder to copy."""

_LOOKS_LIKE_A_PATH = re.compile(r"[\w.-]*(/[\w.-]+)+\.[A-Za-z]\w*")
_TEXTS_WRITTEN = 946_684_800  # fixed, so that `ls -l` shows the same on a rerun


def files_of(environment: Environment, node: Node, scope: Scope) -> Files:
    """What `files` stands for in this scenario. Raises a SpecError."""
    if isinstance(node.value, dict):
        files = {name: _entry(environment, child, scope) for name, child in node.items()}
    else:
        files = dict(entry for child in node for entry in _listed(environment, child, scope))
    for name in files:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\0" in name:
            raise mistake(node, f'"{shorten(name, 60)}" must be a path within the working folder')
    return files


def _listed(environment: Environment, node: Node, scope: Scope) -> Iterator[tuple[str, str | Path]]:
    """A folder gives what it holds. A template may give a mapping of names to texts."""
    given = environment.render(node, scope)
    if isinstance(given, dict):
        yield from ((str(name), to_text(text)) for name, text in given.items())
        return
    for name in given if isinstance(given, list) else [] if given is None else [given]:
        path = _path(environment, node, name, scope)
        if path.is_dir():
            yield from ((child.name, child) for child in sorted(path.iterdir()))
        else:
            yield Path(name).name, path


def _entry(environment: Environment, node: Node, scope: Scope) -> str | Path:
    if "file" in node:
        return _path(environment, node["file"], environment.render(node["file"], scope), scope)
    given = environment.render(node, scope)
    if given is None and node.value is not None:
        raise mistake(node, "gives none, not a file's text")
    if isinstance(given, str) and given.strip() and not environment.declared.part(node).snippets:
        beside = "\0" not in given and exists(node.folder / given)  # noqa: PTH110
        if beside or _LOOKS_LIKE_A_PATH.fullmatch(given):
            return _path(environment, node, given, scope)
    return "" if given is None else to_text(given)


def _path(environment: Environment, node: Node, name: Any, scope: Scope) -> Path:
    """The spec may name any file, but a scenario only those beside it or in a source."""
    if not isinstance(name, str):
        raise mistake(node, f"must give a path, not {shorten(to_json(name), 60)}")
    if "scenario" not in environment.declared.part(node).names:
        if not exists(path := environment.declared.folder / name):  # noqa: PTH110
            raise mistake(node, f'there is no file or folder "{shorten(name, 100)}"')
        environment.files.add(path.resolve())
        return path.resolve()
    reads_sources = "sources" in environment.declared.part(node).names
    sources = map(Path, scope["sources"].values()) if reads_sources else ()
    try:
        return find_under(name, [*environment.folders, *sources])
    except ValueError as error:
        raise mistake(node, str(error)) from None


def archive(files: Files, most_bytes: int) -> bytes:
    """Links stay links, so none brings in a file from elsewhere. Raises ValueError if too large."""
    packed, total = io.BytesIO(), 0

    def counted(member: tarfile.TarInfo) -> tarfile.TarInfo:
        nonlocal total
        if (total := total + member.size + tarfile.BLOCKSIZE) > most_bytes:
            raise ValueError(f"the files take over {most_bytes >> 20:,} MB; raise `memory_mb`")
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        member.mode |= 0o200  # the originals may be read-only
        return member

    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, held in files.items():
            if isinstance(held, Path):
                tar.add(os.fspath(held), name, filter=counted)
            else:
                data = held.encode(errors="replace")
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(data), _TEXTS_WRITTEN
                member.mode = 0o755 if held.startswith("#!") else 0o644
                tar.addfile(counted(member), io.BytesIO(data))
    return packed.getvalue()
