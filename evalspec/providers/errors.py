"""What a provider's error means, on either route: by its codes, then its status, then its words."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from evalspec.providers.chat import ErrorKind, ProviderError
from evalspec.providers.wire import seconds_until
from evalspec.values import shorten, to_text

# The fields, at any depth of an error, that hold a name meant for programs.
_CODE_FIELDS = {"code", "type", "error_code", "error_type", "provider_code", "reason", "quotaId"}
_BY_CODE: dict[ErrorKind, str] = {
    "overflow": r"context_(length|window)_exceeded|exceed_context_size|prompt_too_long",
    "flagged": r"content_?filter(ed)?$|policy_?violation|data_?inspection_?failed|^refusal$"
    r"|moderation_blocked",
    "malformed": r"^(tool_use|json_validate|output_parse)_failed$",
    "fatal": r"insufficient_(quota|balance|credit)|(spend|usage)_limit|credit_balance|^billing_"
    r"|PerDay|api_key_invalid|invalid_api_key|^unsupported_(parameter|value)$"
    r"|budget_exceeded|model_(not_found|decommissioned)",
    "throttled": r"overloaded|^slow_down$",
}
# For providers that give one code, or none, to many causes.
_BY_WORDING: dict[ErrorKind, str] = {
    "overflow": r"context.?(length|window|size|limit)|maximum (model|prompt|input|allowed) length"
    r"|(prompt|input)( is| \(\d+ tokens\) is)? too long|too many tokens|reduce the length of"
    r"|input token.{0,40} exceed|tokens \+ `max_new_tokens` must be|model token limit"
    r"|prompt exceeds max length|range of input length|string too long",
    "flagged": r"content (filter|management|moderation|exists risk)|safety.(system|reasons|check)"
    r"|violat\w+ (our )?usage (polic|guidelines)",
    "fatal": r"insufficient.?(quota|credit|balance|funds)|credit balance|billing.?hard.?limit"
    r"|specified (workspace )?API usage limit|spend(ing)? (cap|limit)"
    r"|not a valid model|model not exist"
    r"|^(?!.*(per.?minute|retry.?(in|delay))).*exceeded your current quota",
}
# Validation errors go on to quote the request, whose words must decide nothing.
_QUOTED_REQUEST = re.compile(r"""['"](flagged_)?input\\?['"]: """)
_MOST_READ = 2000
_DEEPEST = 6


def error_for(
    status: int,
    body: str,
    headers: Mapping[str, str] | None = None,
    known: ErrorKind | None = None,
) -> ProviderError:
    """`known` is what litellm made of it, which counts before our own reading of the words."""
    error = _error_in(body)
    fields = list(_fields(error))
    if status < 300:  # a gateway that had begun to answer puts the real status in the body
        inner = str(error.get("code"))
        status = int(inner) if re.fullmatch(r"[45]\d\d", inner) else status
    wait = _wait(headers or {}, fields)
    kind = _by_code(fields) or _by_status(status, wait) or (None if status == 429 else known)
    kind = kind or _by_wording(status, fields, body) or _otherwise(status)
    return ProviderError(kind, f"HTTP {status}: {shorten(body, 300)}", wait, error.get("param"))


def unusable(body: str) -> ProviderError:
    """A 200 that is no completion, perhaps with an error inside."""
    if _error_in(body).get("message"):
        return error_for(200, body)
    return ProviderError("transient", f"the reply is no chat completion: {shorten(body, 200)}")


def _error_in(body: str) -> dict[str, Any]:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    if isinstance(found, list) and found:  # Gemini's OpenAI-compatible endpoint
        found = found[0]
    if not isinstance(found, dict):
        return {}
    with suppress(LookupError, TypeError):
        found = {"error": found["choices"][0]["error"]}
    error = found.get("error") or found
    return error if isinstance(error, dict) else found | {"message": to_text(error)}


def _fields(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, depth + 1)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name == "raw" and isinstance(item, str):  # a gateway passes on its provider's error
                item = _error_in(item) or {"message": item}
            if name != "input":
                yield name, item
                yield from _fields(item, depth + 1)


def _by_code(fields: list[tuple[str, Any]]) -> ErrorKind | None:
    if any(name in ("reasons", "flagged_input") for name, _ in fields):
        return "flagged"
    codes = [code for name, code in fields if name in _CODE_FIELDS and isinstance(code, str)]
    for kind, pattern in _BY_CODE.items():
        if any(re.search(pattern, code, re.I) for code in codes):
            return kind
    return None


def _by_status(status: int, wait: float | None) -> ErrorKind | None:
    """The statuses that leave no doubt."""
    if status in (401, 402, 404):
        return "fatal"
    return "throttled" if status == 529 or (status == 429 and wait is not None) else None


def _by_wording(status: int, fields: list[tuple[str, Any]], body: str) -> ErrorKind | None:
    said = " ".join(to_text(text) for name, text in fields if name == "message") or body
    said = _QUOTED_REQUEST.split(said[:_MOST_READ])[0]
    possible: list[ErrorKind] = ["overflow", "flagged", "fatal"]
    if status == 429:  # its "too many tokens" are those of a minute
        possible = ["fatal"]
    elif status >= 500:  # a content filter that is down has flagged nothing
        possible = ["overflow"]
    return next((k for k in possible if re.search(_BY_WORDING[k], said, re.I | re.S)), None)


def _otherwise(status: int) -> ErrorKind:
    if status == 403:
        return "fatal"
    if status == 429:
        return "throttled"
    return "transient" if status >= 500 or status < 300 or status in (408, 409, 425) else "rejected"


def _wait(headers: Mapping[str, str], fields: list[tuple[str, Any]]) -> float | None:
    named = {name.lower(): value for name, value in headers.items()}
    if (milliseconds := seconds_until(named.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    delays = [str(delay).removesuffix("s") for name, delay in fields if name == "retryDelay"]
    return seconds_until(named.get("retry-after") or next(iter(delays), None))
