"""What every sandbox offers: commands that run within limits."""

import os
import subprocess
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any, Literal, Self

from evalspec.errors import TrialError
from evalspec.values import clean, shorten

WORK_FOLDER = "/work"
MAX_OUTPUT_BYTES = 1_000_000  # of each stream of each command
KILLED = 137
_CLOSING_SECONDS = 20

Limit = Literal["time", "memory", "output"]


@dataclass(frozen=True)
class Limits:
    timeout: float = 60.0  # of each command
    memory_mb: int = 1024
    processes: int = 256
    network: bool = False


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: str
    stderr: str
    stopped_by: Limit | None = None


class Sandbox(ABC):
    """Its files and processes last as long as one host process, which ends when its input does.

    So nothing outlives evalspec, even if that is killed. The methods block; only `interrupt` may
    be called from another thread.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._process: subprocess.Popen[bytes] | None = None
        self._interrupted = False
        self._lock = threading.Lock()

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _run(self, argv: list[str], stdin: bytes) -> Completed: ...

    def interrupt(self) -> None:
        """End the sandbox, and so any command that another thread is waiting for."""
        with self._lock:
            self._interrupted = True
            if self._process and self._process.stdin and not self._process.stdin.closed:
                # Closing would free the descriptor's number while that thread may be writing.
                with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                    os.dup2(nowhere.fileno(), self._process.stdin.fileno(), inheritable=False)

    def __enter__(self) -> Self:
        self._complaints = TemporaryFile()
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.interrupt()
        with self._lock, self._complaints:
            process, self._process = self._process, None
        if process:
            with process:
                try:
                    process.communicate(timeout=_CLOSING_SECONDS)
                except subprocess.TimeoutExpired:
                    process.kill()

    def run(self, argv: list[str], stdin: bytes = b"") -> Completed:
        """Raises TrialError only if the sandbox itself broke."""
        if any("\0" in argument for argument in argv):
            return Completed(126, "", "a command cannot hold a NUL character")
        done = self._run(argv, stdin)
        stdout, stderr = clean(done.stdout), clean(done.stderr)
        if not done.stopped_by:
            return Completed(done.exit_code, stdout, stderr)
        note = f"[stopped: {self.passed(done.stopped_by)}]"
        return Completed(KILLED, stdout, f"{stderr}\n{note}".lstrip("\n"), done.stopped_by)

    def passed(self, limit: Limit) -> str:
        return {
            "time": f"it passed the time limit of {self.limits.timeout:g} s",
            "memory": f"it passed the memory limit of {self.limits.memory_mb:,} MB",
            "output": f"it passed the output limit of {MAX_OUTPUT_BYTES:,} bytes",
        }[limit]

    def _spawn(self, argv: list[str], **options: Any) -> None:
        """Start the host process, and wait for the line that says that it is ready."""
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for evalspec, which then closes it
                **options,
            )
        except OSError as error:
            raise TrialError(f"the sandbox did not start: {error}") from None
        assert self._process.stdout
        if self._interrupted or not self._process.stdout.readline():
            raise self._broken("did not start")

    def _broken(self, how: str) -> TrialError:
        self._complaints.seek(0)
        said = shorten(self._complaints.read()[-400:].decode(errors="replace"), 400)
        return TrialError(f"the sandbox {how}{': ' if said else ''}{said}")
