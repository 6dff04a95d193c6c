"""A program as an agent: JSON on stdin, the reply on stdout, and no process left behind."""

import asyncio
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Self

from evalspec.agents.external import LiveAgent, Stopwatch
from evalspec.context import Context
from evalspec.errors import EvalspecError, TrialError, TrialFailed
from evalspec.redaction import redact_message
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names
from evalspec.spec.scopes import render
from evalspec.spec.templates import Scope, Template
from evalspec.tools.programs import kill_group, locate, tethered
from evalspec.values import clean, json_or_text, shorten, to_bytes, to_text

MAX_OUTPUT_BYTES = 64_000_000


class CommandAgent(LiveAgent, frozen=True, kw_only=True):
    key = "command"
    argv: Template

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        return cls(**cls.fields(names, node), argv=names.template(node["command"], expands=True))

    @property
    def sends(self) -> list[Template]:
        return [self.request, self.argv]

    def check(self, spec: Spec) -> None:
        if isinstance(program := self.argv.parts[0], str):
            locate([program], self.folder)

    async def send(self, context: Context, scope: Scope, request: Any, watch: Stopwatch) -> Any:
        argv = [to_text(part) for part in render(self.argv, scope)]
        return json_or_text(await _run(argv, self.folder, request))


async def _run(argv: list[str], folder: Path, request: Any) -> str:
    with ExitStack() as stack:
        # Files rather than pipes: a child that the program leaves running would hold a pipe open.
        stdin, stdout, stderr = (stack.enter_context(TemporaryFile()) for _ in range(3))
        stdin.write(to_bytes(request) + b"\n")
        stdin.seek(0)
        try:
            process = await asyncio.create_subprocess_exec(
                *stack.enter_context(tethered(locate(argv, folder))),
                cwd=folder,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except (EvalspecError, OSError, ValueError) as error:
            raise TrialError(f"the command did not start: {error}") from None
        if status := await _finish(process, stdout, stderr):
            raise _fault(status, _text(stderr).strip() or _text(stdout).strip())
        return _text(stdout)


def _fault(status: int, printed: str) -> TrialError | TrialFailed:
    said = f": {shorten(redact_message(printed)[-300:], 300)}" if printed else ""
    if status in (126, 127) and printed.startswith("sh: "):  # from the shell that tethers it
        return TrialError(f"the command did not start{said}")
    how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
    return TrialFailed(f"the command {how}{said}")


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
        kill_group(process.pid)
        await process.wait()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return str(clean(file.read().decode(errors="replace")))
