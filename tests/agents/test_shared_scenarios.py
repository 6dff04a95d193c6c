"""`scenarios: shared`: an earlier run as the baseline, though the scenarios have moved on."""

import pytest

from tests.recordings import flat

QUESTIONS = [{"id": n, "question": f"Q{n}", "fact": f"Q{n}"} for n in range(10)]


def write(project, rows, name="spec.yaml", **run):
    agents = (
        {"base": {"run": {"id": "main", "agent": "echo", **run}}} if name == "spec.yaml" else {}
    )
    project.spec(
        name=name,
        agents=agents | {"echo": {"steps": [{"name": "out", "value": "{{ scenario.question }}"}]}},
        scenarios=rows,
        metrics={"correct": {"value": "{{ output == scenario.fact }}"}},
        gates=[{"metric": "correct", "no_regression": True}] if agents else [],
    )


def run_main(project, scenarios):
    write(project, scenarios, "main.yaml")
    project.run(spec="main.yaml")


def test_added_reworded_and_removed_scenarios_are_counted_and_not_compared(project):
    run_main(project, QUESTIONS)
    reworded, regraded = QUESTIONS[1] | {"question": "Other"}, QUESTIONS[2] | {"fact": "Other"}
    now = [{"id": "new", "question": "N", "fact": "N"}, reworded, regraded, *QUESTIONS[3:]]
    write(project, now)
    assert "add `scenarios: shared`" in flat(project.errors())
    write(project, now, scenarios="shared")
    for report in (project.run(), project.json("rescore", "spec.yaml"), project.run("--resume")):
        assert report["overlap"] == {"base": {"shared": 8, "added": 1, "changed": 1, "removed": 1}}
        assert [agent["trials"] for agent in report["agents"].values()] == [8, 10]
        (found,) = report["comparisons"]
        assert [found[key] for key in ("n", "lost", "mean", "diff")] == [8, 0, 7 / 8, 0]
    said = "is on 8 unchanged scenarios. Left out: 1 added, 1 changed and 1 removed."
    assert said in flat(project.cli("report").stdout)
    assert project.run("--stop-early")["comparisons"][0]["n"] == 8
    counts = project.run("--limit", 4)["overlap"]["base"]
    assert counts == {"shared": 2, "added": 1, "changed": 1, "removed": 1}
    assert project.run("--agent", "base", exit_code=1)["agents"]["base"]["trials"] == 8


@pytest.mark.parametrize("place", [0, 4])
def test_a_row_inserted_among_rows_without_ids_moves_no_baseline(project, place):
    rows = [{"question": row["question"], "fact": row["fact"]} for row in QUESTIONS]
    run_main(project, rows)
    rows.insert(place, {"question": "N", "fact": "N"})
    write(project, rows, scenarios="shared")
    report = project.run()
    assert report["overlap"]["base"] == {"shared": 10, "added": 1, "changed": 0, "removed": 0}
    assert report["agents"]["base"]["metrics"]["correct"]["mean"] == 1
