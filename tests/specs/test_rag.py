"""The RAG example, with a reader that repeats the pages that it is given."""

import re

from tests.provider import Raw
from tests.specs.shipped import Shipped, means


def answer(request):
    if "input" in request:
        letters = [request["input"][0].count(letter) for letter in "etaoinshr"]
        return Raw(200, {"data": [{"embedding": letters}]})
    if request.schema:
        return {"reasoning": "All of it is there.", "score": 1}
    return " ".join(re.findall(r"^- (.*)", request.prompt, re.MULTILINE))


def test_more_pages_recall_more_and_the_judge_sees_those_that_were_retrieved(project, provider):
    provider.answer = answer
    shipped = Shipped(project, "examples/rag/rag")
    report = shipped.run("--model", "grader=openai/grader", "--model", "embedder=openai/embedder")
    one, three = means(report, "one_page"), means(report, "three_pages")
    assert 0.5 < one["recall"] < three["recall"] <= 1
    assert 0 < one["similar"] < 1 == one["faithful"]
    planned = project.json(
        "plan", shipped.path, "--model", "embedder=openai/text-embedding-3-small"
    )
    assert [judge["cost_usd"] > 0 for judge in planned["judges"]] == [True, True]
    graded = [r.prompt for r in provider.requests if r.schema and "vehicles check in" in r.prompt]
    assert [prompt.count("Foot passengers must") for prompt in graded] == [2, 2]
