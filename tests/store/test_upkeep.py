"""Tags, `history`, `delete`, `export` to a store, and `.env`."""

import json
import os
import re
import shlex
import shutil
import subprocess

import duckdb
import pytest

import evalspec
from evalspec.store.database import Store
from evalspec.store.schema import TABLES
from tests.store.killing import kill_before
from tests.store.test_texts import document
from tests.test_docs import ROOT, blocks

SPEC = """
prompts: {a: "{{ scenario.text }}", b: "Think. {{ scenario.text }}", grade: "Good? {{ output }}"}
agents: {a: {prompt: a}, b: {prompt: b}}
metrics:
  number: {value: "{{ output | int }}", range: [0, 99]}
  good: {judge: {prompt: grade}}
compare: {primary: number}
"""


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


@pytest.fixture
def spec(project, provider):
    """Each reply is another number."""
    verdict = {"reasoning": "Yes.", "score": 1}
    provider.answer = lambda request: verdict if request.schema else str(len(provider.requests))
    project.spec(SPEC, scenarios=[{"id": "x", "text": document(size=3000)}])


def contents(run_id, db=None):
    with Store(db).reader() as reader:
        query = "from {} where run_id = ? order by all"
        return {name: reader.execute(query.format(name), [run_id]).fetchall() for name in TABLES}


def plant(run_id, text, started_at="2020-01-01"):
    """The journal of a run that is still alive."""
    journal = Store().begin(run_id)
    row = {"run_id": run_id, "name": "x", "status": "running", "planned": 1}
    journal.append("runs", row | {"started_at": started_at})
    journal.append("scenarios", {"run_id": run_id, "data": text})
    return journal


def run_ids(project):
    return [run["run_id"] for run in project.json("runs")]


def test_the_manuals_commands_work(project, provider):
    provider.answer = lambda request: {"topic": "food"}
    shutil.copytree(ROOT / "specs/data", "specs/data")
    quickstart = (ROOT / "specs/quickstart.yaml").read_text()
    model = f"model: openai/x\n    api_base: {provider.url}"
    project.write("specs/quickstart.yaml", re.sub("model: local/.*", model, quickstart))
    page = blocks(ROOT / "docs/runs.md")
    project.write(".env", dict(page)["ini"])
    for line in "".join(text for kind, text in page if kind == "sh").splitlines():
        result = project.cli(*shlex.split(line, comments=True)[1:], input="y\n")
        assert result.exit_code == 0, result.output
    assert len(project.json("runs", "--db", "results/team.duckdb")) == 3


def test_history_has_each_runs_means_verdict_tags_and_commit(project, spec):
    first = project.run("--tag", "old", "--tag", "nightly")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Begin", "--allow-empty"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    second = evalspec.run("spec.yaml", fresh=True, tags=["nightly"]).to_dict()
    runs = project.json("history", "spec.yaml")
    assert [(run["git_commit"], run["tags"]) for run in runs] == [
        (commit, ["nightly"]),
        (None, ["old", "nightly"]),
    ]
    for run, report in zip(runs, (second, first), strict=True):
        assert all(run[key] == report[key] for key in ("run_id", "agents", "comparisons"))
    table = project.cli("history", "spec", "--tag", "old", "--format", "csv").stdout.splitlines()
    mean, verdict = first["agents"]["b"]["metrics"]["number"]["mean"], first["comparisons"][0]
    assert f",old nightly,complete,b,1,{mean},1.0,{verdict['verdict']}," in table[-1]
    assert len(table) == 3
    assert project.json("report", "nightly")["run_id"] == second["run_id"]
    assert 'Did you mean "spec"?' in project.cli("history", "spek").stderr
    assert 'Did you mean "good"?' in project.cli("history", "spec", "--metric", "god").stderr


def test_replies_that_a_later_run_reused_stay_free_when_their_run_is_deleted(
    project, provider, spec
):
    project.run()
    payer, holder = project.run("--fresh"), project.run()
    before, paid = contents(holder["run_id"]), len(provider.requests)
    assert project.cli("delete", payer["run_id"], "--yes").exit_code == 0
    assert not any(contents(payer["run_id"]).values())
    assert contents(holder["run_id"]) == before
    assert project.run()["agents"] == holder["agents"]
    assert len(provider.requests) == paid


