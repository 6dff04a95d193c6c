"""A sandbox that is a container, run through the `docker` or `podman` command."""

import os
import selectors
import shutil
import subprocess
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from evalspec.environments.isolation.base import (
    KILLED,
    MAX_OUTPUT_BYTES,
    WORK_FOLDER,
    Completed,
    Limit,
    Limits,
    Sandbox,
)
from evalspec.errors import EvalspecError, TrialError
from evalspec.tools.fetching import output_of

_TICK_SECONDS = 0.05
_PATIENCE_SECONDS = 30
# The container's first process. `wait` reaps orphans, and only the end of its input ends it.
_KEEPER = "exec 3<&0; echo ready; until cat <&3 >/dev/null & wait $!; do :; done"


class Container(Sandbox):
    def __init__(self, limits: Limits, program: str, image: str) -> None:
        super().__init__(limits)
        self._program, self._image = program, image
        self._name = f"evalspec-{uuid.uuid4().hex[:12]}"

    def _start(self) -> None:
        limits, memory = self.limits, f"{self.limits.memory_mb}m"
        argv = [self._program, "run", "--rm", "--interactive", "--name", self._name, "--pull=never"]
        argv += ["--memory", memory, "--memory-swap", memory, "--pids-limit", str(limits.processes)]
        argv += ["--security-opt", "no-new-privileges", "--workdir", WORK_FOLDER]
        argv += ["--tmpfs", f"{WORK_FOLDER}:exec,mode=1777,size={memory}"]
        argv += [] if limits.network else ["--network", "none"]
        # Podman would pass on the user's proxy variables, which may hold a password.
        argv += ["--http-proxy=false"] if Path(self._program).name == "podman" else []
        self._spawn([*argv, "--entrypoint", "sh", "--", self._image, "-c", _KEEPER])

    def _run(self, argv: list[str], stdin: bytes) -> Completed:
        assert self._process
        with TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            with subprocess.Popen(
                [self._program, "exec", "--interactive", self._name, *argv],
                stdin=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            ) as client:
                try:
                    stdout, stderr, limit = self._watch(client)
                finally:
                    client.kill()
        if self._interrupted or self._process.poll() is not None:
            raise self._broken("ended")
        if limit:
            self._kill_commands()
        elif client.returncode == KILLED:
            stderr += f"\n[killed, perhaps for passing {self.limits.memory_mb:,} MB of memory]"
        return Completed(client.returncode, stdout, stderr, limit)

    def _watch(self, client: subprocess.Popen[bytes]) -> tuple[str, str, Limit | None]:
        assert client.stdout and client.stderr
        heard = {client.stdout.fileno(): bytearray(), client.stderr.fileno(): bytearray()}
        deadline = time.monotonic() + self.limits.timeout
        limit: Limit | None = None
        with selectors.DefaultSelector() as pipes:
            for pipe in heard:
                pipes.register(pipe, selectors.EVENT_READ)
            while not (limit or self._interrupted) and (pipes.get_map() or client.poll() is None):
                for key, _ in pipes.select(_TICK_SECONDS if pipes.get_map() else 0.002):
                    heard[key.fd] += (data := os.read(key.fd, 1 << 16))
                    if not data:
                        pipes.unregister(key.fd)
                if any(len(data) > MAX_OUTPUT_BYTES for data in heard.values()):
                    limit = "output"
                elif time.monotonic() > deadline:
                    limit = "time"
        out, err = (data[:MAX_OUTPUT_BYTES].decode(errors="replace") for data in heard.values())
        return out, err, limit

    def _kill_commands(self) -> None:
        """Ending the client leaves its command running."""
        argv = [self._program, "exec", self._name, "sh", "-c", "kill -9 -1"]
        try:
            subprocess.run(argv, capture_output=True, timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise TrialError("the container no longer answers") from None


def container_program() -> str:
    """Docker if its engine answers, or else Podman."""
    found = tuple(filter(None, map(shutil.which, ("docker", "podman"))))
    if not found:
        raise EvalspecError(
            "`image` needs Docker or Podman. Install one, as with `sudo apt install podman`"
        )
    return _first_that_answers(found)


@cache
def _first_that_answers(programs: tuple[str, ...]) -> str:
    for program in programs:
        with suppress(EvalspecError):
            output_of(program, [program, "ps", "--quiet"], Path("/"), os.environ)
            return program
    raise EvalspecError(
        f"`image` needs Docker or Podman, but `{Path(programs[0]).name} ps` fails. Start its "
        "engine, or install Podman, as with `sudo apt install podman`"
    )


@cache
def fetch_image(program: str, image: str) -> None:
    """Pull it, unless it is here already."""
    name = Path(program).name
    try:
        output_of(name, [program, "image", "inspect", "--", image], Path("/"), os.environ)
    except EvalspecError:
        output_of(name, [program, "pull", "--quiet", "--", image], Path("/"), os.environ)
