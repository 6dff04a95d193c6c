"""A Python function or a program as an agent."""

import os
import select
from pathlib import Path

import pytest


def outcomes(project, columns="status, reason, output"):
    rows = project.sql(f"select scenario_id, {columns} from trials")
    return {row.pop("scenario_id"): tuple(row.values()) for row in rows}


def run_cases(project, agent, cases, exit_code=0, **sections):
    agent = {"request": {"case": "{{ scenario.id }}"}, **agent}
    project.spec(agents={"a": agent}, scenarios=[{"id": case} for case in cases], **sections)
    return project.run(exit_code=exit_code)


FUNCTIONS = """
    import asyncio, dataclasses, sys
    from evalspec.errors import TrialError

    @dataclasses.dataclass
    class Point:
        x: int

    class Message:
        def __init__(self):
            self.content, self._private = b"hi", 1

    class Broken:
        def __str__(self):
            raise RuntimeError("no text")

    def plain(case):
        print("chatter")
        if case == "raises":
            raise KeyError("k")
        if case == "own timeout":
            raise TimeoutError("mine")
        if case == "outage":
            raise TrialError("429 from the provider")
        if case == "exits":
            sys.exit(4)
        if case == "attributes":
            return Message()
        return {"object": Point(1), "broken": Broken(), "nothing": None}[case]

    async def awaiting(case):
        await asyncio.sleep(0)
        return plain(case)
"""


@pytest.mark.parametrize("function", ["plain", "awaiting"])
def test_a_functions_own_exception_fails_it_and_trial_error_does_not(project, function):
    expected = {
        "object": ("ok", None, {"x": 1}),
        "attributes": ("ok", None, {"content": "hi"}),
        "nothing": ("ok", None, None),
        "raises": ("failed", "KeyError: 'k'", None),
        "own timeout": ("failed", "TimeoutError: mine", None),
        "exits": ("failed", "SystemExit: 4", None),
        "broken": ("failed", "its reply is unusable: RuntimeError: no text", None),
        "outage": ("error", "429 from the provider", None),
    }
    project.write("own_faults.py", FUNCTIONS)
    run_cases(project, {"python": f"own_faults:{function}"}, expected, exit_code=3)
    assert outcomes(project) == expected


def test_a_blocking_function_stalls_no_other_trial(project):
    project.write(
        "blocking.py",
        """
        import threading
        others = threading.Semaphore(0)

        def ask(case):
            if case == "waits":
                return all(others.acquire(timeout=60) for _ in range(5))
            others.release()
            return True
        """,
    )
    run_cases(project, {"python": "blocking:ask", "concurrency": 2}, ["waits", *"abcde"])
    assert set(outcomes(project, "output").values()) == {(True,)}


def test_a_function_that_never_returns_fails_and_the_process_still_ends(project):
    project.write("stuck.py", "import threading\ndef ask(): threading.Event().wait()")
    project.spec(agents={"a": {"python": "stuck:ask", "timeout": 0.1}}, scenarios=[{"id": 1}])
    process = project.start("run", "spec.yaml")
    process.communicate(timeout=120)
    assert process.returncode == 0
    assert outcomes(project) == {"1": ("failed", "passed the time limit of 0.1 s", None)}


def test_a_coroutine_past_its_time_limit_leaves_no_traceback(project):
    project.write(
        "sleepy.py",
        """
        import asyncio, gc
        async def ask(case):
            gc.collect()  # asyncio complains of an earlier call only when that is collected
            await asyncio.Event().wait()
        """,
    )
    agent = {"python": "sleepy:ask", "request": {"case": 1}, "timeout": 0.2, "concurrency": 1}
    project.spec(agents={"a": agent}, scenarios=[{"id": n} for n in range(3)])
    process = project.start("run", "spec.yaml")
    assert "Traceback" not in str(process.communicate(timeout=120))
    assert set(outcomes(project, "status").values()) == {("failed",)}


def test_a_stream_is_refused_rather_than_scored_as_its_repr(project):
    project.write(
        "streaming.py",
        """
        async def parts():
            yield "a"

        def ask(case):
            return parts() if case == "async" else (part for part in "ab")
        """,
    )
    run_cases(project, {"python": "streaming:ask"}, ["plain", "async"])
    found = outcomes(project).values()
    assert [(status, output) for status, _, output in found] == [("failed", None)] * 2
    assert all("Return the whole reply" in reason for _, reason, _ in found)


