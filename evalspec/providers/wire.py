"""Parts of a request in OpenAI's wire format, and of HTTP, that several callers need."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from evalspec.providers.chat import Request
from evalspec.values import to_json, to_number

_IMAGE = re.compile(r'"url": ?"data:image/[^"]*+"')
_IMAGE_TOKENS = 1000  # providers charge by an image's area, up to a cap, and not by its bytes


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
    text, images = _IMAGE.subn("", to_json(value))
    return len(text) / 4 + images * _IMAGE_TOKENS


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
    if isinstance(first["content"], list):
        return [first | {"content": [*first["content"], {"type": "text", "text": text}]}, *rest]
    return [first | {"content": f"{first['content']}\n\n{text}"}, *rest]


def schema_in_prompt(request: Request) -> Request:
    """The request for a model without structured output."""
    schema = request.get("response_format", {}).get("json_schema")
    if schema is None:
        return request
    rest = {key: value for key, value in request.items() if key != "response_format"}
    instruction = schema_instruction(schema["schema"])
    return rest | {"messages": with_instruction(request["messages"], instruction)}
