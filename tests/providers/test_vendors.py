"""Whole runs against stand-ins that enforce each provider's rules. tests/vendors.py cites them."""

import json

import pytest

from tests.provider import Provider
from tests.vendors import VLLM, Anthropic, Azure, DeepSeek, Gemini, Groq, OpenAI, OpenRouter

CLOSED = {
    "type": "object",
    "properties": {"score": {"type": "number"}, "reasoning": {"type": "string"}},
    "required": ["score", "reasoning"],
    "additionalProperties": False,
}
KIT = "def add(a: int) -> int:\n    'Add one.'\n    return a + 1"
VERDICT = {"reasoning": "Fine.", "score": 1}
COMPATIBLE = (OpenAI, Azure, Gemini, DeepSeek, OpenRouter, Groq, VLLM)
BOTH_ROUTES = pytest.mark.parametrize("direct", [True, False], ids=["direct", "litellm"])
THINKING = {"reasoning_effort": "low", "max_tokens": 2000}


def write(project, model, schema=CLOSED, **agent):
    project.write("kit.py", KIT)
    project.spec(
        prompts={"ask": "Question {{ scenario.id }}"},
        schemas={"verdict": schema},
        tools={"add": {"python": "kit:add"}},
        agents={"solo": {"prompt": "ask", **agent}},
        scenarios=[{"id": 1}, {"id": 2}],
        models={"default": model},
    )


def outcomes(project):
    return project.sql("select distinct status, reason, output from trials")


def ok(output):
    return [{"status": "ok", "reason": None, "output": output}]


@pytest.fixture
def vendors():
    """Each provider on each route that can reach it, with a server of its own."""
    found = {f"{kind.__name__}_litellm": kind(Provider()) for kind in (*COMPATIBLE, Anthropic)}
    found |= {f"{kind.__name__}_direct": kind(Provider()) for kind in COMPATIBLE}
    yield found
    for vendor in found.values():
        vendor.provider.close()


def write_for_all(project, vendors, judged=False, **agent):
    """An agent, and perhaps a judge, for each. One run is much quicker than fifteen."""
    models = {
        name: vendor.model(
            name.endswith("direct"),
            params=THINKING if isinstance(vendor, OpenAI | Anthropic) else {"max_tokens": 2000},
        )
        for name, vendor in vendors.items()
    }
    judges = {
        name: {"judge": {"prompt": "grade", "model": name}, "agents": [name]} for name in models
    }
    project.write("kit.py", KIT)
    project.spec(
        prompts={"ask": "Question {{ scenario.id }}", "grade": "Grade {{ output }}"},
        schemas={"verdict": CLOSED},
        tools={"add": {"python": "kit:add"}},
        agents={name: {"prompt": "ask", "model": name, **agent} for name in models},
        scenarios=[{"id": 1}],
        models=models,
        **{"metrics": judges} if judged else {},
    )


def traffic(vendors):
    return {name: (v.refused, len(v.provider.requests)) for name, v in vendors.items()}


def test_a_tool_loop_sends_reasoning_back_also_from_the_cache(project, vendors):
    write_for_all(project, vendors, tools=["add"], max_turns=2)
    project.cli("run", "spec.yaml")
    assert traffic(vendors) == dict.fromkeys(vendors, ([], 2))
    write_for_all(project, vendors, tools=["add"])
    project.cli("run", "spec.yaml")
    assert traffic(vendors) == dict.fromkeys(vendors, ([], 3))
    finished = project.sql("select output, tokens from trials where status = 'ok'")
    assert finished == len(vendors) * [{"output": "done", "tokens": 45}]


def test_an_output_schema_and_a_judge_are_asked_for_as_each_wants(project, vendors):
    for vendor in vendors.values():
        vendor.text = lambda _: json.dumps(VERDICT)
    write_for_all(project, vendors, judged=True, output="verdict")
    project.cli("run", "spec.yaml")
    assert traffic(vendors) == dict.fromkeys(vendors, ([], 2))
    assert outcomes(project) == ok(VERDICT)
    assert project.sql("select sum(value) as total from scores") == [{"total": len(vendors)}]
    assert all("score" in json.dumps(v.provider.requests[0]) for v in vendors.values())


