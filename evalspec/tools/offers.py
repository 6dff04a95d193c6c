"""What a tool offers to a model, and what a call of it gives."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evalspec.errors import EvalspecError, describe
from evalspec.spec.declarations import Tool


@dataclass(frozen=True)
class ToolResult:
    value: Any
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Offer:
    name: str
    description: str
    parameters: dict[str, Any]
    tool: Tool

    @property
    def bound(self) -> list[str]:
        """The arguments that `bind` fixes here."""
        return [key for key in self.tool.bind.parts if key in self.parameters.get("properties", {})]

    def definition(self) -> dict[str, Any]:
        declared, hidden = self.parameters.get("properties", {}), self.bound
        parameters = self.parameters | {
            "properties": {key: part for key, part in declared.items() if key not in hidden},
            "required": [key for key in self.parameters.get("required", ()) if key not in hidden],
        }
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


def agent_offer(tool: Tool) -> Offer:
    task = {"type": "string", "description": "What to do, with all that is needed to do it."}
    properties: dict[str, Any] = {"task": task} | {key: {} for key in tool.bind.parts}
    parameters = {"type": "object", "properties": properties, "required": ["task"]}
    return Offer(tool.name, tool.description or "", parameters, tool)


def python_offer(tool: Tool, function: Callable[..., Any]) -> tuple[Offer, Callable[..., Any]]:
    """The offer, and the function wrapped to check its arguments against its annotations."""
    from pydantic import TypeAdapter, validate_call

    try:
        parameters = TypeAdapter(function).json_schema()  # type: ignore[arg-type]
        checked = validate_call(function)
    except Exception as error:
        reason = describe(error).splitlines()[0]
        raise EvalspecError(f"its arguments have no JSON Schema: {reason}") from None
    description = tool.description or inspect.getdoc(function) or ""
    return Offer(tool.name, description, parameters, tool), checked
