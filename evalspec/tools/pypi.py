"""A source that is a release on PyPI, as its source distribution."""

import importlib.util
import os
import re
import shutil
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

from evalspec.errors import EvalspecError
from evalspec.tools.fetching import cached, output_of, redact

_RELEASE = re.compile(r"([a-z0-9](?:[a-z0-9._-]*[a-z0-9])?)\s*==\s*(\d[a-z0-9.!+_-]*)", re.ASCII)
# pip reads a requirement with one of these endings as the name of a local file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|gz|tgz|bz2|tbz|xz|txz|lz|tlz|lzma)$")


def fetch_pypi(requirement: str) -> Path:
    release = _RELEASE.fullmatch(requirement.strip().lower())
    if not release or _ARCHIVE.search(release[2]):
        raise EvalspecError(
            f'The pypi source "{redact(requirement)}" must name one release, as in click==8.1.8.'
        )
    name, version = re.sub(r"[-_.]+", "-", release[1]), release[2]
    return cached(
        f"pypi-{name}-{version}",
        f"the source distribution of {name}=={version}",
        lambda scratch: _unpack(_download(name, version, scratch), scratch / "tree"),
    )


def _download(name: str, version: str, scratch: Path) -> Path:
    """pip runs the release's build backend to read its metadata, so this runs the source's code."""
    folder = scratch / "download"
    command = [*_pip(), "download", "--quiet", "--no-input", "--disable-pip-version-check"]
    # Naming the package, not :all:, lets its build backend come as a wheel.
    command += ["--no-deps", f"--no-binary={name}", f"--dest={folder}", f"{name}=={version}"]
    # The user's folder, because their pip configuration may hold relative paths.
    output_of("pip", command, Path.cwd(), os.environ)
    archives = list(folder.glob("*"))
    if len(archives) != 1 or archives[0].suffix == ".whl":
        raise EvalspecError(f"pip gave {[path.name for path in archives]}, not one archive.")
    return archives[0]


def _pip() -> list[str]:
    """A command that runs pip. Environments made by uv have none of their own."""
    # -P keeps a pip.py in the working directory from being run instead.
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    # The copy that ships with Python runs straight from its wheel, with this interpreter.
    for wheel in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"):
        return [sys.executable, str(wheel / "pip")]
    if program := shutil.which("pip") or shutil.which("pip3"):
        return [program]
    raise EvalspecError("pip is not installed. Add it to this environment or to PATH.")


def _unpack(archive: Path, folder: Path) -> Path:
    """The root of the unpacked distribution. Nothing is written outside `folder`."""
    folder.mkdir()
    try:
        if archive.suffix == ".zip":
            # zipfile drops ".." and leading slashes from names, and makes no links.
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        elif not hasattr(tarfile, "data_filter"):
            raise EvalspecError("unpacking it safely needs Python 3.11.4 or later.")
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise EvalspecError(f"{archive.name} is damaged or unsafe: {error}") from error
    match list(folder.iterdir()):
        case [root] if root.is_dir() and not root.is_symlink():
            return root
    return folder
