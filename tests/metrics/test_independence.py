"""A finished trial's score depends on its own scenario alone, and comes as soon as that ends."""

import json
import threading

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SPEC = """
prompts: {grade: "Grade {{ output }} for {{ scenario.id }}"}
agents:
  old: {recorded: old.jsonl, map: &map {output: "{{ reply.said }}", error: "{{ reply.error }}"}}
  new: {recorded: new.jsonl, map: *map}
metrics:
  exact: {use: exact_match, with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}}
  untyped: {value: "{{ output }}"}
  changed: {value: "{{ output != baseline.output }}"}
  sometimes: {value: "{{ output | string | length }}", when: "{{ scenario.answer == 'yes' }}"}
  judged: {judge: {prompt: grade}}
"""
SAID = st.sampled_from([True, False, 0, 1, 7, "yes", "no", None])
TRIALS = st.lists(
    st.fixed_dictionaries({"said": SAID, "error": st.booleans()}), min_size=1, max_size=2
)
SCENARIO = st.fixed_dictionaries(
    {"answer": st.sampled_from(["yes", "no"]), "old": TRIALS, "new": TRIALS}
)


def finished_scores(project, scenarios):
    for agent in ("old", "new"):
        rows = [{"id": key, **trial} for key, s in scenarios.items() for trial in s[agent]]
        project.write(f"{agent}.jsonl", "\n".join(map(json.dumps, rows)))
    project.spec(
        SPEC, scenarios=[{"id": key, "answer": s["answer"]} for key, s in scenarios.items()]
    )
    run = json.loads(project.cli("run", "spec.yaml", "--format", "json").stdout)["run_id"]
    return project.sql(
        "select s.agent, s.repeat, metric, s.status, value from scores s "
        f"join trials t using (trial_id) where t.run_id = '{run}' "
        "and t.scenario_id = 'own' and t.status = 'ok' order by all"
    )


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(SCENARIO, st.lists(SCENARIO, min_size=1, max_size=3), st.integers(0, 3))
def test_other_scenarios_do_not_change_a_score(project, provider, own, others, place):
    provider.answer = lambda request: {"score": len(request.prompt) % 2}
    own["new"][0]["error"] = False
    among = [(f"other {n}", other) for n, other in enumerate(others)]
    among.insert(place, ("own", own))
    alone = finished_scores(project, {"own": own})
    assert len(alone) >= 5
    assert finished_scores(project, dict(among)) == alone


def test_a_scenario_is_judged_while_others_still_run(project, provider):
    judged = threading.Event()

    def answer(request):
        if request.schema:
            judged.set()
            return {"score": 1}
        return "in time" if request.prompt == "1" or judged.wait(60) else "too late"

    provider.answer = answer
    project.spec(
        prompts={"ask": "{{ scenario.id }}", "grade": "Grade {{ output }}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{"id": 1}, {"id": 2}],
        metrics={"judged": {"judge": {"prompt": "grade"}}},
    )
    project.run()
    assert project.sql("select distinct output from trials") == [{"output": "in time"}]


def test_a_slow_metric_still_scores_every_trial_once(project):
    project.write(
        "own.py",
        """
        import time, evalspec

        @evalspec.metric
        def slow(text) -> bool:
            time.sleep(0.25 * (text == "0"))
            return int(text) % 2 == 0
        """,
    )
    project.spec(
        plugins="own.py",
        prompts={"ask": "{{ scenario.id }}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{"id": number} for number in range(40)],
        metrics={"slow": {"use": "slow", "with": {"text": "{{ output }}"}}},
    )
    project.run()
    assert project.sql("select count(*) as n, sum(value) as even from scores") == [
        {"n": 40, "even": 20}
    ]
