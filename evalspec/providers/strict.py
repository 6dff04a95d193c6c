"""Whether a schema meets OpenAI's rules for `strict: true`, without which it is only advice."""

from collections.abc import Iterator
from typing import Any

_KEYWORDS = {
    "type", "title", "description", "enum", "const", "anyOf", "$ref", "$defs", "properties",
    "required", "additionalProperties", "items", "minItems", "maxItems", "pattern", "format",
    "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum",
    "multipleOf",
}  # fmt: skip
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_MOST_LEVELS = 10
_MOST_PROPERTIES = 5000
_MOST_ENUM_VALUES = 1000


def can_be_strict(schema: Any) -> bool:
    if not isinstance(schema, dict) or schema.get("type") != "object" or "anyOf" in schema:
        return False
    parts = list(_parts(schema, 1))
    return (
        all(level <= _MOST_LEVELS and _is_allowed(part) for part, level in parts)
        and sum(len(part.get("properties", ())) for part, _ in parts) <= _MOST_PROPERTIES
        and sum(len(part.get("enum", ())) for part, _ in parts) <= _MOST_ENUM_VALUES
    )


def _parts(schema: Any, level: int) -> Iterator[tuple[Any, int]]:
    yield schema, level
    if isinstance(schema, dict):
        for inner in [*schema.get("anyOf", ()), *schema.get("$defs", {}).values()]:
            yield from _parts(inner, level)
        items = [schema["items"]] if "items" in schema else []
        for inner in [*schema.get("properties", {}).values(), *items]:
            yield from _parts(inner, level + 1)


def _is_allowed(part: Any) -> bool:
    if not isinstance(part, dict) or part.keys() - _KEYWORDS:
        return False
    if "$ref" in part:
        return len(part) == 1
    if "type" not in part:
        return "anyOf" in part
    if "object" in part["type"]:
        closed = part.get("additionalProperties") is False and "properties" in part
        return closed and set(part["properties"]) == set(part.get("required", ()))
    if "array" in part["type"]:
        return "items" in part
    return "format" not in part or part["format"] in _FORMATS