def test_delete_asks_first_and_gives_the_space_back(project):
    plant("r1", document(size=3_000_000, seed=1) + document()).close()
    plant("r2", document(), started_at="2999-01-01").close()
    for answer in ("n\n", ""):
        assert project.cli("delete", "r1", input=answer).exit_code == 1
    assert project.cli("delete", "r1", "r7", "--yes").exit_code == 2
    assert project.cli("delete", "--yes").exit_code == 2
    assert run_ids(project) == ["r2", "r1"]
    size = Store().path.stat().st_size
    assert project.cli("delete", "--older-than", 30, input="y\n").exit_code == 0
    assert project.sql("select data from scenarios") == [{"data": document()}]
    assert Store().path.stat().st_size < size - 1_000_000


def test_delete_refuses_a_live_run_and_a_file_that_is_open(project):
    plant("r1", document()).close()
    live = plant("r2", document())
    assert "still running" in project.cli("delete", "r1", "r2", "--yes").stderr
    with duckdb.connect(Store().path, read_only=True):
        assert "has it open" in project.cli("delete", "r1", "--yes").stderr
    assert project.cli("delete", "--older-than", 0, "--yes").exit_code == 0
    live.close()
    assert project.sql("select run_id, data from scenarios") == [
        {"run_id": "r2", "data": document()}
    ]


@pytest.mark.parametrize(("line", "left"), [("db.commit()", 2), ("draft.replace", 1)])
def test_a_delete_that_is_killed_loses_nothing_else(project, line, left):
    plant("r1", document(seed=1) + document()).close()
    plant("r2", document()).close()
    kept = contents("r2")
    kill_before(line, "delete", "r1", "--yes")
    assert contents("r2") == kept
    assert (
        len(project.sql("from scenarios where data is not null")) == len(run_ids(project)) == left
    )


def test_an_export_is_a_store_of_that_run_alone(project, provider, spec):
    plant("r1", document(seed=1)).close()
    run_id = project.run()["run_id"]
    for _ in range(2):
        assert project.cli("export", run_id, "-o", "out/one.duckdb").exit_code == 0
    assert [path.name for path in project.folder.glob("out/*")] == ["one.duckdb"]
    assert contents(run_id, "out/one.duckdb") == contents(run_id)
    with duckdb.connect("out/one.duckdb", read_only=True) as db:
        assert db.execute("select distinct run_id from scenarios").fetchall() == [(run_id,)]
        assert db.execute("select sum(length(text)) from packed_chunks").fetchall() < [(20_000,)]
    again = project.run("--db", "out/one.duckdb")
    assert again["calls"] == again["reused_calls"] == 4
    assert "holds other data" in project.cli("export", run_id, "-o", "out/one.duckdb").stderr


def test_env_file_fills_in_what_is_not_set_and_its_secrets_reach_no_file(project, provider):
    used, unused = "tok-4f9a1c77e2b04d18", "tok-90be55d1a3c64f02"
    lines = [f'export MY_API_KEY="{used}"', f"OTHER_API_KEY={unused} # old", "NAME=from-file"]
    (project.folder / ".env").write_text("\r\n".join(lines), encoding="utf-8-sig")
    os.environ.update(NAME="real", OTHER_API_KEY="")
    provider.answer = lambda request: (project.folder / ".env").read_text()
    model = provider.model(model="openai/${NAME}", api_key="${MY_API_KEY}")
    project.spec(
        "prompts: {ask: Hi}\nagents: {a: {prompt: ask}}\nmetrics: {one: {value: '{{ 1 }}'}}",
        scenarios=[{"id": "x"}],
        models={"default": model},
    )
    evalspec.run("spec.yaml")
    assert (provider.requests[0]["model"], os.environ["MY_API_KEY"]) == ("real", used)
    stored = json.dumps([project.sql(f"from {table}") for table in TABLES], default=str)
    assert ("from-file" in stored, used in stored, unused in stored) == (True, False, False)


def test_an_env_file_that_is_not_utf_8_is_named_and_a_folder_of_that_name_is_ignored(project):
    (project.folder / ".env").write_text("A=1", encoding="utf-16")
    assert ".env: save it as UTF-8" in project.cli("runs").stderr
    (project.folder / ".env").unlink()
    (project.folder / ".env").mkdir()
    assert project.cli("runs").exit_code == 0
