"""Bubblewrap's walls and limits. Each hog stops by itself if a limit should ever fail."""

import socket
import time

import psutil
import pytest

from evalspec.environments.isolation.base import MAX_OUTPUT_BYTES, Limits
from evalspec.environments.isolation.bubblewrap import Bubblewrap


@pytest.fixture(scope="module")
def box():
    with Bubblewrap(Limits(timeout=20, memory_mb=100, processes=20)) as sandbox:
        yield sandbox


def python(box, code):
    return box.run(["python", "-c", code])


def test_a_file_outside_can_be_neither_read_nor_changed(box, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("outside")
    read = box.run(["cat", str(secret)])
    assert (read.stdout, "No such file" in read.stderr) == ("", True)
    assert box.run(["sh", "-c", f"mkdir -p {tmp_path} && echo in > {secret}"]).exit_code == 0
    assert secret.read_text() == "outside"


def test_a_variable_outside_is_in_no_process_inside(monkeypatch):
    monkeypatch.setenv("OF_THIS_TEST", "marker-5512")
    with Bubblewrap(Limits()) as box:
        seen = box.run(["sh", "-c", "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline"]).stdout
    assert "HOME=/tmp" in seen
    assert "marker-5512" not in seen


@pytest.mark.parametrize("network", [False, True])
def test_a_server_outside_is_reached_only_with_network(network):
    with socket.create_server(("127.0.0.1", 0)) as server, Bubblewrap(Limits(network=network)) as b:
        done = python(b, f"import socket; socket.create_connection({server.getsockname()}, 2)")
    assert (done.exit_code == 0) == network
    assert ("ConnectionRefusedError" in done.stderr) != network


def test_a_loop_is_stopped_with_its_children_but_earlier_work_is_kept():
    with Bubblewrap(Limits(timeout=0.5)) as box:
        box.run(["sh", "-c", "echo kept > note; sleep 9.1 &"])
        loop = "setsid sleep 9.2 & echo begun; while [ $SECONDS -lt 9 ]; do :; done"
        done = box.run(["bash", "-c", loop])
        left = box.run(["sh", "-c", "cat note /proc/[0-9]*/cmdline"]).stdout
    assert (done.stopped_by, done.exit_code, done.stdout) == ("time", 137, "begun\n")
    assert "time limit of 0.5 s" in done.stderr
    assert ("kept" in left, "sleep\x009.1" in left, "sleep\x009.2" in left) == (True, True, False)


def test_one_process_cannot_take_more_memory(box):
    assert python(box, "bytearray(50 << 20)").exit_code == 0
    assert "MemoryError" in python(box, "bytearray(200 << 20)").stderr


def test_several_processes_together_cannot_take_more_memory(box):
    code = "import os, time; os.fork(); os.fork(); held = b'x' * (40 << 20); time.sleep(10)"
    assert python(box, code).stopped_by == "memory"


def test_files_cannot_fill_more_than_the_memory(box):
    done = box.run(["sh", "-c", "for n in 1 2 3; do head -c 40M /dev/zero > big$n; done; rm big?"])
    assert "No space left" in done.stderr


def test_processes_are_limited(box):
    code = """
import os, time
for made in range(60):
    try:
        if not os.fork():
            time.sleep(0.3)
            os._exit(0)
    except BlockingIOError:
        break
print(made)
for _ in range(made):
    os.wait()
"""
    assert 15 <= int(python(box, code).stdout) < 20


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_is_limited(box, stream):
    done = box.run(["sh", "-c", f"yes | head -c 20M {'>&2' if stream == 'stderr' else ''}"])
    assert done.stopped_by == "output"
    assert MAX_OUTPUT_BYTES <= len(getattr(done, stream)) < MAX_OUTPUT_BYTES + 100


def test_the_sandbox_survives_careless_commands(box):
    assert box.run(["sh", "-c", "kill -INT 1; kill -KILL 1; printf 'a\\377'"]).stdout == "a\ufffd"
    assert box.run(["no-such-program"]).exit_code == 127
    assert box.run(["echo", "a\0b"]).exit_code == 126
    assert box.run(["echo", "a" * 200_000]).exit_code == 127
    assert box.run(["cat"], b"x" * 300_000).stdout == "x" * 300_000


def test_closing_ends_what_runs_in_the_background():
    with Bubblewrap(Limits()) as box:
        box.run(["sh", "-c", "setsid sleep 9.3 & sleep 0.1"])
        inside = psutil.Process(box._process.pid).children(recursive=True)
        assert ["sleep", "9.3"] in [process.cmdline() for process in inside]
        started = time.monotonic()
    assert not [process for process in inside if process.is_running()]
    assert time.monotonic() - started < 9
