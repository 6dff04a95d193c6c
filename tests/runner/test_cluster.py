"""Runs on Dask: a scheduler and workers in processes of their own, on loopback."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest

from tests.provider import calling
from tests.runner import test_early_stopping
from tests.runner.trouble import (
    Stall,
    ended,
    is_running,
    one,
    scenarios,
    until,
    write_hanging_spec,
    write_spec,
)

dask = pytest.importorskip("dask")
pytest.importorskip("distributed")

NODE = """
import asyncio, signal, sys
from distributed import Scheduler, Worker

async def main():
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    if sys.argv[1:]:
        node = Worker(sys.argv[1], nthreads=2, death_timeout=60, **local)
    else:
        node = Scheduler(port=0, **local)
    async with node:
        close = lambda: asyncio.ensure_future(node.close())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, close)
        print(node.address, flush=True)
        await node.finished()

asyncio.run(main())
"""
TOOLS = """
import os

def double(n: int) -> int:
    "Twice n."
    with open(os.path.join(os.path.dirname(__file__), "doubled"), "a") as log:
        print(os.getpid(), file=log)
    return 2 * n
"""
MIXED = """
prompts: {ask: "Double {{ scenario.id }}", last: "Last {{ scenario.id }}"}
tools: {double: {python: "tools:double", reuse: true}}
agents:
  react: {prompt: ask, tools: [double]}
  closer: {prompt: last}
  program:
    command: [cat]
    request: {said: "{{ input.said }}"}
    map: {output: "{{ reply.said }}", tokens: "{{ 7 }}"}
  team:
    steps:
      - {name: first, agent: react}
      - {name: echo, agent: program, with: {said: "{{ steps.first }}"}}
      - {name: last, agent: closer, rounds: 2}
