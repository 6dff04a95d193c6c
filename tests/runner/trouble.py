"""What the tests of faults share: a small spec, a provider that stalls, and ways to wait."""

import sys
import threading
import time

import psutil

PATIENCE = 120

SPEC = """
prompts: {ask: "Say {{ scenario.id }}"}
agents: {solo: {prompt: ask}}
metrics: {even: {value: "{{ output.split()[-1] | int is even }}"}}
"""
DEAF_SERVER = """
    import json, os, pathlib, signal, sys, time

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for line in sys.stdin:
        asked = json.loads(line)
        if asked["method"] == "tools/call":
            pathlib.Path(f"{os.getpid()}.pid").touch()
            sys.stdin.read()
            pathlib.Path("closing").touch()
            time.sleep(600)
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "deaf", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "hang", "inputSchema": {"type": "object"}}]},
        }.get(asked["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        if "id" in asked:
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}), flush=True)
"""


def scenarios(size):
    return [{"id": number} for number in range(size)]


def write_spec(project, size=12, text=SPEC, limits=None, **model):
    models = {"default": project.provider.model(**{"concurrency": 3} | model)}
    project.spec(text, scenarios=scenarios(size), models=models, limits=limits or {})


def write_hanging_spec(project):
    """An MCP server, a command and its child: each leaves a file PID.pid, and hangs."""
    project.write("server.py", DEAF_SERVER)
    project.spec(
        scenarios=scenarios(1),
        tools={"deaf": {"mcp": {"command": [sys.executable, "server.py"]}}},
        agents={
            "tool": {"steps": [{"name": "hang", "tool": "deaf.hang"}]},
            "program": {"command": ["sh", "-c", "sleep 600 & touch $$.pid $!.pid; wait"]},
        },
        metrics={"size": {"value": "{{ output | length }}"}},
        compare={"agents": ["tool", "program"]},
    )


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


class Stall:
    """Answers the first so many requests at once, and the others when it is lifted."""

    def __init__(self, provider, after):
        self.provider, self.held = provider, 0
        self._left, self._lifted, self._answer = after, threading.Event(), provider.answer
        provider.answer = self

    def __call__(self, request):
        with self.provider.lock:
            self._left -= 1
            self.held += (late := self._left < 0)
        if late:
            self._lifted.wait(PATIENCE)
        return self._answer(request)

    def wait(self, held):
        until(lambda: self.held >= held)

    def lift(self):
        self._lifted.set()


def read_until(process, text):
    assert any(text in line for line in process.stderr), f"it ended without saying {text!r}"


def ended(process):
    """Its exit code, stdout and stderr."""
    out, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err, err
    return process.returncode, out, err


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def one(project, query):
    (row,) = project.sql(query)
    return tuple(row.values()) if len(row) > 1 else next(iter(row.values()))


def statuses(project):
    return [row["status"] for row in project.sql("from runs order by started_at")]