def test_the_map_reads_errors_first_and_keeps_what_was_spent(project):
    good = {"error": None, "answer": "x", "used": 7}
    replies = {
        "good": good,
        "blank error": good | {"error": " "},
        "no error field": {"answer": "x", "used": 7},
        "error": {"error": "gave up", "used": 7},
        "no answer": {"error": None, "used": 7},
        "estimated tokens": good | {"used": 6.75},
        "unknown tokens": good | {"used": None},
        "wordy tokens": good | {"used": "many"},
        "negative tokens": good | {"used": -1},
        "endless tokens": good | {"used": 1e30},
    }
    project.write("echoing.py", "def ask(reply): return reply")
    read = {"error": "error", "output": "answer", "tokens": "used"}
    agent = {
        "python": "echoing:ask",
        "request": {"reply": "{{ scenario.reply }}"},
        "map": {key: f"{{{{ reply.{field} }}}}" for key, field in read.items()},
    }
    project.spec(agents={"a": agent}, scenarios=[{"id": k, "reply": v} for k, v in replies.items()])
    project.run(exit_code=3)
    assert outcomes(project, "status, tokens") == {
        "good": ("ok", 7),
        "blank error": ("ok", 7),
        "no error field": ("ok", 7),
        "error": ("failed", 7),
        "no answer": ("failed", 7),
        "estimated tokens": ("ok", 7),
        "unknown tokens": ("ok", None),
        "wordy tokens": ("error", None),
        "negative tokens": ("error", None),
        "endless tokens": ("error", None),
    }


def test_agents_that_cannot_be_called_are_refused_together_before_the_run(project):
    project.write("takes_one.py", "def ask(question): return question")
    agents = {
        "misspelt": {"python": "takes_one:aks"},
        "mismatched": {"python": "takes_one:ask", "request": {"query": "q"}},
        "absent": {"command": ["./no-such-program"]},
    }
    project.spec(agents=agents, scenarios=[{"id": 1}], compare={"agents": list(agents)})
    said = project.errors()
    assert 'Did you mean "ask"?' in said
    assert "does not fit takes_one:ask(question)" in said
    assert 'no program "./no-such-program"' in said


def test_a_program_gets_only_its_request_and_is_judged_by_its_exit(project):
    project.write(
        "agent.sh",
        r"""
        case "$1" in
          stdin) cat;;
          bytes) printf 'a\377b\n';;
          stderr) echo noise; echo cause >&2; exit 3;;
          stdout) echo cause; exit 1;;
          signal) kill -9 $$;;
          *) printf '%s\n' "$1";;
        esac
        """,
    )
    hostile = "$(touch made); {{ 7*7 }} ${HOME}"
    expected = {
        "stdin": ("ok", None, {"case": "stdin"}),
        "bytes": ("ok", None, "a\ufffdb"),
        "stderr": ("failed", "the command exited with status 3: cause", None),
        "stdout": ("failed", "the command exited with status 1: cause", None),
        "signal": ("failed", "the command died of signal 9", None),
        hostile: ("ok", None, hostile),
    }
    run_cases(project, {"command": ["sh", "agent.sh", "{{ scenario.id }}"]}, expected)
    assert outcomes(project) == expected
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("ending", "limits", "status"),
    [
        ("wait", {"timeout": 1.5}, "failed"),
        ("wait", {"limits": {"trial_seconds": 1.5}}, "failed"),
        ("exit 0", {}, "ok"),
    ],
    ids=["timeout", "trial_seconds", "left running"],
)
def test_no_child_of_a_program_outlives_its_trial(project, ending, limits, status):
    os.mkfifo("held")  # it reads as ended only once every process that holds it is gone
    with os.fdopen(os.open("held", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as held:
        script = f"exec 3> held; trap '' TERM; sleep 300 & echo started >&3; {ending}"
        agent = {"command": ["sh", "-c", script], "timeout": limits.get("timeout", 200)}
        run_cases(project, agent, ["one"], limits=limits.get("limits", {}))
        assert outcomes(project, "status") == {"one": (status,)}
        assert held.read(100) == b"started\n"
        select.select([held], [], [], 60)
        assert held.read(100) == b""


@pytest.mark.parametrize("first", [":", "trap '' TERM"])
def test_a_program_does_not_outlive_a_killed_run(project, first):
    os.mkfifo("held")
    agent = {"command": ["sh", "-c", f"{first}; exec 3> held; sleep 300 & echo started >&3; wait"]}
    project.spec(agents={"a": agent}, scenarios=[{"id": 1}])
    with os.fdopen(os.open("held", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as held:
        with project.start("run", "spec.yaml") as process:
            select.select([held], [], [], 120)
            process.kill()
        assert held.read(100) == b"started\n"
        select.select([held], [], [], 60)
        assert held.read(100) == b""


def test_a_program_that_cannot_start_is_no_score(project):
    project.write("agent", "#!/no/such/interpreter").chmod(0o755)
    run_cases(project, {"command": ["./agent"]}, ["one"], exit_code=3)
    assert outcomes(project, "reason")["one"][0].startswith("the command did not start")


def test_a_printed_number_keeps_its_spelling(project):
    expected = {
        "1.10": ("1.10",),
        "1.0e+5": ("1.0e+5",),
        "1.5": (1.5,),
        "7": (7,),
        "[1.10]": ([1.1],),
    }
    run_cases(project, {"command": ["echo", "{{ scenario.id }}"]}, expected)
    assert outcomes(project, "output") == expected
