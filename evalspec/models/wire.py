"""The OpenAI wire format, as both hosted routes meet it: completions and error replies."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from evalspec.models.chat import Fault, FaultKind, Reply, Request
from evalspec.values import clean, shorten, to_json, to_number, to_text

_OVERFLOW = re.compile(
    r"context.?(length|window|size)|prompt is too long|input is too long|too many tokens", re.I
)
_SPENT = re.compile(
    r"insufficient.?(quota|credit|balance|funds)|credit balance|billing.?hard.?limit"
    r"|^(?!.*(per.?minute|retry.?(in|delay))).*exceeded your current quota",
    re.I | re.S,
)
_THINKING = re.compile(r"\s*<think>(.*?)</think>\s*", re.DOTALL)


def read_completion(body: Any, latency_s: float) -> Reply:
    try:
        choice = body["choices"][0]
        message, usage = choice["message"], body.get("usage") or {}
        content, reasoning = message.get("content"), message.get("reasoning_content")
        if isinstance(content, list):
            content = "".join(part.get("text", "") for part in content)
        if content and (thought := _THINKING.match(content)):
            content, reasoning = content[thought.end() :], thought[1]
        calls = [_tool_call(n, call) for n, call in enumerate(message.get("tool_calls") or ())]
        metered = bool(usage.get("prompt_tokens")) and usage.get("completion_tokens") is not None
        refusal = message.get("refusal")
        return Reply(
            content=clean(content or refusal or content),
            finish_reason="refusal" if refusal else clean(choice.get("finish_reason") or "stop"),
            input_tokens=int(usage["prompt_tokens"]) if metered else None,
            output_tokens=int(usage["completion_tokens"]) if metered else None,
            latency_s=latency_s,
            tool_calls=tuple(clean(calls)),
            reasoning=clean(reasoning),
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        raise unusable(to_text(clean(body))) from None


def unusable(body: str) -> Fault:
    return Fault("transient", f"the reply is no chat completion: {shorten(clean(body), 200)}")


def _tool_call(number: int, call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    asked = {"name": str(function["name"]), "arguments": to_text(function.get("arguments") or "{}")}
    return {"id": call.get("id") or f"call_{number}", "type": "function", "function": asked}


def fault_for(status: int, body: str, retry_after: str | None) -> Fault:
    kind: FaultKind = "rejected"
    if status in (401, 402, 403, 404) or (status in (400, 429) and _SPENT.search(body[:2000])):
        kind = "fatal"
    elif status in (429, 529):
        kind = "throttled"
    elif status in (400, 413, 422) and _OVERFLOW.search(body):
        kind = "overflow"
    elif status >= 500 or status in (408, 409, 425):
        kind = "transient"
    return Fault(kind, f"HTTP {status}: {shorten(clean(body), 300)}", seconds_until(retry_after))


def seconds_until(retry_after: str | None) -> float | None:
    """A Retry-After header, which holds seconds or a date."""
    try:
        return max(0.0, to_number(retry_after))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(retry_after or "").timestamp() - time.time())
        except ValueError:
            return None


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
