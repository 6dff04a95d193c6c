"""One answer too often is a finding only where the eval, and not the model, supplies it."""

import json

from tests.audit.conftest import LETTERS, SIZE, letter, matching, warned

EXACT = {"correct": matching("exact_match")}


def leaning(n, agent):
    return "A" if n % 3 != (agent == "new") else LETTERS[n]


def test_a_model_may_lean_to_one_answer(recorded):
    assert "same-output" not in [found["code"] for found in recorded(leaning, EXACT, LETTERS)]


def test_an_unbroken_run_of_one_answer(recorded):
    def output(n, agent):
        return "A" if agent == "new" and n >= 14 else letter(n, agent)

    (found,) = warned(recorded(output, EXACT, LETTERS))
    assert "to 29 there is no other answer" in found["message"]


def test_the_default_of_a_map(project):
    rows = ({"id": n, "choice": None if n % 3 else LETTERS[n]} for n in range(SIZE))
    project.write("old.jsonl", "\n".join(map(json.dumps, rows)))
    project.spec(
        agents={"old": {"recorded": "old.jsonl", "map": {"output": "{{ reply.choice or 'A' }}"}}},
        scenarios=[{"id": n, "answer": answer} for n, answer in enumerate(LETTERS)],
        metrics=EXACT,
    )
    (found,) = warned(project.run()["findings"])
    assert "`map.output` gives for a reply without an answer" in found["message"]


def test_a_prompt_that_names_one_answer(project, provider):
    sides = ["north", "east", "south", "west"]
    answers = [sides["ABCD".index(answer)] for answer in LETTERS]
    provider.answer = lambda r: "north" if (n := int(r.prompt.split()[1])) % 3 else answers[n]

    def codes(hint):
        project.spec(
            prompts={"ask": "Gate {{ scenario.n }} opens where? " + hint},
            agents={"one": {"prompt": "ask"}},
            scenarios=[{"n": n, "answer": answer} for n, answer in enumerate(answers)],
            metrics=EXACT,
        )
        return [found["code"] for found in warned(project.run()["findings"])]

    assert codes("For example: north") == ["same-output"]
    assert codes("Say north, east, south or west.") == []
