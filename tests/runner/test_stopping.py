"""Kills, Ctrl-C and `--resume`, with real processes."""

import asyncio
import json
import signal
import threading

import pytest

import evalspec
from benchmarks.soak import soak
from tests.runner.trouble import (
    SPEC,
    Stall,
    ended,
    is_running,
    one,
    read_until,
    statuses,
    until,
    write_hanging_spec,
    write_spec,
)

JUDGED = """
prompts: {ask: "Say {{ scenario.id }}", grade: "Grade {{ output }}"}
agents: {solo: {prompt: ask}}
metrics: {good: {judge: {prompt: grade}}}
"""


def interrupt(process, number=signal.SIGINT):
    process.send_signal(number)
    read_until(process, "Ctrl-C again")


def stalled_run(project, after=5, flags=()):
    stall = Stall(project.provider, after)
    process = project.start("run", "spec.yaml", "--format", "json", *flags)
    stall.wait(3)
    return stall, process


def test_a_kill_repays_only_the_calls_in_flight(project, provider):
    write_spec(project)
    stall, process = stalled_run(project)
    refused = project.cli("run", "spec.yaml", "--resume")
    assert (refused.exit_code, "still running" in refused.stderr) == (2, True)
    process.kill()
    ended(process)
    stall.lift()
    assert one(project, "select count(*), count(*) filter (status = 'ok') from trials") == (12, 5)
    assert project.run("--resume")["status"] == "complete"
    assert len(provider.requests) == 12 + 3
    assert statuses(project) == ["interrupted", "complete"]


def test_kills_at_random_moments_lose_nothing(tmp_path):
    tally = soak(tmp_path, kills=3, seed=1)
    assert tally.kills.total() == 3
    assert tally.stored > 0
    assert tally.faults == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "term"])
def test_one_signal_lets_calls_finish_and_reports(project, provider, number):
    write_spec(project)
    stall, process = stalled_run(project)
    interrupt(process, number)
    process.send_signal(signal.SIGHUP)  # as a terminal that closes does; it is no second Ctrl-C
    stall.lift()
    code, out, _ = ended(process)
    report = json.loads(out)
    assert (code, report["status"], report["agents"]["solo"]["errors"]) == (3, "interrupted", 4)
    assert "--resume" in project.cli("report").stdout
    project.run("--resume")
    assert len(provider.requests) == 12


def test_a_second_ctrl_c_does_not_wait_for_replies(project):
    write_spec(project)
    stall, process = stalled_run(project)
    interrupt(process)
    process.send_signal(signal.SIGINT)
    code, _, err = ended(process)
    assert (code, "--resume" in err, project.provider.in_flight) == (3, True, 3)
    stall.lift()
    assert one(project, "select count(*) from calls") == 5
    assert statuses(project) == ["interrupted"]


@pytest.mark.parametrize("twice", [False, True], ids=["once", "twice"])
def test_ctrl_c_while_judging_keeps_the_verdicts_so_far(project, provider, twice):
    write_spec(project, text=JUDGED)
    provider.answer = lambda r: {"reasoning": "", "score": 1} if "Grade" in r.prompt else r.prompt
    stall, process = stalled_run(project, after=12 + 4)
    interrupt(process)
    process.send_signal(signal.SIGINT) if twice else stall.lift()
    assert ended(process)[0] == 3
    stall.lift()
    assert statuses(project) == ["interrupted"]
    assert project.run("--resume")["agents"]["solo"]["metrics"]["good"]["n"] == 12
    assert len(provider.requests) == 24 + 3 * twice


ENDLESS = {
    "python": "{use: endless}",
    "sql": "{sql: 'select max(trial_id) trial_id, sum(hash(i)) as value "
    "from trials, range(1000000000000) t(i)'}",
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_second_ctrl_c_stops_a_metric_that_never_ends(project, provider, kind):
    plugin = """
        import pathlib, time, evalspec

        @evalspec.metric
        def endless():
            stored = pathlib.Path("results").rglob("trials*.jsonl")
            if sum(path.read_text().count("\\n") for path in stored) == 12:
                pathlib.Path("scoring").touch()
                time.sleep(600)
            return 1
        """
    project.write("own.py", plugin)
    text = SPEC.partition("metrics:")[0] + f"plugins: own.py\nmetrics: {{m: {ENDLESS[kind]}}}"
    write_spec(project, text=text)
    process = project.start("run", "spec.yaml")
    if kind == "sql":
        read_until(process, "12/12 trials")
    until(lambda: kind == "sql" or (project.folder / "scoring").exists())
    interrupt(process)
    process.send_signal(signal.SIGINT)
    assert ended(process)[0] == 3
    assert one(project, "select count(*) from trials where status = 'ok'") == 12
    assert one(project, "select count(*) from scores") == 0


def test_no_command_or_server_outlives_an_impatient_user(project):
    write_hanging_spec(project)
    process = project.start("run", "spec.yaml")
    until(lambda: len(list(project.folder.glob("*.pid"))) == 3 or process.poll())
    interrupt(process)
    process.send_signal(signal.SIGINT)
    children = [path.stem for path in project.folder.glob("*.pid")]
    until((project.folder / "closing").exists)  # the server was asked to end, and does not
    process.send_signal(signal.SIGINT)
    assert ended(process)[0] == 3
    until(lambda: not any(map(is_running, children)))


def test_an_interrupt_in_a_notebook_stops_the_spending(project, provider, capsys):
    write_spec(project)
    stall = Stall(provider, after=5)

    def press():
        stall.wait(3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        until(lambda: "Ctrl-C again" in capsys.readouterr().err)
        stall.lift()

    async def cell():
        threading.Thread(target=press, daemon=True).start()
        return evalspec.run("spec.yaml")

    earlier, loop = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        asyncio.new_event_loop(),
    )
    try:
        loop.run_until_complete(cell())
    finally:
        loop.close()
        signal.signal(signal.SIGINT, earlier)
    assert (statuses(project), len(provider.requests)) == (["interrupted"], 8)
