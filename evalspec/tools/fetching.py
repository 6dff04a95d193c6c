"""What fetching from git and from PyPI share: the cache, and running their programs."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from evalspec.errors import EvalspecError
from evalspec.tools.programs import kill_group

TIMEOUT_SECONDS = 600.0


def cache_folder() -> Path:
    """Where evalspec keeps what it can fetch or build again."""
    chosen = os.environ.get("EVALSPEC_CACHE")
    return (Path(chosen).expanduser() if chosen else user_cache_path("evalspec")).resolve()


def cached(name: str, label: str, build: Callable[[Path], Path]) -> Path:
    """The cache entry `name`. If missing, `build` makes it in the scratch folder it is given."""
    entry = cache_folder() / "sources" / name
    try:
        # Checked before locking as well, so that a full cache may be read-only.
        if not entry.is_dir():
            entry.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(entry.with_name(f".{name}.lock")):
                if not entry.is_dir():
                    _fill(entry, build)
    except (EvalspecError, OSError) as error:
        # Unchained, because the cause may quote credentials.
        raise EvalspecError(f"Cannot fetch {label}: {redact(str(error))}") from None
    return entry


def _fill(entry: Path, build: Callable[[Path], Path]) -> None:
    # A fixed name lets the next holder of the lock clear what a killed process left.
    scratch = entry.with_name(f".{entry.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        build(scratch).rename(entry)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def output_of(program: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> str:
    """The output of a command that has no terminal to prompt on and cannot outstay its time."""
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
    except FileNotFoundError:
        raise EvalspecError(f"{program} is not installed.") from None
    with process:
        try:
            output, complaints = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise EvalspecError(f"{program} took over {TIMEOUT_SECONDS:g} seconds.") from None
        finally:
            if process.returncode is None:
                kill_group(process.pid)
    if process.returncode:
        ending = "\n".join(complaints.strip().splitlines()[-12:])
        raise EvalspecError(f"{program} exited with {process.returncode}:\n{ending}")
    return output


def redact(text: str) -> str:
    # ":/" as well as "://", since a URL given as a path has lost one slash.
    return re.sub(r"(:/{1,2})\S*@", r"\1", text)
