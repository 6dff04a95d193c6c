"""A program as an agent: JSON on stdin, the reply on stdout, and no process left behind."""

import asyncio
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from evalspec.errors import EvalspecError, TrialError, TrialFailed
from evalspec.tools.programs import locate
from evalspec.values import clean, shorten, to_bytes

MAX_OUTPUT_BYTES = 64_000_000


async def run_command(argv: list[str], folder: Path, request: Any) -> str:
    # Files rather than pipes: a child that the program leaves running would hold a pipe open.
    with (
        tempfile.TemporaryFile() as stdin,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        stdin.write(to_bytes(request) + b"\n")
        stdin.seek(0)
        try:
            process = await asyncio.create_subprocess_exec(
                *locate(argv, folder),
                cwd=folder,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except (EvalspecError, OSError, ValueError) as error:
            raise TrialError(f"the command did not start: {error}") from None
        if status := await _finish(process, stdout, stderr):
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            said = shorten((_text(stderr).strip() or _text(stdout).strip())[-300:], 300)
            raise TrialFailed(f"the command {how}{': ' if said else ''}{said}")
        return _text(stdout)


async def _finish(process: asyncio.subprocess.Process, *outputs: IO[bytes]) -> int:
    """Its exit status. However this ends, the process and its children are gone."""
    try:
        while process.returncode is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await process.wait()
            if any(os.fstat(file.fileno()).st_size > MAX_OUTPUT_BYTES for file in outputs):
                raise TrialFailed(f"the command wrote over {MAX_OUTPUT_BYTES // 10**6} MB")
        return process.returncode
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return str(clean(file.read().decode(errors="replace")))
