"""What litellm loses when it translates a reply, put back from the provider's original."""

import json
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Self

Body = dict[str, Any]


class Original:
    """The body of one reply as the provider sent it; None until one has come."""

    body: Any = None

    @classmethod
    def of_next_call(cls) -> Self:
        _awaited.set(original := cls())
        return original


_awaited: ContextVar[Original | None] = ContextVar("original", default=None)


def listener() -> Any:
    """A litellm callback. Its simpler `logger_fn` is not called for the Responses API."""
    from litellm.integrations.custom_logger import CustomLogger

    class Listener(CustomLogger):
        def log_post_api_call(self, kwargs: Body, *_: Any, **__: Any) -> None:  # type: ignore[override]
            if original := _awaited.get():
                with suppress(TypeError, ValueError, RecursionError):  # it also logs other things
                    original.body = json.loads(kwargs["original_response"])

    return Listener()


def completion_in(original: Any, translated: Body | None) -> Body | None:
    """The chat completion to read. `translated` is None if litellm raised instead."""
    try:
        if original.get("choices") or original.get("error"):
            return _chat(original, translated)
        if "candidates" in original and translated is None:
            return _gemini(original)
        if "output" in original and original.get("object") == "response":
            return _responses(original, translated)
    except (LookupError, TypeError, AttributeError):
        pass
    return translated


def _chat(original: Body, translated: Body | None) -> Body:
    """litellm renames fields of a message, and providers take back only their own names."""
    if translated is None or not original.get("choices"):
        return original
    if not _same_answer(original["choices"][0], translated["choices"][0]):
        return translated
    return original | {"usage": original.get("usage") and translated.get("usage")}


def _same_answer(original: Body, translated: Body) -> bool:
    """It is not if the format only resembles OpenAI's, or if litellm got JSON by way of a tool."""
    theirs, ours = original.get("message") or {}, translated["message"]
    text = theirs.get("content") or ""
    same_text = isinstance(text, str) and (ours.get("content") or "").strip() in text
    return same_text and _tools_called(theirs) == _tools_called(ours)


def _tools_called(message: Body) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls") or ()]


def _gemini(original: Body) -> Body | None:
    """litellm takes a malformed function call for an error of the server, and drops its tokens."""
    reason, usage = original["candidates"][0]["finishReason"], original.get("usageMetadata", {})
    if reason == "STOP":
        return None
    back = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    sent, cached = usage.get("promptTokenCount"), usage.get("cachedContentTokenCount")
    return _completion({}, reason, sent, back, cached)


def _responses(original: Body, translated: Body | None) -> Body | None:
    """litellm drops a refusal or raises on it, as on a reply that was cut before any text."""
    parts = [part for item in original["output"] for part in item.get("content") or ()]
    refusal = "".join(part["refusal"] for part in parts if part.get("type") == "refusal")
    cut = (original.get("incomplete_details") or {}).get("reason")
    if not refusal and (translated or not cut):
        return translated
    usage = original.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    reason = "refusal" if refusal else "content_filter" if cut == "content_filter" else "length"
    sent, back = usage.get("input_tokens"), usage.get("output_tokens")
    return _completion({"refusal": refusal}, reason, sent, back, cached)


def _completion(message: Body, finish_reason: str, sent: Any, back: Any, cached: Any) -> Body:
    details = {"cached_tokens": cached}
    return {
        "choices": [{"message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": sent,
            "completion_tokens": back,
            "prompt_tokens_details": details,
        },
    }