def test_deepseek_gets_even_empty_reasoning_back(project, provider):
    vendor = DeepSeek(provider)
    vendor.thought = ""  # deepseek-ai/deepseek-harness, discussion 1850
    write(project, vendor.model(direct=True), tools=["add"])
    project.run()
    assert (vendor.refused, outcomes(project)) == ([], ok("done"))


def test_a_stored_turn_whose_reasoning_is_refused_is_asked_for_again(project, provider):
    """As with turns that were stored without their reasoning."""
    vendor = DeepSeek(provider)
    vendor.attach = lambda message: None
    write(project, vendor.model(direct=True), tools=["add"])
    project.run(exit_code=3)
    del vendor.attach
    assert project.run()["status"] == "complete"


@BOTH_ROUTES
def test_the_schema_is_strict_only_where_it_meets_openais_rules(project, provider, direct):
    vendor = OpenAI(provider)
    vendor.text = lambda _: json.dumps(VERDICT)
    for schema, strict in [(CLOSED, True), (CLOSED | {"required": ["score"]}, None)]:
        write(project, vendor.model(direct, **{} if direct else {"transport": "litellm"}), schema,
              output="verdict")  # fmt: skip
        project.run()
        described = provider.requests[-1]["response_format"]["json_schema"]
        assert (described.get("strict"), described["schema"]) == (strict, schema)
    assert vendor.refused == []


@pytest.mark.parametrize("transport", [{}, {"transport": "litellm"}], ids=["direct", "litellm"])
class TestARefusalThatSaysHowToAskIsLearntOnce:
    """Behind a gateway, a model can have any name."""

    def run(self, project, vendor, transport, params=None, schema=CLOSED, **agent):
        settings = {"model": "openai/ours", "concurrency": 1, "retries": 0, "params": params or {}}
        write(project, vendor.model(**settings | transport), schema, **agent)
        project.run()
        assert len(vendor.refused) == 1
        return outcomes(project)

    def test_max_tokens(self, project, provider, transport):
        assert self.run(project, OpenAI(provider), transport, {"max_tokens": 9}) == ok("done")
        assert provider.requests[-1]["max_completion_tokens"] == 9

    def test_tools_on_chat_completions(self, project, provider, transport):
        vendor = OpenAI(provider)
        vendor.reasons_by_default = True
        assert self.run(project, vendor, transport, tools=["add"]) == ok("done")

    def test_any_schema(self, project, provider, transport):
        vendor = DeepSeek(provider)
        vendor.text = lambda _: json.dumps(VERDICT)
        assert self.run(project, vendor, transport, output="verdict") == ok(VERDICT)
        assert '"required":["score","reasoning"]' in provider.requests[-1]["messages"][0]["content"]

    def test_a_schema_that_is_no_object(self, project, provider, transport):
        vendor = OpenAI(provider)
        vendor.text = lambda _: "[1]"
        listed = {"type": "array"}
        assert self.run(project, vendor, transport, schema=listed, output="verdict") == ok([1])


def test_transport_http_is_never_left_for_litellm(project, provider):
    vendor = OpenAI(provider)
    write(project, vendor.model(direct=True, transport="http", params=THINKING), tools=["add"])
    project.run(exit_code=3)
    assert {request.path for request in provider.requests} == {"/v1/chat/completions"}
    assert len(provider.requests) == 2


@BOTH_ROUTES
def test_a_prompt_too_long_for_vllm_fails_and_is_tried_again_next_time(project, provider, direct):
    vendor = VLLM(provider)
    vendor.longest = 2
    write(project, vendor.model(direct))
    project.run()
    ((status, reason, _),) = (row.values() for row in outcomes(project))
    assert (status, "overflowed" in reason, len(provider.requests)) == ("failed", True, 2)
    vendor.longest = 4096
    project.run()
    assert ok("done")[0] in outcomes(project)
