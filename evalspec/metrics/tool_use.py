"""Built-in metrics over a trial's `tool_calls`."""

from typing import Any

from evalspec.plugins import Score, metric
from evalspec.values import to_number

Calls = list[dict[str, Any]]


def _name(tool: Any) -> str:
    """Calls are stored under the tool's own name; a spec also writes `SERVER.tool`."""
    if not isinstance(tool, str) or not tool:
        raise ValueError(f"{tool!r:.60} is not the name of a tool")
    return tool.rpartition(".")[2]


def _calls(tool_calls: Any, tool: str | None = None) -> Calls:
    if not isinstance(tool_calls, list) or not all(
        isinstance(call, dict) and "tool" in call for call in tool_calls
    ):
        raise ValueError('`tool_calls` must be "{{ tool_calls }}", or some of them')
    return [c for c in tool_calls if tool is None or c["tool"].rpartition(".")[2] == _name(tool)]


@metric(range=(0, 1))
def tool_called(tool_calls: Calls, tool: str, arguments: dict[str, Any] | None = None) -> bool:
    """Whether the tool was called without error, and with at least these arguments."""
    wanted = (arguments or {}).items()
    worked = (call for call in _calls(tool_calls, _name(tool)) if not call.get("is_error"))
    given = (call.get("arguments") for call in worked)  # text, if they were no JSON object
    return any(wanted <= (each if isinstance(each, dict) else {}).items() for each in given)


@metric(range=(0, 1))
def tools_in_order(tool_calls: Calls, expected: list[str]) -> Score:
    """Whether these tools were called without error in this order, whatever came between."""
    if not isinstance(expected, list):
        raise ValueError("`expected` must be a list of tool names")
    called = [call["tool"] for call in _calls(tool_calls) if not call.get("is_error")]
    remaining = map(_name, called)
    in_order = all(_name(tool) in remaining for tool in expected)
    return Score(in_order if expected else None, {"called": called})


@metric(range=(0, 1))
def tool_budget(tool_calls: Calls, at_most: int, tool: str | None = None) -> Score:
    """Whether there were at most so many calls, failed ones included, of any tool or of one."""
    made = len(_calls(tool_calls, tool))
    return Score(made <= to_number(at_most), {"calls": made})
