"""Hosted providers through litellm, with each one's endpoint set to the loopback server."""

import os

import pytest

from evalspec.providers.catalogue import listing
from tests.provider import Raw

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def hosted(project, provider, monkeypatch):
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_AUTH_TOKEN")):
            monkeypatch.delenv(name)
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "GROQ"):
        monkeypatch.setenv(f"{name}_API_BASE", provider.url)

    def write(model, **agent):
        project.spec(
            prompts={"ask": "a"},
            schemas={"count": SCHEMA},
            agents={"solo": {"prompt": "ask", **agent}},
            scenarios=[{"id": 1}, {"id": 2}],
            models={"default": model},
        )

    return write


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("openai/gpt-4o-mini", "needs a key. Set OPENAI_API_KEY"),
        ("anthropic/claude-haiku-4-5", "needs a key. Set ANTHROPIC_API_KEY"),
        ("gemini/gemini-2.5-flash", "or GEMINI_API_KEY"),
        ("groq/llama-3.1-8b-instant", "needs a key. Set GROQ_API_KEY"),
        ("nobodys-model", "write it as PROVIDER/NAME"),
    ],
)
def test_a_model_that_cannot_work_says_why_and_sends_nothing(
    project, provider, hosted, model, advice
):
    hosted(model)
    result = project.cli("run", "spec.yaml")
    assert (result.exit_code, provider.requests) == (3, [])
    assert advice in " ".join(result.output.split())
    assert "tries" not in result.output
    assert result.stdout.startswith("Run ")  # the cause alone, with no table of errors
    assert "\n\n" not in result.stdout


def test_a_listed_model_costs_its_list_price(project, hosted):
    hosted({"model": "openai/gpt-4o-mini", "api_key": "k"})
    cost = project.run()["agents"]["solo"]["cost_usd"]
    assert cost == pytest.approx(2 * (10 * 0.15 + 5 * 0.6) / 1e6)


def test_an_alias_has_the_price_of_the_model_that_it_stands_for():
    assert listing("anthropic/claude-sonnet-latest")["input_cost_per_token"] > 0


def test_a_provider_with_its_own_wire_format_gives_structured_output(project, provider, hosted):
    hosted({"model": "anthropic/claude-haiku-4-5", "api_key": "k"}, output="count")
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": [{"type": "text", "text": '{"n": 1}'}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 7, "output_tokens": 3},
    }
    provider.answer = lambda _: Raw(200, message)
    project.run()
    assert (
        project.sql("select output, tokens from trials") == [{"output": {"n": 1}, "tokens": 10}] * 2
    )
    assert [request.headers["x-api-key"] for request in provider.requests] == ["k", "k"]
    assert "'required': ['n']" in str(provider.requests[0])
