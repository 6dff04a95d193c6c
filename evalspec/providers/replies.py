"""What a chat completion means, on either route: its answer, why it ended, and its tokens."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from evalspec.providers.chat import FAILURES, ProviderError, Reply
from evalspec.providers.errors import unusable
from evalspec.values import clean, to_text

_BROKEN_OFF = "error"
# Providers' own finish reasons, under the one that they amount to. The first that applies holds.
_FINISH_REASONS = {
    "malformed_tool_call": {
        "malformed_function_call", "unexpected_tool_call", "too_many_tool_calls",
    },
    "refusal": {"refusal"},
    "content_filter": {
        "content_filter", "safety", "recitation", "prohibited_content", "sensitive", "blocklist",
        "spii", "image_safety",
    },
    _BROKEN_OFF: {
        "error", "abort", "aborted", "insufficient_system_resource", "network_error",
        "malformed_response", "missing_thought_signature", "cancelled", "timeout",
    },
    "length": {"length", "max_tokens", "model_length", "model_context_window_exceeded"},
}  # fmt: skip
# OpenAI's own fields, which are either read here or not taken back in a request.
_STANDARD = {"role", "content", "tool_calls", "refusal", "annotations", "audio", "function_call"}
_MOST_TOKENS = 10**9
_OPENED = re.compile(r"\s*<think>")
_MENTIONED = re.compile(r"""[`'"]</think>[`'"]|\w </think>[ ,.]""")


def read_completion(body: Any, latency_s: float) -> Reply:
    """The reply, or ProviderError if the provider broke off or sent something else."""
    try:
        choice = body["choices"][0]
        finish_reason = _finish_reason(choice)
        if choice.get("error") and finish_reason not in FAILURES:
            raise ValueError
        if finish_reason == _BROKEN_OFF:
            raise ProviderError("transient", f"the provider broke off: {_reasons(choice)[0]}")
        message = choice.get("message") or {} if finish_reason in FAILURES else choice["message"]
        content, reasoning = _content(message)
        calls = [_tool_call(n, call) for n, call in enumerate(message.get("tool_calls") or ())]
        state = _extras(message, _STANDARD)
        if calls and content != message.get("content"):
            state["content"] = message["content"]  # a tool loop needs inline reasoning back too
        if refusal := (message | (message.get("provider_specific_fields") or {})).get("refusal"):
            content, finish_reason = content or to_text(refusal), "refusal"
        input_tokens, output_tokens, cached_tokens = _tokens(body.get("usage"))
        return Reply(
            content=clean(content),
            finish_reason=clean(finish_reason),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            latency_s=latency_s,
            tool_calls=tuple(clean(calls)),
            reasoning=clean(reasoning),
            cached_tokens=cached_tokens,
            provider_state=clean(state),
        )
    except (LookupError, TypeError, AttributeError, ValueError):
        raise unusable(to_text(body)) from None


def broke_off(choice: dict[str, Any]) -> bool:
    return _finish_reason(choice) == _BROKEN_OFF


def _reasons(choice: dict[str, Any]) -> list[str]:
    """The provider's own finish reason, where a gateway or litellm kept it, and the usual one."""
    moved = choice.get("provider_specific_fields") or {}
    native = choice.get("native_finish_reason") or moved.get("native_finish_reason")
    return [to_text(reason) for reason in (native, choice.get("finish_reason") or "stop") if reason]


def _finish_reason(choice: dict[str, Any]) -> str:
    return _amounts_to(*_reasons(choice))


@lru_cache
def _amounts_to(*given: str) -> str:
    words = set(re.findall(r"\w+", " ".join(given).lower()))  # "content_filter: SAFETY"
    return next((ours for ours, theirs in _FINISH_REASONS.items() if words & theirs), given[-1])


def _extras(fields: dict[str, Any], known: set[str]) -> dict[str, Any]:
    """An empty text counts: DeepSeek wants even that back."""
    return {key: value for key, value in fields.items() if key not in known and value is not None}


def _content(message: dict[str, Any]) -> tuple[str | None, str | None]:
    """The answer, and the reasoning that some servers put beside it and others before it."""
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    beside = message.get("reasoning_content") or message.get("reasoning")
    beside = beside if isinstance(beside, str) else None
    if content is None:
        return None, beside
    answer, before = split_reasoning(content, opened_by_template=not beside)
    return answer, before if before is not None else beside


def split_reasoning(text: str, opened_by_template: bool = True) -> tuple[str, str | None]:
    """The answer and the reasoning before it. Some chat templates write `<think>` themselves."""
    thought, closed, answer = text.partition("</think>")
    if not closed:
        return text, None
    if opened := _OPENED.match(thought):
        return answer.lstrip(), thought[opened.end() :]
    around = thought[-2:] + closed + answer[:1]
    if not opened_by_template or "<think>" in thought or _MENTIONED.search(around):
        return text, None
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return text, None
    return answer.lstrip(), thought


def _tokens(usage: Any) -> tuple[int | None, int | None, int | None]:
    """Counts that make no sense are unknown. So is a prompt of 0, which litellm makes up."""
    try:
        sent, back = int(usage["prompt_tokens"]), int(usage["completion_tokens"])
    except (LookupError, TypeError, ValueError, OverflowError):
        return None, None, None
    if not (0 < sent < _MOST_TOKENS and 0 <= back < _MOST_TOKENS):
        return None, None, None
    total = usage.get("total_tokens")
    if isinstance(total, int) and sent + back < total < _MOST_TOKENS:
        back = total - sent  # Gemini and xAI bill reasoning, but count it only in the total
    details = usage.get("prompt_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else None
    cached = usage.get("prompt_cache_hit_tokens") if cached is None else cached
    return sent, back, cached if isinstance(cached, int) and 0 <= cached <= sent else None


def _tool_call(number: int, call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    asked = {"name": str(function["name"]), "arguments": to_text(function.get("arguments") or "{}")}
    named = {"id": str(call.get("id") or f"call_{number}"), "type": "function", "function": asked}
    return named | _extras(call, set(named))
