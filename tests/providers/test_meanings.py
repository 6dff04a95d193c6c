"""What each provider's errors and odd replies mean, on every route that can meet them."""

import asyncio

import pytest

from evalspec.cancellation import Cancellation
from evalspec.errors import Location, TrialError
from evalspec.providers.chat import FAILURES
from evalspec.providers.endpoint import Endpoint
from evalspec.providers.replies import split_reasoning
from evalspec.providers.strict import can_be_strict
from evalspec.spec.declarations import Model
from tests.provider import Raw, completion
from tests.vendors import (
    VLLM,
    Anthropic,
    Azure,
    DeepSeek,
    Gemini,
    OpenAI,
    OpenRouter,
    response,
    said,
)

REQUEST = {"messages": [{"role": "user", "content": "hello"}]}


def error(status, message, /, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def anthropic(status, kind, message, **fields):
    return Raw(status, {"type": "error", "error": {"type": kind, "message": message, **fields}})


def gemini_quota(quota, delay):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": delay}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return error(429, message, code=429, status="RESOURCE_EXHAUSTED", details=details)


def ended(finish_reason, **choice):
    reply = completion(None, finish_reason)
    reply.body["choices"][0].update(choice)
    return reply


def routes(kind):
    """Its format decides: Anthropic's and Gemini's own are spoken by litellm alone."""
    through = {"transport": "litellm"} if kind is OpenAI else {}
    return [{"direct": False} | through, *([] if kind is Anthropic else [{"direct": True}])]


def cases(*rows):
    return [
        pytest.param(kind, route, *rest, id=f"{name}-{'direct' if route['direct'] else 'litellm'}")
        for name, kind, *rest in rows
        for route in routes(kind)
    ]


def ask(provider, kind, route, answer, **settings):
    """The reply or the TrialError, and the endpoint."""
    declared = kind(provider).model(**route | settings)
    provider.answer = lambda _: answer
    endpoint = Endpoint(
        Model(name="m", where=Location("s"), folder=None, **declared), Cancellation()
    )

    async def main():
        try:
            return await endpoint.chat(REQUEST)
        except TrialError as fault:
            return fault
        finally:
            await endpoint.close()

    return asyncio.run(main()), endpoint


MODERATED = {"reasons": ["violence"], "flagged_input": "my credit balance", "model_slug": "m"}
TOO_LONG = {"code": 400, "metadata": {"error_type": "context_length_exceeded"}}
PASSED_ON = {"code": 502, "metadata": {"raw": '{"error": {"message": "prompt is too long"}}'}}
TURNED_AWAY = cases(
    # openrouter.ai/docs/api/reference/errors-and-debugging
    ("moderated", OpenRouter, error(403, "No", code=403, metadata=MODERATED), "input_flagged"),
    ("overflow in a 200", OpenRouter, error(200, "No", **TOO_LONG), "context_overflow"),
    (
        "in a choice",
        OpenRouter,
        ended("error", error={"message": "No"} | TOO_LONG),
        "context_overflow",
    ),
    (
        "passed on",
        OpenRouter,
        error(200, "Provider returned error", **PASSED_ON),
        "context_overflow",
    ),
    # docs.litellm.ai/docs/errors/azure/content-filter
    (
        "azure",
        Azure,
        error(400, "Filtered", code="content_filter", param="prompt"),
        "input_flagged",
    ),
    # anthropics/claude-code#55789
    (
        "anthropic",
        Anthropic,
        anthropic(400, "invalid_request_error", "Output blocked by content filtering policy"),
        "input_flagged",
    ),
    (
        "gemini",
        Gemini,
        error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
        "context_overflow",
    ),
    # microsoft/PyRIT#1463
    (
        "limited",
        OpenAI,
        error(400, "We've limited access to this for safety reasons.", code="invalid_prompt"),
        "input_flagged",
    ),
    ("a 403", VLLM, error(403, "Content violates usage guidelines."), "input_flagged"),
    *(
        (words, VLLM, error(400, words), "context_overflow")
        for words in (
            "Your request exceeded model token limit: 8192",
            "Range of input length should be [1, 30720]",
            "Input length (9 tokens) exceeds the maximum allowed length (8 tokens).",
        )
    ),
)


@pytest.mark.parametrize(("kind", "route", "answer", "finish_reason"), TURNED_AWAY)
def test_one_request_turned_away_fails_its_trial_alone(
    provider, kind, route, answer, finish_reason
):
    reply, endpoint = ask(provider, kind, route, answer)
    assert (reply.finish_reason, reply.reusable) == (finish_reason, False)
    assert finish_reason in FAILURES
    assert (endpoint.cancellation.reason, len(provider.requests)) == (None, 1)


USAGE_LIMIT = "You have reached your specified API usage limits. You will regain access on the 1st."
SPENT = cases(
    # developers.openai.com/api/docs/guides/spend-limits
    ("project", OpenAI, error(429, "No", code="project_spend_limit_exceeded")),
    ("credit", OpenAI, error(429, "No", {"Retry-After": 0}, code="credit_balance_exhausted")),
    # learn.microsoft.com/microsoft-cloud/dev/dev-proxy/concepts/anthropic-529-overloaded-error
    ("own limit", Anthropic, anthropic(400, "invalid_request_error", USAGE_LIMIT)),
    (
        "tier",
        Anthropic,
        anthropic(
            429, "rate_limit_error", "No", details={"error_code": "enforced_spend_limit_reached"}
        ),
    ),
    # openrouter.ai/docs/api/reference/errors-and-debugging
    ("402 in a 200", OpenRouter, error(200, "No", code=402)),
    ("not moderation", OpenRouter, error(403, "Key limit exceeded", code=403)),
    ("a gateway's budget", VLLM, error(400, "No", type="budget_exceeded")),
    ("unknown model", OpenRouter, error(400, "a/b is not a valid model ID", code=400)),
    # google-gemini/gemini-cli#10925: a day's quota, though it names a short wait
    ("daily", Gemini, gemini_quota("GenerateRequestsPerDayPerProjectPerModel", "0.01s")),
)


@pytest.mark.parametrize(("kind", "route", "answer"), SPENT)
def test_a_spent_quota_stops_the_run_at_once(provider, kind, route, answer):
    fault, endpoint = ask(provider, kind, route, answer)
    assert (endpoint.cancellation.reason, len(provider.requests)) == (str(fault), 1)
    assert answer.body["error"]["message"] in str(fault)


BUSY = cases(
    # learn.microsoft.com/microsoft-cloud/dev/dev-proxy/concepts/anthropic-529-overloaded-error
    ("529", Anthropic, anthropic(529, "overloaded_error", "Overloaded"), 0),
    # google.rpc.RetryInfo
    ("retryDelay", Gemini, gemini_quota("GenerateRequestsPerMinutePerProject", "0.05s"), 0.05),
    ("a minute's tokens", OpenAI, error(429, "Too many tokens: prompt is too long for now"), 0),
    # OpenAI's SDK prefers this header to Retry-After
    ("ms", Azure, error(429, "Slow down", {"retry-after-ms": 60, "Retry-After": 900}), 0.06),
    ("429 in a 200", OpenRouter, error(200, "Too many tokens", code=429), 0),
)


@pytest.mark.parametrize(("kind", "route", "answer", "seconds"), BUSY)
def test_throttling_slows_down_and_waits(provider, monkeypatch, kind, route, answer, seconds):
    waits = []
    monkeypatch.setattr(
        "evalspec.providers.endpoint.pause",
        lambda _, fault, __: waits.append(fault.retry_after) or 0,
    )
    _, endpoint = ask(provider, kind, route, answer, concurrency=8)
    assert (endpoint.throttle.limit, endpoint.cancellation.reason) == (4, None)
    assert (waits, len(provider.requests)) == ([seconds or None], 2)


ECHO = "1 validation error: {'msg': 'Field required', 'input': 'What is a context window?'}"
NO_ANSWER = cases(
    ("resources", DeepSeek, completion("Half", "insufficient_system_resource"), 2),
    ("abort", VLLM, completion("Half", "abort"), 2),
    ("cancelled", VLLM, completion("Half", "cancelled"), 2),
    ("filter is down", Azure, error(500, "The content filter is unavailable"), 2),
    ("quoted prompt", VLLM, error(400, ECHO), 1),
)


@pytest.mark.parametrize(("kind", "route", "answer", "tries"), NO_ANSWER)
def test_what_is_not_the_models_doing_is_an_error(provider, kind, route, answer, tries):
    fault, endpoint = ask(provider, kind, route, answer)
    assert (type(fault), len(provider.requests)) == (TrialError, tries)
    assert (endpoint.cancellation.reason, endpoint.throttle.limit) == (None, 8)


UNPARSED = cases(
    *(
        (code, VLLM, error(400, "jsonschema: no fit", code=code, failed_generation="{"))
        for code in ("tool_use_failed", "json_validate_failed")
    )
)


@pytest.mark.parametrize(("kind", "route", "answer"), UNPARSED)
def test_what_the_provider_could_not_parse_is_the_models_failure(provider, kind, route, answer):
    reply, _ = ask(provider, kind, route, answer)
    assert (reply.finish_reason in FAILURES, reply.reusable, reply.cost_usd) == (True, True, None)
    assert len(provider.requests) == 1


HOSTED, DIRECT = {"direct": False}, {"direct": True}
RESPONSES = {"model": "openai/responses/gpt-5.4", "transport": "litellm"}
OUT_OF_TOKENS = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
MALFORMED = "malformed_tool_call"


@pytest.mark.parametrize(
    ("kind", "route", "answer", "finish_reason"),
    [
        (OpenRouter, DIRECT, ended("stop", native_finish_reason="BLOCKLIST"), "content_filter"),
        # googleapis/python-genai#1836
        (Gemini, HOSTED, Gemini.reply([], "MALFORMED_FUNCTION_CALL"), MALFORMED),
        (Gemini, HOSTED, Gemini.reply([{"text": "Well"}], "MALFORMED_FUNCTION_CALL"), MALFORMED),
        (Gemini, HOSTED, Gemini.reply([], "UNEXPECTED_TOOL_CALL"), MALFORMED),
        (Gemini, HOSTED, Gemini.reply([], "SAFETY"), "content_filter"),
        (Gemini, DIRECT, ended("function_call_filter: MALFORMED_FUNCTION_CALL"), MALFORMED),
        (
            Gemini,
            DIRECT,
            ended("content_filter: PROHIBITED_CONTENT", message=None),
            "content_filter",
        ),
        (
            OpenRouter,
            HOSTED,
            ended("error", native_finish_reason="MALFORMED_FUNCTION_CALL"),
            MALFORMED,
        ),
        (
            OpenRouter,
            DIRECT,
            ended("error", native_finish_reason="MALFORMED_FUNCTION_CALL"),
            MALFORMED,
        ),
        (OpenAI, RESPONSES, response(said({"type": "refusal", "refusal": "No."})), "refusal"),
        (OpenAI, RESPONSES, response(**OUT_OF_TOKENS), "length"),
        (Anthropic, HOSTED, Anthropic.reply([], "refusal"), "content_filter"),
    ],
)
def test_the_models_own_failure_keeps_its_tokens(provider, kind, route, answer, finish_reason):
    reply, _ = ask(provider, kind, route, answer, price={"input": 1e6, "output": 2e6})
    assert (reply.finish_reason, reply.input_tokens, reply.output_tokens) == (finish_reason, 10, 5)
    assert (reply.cost_usd, len(provider.requests), finish_reason in FAILURES) == (20, 1, True)


def used(**usage):
    reply = completion("a")
    reply.body["usage"].update(usage)
    return reply


TEXT = [{"type": "text", "text": "a"}]


@pytest.mark.parametrize(
    ("kind", "route", "answer"),
    [
        *cases(
            ("openai", OpenAI, used(prompt_tokens_details={"cached_tokens": 8})),
            ("deepseek", DeepSeek, used(prompt_cache_hit_tokens=8, prompt_cache_miss_tokens=2)),
            (
                "anthropic",
                Anthropic,
                Anthropic.reply(TEXT, "end_turn", input_tokens=2, cache_read_input_tokens=8),
            ),
        ),
        (Gemini, HOSTED, Gemini.reply([{"text": "a"}], cachedContentTokenCount=8)),
    ],
)
def test_cached_input_has_its_own_price(provider, kind, route, answer):
    price = {"input": 10e6, "output": 20e6, "cached_input": 1e6}
    reply, _ = ask(provider, kind, route, answer, price=price)
    assert (reply.input_tokens, reply.cached_tokens) == (10, 8)
    assert reply.cost_usd == 2 * 10 + 8 * 1 + 5 * 20


def test_a_format_that_only_resembles_openais_is_left_to_litellm(provider):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    answer = completion([thought, *TEXT])
    reply, _ = ask(provider, VLLM, HOSTED, answer, model="mistral/magistral-medium-latest")
    assert (reply.content, reply.reasoning) == ("a", "Hm.")


def test_reasoning_that_is_only_in_the_total_is_output(provider):
    reply, _ = ask(provider, Gemini, DIRECT, used(total_tokens=115))
    assert (reply.input_tokens, reply.output_tokens) == (10, 105)


@pytest.mark.parametrize("route", routes(VLLM), ids=["litellm", "direct"])
def test_reasoning_with_only_a_closing_tag_is_split_off(provider, route):
    """vllm-project/vllm#31045"""
    reply, _ = ask(provider, VLLM, route, completion("Is it 7? No.\n</think>\n\n42"))
    assert (reply.content, reply.reasoning) == ("42", "Is it 7? No.\n")


@pytest.mark.parametrize(
    "answer",
    [
        "End it with `</think>`.",
        "The tag </think> ends it.",
        "Write <think>this</think>first.",
        '{"tag": "a</think>b"}',
    ],
)
def test_an_answer_that_speaks_of_the_tag_is_whole(answer):
    assert split_reasoning(answer) == (answer, None)


def closed(**properties):
    fields = {"properties": properties, "required": list(properties)}
    return {"type": "object", "additionalProperties": False} | fields


def nested(levels):
    return closed(a=nested(levels - 1)) if levels else {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "strict"),
    [
        (closed(a={"type": ["string", "null"]}, b={"type": "array", "items": nested(2)}), True),
        (closed(a={"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]}), True),
        (closed(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": nested(1)}}, True),
        (closed(**{"not": {"type": "string"}}), True),
        (closed(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": {"type": "object"}}}, False),
        (closed(a={"type": "array", "items": nested(1) | {"required": []}}), False),
        (closed(a={"type": "array", "items": {"type": "string"}, "uniqueItems": True}), False),
        (closed(a={"type": "array"}), False),
        (closed(a={"enum": ["x"]}), False),
        (closed(a={"type": "string", "format": "uri"}), False),
        (closed(a={"type": "integer", "enum": list(range(1001))}), False),
        (closed(a=True), False),
        (nested(11), False),
        ({"type": "string"}, False),
    ],
)
def test_openais_rules_for_a_strict_schema(schema, strict):
    """jsonschemaprofiles.unitvectorylabs.com/schemas/openai"""
    assert can_be_strict(schema) is strict
