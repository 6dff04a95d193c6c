"""A program as an agent: JSON on stdin, the reply on stdout, and no process left behind."""

import asyncio
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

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
        try:
            while process.returncode is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.1):
                        await process.wait()
                if max(os.fstat(f.fileno()).st_size for f in (stdout, stderr)) > MAX_OUTPUT_BYTES:
                    raise TrialFailed(f"the command wrote over {MAX_OUTPUT_BYTES // 10**6} MB")
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        printed = stderr if process.returncode else stdout
        printed.seek(0)
        text = str(clean(printed.read().decode(errors="replace")))
    if process.returncode:
        said = f": {shorten(text[-300:], 300)}" if text.strip() else ""
        raise TrialFailed(f"the command exited with status {process.returncode}{said}")
    return text
