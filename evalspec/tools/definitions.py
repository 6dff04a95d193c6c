"""What a model is told of a tool, and what a call of it gives."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

from msgspec import Struct

from evalspec.errors import EvalspecError, TrialError, describe, suggest
from evalspec.redaction import cut_out, note_credentials
from evalspec.spec.declarations import Tool
from evalspec.values import clean, to_json

# A result is stored whole up to this size, even if a model saw less.
_STORED_CHARS = 10_000_000


class ToolResult(Struct, frozen=True):
    value: Any
    text: str
    is_error: bool = False

    @classmethod
    def error(cls, message: str) -> "ToolResult":
        return cls(clean(message), clean(message), is_error=True)

    def capped(self, tool: "ToolDefinition", whole: bool) -> "ToolResult":
        """With its `text` cut. Data cannot be, so a step that needs it `whole` stops instead."""
        text, limit = self.text, tool.tool.max_chars
        if len(text) > limit:
            note_credentials(text, self.is_error)
            mark = f"\n[cut: {limit:,} of {len(text):,} characters shown]"
            text = cut_out(text, limit, len(text), mark)
        is_text = isinstance(self.value, str)
        value = self.text if is_text else self.value
        size = len(value if is_text else to_json(value))
        if size > limit and whole and not is_text and not self.is_error:
            raise TrialError(
                f"the tool {tool.name} gave {size:,} characters of data, over its `max_chars` of "
                f"{limit:,}. Raise that, or ask for less"
            )
        return ToolResult(value if size <= max(limit, _STORED_CHARS) else text, text, self.is_error)

    @property
    def for_step(self) -> Any:
        """Data, or text as far as a model would see it."""
        return self.text if isinstance(self.value, str) else self.value


class ToolDefinition(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    tool: Tool
    instructions: str = ""  # an MCP server's advice to the model on all its tools

    @property
    def spoken_name(self) -> str:
        """The name as a model sees it: MCP allows names that providers refuse."""
        return provider_name(self.name)

    @property
    def bound(self) -> list[str]:
        """The arguments that `bind` fixes here."""
        return [key for key in self.tool.bind.parts if key in self.parameters.get("properties", {})]

    def mistakes(self, given: Collection[str]) -> list[str]:
        """What is wrong with calling it with arguments of these names."""
        declared = self.parameters.get("properties", {})
        closed = "properties" in self.parameters and not self.parameters.get("additionalProperties")
        unknown = [key for key in given if closed and key not in declared]
        missing = [k for k in self.parameters.get("required", ()) if k not in [*given, *self.bound]]
        return [f'takes no "{key}". {suggest(key, declared)}' for key in unknown] or [
            f'needs "{key}" under `with`' for key in missing
        ]

    def to_wire(self) -> dict[str, Any]:
        declared, hidden = self.parameters.get("properties", {}), self.bound
        parameters = self.parameters | {
            "properties": {key: part for key, part in declared.items() if key not in hidden},
            "required": [key for key in self.parameters.get("required", ()) if key not in hidden],
        }
        named = {"name": self.spoken_name, "description": self.description}
        return {"type": "function", "function": named | {"parameters": parameters}}


def provider_name(name: str) -> str:
    """A name of a tool or schema in the form that providers accept."""
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]


def agent_definition(tool: Tool) -> ToolDefinition:
    task = {"type": "string", "description": "What to do, with all that is needed to do it."}
    properties: dict[str, Any] = {"task": task} | {key: {} for key in tool.bind.parts}
    parameters = {"type": "object", "properties": properties, "required": ["task"]}
    return ToolDefinition(tool.name, tool.description or "", parameters, tool)


def python_definition(
    tool: Tool, function: Callable[..., Any]
) -> tuple[ToolDefinition, Callable[..., Any]]:
    """The definition, and the function wrapped to check its arguments against its annotations."""
    from pydantic import TypeAdapter, validate_call

    try:
        parameters = TypeAdapter(function).json_schema()  # type: ignore[arg-type]
        checked = validate_call(function)
    except Exception as error:
        reason = describe(error).splitlines()[0]
        raise EvalspecError(f"its arguments have no JSON Schema: {reason}") from None
    description = tool.description or inspect.getdoc(function) or ""
    definition = ToolDefinition(tool.name, description, parameters, tool)
    check_bind(tool, [definition])
    return definition, checked


def check_bind(tool: Tool, definitions: list[ToolDefinition]) -> None:
    taken = {
        key for definition in definitions for key in definition.parameters.get("properties", {})
    }
    for key in tool.bind.parts:
        if key not in taken:
            raise EvalspecError(f'it takes no "{key}" to bind. {suggest(key, taken)}')
