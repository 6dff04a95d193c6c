"""Run a command so that it, and all that it starts, ends on time and never outlives us."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Event

from evalspec.tools.programs import kill_group

# A watcher inside the new process group waits on a pipe that only we hold open. However we
# die, even by SIGKILL, the pipe closes and the watcher kills the group. It is forked twice so
# that the command does not find a child that it never started. Unlike `programs.tethered`,
# it gives no time to tidy up, and survives a test that signals its own group.
WATCHED = """
exec 3<&0 </dev/null
( (trap '' HUP INT TERM; read _ <&3; kill -s KILL 0) & )
exec "$@" 3<&-
"""


class Stopped(Exception):
    """The caller no longer wants the result."""


def run_limited(
    command: Sequence[str | Path],
    *,
    folder: Path,
    variables: Mapping[str, str],
    log: Path,
    seconds: float,
    stop: Event,
) -> int | None:
    """The exit code, or None if time ran out. Output is appended to `log`."""
    deadline = time.monotonic() + seconds
    with (
        log.open("ab") as output,
        subprocess.Popen(
            ["/bin/sh", "-c", WATCHED, "sh", *command],
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if stop.wait(0.02):
                    raise Stopped
            return process.returncode
        finally:
            kill_group(process.pid)
