"""The OpenAI wire format, as both hosted routes meet it: completions and error replies."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from evalspec.providers.chat import ErrorKind, ProviderError, Reply, Request
from evalspec.values import clean, shorten, to_json, to_number, to_text

_OVERFLOW = re.compile(
    r"context.?(length|window|size)|prompt is too long|input is too long|too many tokens", re.I
)
_SPENT = re.compile(
    r"insufficient.?(quota|credit|balance|funds)|credit balance|billing.?hard.?limit"
    r"|^(?!.*(per.?minute|retry.?(in|delay))).*exceeded your current quota",
    re.I | re.S,
)
_MOST_TOKENS = 10**9
_THINKING = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


def read_completion(body: Any, latency_s: float) -> Reply:
    try:
        choice = body["choices"][0]
        message = choice["message"]
        content, reasoning = _content(message)
        calls = [_tool_call(n, call) for n, call in enumerate(message.get("tool_calls") or ())]
        # litellm moves the fields that it does not know.
        refusal = (message | (message.get("provider_specific_fields") or {})).get("refusal")
        extras = choice.get("provider_specific_fields") or {}
        finish_reason = to_text(choice.get("finish_reason") or "stop")
        if "error" in (finish_reason, extras.get("native_finish_reason")):
            raise ValueError  # the provider broke off, and what came is no answer
        input_tokens, output_tokens = _tokens(body.get("usage"))
        return Reply(
            content=clean(content or (to_text(refusal) if refusal else content)),
            finish_reason="refusal" if refusal else clean(finish_reason),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            latency_s=latency_s,
            tool_calls=tuple(clean(calls)),
            reasoning=clean(reasoning),
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        raise unusable(to_text(body)) from None


def _content(message: dict[str, Any]) -> tuple[str | None, str | None]:
    """The answer, and the reasoning that some servers put beside it and others before it."""
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    if content is not None and (thought := _THINKING.match(content)):
        return content[thought.end() :], thought[1]
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    return content, reasoning if isinstance(reasoning, str) else None


def _tokens(usage: Any) -> tuple[int, int] | tuple[None, None]:
    """Counts that make no sense are unknown. So is a prompt of 0, which litellm makes up."""
    try:
        sent, back = int(usage["prompt_tokens"]), int(usage["completion_tokens"])
    except (LookupError, TypeError, ValueError, OverflowError):
        return None, None
    return (sent, back) if 0 < sent < _MOST_TOKENS and 0 <= back < _MOST_TOKENS else (None, None)


def unusable(body: str) -> ProviderError:
    return ProviderError("transient", f"the reply is no chat completion: {shorten(body, 200)}")


def _tool_call(number: int, call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    asked = {"name": str(function["name"]), "arguments": to_text(function.get("arguments") or "{}")}
    return {"id": str(call.get("id") or f"call_{number}"), "type": "function", "function": asked}


def fault_for(status: int, body: str, retry_after: str | None) -> ProviderError:
    kind: ErrorKind = "rejected"
    if status in (401, 402, 403, 404) or (status in (400, 429) and _SPENT.search(body[:2000])):
        kind = "fatal"
    elif status in (429, 529):
        kind = "throttled"
    elif status in (400, 413, 422) and _OVERFLOW.search(body):
        kind = "overflow"
    elif status >= 500 or status in (408, 409, 425):
        kind = "transient"
    return ProviderError(kind, f"HTTP {status}: {shorten(body, 300)}", seconds_until(retry_after))


def seconds_until(retry_after: str | None) -> float | None:
    """A Retry-After header, which holds seconds or a date."""
    try:
        return max(0.0, to_number(retry_after))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(retry_after or "").timestamp() - time.time())
        except (ValueError, OverflowError):
            return None


def rough_tokens(value: Any) -> float:
    """At four characters a token, for where no provider has counted."""
    return len(to_json(value)) / 4


def schema_format(name: str, schema: Any) -> dict[str, Any]:
    """The `response_format` that asks for JSON which fits this schema."""
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}


def schema_instruction(schema: Any) -> str:
    return f"Give your final answer as JSON alone, fitting this JSON Schema:\n{to_json(schema)}"


def with_instruction(messages: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    """The messages with this added to the system prompt."""
    first, *rest = messages
    if first["role"] != "system":
        return [{"role": "system", "content": text}, *messages]
    return [first | {"content": f"{first['content']}\n\n{text}"}, *rest]


def schema_in_prompt(request: Request) -> Request:
    """The request for a model without structured output."""
    schema = request.get("response_format", {}).get("json_schema")
    if schema is None:
        return request
    rest = {key: value for key, value in request.items() if key != "response_format"}
    instruction = schema_instruction(schema["schema"])
    return rest | {"messages": with_instruction(request["messages"], instruction)}
