"""The short shipped patterns, and that they are specs alone."""

import json
import re
from collections import Counter

import pytest

from evalspec.metrics.maths import math_match
from tests.specs.shipped import ROOT, Shipped, codes, means

FIRST = json.loads((ROOT / "specs/data/problems.jsonl").read_text().splitlines()[0])
ONCE = ["--limit", "1", "--repeats", "1"]


def solution(answer):
    return {"reasoning": "By counting.", "answer": answer}


def test_debaters_read_the_last_round_and_make_as_many_calls_as_the_voters(project, provider):
    def answer(request):
        persuaded = re.search(r"You are solver [12]\.", request.prompt)
        return solution(FIRST["answer"] if persuaded else 0)

    provider.answer = answer
    report = Shipped(project, "debate_vs_voting").run(*ONCE)
    calls = project.sql("select agent from calls join trials using (trial_id)")
    assert Counter(row["agent"] for row in calls) == {"voting": 9, "debate": 9, "one_call": 1}
    correct = {agent: means(report, agent)["correct"] for agent in report["agents"]}
    assert correct == {"voting": 0, "debate": 1, "one_call": 0}
    heard = Counter(tuple(re.findall(r"answered (\d+)", r.prompt)) for r in provider.requests)
    right = str(FIRST["answer"])
    assert heard == {(): 13, ("0", "0", "0"): 3, (right, right, "0"): 3}


@pytest.mark.parametrize(("can_approve", "rounds"), [(True, 2), (False, 3)])
def test_reflection_revises_until_approved_or_says_that_it_never_was(
    project, provider, can_approve, rounds
):
    def answer(request):
        if request.schema == "review":
            approved = can_approve and f"answered {FIRST['answer']}" in request.prompt
            return {"critique": "Count again.", "approved": approved}
        return solution(FIRST["answer"] if "Count again." in request.prompt else 0)

    provider.answer = answer
    report = Shipped(project, "reflection").run(*ONCE)
    assert (means(report, "one_call")["correct"], means(report, "reflection")["correct"]) == (0, 1)
    assert len(provider.requests) == 1 + 2 * rounds
    assert project.sql("select round, converged from steps where converged is not null") == [
        {"round": rounds, "converged": can_approve}
    ]
    assert ("unconverged" in dict(codes(report))) != can_approve


def answers(name, question):
    rows = map(json.loads, (ROOT / f"specs/data/{name}.jsonl").read_text().splitlines())
    return {row[question]: row["answer"] for row in rows}


def test_multiple_choice_scores_the_letters_of_the_order_that_was_shown(project, provider):
    known = answers("science", "question")

    def answer(request):
        question, *options = request.prompt.rpartition("\n\n")[2].splitlines()[:5]
        if "\n\n" not in request.prompt:
            return "Answer: A"
        return f"Answer: **{next(o[0] for o in options if o[3:] == known[question])}**"

    provider.answer = answer
    report = Shipped(project, "multiple_choice").run()
    assert means(report, "few_shot")["correct"] == 1
    assert 0.1 < means(report, "zero_shot")["correct"] < 0.4
    assert {r.prompt.count("Answer: ") for r in provider.requests} == {0, 3}


def test_maths_takes_a_boxed_answer_in_another_form(project, provider):
    known = answers("maths", "problem")

    def answer(request):
        right = known[request.prompt.partition("\n")[0]].replace("frac", "dfrac").replace(" ", "")
        return rf"So $\boxed{{{right}}}$." if "step by step" in request.prompt else r"\boxed{2}"

    provider.answer = answer
    report = Shipped(project, "maths").run()
    assert [means(report, agent)["correct"] for agent in ("at_once", "step_by_step")] == [0, 1]


def test_no_maths_problem_is_passed_by_copying_an_expression_from_it():
    copied = [
        problem
        for problem, answer in answers("maths", "problem").items()
        if any(math_match(part, answer).value for part in problem.split("$")[1::2])
    ]
    assert copied == []


@pytest.mark.parametrize(
    "name", ["council", "codebase", "debate_vs_voting", "reflection", "multiple_choice", "maths"]
)
def test_a_shipped_spec_is_valid_without_a_key_or_a_warning(project, name):
    findings = project.json("validate", ROOT / f"specs/{name}.yaml")["findings"]
    assert [found["message"] for found in findings if found["severity"] == "warning"] == []


def test_the_engine_names_no_architecture():
    words = re.compile(r"council|debat|synthesi[sz]er|specialist|supervisor", re.IGNORECASE)
    kinds = (".py", ".yaml", ".js", ".html", ".j2", ".sql")
    files = [path for path in (ROOT / "evalspec").rglob("*") if path.suffix in kinds]
    assert len(files) > 50
    assert [path.name for path in files if words.search(path.read_text())] == []
