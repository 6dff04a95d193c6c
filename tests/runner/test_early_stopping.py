"""Runs that stop at a verdict, against a provider whose agents are right at set rates."""

import time
from random import Random

import pytest

from evalspec.stats.betting import ConfidenceSequence
from tests.provider import Raw
from tests.recordings import SCORE, flat, record

RATES = {"weak": 0.25, "strong": 0.9, "fair": 0.7}


def is_right(agent, number):
    return Random(f"{agent}{number}").random() < RATES[agent]


def answer(request):
    agent, number = request.prompt.split()
    return "yes" if is_right(agent, number) else "no"


def write_spec(project, agents=("weak", "strong"), compare=None, **sections):
    project.provider.answer = answer
    correct = {"value": "{{ output == 'yes' }}"}
    project.spec(
        prompts={name: name + " {{ scenario.id }}" for name in agents}
        | sections.pop("prompts", {}),
        agents={name: {"prompt": name} for name in agents},
        scenarios=[{"id": n, "document": n // 3} for n in range(300)],
        metrics=sections.pop(
            "metrics", {"correct": correct, "size": {"value": "{{ output | length }}"}}
        ),
        compare={"stop_early": True} | (compare or {}),
        **sections,
    )


def scenarios_of(project, report):
    rows = project.sql(f"select scenario_id from trials where run_id = '{report['run_id']}'")
    return {row["scenario_id"] for row in rows}


def verdict_of(report):
    return [report["comparisons"][0][key] for key in ("verdict", "n", "diff", "low", "high")]


def test_a_clear_gap_stops_the_run_and_a_rerun_is_free(project, provider):
    write_spec(project)
    first = project.run()
    ran, (primary, other) = scenarios_of(project, first), first["comparisons"]
    assert (first["status"], first["stopped_early"]) == (
        "complete",
        {"scenarios": len(ran), "of": 300},
    )
    assert len(provider.requests) == 2 * len(ran) <= 60
    assert max(map(int, ran)) > 200
    assert [agent["errors"] for agent in first["agents"].values()] == [0, 0]
    gaps = [is_right("strong", n) - is_right("weak", n) for n in ran]
    assert (primary["low"], primary["high"]) == ConfidenceSequence(1, gaps).interval()
    assert (primary["verdict"], primary["exploratory"], other["exploratory"]) == (
        "better",
        False,
        True,
    )
    assert {found[key] for found in (primary, other) for key in ("p", "sign_p")} == {None}
    assert project.sql("select planned from runs") == [{"planned": 2 * len(ran)}]
    said = flat(project.cli("report").stdout)
    assert f"It stopped early, after {len(ran)} of 300 scenarios" in said and "p =" not in said
    assert (first["partial"], "first in the file" in said) == (None, False)

    again = project.run("--concurrency", 1)
    assert again["calls"] == again["reused_calls"] == 2 * len(ran)
    assert verdict_of(again) == verdict_of(first)


def test_progress_shows_the_difference_so_far(project):
    write_spec(project)
    shown = project.cli("run", "spec.yaml").stderr
    assert f"/600 trials, strong {project.json('report')['comparisons'][0]['diff']:+.3f}," in shown


def test_wrong_answers_that_arrive_sooner_change_nothing(project, provider):
    write_spec(project)
    steady = project.run()
    provider.answer = lambda request: (
        time.sleep(0.03 * (answer(request) == "yes")) or answer(request)
    )
    uneven = project.run("--fresh")
    assert scenarios_of(project, uneven) == scenarios_of(project, steady)


def test_rescoring_keeps_the_interval_though_the_spec_never_asked_for_it(project):
    write_spec(project, compare={"stop_early": False})
    first = project.run("--stop-early")
    again = project.json("rescore", "spec.yaml")
    assert (verdict_of(again), again["stopped_early"]) == (
        verdict_of(first),
        first["stopped_early"],
    )
    assert again["status"] == "complete"


def test_it_waits_for_every_agent_and_takes_whole_clusters_with_their_repeats(project):
    write_spec(project, [*RATES], {"cluster": "document"}, repeats=2)
    report = project.run()
    ran, (strong, fair, *_) = scenarios_of(project, report), report["comparisons"]
    assert (strong["verdict"], fair["verdict"]) == ("better", "better")
    assert len(ran) == 3 * len({int(n) // 3 for n in ran}) == 3 * fair["n"] < 150
    assert report["calls"] == 6 * len(ran)


def test_a_judge_can_be_the_primary_and_is_paid_for_no_more(project, provider):
    judged = {"good": {"judge": {"prompt": "grade"}}}
    write_spec(project, prompts={"grade": "Grade {{ output }}"}, metrics=judged)
    provider.answer = lambda request: (
        {"reasoning": "", "score": int("yes" in request.prompt)}
        if request.schema
        else answer(request)
    )
    report = project.run()
    assert report["comparisons"][0]["verdict"] == "better"
    assert report["spending"]["judge"]["calls"] == 2 * report["stopped_early"]["scenarios"] <= 60


def test_a_budget_leaves_a_partial_result_and_resuming_ends_where_one_run_would(project, provider):
    write_spec(project, limits={"tokens": 15 * 12})
    cut = project.run("--concurrency", 1, exit_code=3)
    assert (cut["stopped_early"], cut["cut_short"]["of"]) == (None, 300)
    write_spec(project)
    resumed = project.run("--resume")
    assert len(provider.requests) == 2 * resumed["stopped_early"]["scenarios"]
    assert verdict_of(resumed) == verdict_of(project.run("--fresh"))
    whole = project.run("--resume", "--no-stop-early", "--limit", 40)
    assert (whole["stopped_early"], whole["comparisons"][0]["n"]) == (None, 40)


def test_scenarios_that_overtook_one_cut_short_are_not_counted(project, provider):
    write_spec(project)
    project.run()
    third = project.sql("select scenario_id from trials where trial_id like '%-5'")[0][
        "scenario_id"
    ]

    def slow_to_refuse(request):
        if request.prompt != f"weak {third}":
            return answer(request)
        time.sleep(0.5)
        return Raw(401, {"error": {"message": "Incorrect API key"}})

    provider.answer = slow_to_refuse
    cut = project.run("--fresh", exit_code=3)
    assert cut["cut_short"]["scenarios"] > 2 == cut["comparisons"][0]["n"]


def test_it_runs_until_a_gate_is_decided_and_can_stop_at_equivalent(project):
    scores, metric = dict.fromkeys("ab", [0, 1] * 150), SCORE | {"margin": 0.2}
    record(project, scores, metric, compare={"stop_early": True})
    loose = project.run()
    gates = [{"metric": "score", "not_worse_by": 0.05, "no_regression": True}]
    record(project, scores, metric, compare={"stop_early": True}, gates=gates)
    strict = project.run()
    assert loose["comparisons"][0]["verdict"] == "equivalent"
    assert 2 * loose["stopped_early"]["scenarios"] < strict["stopped_early"]["scenarios"]
    assert [gate["passed"] for gate in strict["gates"]] == [True, True]


def test_with_no_verdict_every_scenario_runs_and_the_interval_is_still_the_sequence(project):
    record(project, {"a": [0, 1] * 10, "b": [1, 0] * 10}, compare={"stop_early": True})
    report = project.run()
    (found,) = report["comparisons"]
    assert (report["stopped_early"], found["verdict"], found["p"]) == (None, "inconclusive", None)
    assert (found["low"], found["high"]) == ConfidenceSequence(1, [1, -1] * 10).interval()


def test_a_baseline_by_name_skips_runs_that_stopped_early(project):
    record(project, {"a": [0] * 60, "b": [1] * 60}, file="main.yaml")
    project.run("--stop-early", spec="main.yaml")
    record(project, {"new": [1] * 60}, agents={"old": {"run": {"id": "main", "agent": "a"}}})
    assert "stopped early" in project.errors()
    project.run(spec="main.yaml")
    project.run("--stop-early", spec="main.yaml")
    assert project.run()["comparisons"][0]["n"] == 60
    stopped = project.run("--stop-early")
    assert stopped["agents"]["old"]["trials"] == stopped["stopped_early"]["scenarios"] < 30


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": {"value": "{{ output.score }}"}}, "Give it a `range`"),
        ({"metric": {"sql": "select trial_id, 1 as value from trials", "range": [0, 1]}}, "is SQL"),
        ({"metric": SCORE | {"agents": ["b"]}}, "no agent is compared with a baseline"),
        ({"gates": [{"metric": "score", "min": 0.5}]}, "Keep only `no_regression`"),
        (
            {"metrics": {"m": dict(SCORE)}, "gates": [{"metric": "m", "no_regression": True}]},
            'the gate on "m"',
        ),
    ],
)
def test_what_cannot_stop_early_is_refused_before_the_run(project, settings, message):
    record(project, {"a": [0], "b": [1]}, compare={"stop_early": True}, **settings)
    assert message in flat(project.errors())
