import json
import os
import shutil
import signal
import sys
import uuid

import psutil
import pytest

from tests.environments.scripted import states, write_spec
from tests.runner.trouble import ended, is_running, until
from tests.tools.scripting import told, trials


def bash(command):
    return ["bash", {"command": command}]


def test_the_agent_works_on_its_own_copy_and_the_state_is_read_afterwards(project):
    project.write("seed/data/a.txt", "copied\n")
    files = {"n.txt": "{{ scenario.id }}", "tree": "seed", "b.txt": {"file": "seed/data/a.txt"}}
    environment = {
        "sandbox": {"files": files, "setup": "echo made > made.txt"},
        "state": {"out": ["cat", "new/out.txt"], "check": "touch checked; echo {{ scenario.id }}"},
    }
    calls = [
        bash("cat n.txt tree/data/a.txt b.txt made.txt; ls checked; exit 3"),
        ["write_file", {"path": "new/out.txt", "content": "é $HOME\n"}],
        ["read_file", {"path": "/work/new/out.txt"}],
        ["read_file", {"path": "lost.txt"}],
        bash("echo changed > tree/data/a.txt"),
        bash("seq 100000"),
    ]
    write_spec(project, environment, {"busy": [calls], "idle": []})
    project.run()
    shown, _, read, lost, quiet, long = told(trials(project)["busy"])
    assert shown.startswith("busycopied\ncopied\nmade\nls: ") and shown.endswith("[exit code 3]")
    assert (read, quiet) == ("é $HOME\n", "[no output]")
    assert lost.startswith("Error: lost.txt: No such file")
    assert long.startswith("1\n2\n") and long.endswith("\n100000") and len(long) < 20_000
    assert states(project)["busy"] == {
        "out": {"exit_code": 0, "stdout": "é $HOME\n", "stderr": ""},
        "check": {"exit_code": 0, "stdout": "busy\n", "stderr": ""},
    }
    assert states(project)["idle"]["out"]["exit_code"] == 1
    assert states(project, "initial_state")["busy"]["out"]["exit_code"] == 1
    assert (project.folder / "seed/data/a.txt").read_text() == "copied\n"


def test_a_link_among_the_files_brings_in_nothing_from_outside(project):
    secret = project.write("secret.txt", "marker-3")
    project.write("seed/a.txt", "a")
    (project.folder / "seed/link").symlink_to(secret)
    write_spec(project, {"sandbox": {"files": "seed"}}, {"a": [[bash("cat a.txt link")]]})
    project.run()
    (said,) = told(trials(project)["a"])
    assert said.startswith("a\ncat: link: No such file")


def test_the_model_is_told_of_a_limit_and_goes_on(project):
    write_spec(
        project, {"sandbox": {"timeout": 0.5}}, {"a": [[bash("sleep 9")], [bash("echo on")]]}
    )
    project.run()
    stopped, on = told(trials(project)["a"])
    assert ("time limit of 0.5 s" in stopped, on) == (True, "on")


def test_a_failed_setup_is_an_error_and_calls_no_model(project):
    write_spec(project, {"sandbox": {"setup": ["sh", "-c", "echo no luck >&2; exit 4"]}}, {"a": []})
    project.cli("run", "spec.yaml")
    trial = trials(project)["a"]
    assert (trial["status"], project.provider.requests) == ("error", [])
    assert trial["reason"].endswith("`setup` exited with 4: no luck")


def running(marker):
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if [marker, "60"] == process.info["cmdline"]]


