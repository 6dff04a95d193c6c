"""`make test-providers`: the real providers, each if its key is set. A run costs a few cents.

EVALSPEC_TEST_OPENAI and its like name another model. Azure needs that, for its deployment.
"""

import os

import pytest

from tests.vendors import Gemini

CHEAP = {
    "OPENAI": "openai/gpt-5.4-mini",
    "AZURE": None,
    "ANTHROPIC": "anthropic/claude-haiku-4-5",
    "GEMINI": "gemini/gemini-3.5-flash-lite",
    "DEEPSEEK": "deepseek/deepseek-flash",
    "OPENROUTER": "openrouter/anthropic/claude-haiku-4.5",
}
COMPATIBLE = {
    "OPENAI": "https://api.openai.com/v1",
    "GEMINI": "https://generativelanguage.googleapis.com/v1beta/openai",
    "DEEPSEEK": "https://api.deepseek.com",
    "OPENROUTER": "https://openrouter.ai/api/v1",
}
KEYS = {name: os.environ.get(f"{name}_API_KEY") for name in CHEAP}  # before `project` unsets any
SPEC = """
    prompts:
      sum: What is 19 + 23?
      locker: Use the tool to find the code of locker 7. Reply with the code alone.
      grade: "Score 1 if this answer holds a number, and 0 if not: {{ output }}"
    schemas:
      total:
        type: object
        properties: {total: {type: integer}}
        required: [total]
        additionalProperties: false
    tools: {code_of: {python: "lockers:code_of"}}
    agents:
      structured: {prompt: sum, output: total}
      looping: {prompt: locker, tools: [code_of], max_turns: 4}
    scenarios: [{id: 1}]
    metrics:
      numeric: {judge: {prompt: grade}, agents: [looping]}
    limits: {tokens: 30000}
"""


def exercise(project, model):
    """One structured call, one tool loop and one judge."""
    project.write("lockers.py", "def code_of(a: int) -> int:\n    'Locker a.'\n    return 4810 + a")
    params = {"max_tokens": 4000}
    # With reasoning on, the second turn needs what the provider attached to the first.
    thinking = {"reasoning": {"effort": "low"}} if "openrouter" in str(model) else {}
    params |= {"extra_body": thinking} if thinking else {"reasoning_effort": "low"}
    project.spec(SPEC, models={"default": model | {"params": params, "retries": 2}})
    project.run()
    trials = {row["agent"]: row for row in project.sql("from trials")}
    assert [row["reason"] for row in trials.values()] == [None, None]
    assert trials["structured"]["output"] == {"total": 42}
    assert "4817" in trials["looping"]["output"]
    assert all(row["tokens"] for row in trials.values())
    assert project.sql("select value from scores where value is not null") == [{"value": 1}]


@pytest.mark.providers
@pytest.mark.parametrize(
    ("name", "direct"), [*((name, False) for name in CHEAP), *((name, True) for name in COMPATIBLE)]
)
def test_a_real_provider(project, monkeypatch, name, direct):
    chosen = os.environ.get(f"EVALSPEC_TEST_{name}", CHEAP[name])
    if not KEYS[name] or not chosen:
        pytest.skip(f"set {name}_API_KEY" if chosen else f"set EVALSPEC_TEST_{name}=PROVIDER/NAME")
    monkeypatch.setenv(f"{name}_API_KEY", KEYS[name])
    model = {"model": chosen, "api_key": f"${{{name}_API_KEY}}"}
    if direct:
        model |= {"model": f"openai/{chosen.partition('/')[2]}", "api_base": COMPATIBLE[name]}
    exercise(project, model)


def test_the_same_exercise_passes_against_a_stand_in(project, provider):
    vendor = Gemini(provider)
    vendor.arguments, vendor.turns = {"a": 7}, 1
    answers = {"total": '{"total": 42}', "verdict": '{"reasoning": "It does.", "score": 1}'}
    vendor.text = lambda request: answers.get(request.schema, request.prompt)
    exercise(project, vendor.model(direct=True))
