"""The images that `attach` names, for a prompt agent or a judge."""

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from evalspec.errors import Problem, SpecError
from evalspec.spec.declarations import Spec
from evalspec.spec.paths import find_under
from evalspec.spec.scopes import PRODUCED, scopes_before_run
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.trace import Image
from evalspec.values import shorten

MAX_IMAGE_BYTES = 20_000_000
MAX_IMAGES = 100
_MOST_PROBLEMS = 10
_FORMATS = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
}


def attached_images(
    spec: Spec, attach: Template | None, folder: Path, scope: Scope
) -> tuple[Image, ...]:
    """Raises a RenderError that names the file and what is wrong with it."""
    if attach is None:
        return ()
    try:
        found = [_checked(name, (*spec.folders, folder)) for name in _names(attach.render(scope))]
        return tuple(it if isinstance(it, Image) else _read(it, _stamp(it)) for it in found)
    except (ValueError, OSError) as error:
        raise RenderError(f"{attach.where}: `attach`: {error}", attach.names) from None


def check_attachments(spec: Spec, attach: Template | None, folder: Path) -> None:
    """Raises a SpecError, but not for images whose names are known only during a trial."""
    if attach is None:
        return
    parts = attach.parts if isinstance(attach.parts, list) else [attach.parts]
    found = (p for part in parts for p in _problems(spec, Template(part, attach.where), folder))
    if problems := list(islice(found, _MOST_PROBLEMS)):
        raise SpecError(problems)


def _problems(spec: Spec, template: Template, folder: Path) -> Iterator[Problem]:
    sound: set[str] = set()
    for scenario_id, scope in scopes_before_run(spec, template):
        try:
            for name in _names(template.render(scope)):
                if not isinstance(name, str) or name not in sound:
                    _checked(name, (*spec.folders, folder))
                    sound.add(name)
        except (RenderError, ValueError, OSError) as error:
            if template.names & PRODUCED or (
                isinstance(error, RenderError) and template.names - scope.keys()
            ):
                return
            reason = str(error).removeprefix(f"{template.where}: ")
            varies = f" (in scenario {scenario_id})" if "scenario" in template.names else ""
            yield Problem(template.where, f"`attach`: {reason}{varies}")


def _names(given: Any) -> list[Any]:
    """A template may give several names, or none or an empty cell for no image."""
    items = given if isinstance(given, list) else [given]
    names = [name for item in items for name in (item if isinstance(item, list) else [item])]
    if len(names) > MAX_IMAGES:
        raise ValueError(f"there are over {MAX_IMAGES} images")
    return [name for name in names if name is not None and name != ""]


def _checked(name: Any, folders: Sequence[Path]) -> Path | Image:
    if isinstance(name, str) and name.startswith("data:"):
        try:
            data = base64.b64decode(name.partition(";base64,")[2])
        except binascii.Error:
            raise ValueError("a data: URL is not valid base64") from None
        _check("a data: URL", data, len(data))
        return _image(data)
    if isinstance(name, str) and re.match("https?://", name):
        raise ValueError(f'"{shorten(name, 100)}" is a URL. Download it, and name the file')
    path = find_under(name, folders)
    if not path.is_file():
        raise ValueError(f'"{shorten(name, 100)}" is not a file')
    with path.open("rb") as file:
        _check(f'"{shorten(name, 100)}"', file.read(64), path.stat().st_size)
    return path


def _check(what: str, start: bytes, size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise ValueError(
            f"{what} is over the limit of {MAX_IMAGE_BYTES // 10**6} MB; scale it down"
        )
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{what} is a Git LFS pointer; run `git lfs pull`")
    if not _format(start):
        raise ValueError(f"{what} is not a PNG, JPEG, GIF or WebP image")


def _format(data: bytes) -> str | None:
    return next((name for name, mark in _FORMATS.items() if re.match(mark, data, re.DOTALL)), None)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


@lru_cache(maxsize=8)  # a scenario's trials run together, and share one copy
def _read(path: Path, stamp: tuple[int, int]) -> Image:
    return _image(path.read_bytes())


def _image(data: bytes) -> Image:
    return Image(f"data:image/{_format(data)};base64,{base64.b64encode(data).decode()}")