@pytest.mark.parametrize("way", ["failure", "time limit", "Ctrl-C", "kill -9"])
def test_nothing_is_left_on_any_way_out(project, way, tmp_path_factory):
    marker, temporary = f"sleep-{uuid.uuid4().hex}", tmp_path_factory.mktemp("temporary")
    daemon = f"setsid bash -c 'exec -a {marker} sleep 60' &"
    script = [[bash(f"{daemon} sleep {2 if way == 'failure' else 60}")], [bash("true")]]
    agents = {"react": {"prompt": "script", "tools": ["env"], "max_turns": 2}}
    limits = {"trial_seconds": 2} if way == "time limit" else {}
    # The second sandbox, for the untouched state, is still busy when the run is stopped.
    state = {"state": {"slow": "sleep 60"}} if way in ("Ctrl-C", "kill -9") else {}
    write_spec(project, {"sandbox": {}, **state}, {"a": script}, agents=agents, limits=limits)
    run = project.start("run", "spec.yaml", env=os.environ | {"TMPDIR": str(temporary)})
    until(lambda: running(marker))
    started = psutil.Process(run.pid).children(recursive=True)
    if way in ("Ctrl-C", "kill -9"):
        run.send_signal(signal.SIGINT if way == "Ctrl-C" else signal.SIGKILL)
    run.wait(30)  # well before the sleeps would end
    ended(run)
    if way == "kill -9":
        assert not [p for p in psutil.wait_procs(started, timeout=3)[1] if is_running(p.pid)]
    assert not [process for process in started if is_running(process.pid)]
    assert not running(marker)
    ended(project.start("runs", env=os.environ | {"TMPDIR": str(temporary)}))
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("sections", "command"),
    [
        ({}, "sudo apt install bubblewrap"),
        ({"environments": {"env": {"sandbox": {"image": "a"}}}}, "sudo apt install podman"),
        (
            {
                "environments": {},
                "agents": {"react": {"prompt": "script"}},
                "metrics": {"m": {"use": "passes_tests", "with": {"code": "", "tests": "f()"}}},
            },
            "sudo apt install bubblewrap",
        ),
    ],
)
def test_without_a_sandbox_the_spec_is_refused(project, monkeypatch, sections, command):
    monkeypatch.setenv("PATH", str(project.folder))
    write_spec(project, {"sandbox": {}}, {"a": []}, **sections)
    result = project.cli("run", "spec.yaml")
    assert (result.exit_code, project.provider.requests) == (2, [])
    assert command in result.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("lost", 'no file or folder "lost"'),
        ({"a.py": "src/lost.py"}, 'no file or folder "src/lost.py"'),
        ({"../a": "text"}, "within the working folder"),
        ({"a": {"file": "../{{ scenario.id }}"}}, "is outside"),
    ],
)
def test_files_that_cannot_be_copied_are_a_spec_error(project, files, message):
    write_spec(project, {"sandbox": {"files": files}}, {"a": []})
    assert message in project.errors()


# Stands in for the `docker` command. It logs its arguments, and runs commands under bubblewrap.
DOCKER = """#!{python}
import json, os, pathlib, sys
home, arguments = pathlib.Path(__file__).parent, sys.argv[1:]
with (home / "log").open("a") as log:
    print(json.dumps(arguments), file=log)
if arguments[0] == "run":
    os.execvp("sh", ["sh", "-c", arguments[-1]])
if arguments[:2] == ["exec", "--interactive"]:
    walls = "--unshare-all --die-with-parent --ro-bind /usr /usr --dev /dev --chdir /work".split()
    links = [w for n in ("bin", "lib", "lib64") for w in ("--symlink", f"usr/{{n}}", f"/{{n}}")]
    os.execvp("bwrap", ["bwrap", *walls, *links, "--bind", home / "work", "/work", *arguments[3:]])
sys.exit(arguments[0] == "image")
"""


def test_an_image_is_pulled_and_run_within_the_limits(project, monkeypatch):
    project.write("bin/docker", DOCKER.format(python=sys.executable)).chmod(0o755)
    (project.folder / "bin/work").mkdir()
    monkeypatch.setenv("PATH", f"{project.folder / 'bin'}:{os.environ['PATH']}")
    assert shutil.which("docker") == str(project.folder / "bin/docker")
    sandbox = {
        "image": "mine:{{ scenario.id }}",
        "files": {"a": "hi"},
        "memory_mb": 64,
        "timeout": 2,
    }
    write_spec(project, {"sandbox": sandbox}, {"v1": [[bash("cat a"), bash("yes | head -c 9M")]]})
    project.run()
    hi, flood = told(trials(project)["v1"])
    assert (hi, "output limit" in flood) == ("hi", True)
    log = [" ".join(json.loads(line)) for line in (project.folder / "bin/log").open()]
    assert "pull --quiet -- mine:v1" in log
    (run,) = [line for line in log if line.startswith("run ")]
    for limit in ("--rm", "--network none", "--memory 64m", "--pids-limit 256"):
        assert limit in run
    assert log[-1].endswith("sh -c kill -9 -1")


def test_an_expected_field_is_a_leak_among_the_files_but_not_in_a_state_command(project):
    project.write("rows.jsonl", json.dumps({"script": [], "tests": "true"}))
    scenarios = {"file": "rows.jsonl", "expected": "tests"}
    hidden = {"sandbox": {}, "state": {"t": "{{ scenario.tests }}"}}
    for environment in (hidden, {"sandbox": {"files": {"t.sh": "{{ scenario.tests }}"}}}):
        write_spec(project, environment, {}, scenarios=scenarios)
        said = project.cli("validate", "spec.yaml").stdout
        assert ("answer-leak" in said) == (environment is not hidden)


def test_a_trial_that_runs_out_of_time_does_not_escape_its_score(project):
    metrics = {"m": {"value": "{{ state.env.t.exit_code == 0 }}"}}
    environment, limits = {"sandbox": {}, "state": {"t": ["true"]}}, {"trial_seconds": 0.5}
    write_spec(project, environment, {"a": [[bash("sleep 20")]]}, metrics=metrics, limits=limits)
    project.run()
    assert project.sql("select status, value from scores") == [{"status": "failed", "value": 0}]
