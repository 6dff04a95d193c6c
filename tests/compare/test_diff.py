import pytest

from tests.recordings import SCORE, flat, record


def test_diff_pairs_two_runs_by_scenario_and_lists_what_moved_most(project):
    record(project, {"old_name": [1] * 20 + [0] * 5})
    before = project.run()["run_id"]
    record(project, {"new_name": [0.5] * 9 + [0] + [1] * 10})
    after = project.run()["run_id"]

    found = project.json("diff", before, "latest", "--limit", 2)
    (change,) = found["changes"]
    assert (found["before"], found["after"]) == (before, after)
    assert [change[key] for key in ("before", "after", "moved")] == pytest.approx([1, 0.725, 10])
    assert [row["scenario_id"] for row in change["most_moved"]] == ["9", "0"]
    said = flat(project.cli("diff", before, after).stdout)
    assert said.startswith("What was changed data: 5 scenarios removed")
    assert "new_name got worse on score: 0.725 against 1.000" in said
    assert "Left out: 5 scenarios that only one run has." in said


def test_diff_says_what_else_changed_and_refuses_what_it_cannot_compare(project):
    record(project, {"a": [1, 0], "b": [1, 1]}, fields={"q": "xy"}, file="one.yaml")
    record(project, {"a": [1, 0]}, SCORE | {"when": True}, fields={"q": "xz"}, file="two.yaml")
    record(project, {"c": [1, 0]}, file="three.yaml")
    for name in ("one", "two", "three"):
        project.run(spec=f"{name}.yaml")
    said = flat(project.cli("diff", "one", "two").stdout)
    assert "score is defined differently in the two runs" in said
    assert "The data of 1 scenario changed" in said
    assert "in one run only: b." in said
    assert said.endswith("No score moved.")
    for other, complaint in [("one", "both are run"), ("three", "no scored agent in common")]:
        result = project.cli("diff", "one", other)
        assert (result.exit_code, complaint in result.stderr) == (2, True)
