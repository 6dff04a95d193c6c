"""Real MCP servers: both transports, and what happens when they die, hang or linger."""

import asyncio
import fcntl
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evalspec.errors import TrialError
from evalspec.spec.declarations import Overrides
from evalspec.spec.loader import load
from evalspec.tools.definitions import ToolResult
from evalspec.tools.toolbox import Toolbox
from tests.tools.scripting import told, trials, write_spec

SDK = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
STUBBORN = {"command": [sys.executable, str(Path(__file__).with_name("stubborn_server.py"))]}


@pytest.fixture
def url():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        port, number = listening.getsockname()[1], listening.fileno()
        server = subprocess.Popen([*SDK, str(number)], pass_fds=[number])
    yield f"http://127.0.0.1:{port}/mcp"
    server.kill()
    server.wait()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def no_process_is_left():
    with Path("alive").open() as alive:
        try:
            fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def run_every_kind_of_call(project, mcp):
    """What the server was given as SETTING and OTHER."""
    scripts = {
        "plain": [[("add", {"a": 2, "b": 3})], [("page", {})]],
        "together": [[("meet", {"name": "one"}), ("meet", {"name": "two"})]],
        "bound": [[("orders_find", {"number": 7})], [("orders_find", {"number": -1})]],
        "mistyped": [[("add", {"a": "x", "b": 1})]],
        "given": [[("given", {"name": "SETTING"}), ("given", {"name": "OTHER"})]],
    }
    write_spec(project, {"shop": {"mcp": mcp, "bind": {"shop": "{{ scenario.id }}"}}}, scripts)
    project.run()
    ran = trials(project)
    assert told(ran["plain"]) == ["5", "the note"]
    assert told(ran["together"]) == ["one", "two"]
    assert "no such order" in told(ran["bound"])[1]
    assert told(ran["mistyped"])[0].startswith("Error: ")
    found = "select result from tool_calls where tool = 'orders.find' and not is_error"
    assert project.sql(found) == [{"result": {"shop": "bound", "number": 7}}]
    return told(ran["given"])


def test_a_stdio_server_serves_the_loop_and_gets_only_the_variables_named(project, monkeypatch):
    monkeypatch.setenv("OTHER", "on")
    mcp = {"command": SDK, "env": {"SETTING": "${OTHER}"}}
    assert run_every_kind_of_call(project, mcp) == ["on", "unset"]


def test_an_http_server_serves_the_loop_and_its_death_is_an_error(project, url):
    mcp = {"url": url, "headers": {"SETTING": "on"}}
    assert run_every_kind_of_call(project, mcp) == ["on", "unset"]

    write_spec(project, {"shop": {"mcp": mcp}}, {"dies": [[("die", {})]]})
    project.run(exit_code=3)
    assert 'the MCP server "shop" broke down during die' in trials(project)["dies"]["reason"]

    refused = project.cli("run", "spec.yaml")
    assert (refused.exit_code, 'the MCP server "shop" did not start' in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("fault", "reason", "replaced"),
    [
        ("die", "broke down during act", True),
        ("hang", "did not answer act within 2 s", True),
        ("break", "the database is down", False),
    ],
)
def test_a_fault_is_an_error_and_only_a_lost_server_is_replaced(project, fault, reason, replaced):
    write_spec(project, {"flaky": {"mcp": STUBBORN, "timeout": 2}}, {"s": []})
    toolbox = Toolbox(load(Path("spec.yaml"), Overrides())[0])

    async def use():
        await toolbox.open()
        act = toolbox.definition("flaky.act")
        try:
            before = await toolbox.call(act, {})
            assert await toolbox.call(act, {"do": "refuse"}) == ToolResult.error("bad arguments")
            with pytest.raises(TrialError, match=reason):
                await toolbox.call(act, {"do": fault})
            return before.text, (await toolbox.call(act, {})).text
        finally:
            await toolbox.close()

    first_pid, later_pid = asyncio.run(use())
    assert (first_pid != later_pid) == replaced
    eventually(no_process_is_left)


def test_no_server_or_child_of_one_outlives_a_killed_run(project):
    write_spec(project, {"flaky": {"mcp": STUBBORN}}, {"s": [[("act", {"do": "hang"})]]})
    with project.start("run", "spec.yaml") as run:
        try:
            eventually(Path("hanging").exists)
            assert not no_process_is_left()
        finally:
            run.kill()
    eventually(no_process_is_left)


def test_one_tool_of_a_server_is_picked_by_name_for_a_model_or_a_step(project, provider):
    agents = {"steps": {"steps": [{"name": "asked", "tool": "flaky.pid"}]}}
    write_spec(project, {"flaky": {"mcp": STUBBORN}}, {"s": []}, {"tools": ["flaky.pid"]}, agents)
    project.run()
    assert [tool["function"]["name"] for tool in provider.requests[0]["tools"]] == ["pid"]
    assert project.sql("select output from steps")[0]["output"].isdecimal()
    eventually(no_process_is_left)


@pytest.mark.parametrize(
    ("mcp", "names", "message"),
    [
        ({"command": ["no-such-program"]}, ["a"], 'there is no program "no-such-program"'),
        ({"command": [sys.executable, "-c", "exit('no licence')"]}, ["a"], "It said: no licence"),
        (STUBBORN, ["a.pidd"], 'has no tool "pidd". Did you mean "pid"?'),
        (STUBBORN, ["a", "b.pid"], 'has two tools "pid"'),
    ],
    ids=["no program", "exits", "unknown tool", "same name"],
)
def test_a_server_that_cannot_serve_stops_the_run_before_it_spends(
    project, provider, mcp, names, message
):
    write_spec(project, {"a": {"mcp": mcp}, "b": {"mcp": mcp}}, {"s": []}, {"tools": names})
    result = project.cli("run", "spec.yaml")
    assert (result.exit_code, provider.requests) == (2, [])
    assert message in result.stderr


def test_links_structured_content_and_instructions_reach_the_model_if_shown(project, provider):
    mcp = {"command": SDK, "show": ["instructions", "resource_links", "structured_content"]}
    write_spec(project, {"shop": {"mcp": mcp}}, {"a": [[("search", {}), ("sizes", {})]]})
    project.run()
    found, sizes = told(trials(project)["a"])
    assert found.splitlines() == [
        "One match.",
        '[resource_link] {"uri": "note://2", "name": "plan", "description": "The plan"}',
        '{"rank": 0.5}',
    ]
    assert sizes == "1\n2"  # what the text repeats is not said twice
    system = {"role": "system", "content": "Orders are numbered from 1."}
    assert provider.requests[0]["messages"][0] == system
