import pytest

from tests.recordings import FAILS, SCORE, record

STEADY = [1, 1, 1, 0] * 20


def outcomes(report):
    return {(g["agent"], g["metric"]): (g["passed"], g["reason"]) for g in report["gates"]}


@pytest.mark.parametrize(
    ("scores", "exit_code", "reason"),
    [
        (STEADY, 0, "the loss is 0.0345 at most"),
        (STEADY[:10], 1, "10 pairs cannot rule out a loss of 0.278; add scenarios"),
        ([0] * 20 + STEADY[20:], 1, "it is worse than main, by"),
        ([0] * 6 + STEADY[6:40], 1, "the loss seen is 0.125"),
        ([None, *STEADY[1:]], 3, "1 of new's 80 scores are missing through errors"),
        ([{"score": None}] * 80, 1, "new has no scores"),
    ],
    ids=["equal", "too few", "regression", "likely regression", "an error", "no scores"],
)
def test_not_worse_by_passes_only_on_evidence_against_an_earlier_run(
    project, scores, exit_code, reason
):
    record(project, {"new": STEADY}, file="main.yaml")
    project.run(spec="main.yaml")
    agents = {"main": {"run": {"id": "main", "agent": "new"}}}
    gates = [{"metric": "score", "not_worse_by": 0.05}]
    record(project, {"new": scores}, agents=agents, gates=gates)
    (gate,) = project.run(exit_code=exit_code)["gates"]
    assert gate["passed"] == (exit_code == 0)
    assert reason in gate["reason"]


def test_a_loss_is_whichever_way_the_metric_says(project):
    metrics = {"lower": SCORE | {"better": "lower"}}
    gates = [{"metric": name, "not_worse_by": 0.1} for name in ("score", *metrics)]
    scores = {"base": [0.5] * 20, "up": [0.9] * 20, "down": [0.1] * 20}
    record(project, scores, metrics=metrics, gates=gates)
    found = outcomes(project.run(exit_code=1))
    assert {key for key, (passed, _) in found.items() if passed} == {
        ("up", "score"),
        ("down", "lower"),
    }


def test_min_and_max_test_the_mean_and_include_the_limit(project):
    gates = [{"metric": "score", "min": 0.2, "max": 0.2}, {"metric": "score", "min": 0.21}]
    record(project, {"a": [0.1, 0.2, 0.3]}, gates=[*gates, {"metric": "score", "max": 0.19}])
    assert [gate["passed"] for gate in project.run(exit_code=1)["gates"]] == [
        True,
        True,
        False,
        False,
    ]
    assert project.cli("report").exit_code == 1


def test_failures_cannot_slip_past_a_gate_unless_the_spec_says_so(project):
    unranged = {"value": "{{ output.score }}"}
    metrics = {"unranged": unranged, "skipping": unranged | {"on_failure": "skip"}}
    gates = [{"metric": name, "min": 0.9} for name in ("score", *metrics)]
    record(project, {"a": [1, 1, FAILS]}, metrics=metrics, gates=gates)
    assert list(outcomes(project.run(exit_code=1)).values()) == [
        (False, "the mean is 0.666667"),
        (False, "a has 1 failed trial with no score; set `on_failure`"),
        (True, "the mean is 1"),
    ]


def test_a_gate_covers_the_agents_that_its_metric_does_and_needs_its_baseline(project):
    gates = [{"metric": "own", "min": 0.5}, {"metric": "score", "agent": "b", "not_worse_by": 1}]
    metrics = {"own": SCORE | {"agents": ["b"]}}
    record(project, dict.fromkeys("abc", [1] * 5), metrics=metrics, gates=gates)
    assert list(outcomes(project.run())) == [("b", "own"), ("b", "score")]
    alone = outcomes(project.run("--agent", "b", exit_code=1))
    assert alone["b", "score"] == (False, "this run has no baseline for b but itself")


def test_a_gate_on_spending_fails_where_some_is_unknown(project):
    project.write("spending.py", "def ask(used): return {'used': used}")
    agent = {
        "python": "spending:ask",
        "request": {"used": "{{ scenario.used }}"},
        "map": {"tokens": "{{ reply.used }}"},
    }
    metrics = {
        "template": {"value": "{{ trial.tokens }}"},
        "query": {"sql": "select trial_id, tokens as value from trials"},
        "other": {"value": "{{ output.used }}"},
    }
    project.spec(
        agents={"a": agent},
        scenarios=[{"used": 15}, {"used": None}],
        metrics=metrics,
        gates=[{"metric": name, "max": 100} for name in metrics],
    )
    assert list(outcomes(project.run(exit_code=1)).values()) == [
        (False, "1 of a's 2 trials have unknown tokens"),
        (False, "1 of a's 2 trials have unknown tokens"),
        (True, "the mean is 15, with 1 of 2 trials not applicable"),
    ]
