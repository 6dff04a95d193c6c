"""What a release stored opens whole, reports the same, and is not paid for again.

Each archive here was written by a release, through `make.py`. It holds a store with every agent
kind, tool loops, an MCP server, repairs, retries, a judge and a rescoring, and one run that still
waits in its journal.
"""

import json
import shutil
import tarfile

import pytest

from tests.release.make import HERE, answer
from tests.store.test_formats import holds


@pytest.fixture(params=sorted(HERE.glob("*.tar.gz")), ids=lambda path: path.name)
def released(request, project, provider, monkeypatch):
    """What the release itself read from the store that is now the project's."""
    shutil.copytree(HERE / "project", project.folder, dirs_exist_ok=True)
    with tarfile.open(request.param) as archive:
        archive.extractall(project.folder, filter="data")
    sums = project.folder / "sums.csv"
    sums.write_text(sums.read_text().replace(",70,", ",71,"))  # as for the rescoring
    provider.answer = answer
    monkeypatch.setenv("SERVICE", provider.url)
    return json.loads((project.folder / "read.json").read_text())


def in_order(rows, columns):
    kept = [{column: row[column] for column in columns} for row in rows]
    return sorted(kept, key=lambda row: json.dumps(row, sort_keys=True))


def test_every_row_and_column_is_still_there(project, released):
    for table, rows in released["rows"].items():
        columns = list(rows[0]) if rows else []
        now = project.json("sql", f"from {table}")
        assert in_order(now, columns) == in_order(rows, columns), table


def test_the_json_report_keeps_every_field(project, released):
    for name, report in released["reports"].items():
        now = project.json("report", name)
        for field, value in report.items():
            assert holds(now[field], value), (name, field)


@pytest.mark.parametrize("spec", ["spec.yaml", "waiting.yaml"])
def test_running_its_spec_again_pays_for_no_call(project, released, spec):
    then = released["reports"]["release" if spec == "spec.yaml" else "waiting"]
    for _ in range(2):
        now = project.run(spec=spec)
        assert now["calls"] == now["reused_calls"] == then["calls"]
    tools = project.sql(
        f"select reused from tool_calls where run_id = '{now['run_id']}' and tool = 'add' "
        "and trial_id not in (select trial_id from trials where agent = 'served_loop')"
    )
    assert all(row["reused"] for row in tools)


def test_rescoring_finds_the_judges_verdicts(project, released):
    then, now = released["reports"]["release"], project.json("rescore", "spec.yaml")
    for agent, result in then["agents"].items():
        assert holds(now["agents"][agent]["metrics"], result["metrics"]), agent


def test_its_run_can_be_resumed(project, released):
    then, now = released["reports"]["waiting"], project.run("--resume", spec="waiting.yaml")
    assert now["calls"] == now["reused_calls"] == then["calls"]
    assert holds(now["agents"], then["agents"])


def test_each_kind_of_trial_can_be_shown(project, released):
    last = {trial["agent"]: trial for trial in released["rows"]["trials"]}
    for trial in last.values():
        shown = project.cli("show", trial["trial_id"])
        assert shown.exit_code == 0, shown.output
        assert trial["agent"] in shown.stdout


def test_a_trial_shows_the_judge_calls_behind_its_score(project, released):
    judged = project.sql("from scores where metric = 'judged' and status = 'ok' limit 3")
    assert judged
    for score in judged:
        shown = project.json("show", score["trial_id"])
        assert len(shown["judging"]) == len(score["detail"]["samples"])
