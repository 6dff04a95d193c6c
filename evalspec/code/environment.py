"""A cached virtual environment for each source, built once however many callers want it."""

import configparser
import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout

from evalspec.code.files import digest, list_files
from evalspec.code.processes import Stopped, run_limited
from evalspec.code.requirements import install_arguments, locked_versions
from evalspec.errors import EvalspecError
from evalspec.tools.fetching import cache_folder

RECIPE = 3  # Raise this when a change here makes cached environments stale.
BUILD_SECONDS = 900
# Installing runs the source's build code, so it sees only what pip needs.
PIP_VARIABLES = re.compile(
    r"PATH|HOME|LANG|LC_ALL|TMPDIR|NETRC|PIP_.*|SSL_CERT_.*|(REQUESTS|CURL)_CA_BUNDLE"
    r"|XDG_(CACHE_HOME|CONFIG_HOME|CONFIG_DIRS)|(?i:(https?|all|no)_proxy)"
)


class BuildFailed(EvalspecError):
    """The environment could not be built, which says nothing about any test."""


@dataclass(frozen=True)
class Environment:
    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / "venv" / "bin" / "python"

    @property
    def tree(self) -> Path:
        """A copy of the source, plus whatever installing it generated."""
        return self.folder / "tree"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"


def environment_for(root: Path, stop: Event) -> Environment:
    cache = cache_folder()
    if cache.is_relative_to(root):
        raise BuildFailed("The cache lies inside the source. Set EVALSPEC_CACHE to another folder.")
    try:
        identity = f"{RECIPE} {sys.version} {sys.base_prefix} {digest(root)}"
        key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        environment = Environment(cache / "environments" / key)
        _ensure(environment, root, stop)
    except (OSError, ValueError, configparser.Error) as error:
        raise BuildFailed(getattr(error, "strerror", None) or str(error)) from error
    return environment


def _ensure(environment: Environment, root: Path, stop: Event) -> None:
    ready, failed = environment.folder / "ready", environment.folder / "failed"
    asked = time.time()
    with _locked(environment.folder.with_suffix(".lock"), stop):
        if ready.exists() and environment.python.exists():
            return
        # Callers who queued behind a failed build share its fate; later ones try again.
        if failed.exists() and failed.stat().st_mtime > asked:
            raise BuildFailed(failed.read_text("utf-8"))
        shutil.rmtree(environment.folder, ignore_errors=True)
        try:
            _build(environment, root, stop)
        except BuildFailed as error:
            failed.write_text(str(error), "utf-8")
            print(f"Could not build a test environment; see {environment.log}", file=sys.stderr)
            raise
        ready.touch()


@contextmanager
def _locked(path: Path, stop: Event) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            if stop.is_set():
                raise Stopped from None
    try:
        yield
    finally:
        lock.release()


def _build(environment: Environment, root: Path, stop: Event) -> None:
    environment.tree.mkdir(parents=True)
    for file in list_files(root):
        # Links become plain files, so no write in the copy can reach the source.
        copy = environment.tree / file
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / file, copy)
        copy.chmod((root / file).stat().st_mode & 0o777 | 0o600)
    wanted = install_arguments(environment.tree)
    _step(environment, [sys.executable, "-I", "-m", "venv", environment.folder / "venv"], stop)
    _install(environment, wanted, locked_versions(environment.tree), stop)


def _install(environment: Environment, wanted: list[str], pins: list[str], stop: Event) -> None:
    """A locked version that the user's index or Python cannot supply is given up, by itself."""
    constraints = environment.folder / "constraints.txt"
    constraints.write_text("\n".join(pins), "utf-8")
    pip: list[str | Path] = [environment.python, "-I", "-m", "pip", "install", "--no-input"]
    try:
        _step(environment, [*pip, "-c", constraints, *wanted], stop)
    except BuildFailed:
        log = environment.log.read_text("utf-8", "replace")
        blamed = re.findall(r"The user requested \(constraint\) (\S+)", log)
        kept = [pin for pin in pins if pin not in blamed]
        if kept == pins:
            raise
        _install(environment, wanted, kept, stop)


def _step(environment: Environment, command: list[str | Path], stop: Event) -> None:
    variables = {name: value for name, value in os.environ.items() if PIP_VARIABLES.fullmatch(name)}
    variables["PIP_USER"] = "0"
    if not (environment.tree / "PKG-INFO").exists():
        # The copy has no history from which to work out a version.
        variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = "9999"
    code = run_limited(
        command,
        folder=environment.tree,
        variables=variables,
        log=environment.log,
        seconds=BUILD_SECONDS,
        stop=stop,
    )
    if code is None:
        raise BuildFailed(f"Installing took over {BUILD_SECONDS} seconds.")
    if code:
        lines = environment.log.read_text("utf-8", "replace").strip().splitlines()
        errors = [line for line in lines if line.lower().startswith("error")] or lines
        raise BuildFailed(errors[-1] if errors else f"The installer exited with code {code}.")
