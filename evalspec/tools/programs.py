"""Finding the programs that a spec names, and seeing that they end with us."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evalspec.errors import EvalspecError

# A watcher in the program's process group reads a pipe that only we write to. A line means that
# we are done. The pipe's end means that we died, so the program first gets time to tidy up.
# Opening the pipe both ways first keeps the second open from blocking if we are already dead.
_WATCHED = """
exec 3<>"$1" 4<"$1" 3>&-
shift
( (
  read _ <&4 || { trap '' TERM; kill -s TERM 0; sleep 2; }
  kill -s KILL 0
) </dev/null >/dev/null 2>&1 & )
exec "$@" 4<&-
"""


def locate(argv: list[str], folder: Path) -> list[str]:
    """With the program's full path: beside the spec, on PATH, or in evalspec's environment."""
    program, *arguments = argv
    if program == "evalspec":
        return [sys.executable, "-P", "-m", "evalspec", *arguments]
    search = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = shutil.which(str(folder / program) if "/" in program else program, path=search)
    if found is None:
        raise EvalspecError(f'there is no program "{program}", or it is not executable')
    return [str(Path(found).absolute()), *arguments]


def kill_group(leader: int) -> None:
    """End a process that was started in a new session, and all that it started."""
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(leader, signal.SIGKILL)


@contextmanager
def tethered(argv: list[str]) -> Iterator[list[str]]:
    """The command, changed so that its process group dies when the block ends or we are killed.

    It must be started in a new session, or the group would be ours.
    """
    if sys.platform == "win32":  # no process groups; the MCP SDK uses a job object there
        yield argv
        return
    with tempfile.TemporaryDirectory(prefix="evalspec-") as folder:
        path = Path(folder, "tether")
        os.mkfifo(path)
        with path.open("r+b", buffering=0) as pipe:
            try:
                yield ["/bin/sh", "-c", _WATCHED, "sh", str(path), *argv]
            finally:
                pipe.write(b"\n")
