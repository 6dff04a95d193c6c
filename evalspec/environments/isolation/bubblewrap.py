"""A sandbox made of Linux namespaces. Its files are in memory, so it leaves no folder behind."""

import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

from evalspec.environments.isolation.base import (
    MAX_OUTPUT_BYTES,
    WORK_FOLDER,
    Completed,
    Limit,
    Limits,
    Sandbox,
)
from evalspec.errors import EvalspecError, TrialError

_NOBODY = "65534"
_PATH = "/usr/local/bin:/usr/bin:/bin"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache")
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
_MADE_UP = {
    "/etc/hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "/etc/passwd": "sandbox:x:1000:1000::/tmp:/bin/sh\n",
    "/etc/group": "sandbox:x:1000:\n",
}
_INSTALL = "Install it with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`"


class Bubblewrap(Sandbox):
    def _start(self) -> None:
        files = {path: _holding(text) for path, text in _MADE_UP.items()}
        try:
            self._spawn(_command(self.limits, files), env={}, pass_fds=tuple(files.values()))
        finally:
            for descriptor in files.values():
                os.close(descriptor)

    def _run(self, argv: list[str], stdin: bytes) -> Completed:
        assert self._process and self._process.stdin and self._process.stdout
        requests, replies = self._process.stdin, self._process.stdout
        command = "\0".join(argv).encode(errors="replace")
        with suppress(OSError, ValueError):
            requests.write(f"{len(command)} {len(stdin)}\n".encode() + command + stdin)
            requests.flush()
            code, limit, *sizes = replies.readline().decode().split()
            stdout, stderr = (replies.read(int(size)).decode(errors="replace") for size in sizes)
            return Completed(
                int(code), stdout, stderr, None if limit == "-" else cast(Limit, limit)
            )
        raise self._broken("ended")


def _holding(text: str) -> int:
    readable, writable = os.pipe()
    os.write(writable, text.encode())
    os.close(writable)
    return readable


def check_bubblewrap() -> None:
    """Raise an EvalspecError that says what to do, unless a sandbox starts on this machine."""
    if sys.platform != "linux":
        raise EvalspecError(
            "the sandbox needs Linux and bubblewrap, or an `image` for Docker or Podman"
        )
    if not (program := shutil.which("bwrap")):
        raise EvalspecError(f"the sandbox needs bubblewrap. {_INSTALL}")
    _try(program)


@cache
def _try(program: str) -> None:
    try:
        with Bubblewrap(Limits()):
            pass
    except TrialError as error:
        raise EvalspecError(
            f"{error}. {program} needs unprivileged user namespaces, which Ubuntu allows after "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        ) from None


def _command(limits: Limits, files: dict[str, int]) -> list[str]:
    memory = str(limits.memory_mb << 20)
    python, python_mount = _python()
    argv = [*_without_root(), shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user"]
    argv += ["--die-with-parent", "--new-session", "--as-pid-1", "--hostname", "sandbox"]
    argv += ["--uid", "1000", "--gid", "1000", *["--share-net"] * limits.network]
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            argv += ["--symlink", str(path.readlink()), str(path)]
        else:
            argv += ["--ro-bind-try", str(path), str(path)]
    for name in (*_SETTINGS, *(_FOR_NETWORK if limits.network else ())):
        argv += ["--ro-bind-try", name, name]
    for name, descriptor in files.items():
        argv += ["--file", str(descriptor), name]
    argv += ["--proc", "/proc", "--dev", "/dev"]
    for folder in (WORK_FOLDER, "/tmp", "/dev/shm"):
        argv += ["--size", memory, "--tmpfs", folder]
    argv += [*python_mount, "--symlink", python, "/run/bin/python"]
    argv += ["--symlink", python, "/run/bin/python3"]
    argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORK_FOLDER]
    for name, value in {"PATH": f"{_PATH}:/run/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}.items():
        argv += ["--setenv", name, value]
    held_to = (limits.timeout, memory, limits.processes, MAX_OUTPUT_BYTES)
    return [*argv, python, "-I", "-S", "-c", _init_script(), *map(str, held_to)]


def _without_root() -> list[str]:
    """The kernel holds root to no limit on processes, even inside a namespace."""
    if os.geteuid():
        return []
    setpriv = shutil.which("setpriv", path=_PATH) or "setpriv"
    return [setpriv, "--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups"]


def _python() -> tuple[str, list[str]]:
    """The system's Python. Where there is none, ours, with the arguments that mount it."""
    found = shutil.which("python3", path=_PATH)
    if found and Path(found).resolve().is_relative_to("/usr"):
        return found, []
    home = str(Path(sys.base_prefix).resolve())
    return str(Path(sys.executable).resolve()), ["--ro-bind", home, home]


@cache
def _init_script() -> str:
    return Path(__file__).with_name("init.py").read_text("utf-8")
