"""Runs evalspec, and has SIGKILL end it at a chosen line of the modules that change a store."""

import linecache
import os
import signal
import subprocess
import sys

MODULES = tuple(f"evalspec/store/{name}.py" for name in ("writing", "importing", "deleting"))


def kill_before(line, *arguments):
    """Before the first line that holds this text."""
    done = subprocess.run([sys.executable, __file__, line, *arguments], capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def trace(frame, event, _):
    if not (file := frame.f_code.co_filename).endswith(MODULES):
        return None
    if frame.f_code.co_name != "<module>" and sys.argv[1] in linecache.getline(
        file, frame.f_lineno
    ):
        os.kill(os.getpid(), signal.SIGKILL)
    return trace


if __name__ == "__main__":
    from evalspec.cli import main

    sys.settrace(trace)
    main(sys.argv[2:])
