"""Built-in metrics over a trial's `tool_calls`."""

from typing import Any

from evalspec.plugins import Score, metric

Calls = list[dict[str, Any]]


@metric(range=(0, 1))
def tool_called(tool_calls: Calls, tool: str, arguments: dict[str, Any] | None = None) -> bool:
    """Whether the tool was called without error, and with at least these arguments."""
    wanted = (arguments or {}).items()
    worked = (call for call in tool_calls if call["tool"] == tool and not call.get("is_error"))
    return any(wanted <= call.get("arguments", {}).items() for call in worked)


@metric(range=(0, 1))
def tools_in_order(tool_calls: Calls, expected: list[str]) -> Score:
    """Whether these tools were called without error in this order, whatever came between."""
    if not isinstance(expected, list):
        raise ValueError("`expected` must be a list of tool names")
    called = [call["tool"] for call in tool_calls if not call.get("is_error")]
    remaining = iter(called)
    in_order = all(tool in remaining for tool in expected)
    return Score(in_order if expected else None, {"called": called})


@metric(range=(0, 1))
def tool_budget(tool_calls: Calls, at_most: int, tool: str | None = None) -> Score:
    """Whether there were at most so many calls, failed ones included, of any tool or of one."""
    made = sum(tool in (None, call["tool"]) for call in tool_calls)
    return Score(made <= int(at_most), {"calls": made})
