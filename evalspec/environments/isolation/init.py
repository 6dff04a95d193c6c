"""The first process in a bubblewrap sandbox: it runs commands and holds them to their limits.

It is a script for the system's Python, which may be old. Being process 1, it cannot be signalled
from inside, and when it ends the kernel ends all the rest. Every trial waits for it to start,
so it imports little: not `json`, `re` or `pathlib`.

A request is a line with two sizes, then the arguments with NUL between them, then the input. A
reply is a line with the exit code, the limit passed and two sizes, then stdout and stderr.
"""

# ruff: noqa: PTH123, PTH208
import ctypes
import os
import resource
import select
import sys
import time

TICK_SECONDS = 0.05
SIGKILL, SIGPIPE, SIGXFSZ = 9, 13, 25  # `signal` is slow to import
PR_SET_DUMPABLE = 4
OF_THE_USER = 4096  # an older kernel also counts the user's threads outside the sandbox
PIPES: "list[int]" = []  # those that some process may still write to
OPENED: "set[int]" = set()


def processes() -> "set[int]":
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1}


def kilobytes(pid: int, file: str, *fields: str) -> int:
    try:
        with open(f"/proc/{pid}/{file}", errors="replace") as lines:
            return sum(int(line.split()[1]) for line in lines if line.startswith(fields))
    except OSError:
        return 0


def over_memory() -> bool:
    """The quick sum counts a page once for each process that shares it, so it is only a bound."""
    pids = processes()
    if sum(kilobytes(pid, "status", "RssAnon", "RssShmem") for pid in pids) << 10 <= MEMORY:
        return False
    return sum(kilobytes(pid, "smaps_rollup", "Pss:") for pid in pids) << 10 > MEMORY


def reap() -> "dict[int, int]":
    """The exit code of each process that has ended."""
    ended: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            pid = 0
        if not pid:
            return ended
        ended[pid] = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def kill_all_but(spared: "set[int]") -> None:
    """Those that fork faster than they are killed one by one take the spared with them."""
    for attempt in range(200):
        doomed = processes() - spared
        if not doomed:
            return
        for pid in doomed if attempt < 5 else [-1]:
            try:
                os.kill(pid, SIGKILL)
            except ProcessLookupError:
                continue
        time.sleep(0.01)
        reap()


def become(argv: "list[bytes]", streams: "list[int]") -> None:
    try:
        os.setsid()
        os.nice(10)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        for ignored_by_python in (SIGPIPE, SIGXFSZ):
            LIBC.signal(ignored_by_python, None)
        limits = {
            resource.RLIMIT_DATA: MEMORY,
            resource.RLIMIT_FSIZE: MEMORY,
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_NPROC: PROCESSES + (1 if KERNEL >= (5, 14) else OF_THE_USER),
        }
        for kind, wanted in limits.items():
            hard = resource.getrlimit(kind)[1]
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(kind, (most, most))
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, argv[0] + f": {error.strerror}\n".encode())
    finally:
        os._exit(127)


def listen(pipes: "list[int]", heard: "dict[int, bytearray]", seconds: float) -> bool:
    """Read what is there, and say whether anything was. Our own input ends when evalspec does."""
    poll = select.poll()
    for pipe in pipes:
        poll.register(pipe, select.POLLIN)
    poll.register(0, 0)
    ready = poll.poll(seconds * 1000)
    for pipe, _ in ready:
        if pipe == 0:
            os._exit(0)
        data = os.read(pipe, 1 << 16)
        if pipe in heard:
            heard[pipe] += data
        if not data:
            pipes.remove(pipe)
    return bool(ready)


def watch(pid: int, heard: "dict[int, bytearray]") -> "tuple[int | None, str | None]":
    """The command's exit code, or else the limit that it passed."""
    started = checked = time.monotonic()
    code = None
    while True:
        code = reap().get(pid, code)
        writing = any(pipe in PIPES for pipe in heard)
        busy = listen(PIPES, heard, 0 if code is not None else 0.02 if writing else 0.001)
        now = time.monotonic()
        if any(len(data) > OUTPUT for data in heard.values()):
            return None, "output"
        if code is not None and (not busy or now - checked > TICK_SECONDS):
            return code, None
        if now - started > TIMEOUT:
            return None, "time"
        if code is None and now - checked > TICK_SECONDS:
            if over_memory():
                return None, "memory"
            checked = time.monotonic()


def run(argv_size: int, size: int) -> bytes:
    argv = sys.stdin.buffer.read(argv_size).split(b"\0")
    stdin = LIBC.memfd_create(b"stdin", 1)
    with open(stdin, "wb", closefd=False) as file:
        file.write(sys.stdin.buffer.read(size))
        file.seek(0)
    (out, out_end), (err, err_end) = os.pipe(), os.pipe()
    earlier, pid = processes(), os.fork()
    if pid == 0:
        become(argv, [stdin, out_end, err_end])
    for stream in (stdin, out_end, err_end):
        os.close(stream)
    heard = {out: bytearray(), err: bytearray()}
    PIPES.extend(heard)
    OPENED.update(heard)
    code, limit = watch(pid, heard)
    if limit:
        kill_all_but(earlier)
    stdout, stderr = (data[:OUTPUT] for data in heard.values())
    return f"{code or 0} {limit or '-'} {len(stdout)} {len(stderr)}\n".encode() + stdout + stderr


def idle() -> None:
    """Until the next request, mind what runs in the background, and drop what it prints."""
    while not select.select([0], [], [], TICK_SECONDS if processes() else None)[0]:
        reap()
        listen(PIPES, {}, 0)
        if over_memory():
            kill_all_but(set())
    for pipe in OPENED.difference(PIPES):
        os.close(pipe)
    OPENED.intersection_update(PIPES)


if __name__ == "__main__":
    TIMEOUT, MEMORY, PROCESSES, OUTPUT = float(sys.argv[1]), *map(int, sys.argv[2:])
    KERNEL = tuple(map(int, os.uname().release.replace("-", ".").replace("+", ".").split(".")[:2]))
    LIBC = ctypes.CDLL(None)
    LIBC.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # so that no command can reach our pipes through /proc
    LIBC.signal(2, None)  # Python's handler would let SIGINT through
    print("ready", flush=True)
    while True:
        idle()
        line = sys.stdin.buffer.readline()
        if not line:
            os._exit(0)
        sys.stdout.buffer.write(run(*map(int, line.split())))
        sys.stdout.buffer.flush()
