"""Judges that need no prompt."""

import pytest

from evalspec.spec.judges import RUBRICS, rubric_text
from tests.metrics.test_judge import FENCED, judged, scores

SCENARIO = {"q": "Who?", "gold": "Ada", "notes": ["Ada did it"], "rules": '["Is short", "Is kind"]'}
WITH = {
    "correctness": {"expected": "{{ scenario.gold }}", "question": "{{ scenario.q }}"},
    "faithfulness": {"context": "{{ scenario.notes }}"},
    "relevance": {"question": "{{ scenario.q }}"},
}


def set_up(project, judge, reply=None, prompts=(), scenario=(), **metric):
    project.provider.answer = lambda r: reply or {"score": 1} if r.schema else "It was Ada."
    project.spec(
        prompts={"ask": "{{ scenario.q }}", **dict(prompts)},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[SCENARIO | dict(scenario)],
        metrics={"good": {"judge": judge, **metric}},
    )


@pytest.mark.parametrize("name", WITH)
def test_a_rubric_fences_the_output_and_a_copy_of_it_asks_the_same(project, name):
    set_up(project, {"rubric": name, "with": WITH[name]})
    assert project.run()["agents"]["solo"]["metrics"]["good"]["mean"] == 1
    (request,) = judged(project)
    assert [text for _, text in FENCED.findall(request.prompt)] == ["It was Ada."]
    assert {"correctness": "\nAda\n", "faithfulness": "Ada did it"}.get(
        name, "Who?"
    ) in request.prompt
    copy = project.cli("rubric", name).stdout
    set_up(project, {"prompt": "mine", "with": WITH[name]}, prompts={"mine": copy})
    project.run()
    assert (copy, len(judged(project))) == (rubric_text(name), 1)


def test_whatever_comes_from_the_trial_is_fenced(project):
    given = {"context": "{{ output | upper }}", "actual": "{{ output[:6] }}"}
    set_up(project, {"rubric": "faithfulness", "with": given})
    project.run()
    fenced = [text for _, text in FENCED.findall(judged(project)[0].prompt)]
    assert fenced == ["IT WAS ADA.", "It was"]


def test_a_checklist_scores_the_share_that_is_met(project):
    reply = {"1": {"reasoning": "Three words.", "met": True}, "2": {"met": False}, "score": 1}
    set_up(project, {"rubric": "checklist", "with": {"criteria": "{{ scenario.rules }}"}}, reply)
    project.run()
    (score,) = scores(project)
    (sample,) = score["detail"]["samples"]
    assert (score["value"], sample["reasoning"]) == (0.5, "Not met: Is kind")
    assert "1. Is short\n2. Is kind" in judged(project)[0].prompt


@pytest.mark.parametrize(
    ("judge", "scenario", "why"),
    [
        ({"rubric": "checklist", "with": {"criteria": ["a", "b"]}}, {}, "no usable score"),
        ({"rubric": "checklist", "with": {"criteria": "{{ scenario.q }}"}}, {}, "must be a list"),
        ({"rubric": "correctness", "with": WITH["correctness"]}, {"gold": ""}, "is missing"),
    ],
)
def test_a_skipped_criterion_or_a_blank_argument_is_no_score(project, judge, scenario, why):
    set_up(project, judge, {"1": {"met": True}}, scenario=scenario)
    assert why in project.run(exit_code=3)["unscored"][0]["reason"]


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ({"rubric": "corectness"}, "correctness"),
        ({"rubric": "correctness"}, "correctness needs `expected`"),
        ({"rubric": "correctness", "with": {"expectd": "x"}}, 'Did you mean "expected"?'),
        ({"rubric": "correctness", "with": {"expected": "scenario.gold"}}, "is plain text"),
        ({"rubric": "correctness", "with": {"expected": "{{ scenario.gld }}"}}, '"gold"'),
        ({"rubric": "checklist", "with": {"criteria": []}}, "must be a list"),
        ({"rubric": "relevance", "prompt": "ask"}, "prompt"),
    ],
)
def test_mistakes_are_found_before_any_call(project, judge, message):
    set_up(project, judge)
    assert message in project.errors()


def test_the_rubrics_are_listed(project):
    assert all(name in project.cli("rubric").stdout for name in RUBRICS)
