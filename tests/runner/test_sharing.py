"""The store beside a DuckDB shell, beside other runs, and on a full disk."""

import json
import resource
import shutil
import subprocess
import sys

import duckdb
import pytest

import evalspec
from tests.runner.trouble import Stall, ended, one, statuses, write_spec

FILE = "results/evalspec.duckdb"
SHELL = """
import sys, duckdb
db = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
for line in sys.stdin:
    print(db.execute(line).fetchall(), flush=True)
"""


def shell(read_only):
    argv = [sys.executable, "-c", SHELL, FILE, str(read_only)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(argv, text=True, **pipes)


def small_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


def ask(process, query):
    print(query, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@pytest.mark.parametrize("read_only", [True, False], ids=["read-only", "read-write"])
def test_a_run_reuses_and_reports_while_a_shell_holds_the_file(project, provider, read_only):
    write_spec(project)
    project.run("--limit", 8)
    with shell(read_only) as holder:
        assert ask(holder, "select count(*) from trials") == "[(8,)]"
        if not read_only:
            assert ask(holder, "update runs set reason = 'only in the log'") == "[(1,)]"
            assert (project.folder / f"{FILE}.wal").stat().st_size
        result = project.cli("run", "spec.yaml", "--format", "json")
        assert (json.loads(result.stdout)["reused_calls"], len(provider.requests)) == (8, 12)
        assert "A later command imports them" in result.stderr
        assert project.json("report")["agents"]["solo"]["trials"] == 12
        assert one(project, "select count(reason) from runs") == (not read_only)
        holder.kill()
    assert statuses(project) == ["complete", "complete"]
    with duckdb.connect(FILE) as db:
        assert db.sql("select count(*) from scores").fetchall() == [(20,)]
        assert db.sql("select count(reason) from runs").fetchall() == [(not read_only,)]


@pytest.mark.parametrize("read_only", [True, False], ids=["read-only", "read-write"])
def test_a_notebook_that_holds_the_file_keeps_its_lock_and_its_work(project, provider, read_only):
    write_spec(project)
    evalspec.run("spec.yaml", limit=8)
    with duckdb.connect(FILE, read_only=read_only) as db:
        db.execute(f"create {'temp' * read_only} table notes as select 1 as n")
        evalspec.run("spec.yaml")
        assert (len(provider.requests), one(project, "select count(*) from scores")) == (12, 20)
        assert "lock" in shell(read_only=False).communicate("")[1]
        db.execute("insert into notes values (2)")
    assert one(project, "select count(*) from scores") == 20
    with duckdb.connect(FILE) as db:
        assert db.sql("select count(*) from scores").fetchall() == [(20,)]
        assert read_only or db.sql("from notes").fetchall() == [(1,), (2,)]


def test_a_crash_late_in_the_import_doubles_nothing(project):
    """The journal is put back as a kill before or during its removal would leave it."""
    write_spec(project)
    project.run("--limit", 2)
    with duckdb.connect(FILE):
        project.run()
    (journal,) = project.folder.glob(f"{FILE}.journals/r*")
    with (journal / "call_log.jsonl").open("a") as log:
        log.write('{"trial_id": "half a ro')
    saved = shutil.copytree(journal, project.folder / "saved")
    for gone in ([], ["trials.jsonl", "lock"], ["*"]):
        assert one(project, "select count(*) from calls join scores using (trial_id)") == 14
        shutil.copytree(saved, journal, ignore=shutil.ignore_patterns(*gone))
    assert (statuses(project), journal.exists()) == (["complete", "complete"], False)


def test_two_runs_at_once_can_be_watched_and_both_land(project, provider):
    write_spec(project)
    stall = Stall(provider, after=5)
    runs = [project.start("run", "spec.yaml", "--fresh") for _ in range(2)]
    stall.wait(6)
    assert statuses(project) == ["running", "running"]
    assert project.json("sql", "select count(*) n from trials where status = 'ok'") == [{"n": 5}]
    said = project.cli("report")
    assert "running" in said.output
    stall.lift()
    assert [ended(run)[0] for run in runs] == [0, 0]
    with duckdb.connect(FILE) as db:
        landed = db.sql("select count(*) from scores where status = 'ok' group by run_id")
        assert landed.fetchall() == [(12,), (12,)]


def test_a_full_disk_stops_the_spending_and_keeps_what_fitted(project, provider):
    write_spec(project, 60)
    spec = project.folder / "spec.yaml"
    spec.write_text(spec.read_text().replace("Say ", "Say " * 2000))
    provider.answer = lambda r: r.prompt[-10:]
    code, _, err = ended(project.start("run", "spec.yaml", preexec_fn=small_disk))
    assert (code, "cannot write results" in err, "Make room" in err) == (3, True, True)
    stored = one(project, "select count(*) from calls")
    assert 0 < stored < len(provider.requests) <= stored + 3
    assert one(project, "select count(*) from trials where status = 'ok'") == stored

    before = len(provider.requests)
    code, _, err = ended(project.start("run", "spec.yaml", "--resume", preexec_fn=small_disk))
    assert code in (2, 3), err
    project.run("--resume")
    assert len(provider.requests) <= before + 60 - stored + 3


def test_no_room_to_import_or_to_copy_the_file_loses_nothing(project, provider):
    write_spec(project)
    project.run("--limit", 2)
    code, _, err = ended(project.start("run", "spec.yaml", preexec_fn=small_disk))
    assert (code, "A later command imports them" in err) == (0, True)
    assert one(project, "select count(*) from scores") == 14
    with shell(read_only=False) as holder:
        ask(holder, "select 1")
        code, _, err = ended(project.start("run", "spec.yaml", "--fresh", preexec_fn=small_disk))
    assert (code, f"PID {holder.pid}" in err, len(provider.requests)) == (2, True, 12)
