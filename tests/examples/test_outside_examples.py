"""The specs under specs/examples run as they are shipped."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.provider import Raw, calling

EXAMPLES = Path(__file__).parents[2] / "specs" / "examples"


def test_the_pydantic_ai_agent_uses_its_tool_and_an_outage_is_no_score(
    project, provider, monkeypatch
):
    def answer(request):
        last, question = request["messages"][-1], request["messages"][1 % len(request["messages"])]
        if "tools" not in request:
            return "There are 140."
        if "kit" in question["content"]:
            return Raw(403, {"error": {"message": "no access"}})
        if last["role"] == "tool":
            return calling(("final_result", {"units": int(last["content"])}))
        return calling(("stock", {"part": "hinge" if "hinges" in last["content"] else "bolt"}))

    provider.answer = answer
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.delenv("MODEL", raising=False)
    report = project.run(spec=EXAMPLES / "pydantic_ai" / "stock.yaml", exit_code=3)

    clerk = report["agents"]["clerk"]
    assert (clerk["failed"], clerk["errors"], clerk["tokens"]) == (0, 1, 5 * 2 * 15)
    assert clerk["metrics"]["correct"]["mean"] == pytest.approx(2 / 5)
    assert report["agents"]["one_call"]["metrics"]["correct"]["mean"] == pytest.approx(1 / 6)


@pytest.fixture
def help_desk(monkeypatch):
    argv = [sys.executable, EXAMPLES / "help_desk" / "service.py", "0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as service:
        monkeypatch.setenv("HELP_DESK_URL", service.stdout.readline().strip())
        yield
        service.kill()


def test_a_simulated_customer_talks_to_the_service_over_several_turns(project, provider, help_desk):
    def customer(request):
        order, wish = re.search(r"number (\d+).*them to (\w+)", request.prompt, re.S).groups()
        if "rug" in request.prompt:
            return "I will not say."
        return ["Hello.", f"It is {order}.", f"Please {wish} it."][request.prompt.count("You: ")]

    provider.answer = customer
    flags = ["--model", "openai/scripted", "--api-base", provider.url]
    report = project.run(*flags, spec=EXAMPLES / "help_desk" / "help_desk.yaml")

    talk = report["agents"]["conversation"]
    assert talk["metrics"]["resolved"]["mean"] == pytest.approx(5 / 6)
    assert talk["metrics"]["turns"]["mean"] == pytest.approx((5 * 3 + 6) / 6)
    assert talk["tokens"] is None  # the customer's are not the service's
    assert report["spending"]["environment"]["tokens"] == 21 * 15
    assert [f["code"] for f in report["findings"] if f["code"] == "answer-leak"] == []