metrics: {size: {value: "{{ output | length }}"}}
compare: {agents: [team]}
"""
COLUMNS = {
    "trials": "status, reason, output, step_results, tokens, cost_usd",
    "calls": "seq, path, request, response, input_tokens, reused, key",
    "steps": "seq, path, status, input, output",
    "tool_calls": "seq, path, tool, arguments, result, reused",
    "exchanges": "seq, path, request, reply, tokens",
    "scores": "metric, status, value",
}


class Nodes:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        self.address = self._start().stdout.readline().strip()
        self.scheduler = self.processes[0]

    def _start(self, *arguments):
        argv = [sys.executable, "-c", NODE, *arguments]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            pipes = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
            self.processes.append(subprocess.Popen(argv, cwd=self.folder, **pipes))
        return self.processes[-1]

    def workers(self, size):
        """Start workers until so many are alive."""
        alive = [process for process in self.processes[1:] if process.poll() is None]
        new = [self._start(self.address) for _ in range(size - len(alive))]
        assert all(process.stdout.readline() for process in new)
        return alive + new

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    cluster = Nodes(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def own_nodes(tmp_path_factory):
    """For a test that ends the scheduler, which the others share."""
    with closing(Nodes(tmp_path_factory.mktemp("cluster"))) as cluster:
        cluster.workers(2)
        yield cluster


@pytest.fixture
def on_dask(nodes):
    nodes.workers(2)
    return ["--dask", nodes.address]


def impatient(seconds):
    return dask.config.set({"distributed.comm.timeouts.connect": f"{seconds}s"})


def mixed(project):
    def answer(request):
        if request.prompt.startswith("Double"):
            return calling(("double", {"n": int(request.prompt.split()[1])}))
        return f"Got {request.prompt}"

    project.provider.answer = answer
    project.write("tools.py", TOOLS)
    write_spec(project, 6, MIXED, concurrency=8)


def rows(project, run):
    number = "split_part(trial_id, '-', 2)"
    return {
        table: project.sql(
            f"select {number}, {columns} from {table} where run_id = '{run}' order by all"
        )
        for table, columns in COLUMNS.items()
    }


def test_a_cluster_gives_the_rows_of_a_local_run(project, provider, nodes, on_dask):
    mixed(project)
    remote = rows(project, project.run(*on_dask)["run_id"])
    ran_in = set(map(int, (project.folder / "doubled").read_text().split()))
    assert ran_in == {worker.pid for worker in nodes.workers(2)}
    assert all(remote.values())
    assert remote == rows(project, project.run("--fresh")["run_id"])
    project.run(*on_dask)
    assert len(provider.requests) == 2 * 24


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "retired"])
def test_losing_a_worker_loses_and_doubles_nothing(project, provider, nodes, on_dask, number):
    mixed(project)
    local = rows(project, project.run()["run_id"])
    usual, victim, waiting = provider.answer, nodes.workers(2)[0], []

    def end_the_worker_late_in_its_trials(request):
        if request.prompt.startswith("Last") and victim.poll() is None:
            waiting.append(request)
            if until(lambda: len(waiting) >= 4) and waiting[0] is request:
                victim.send_signal(number)
            until(lambda: victim.poll() is not None)
        return usual(request)

    provider.answer = end_the_worker_late_in_its_trials
    assert rows(project, project.run("--fresh", *on_dask)["run_id"]) == local
    assert victim.poll() is not None
    assert len(provider.requests) == 2 * 24
    assert len((project.folder / "doubled").read_text().split()) == 2 * 6


def test_rate_limits_and_budgets_hold_across_workers(project, provider, on_dask):
    arrivals = []

    def slowly(request):
        arrivals.append(time.time())
        time.sleep(0.02 if len(arrivals) > 3 else 0.5)
        return request.prompt

    provider.answer = slowly
    write_spec(project, 30, limits={"tokens": 150}, concurrency=2, rpm=300)
    project.run(*on_dask, exit_code=3)
    assert provider.most_in_flight <= 2
    assert len(arrivals) in (10, 11)
    began = one(project, "select epoch(started_at) from runs")
    assert all(at - began >= n * 0.2 - 0.01 for n, at in enumerate(arrivals))


def test_a_cluster_stops_early_where_a_local_run_does(project, provider, on_dask):
    test_early_stopping.write_spec(project)
    remote = project.run(*on_dask)
    assert len(provider.requests) == 2 * remote["stopped_early"]["scenarios"]
    assert project.run()["stopped_early"] == remote["stopped_early"]
    assert len(provider.requests) == remote["calls"]


def command_spec(project, script, size, **agent):
    project.spec(
        scenarios=scenarios(size),
        agents={"program": {"command": ["sh", "-c", script], **agent}},
        metrics={"size": {"value": "{{ output | length }}"}},
    )


def test_a_commands_concurrency_holds_and_a_dead_worker_frees_its_slot(project, on_dask):
    script = "mkdir once && kill -9 $PPID && exit; mkdir busy && sleep 0.1 && rmdir busy"
    command_spec(project, script, 8, concurrency=1)
    report = project.run(*on_dask)["agents"]["program"]
    assert (report["trials"], report["failed"]) == (8, 0)
    assert one(project, "select count(*) from exchanges") == 8


def test_a_killed_client_leaves_nothing_on_the_workers(project, on_dask):
    write_hanging_spec(project)
    process = project.start("run", "spec.yaml", *on_dask)
    until(lambda: len(list(project.folder.glob("*.pid"))) == 3)
    process.kill()
    ended(process)
    until(lambda: not any(is_running(path.stem) for path in project.folder.glob("*.pid")))
    write_spec(project, 4)
    assert project.run(*on_dask)["status"] == "complete"


def test_a_tool_that_workers_cannot_start_stops_the_run_before_it_spends(project, on_dask):
    write_spec(project, 2, MIXED.replace('python: "tools:double"', "mcp: {command: ['false']}"))
    result = project.cli("run", "spec.yaml", *on_dask)
    assert (result.exit_code, project.provider.requests) == (2, [])
    assert "on worker tcp://127.0.0.1" in result.stderr
    assert "tools.double" in result.stderr


def test_an_unreachable_scheduler_is_a_clear_error(project):
    write_spec(project)
    with socket.socket() as closed, impatient(0.3):
        closed.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{closed.getsockname()[1]}", "nonsense://127.0.0.1"):
            result = project.cli("run", "spec.yaml", "--dask", address)
            assert result.exit_code == 2
            assert f"cannot use the Dask cluster at {address}" in result.stderr


def test_a_run_ends_when_every_worker_has_gone(project, provider, nodes, on_dask):
    def end_the_workers(request):
        if request.prompt == "Say 5":
            for worker in workers:
                worker.kill()
                worker.wait()
            later.enter_context(impatient(2))
        return request.prompt

    write_spec(project, 20)
    provider.answer, workers = end_the_workers, nodes.workers(2)
    with ExitStack() as later:
        assert project.run(*on_dask, exit_code=3)["status"] == "incomplete"
    assert "Dask" in one(project, "select reason from runs")
    project.run("--resume")
    assert len(provider.requests) == 20


def test_a_run_ends_when_the_scheduler_has_gone(project, provider, own_nodes):
    write_spec(project, 20)
    stall = Stall(provider, after=5)
    process = project.start("run", "spec.yaml", "--format", "json", "--dask", own_nodes.address)
    stall.wait(3)
    own_nodes.scheduler.kill()
    own_nodes.scheduler.wait()
    stall.lift()
    code, out, _ = ended(process)
    assert (code, json.loads(out)["status"]) == (3, "incomplete")
    assert "scheduler was lost" in one(project, "select reason from runs")
    project.run("--resume")
    assert len(provider.requests) == 20


def test_a_workers_secret_is_sent_whole_and_stored_hidden(project, provider, on_dask):
    project.write(
        "shop.py",
        """
        import os

        def token() -> str:
            "Logs in."
            os.environ["SHOP_TOKEN"] = "only-" + "on-w0rker"
            return os.environ["SHOP_TOKEN"]
        """,
    )
    provider.answer = lambda r: calling(("token", {})) if r.prompt == "Go." else r.prompt
    project.spec("""
        prompts: {ask: Go.}
        tools: {token: {python: "shop:token"}}
        agents: {clerk: {prompt: ask, tools: [token]}}
        scenarios: [{id: 1}]
    """)
    project.run(*on_dask)
    assert provider.requests[-1].prompt == "only-on-w0rker"
    stored = str([project.sql(f"from {table}") for table in ("calls", "tool_calls", "trials")])
    assert "w0rker" not in stored and "[redacted]" in stored


def test_environments_conversations_and_images_work_on_workers(project, on_dask):
    project.write("counter.py", "class Counter:\n    def state(self): return 7\n")
    project.write("data/rows.jsonl", '{"id": "a", "picture": "a.gif", "rows": [{"n": 1}]}')
    project.write("data/a.gif", "GIF89a")
    environments = {
        "db": {
            "tables": {"t": "{{ scenario.rows }}"},
            "tools": {"up": {"sql": "update t set n = 2"}},
        },
        "box": {"sandbox": {}, "state": {"made": ["ls"]}},
        "own": {"python": "counter:Counter"},
    }
    agents = {
        "clerk": {"tools": ["db", "box"], "attach": "{{ scenario.picture }}"},
        "talk": {"conversation": {"agent": "clerk", "turns": ["Hello", "Again"]}},
    }
    calls = calling(("up", {}), ("bash", {"command": "touch x"}))
    project.provider.answer = lambda r: calls if r["messages"][-1]["role"] == "user" else "Done"
    metrics = {"m": {"value": "{{ state.db.t[0].n }}"}}
    project.spec(
        environments=environments, agents=agents, scenarios="data/rows.jsonl", metrics=metrics
    )
    project.run(*on_dask)
    (trial,) = project.sql("from trials")
    made = {"made": {"exit_code": 0, "stdout": "x\n", "stderr": ""}}
    assert trial["state"] == {"db": {"t": [{"n": 2}]}, "box": made, "own": 7}
    assert trial["messages"][0]["content"][1]["image_url"]["url"].startswith("data:image/gif")
    project.run()
    assert len(project.provider.requests) == 4
