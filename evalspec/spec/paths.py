"""Files that data names. A scenario file may come from anyone, so it reaches only some folders."""

from collections.abc import Sequence
from os.path import exists, islink, realpath
from pathlib import Path

from evalspec.values import listed, shorten


def find_under(name: object, folders: Sequence[Path]) -> Path:
    """The file or folder of this name in the first folder that has it. Raises a ValueError."""
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise ValueError(f"{shorten(repr(name), 60)} is not a path")
    roots = list(dict.fromkeys(Path(realpath(folder)) for folder in folders))
    candidates = [Path(realpath(root / name.strip())) for root in roots]
    inside = [path for path in candidates if any(map(path.is_relative_to, roots))]
    for path in inside:
        if exists(path):  # noqa: PTH110 (Path's raises on a name that is too long)
            return path
    if not inside or any(islink(root / name.strip()) for root in roots):  # noqa: PTH114
        raise ValueError(f'"{shorten(name, 100)}" is outside {listed(roots)}; move it there')
    raise ValueError(f'there is no file "{shorten(name, 100)}" in {listed(roots)}')
