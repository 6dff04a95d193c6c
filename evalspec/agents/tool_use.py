"""One tool call, for a model or a `tool` step: bound, reused, capped and recorded."""

import asyncio
import time
from typing import Any

from evalspec.agents.frame import Frame, render
from evalspec.errors import OverLimit, TrialError, TrialFailed, suggest
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.values import parse_json, shorten, to_json, to_text

# Metrics read a result's data, so it is stored whole up to this size even if a model saw less.
_KEPT_DATA_CHARS = 20_000


def read_arguments(call: dict[str, Any]) -> Any:
    """A model's arguments as a mapping, or as its raw text if they are not one."""
    raw = call["function"]["arguments"]
    try:
        arguments = parse_json(raw)
    except ValueError:
        return raw
    return arguments if isinstance(arguments, dict) else raw


async def answer_tool_call(
    definitions: dict[str, ToolDefinition], call: dict[str, Any], number: int, frame: Frame
) -> str:
    """What the model is told. Its own mistakes are told to it too, and the loop goes on."""
    name, arguments = call["function"]["name"], read_arguments(call)
    if name not in definitions:
        mistake = f'There is no tool "{name}". {suggest(name, definitions)}'
    elif not isinstance(arguments, dict):
        mistake = f"The arguments must be a JSON object, not: {shorten(arguments, 200)}"
    else:
        result = await use_tool(frame.moved(sample=number), definitions[name], arguments)
        return f"Error: {result.text}" if result.is_error else result.text
    _record(frame, frame.now, name, arguments, ToolResult.fault(mistake))
    return f"Error: {mistake}"


async def use_tool(
    frame: Frame, definition: ToolDefinition, arguments: dict[str, Any], for_step: bool = False
) -> ToolResult:
    tool, started = definition.tool, frame.now
    fixed = render(tool.bind, frame.scope)
    complete = arguments | {key: fixed[key] for key in definition.bound}
    key = stored = None
    if tool.reuse and not tool.agent:
        key, stored = await frame.caller.recall([tool.name, definition.name, complete], frame.at)
    try:
        if stored:
            text = stored["text"] or to_text(stored["result"])
            result, seconds = ToolResult(stored["result"], text), stored["latency_s"]
        else:
            result, seconds = await _call(frame, definition, complete)
            result = _capped(result, definition, for_step)
    except (TrialError, OverLimit) as fault:
        _record(frame, started, definition.name, arguments, ToolResult.fault(str(fault)))
        raise
    key = None if result.is_error else key  # the fault may be gone next time
    more: dict[str, Any] = {"key": key, "reused": bool(stored)}
    if not tool.agent:  # an agent's time is on the clock already
        more["latency_s"] = seconds
    _record(frame, started, definition.name, arguments, result, **more)
    frame.spend(seconds)
    return result


async def _call(
    frame: Frame, definition: ToolDefinition, arguments: dict[str, Any]
) -> tuple[ToolResult, float]:
    """The result, and the seconds that are not yet on the trial's clock."""
    if definition.tool.agent:
        return await _ask_agent(frame, definition.tool.agent, definition, arguments), 0.0
    await frame.caller.admit()
    started = time.perf_counter()
    try:
        async with asyncio.timeout(frame.seconds_left):
            result = await frame.runtime.toolbox.call(definition, arguments)
    except TimeoutError:
        frame.spend(time.perf_counter() - started)
        raise frame.out_of_time() from None
    return result, time.perf_counter() - started


async def _ask_agent(
    frame: Frame, agent: str, definition: ToolDefinition, arguments: dict[str, Any]
) -> ToolResult:
    inner = frame.within(f"{definition.name}:{frame.at.turn}.{frame.at.sample}", turn=1, sample=1)
    try:
        if "task" not in arguments:
            raise TrialFailed('the argument "task" is missing')
        output = await frame.runtime.call(inner, agent, arguments)
    except OverLimit:
        raise
    except TrialFailed as failure:
        return ToolResult.fault(str(failure))
    return ToolResult(output, to_text(output))


def _capped(result: ToolResult, definition: ToolDefinition, for_step: bool) -> ToolResult:
    """Text is cut. Data cannot be, so a step that would read on in half of it stops instead."""
    text, limit = result.text, definition.tool.max_chars
    if len(text) > limit:
        text = f"{text[:limit]}\n[cut: {limit:,} of {len(text):,} characters shown]"
    if isinstance(result.value, str):
        return ToolResult(text, text, result.is_error)
    size = len(to_json(result.value))
    if size > limit and for_step and not result.is_error:
        raise TrialError(
            f"the tool {definition.name} gave {size:,} characters of data, over its `max_chars` of "
            f"{limit:,}. Raise that, or ask for less"
        )
    kept = size <= max(limit, _KEPT_DATA_CHARS)
    return ToolResult(result.value if kept else text, text, result.is_error)


def _record(
    frame: Frame, started: float, name: str, arguments: Any, result: ToolResult, **more: Any
) -> None:
    frame.record(
        "tool_calls",
        started,
        purpose=frame.at.purpose,
        turn=frame.at.turn,
        tool=name,
        arguments=arguments,
        result=result.value,
        text=None if result.text == to_text(result.value) else result.text,
        is_error=result.is_error,
        **{"reused": False} | more,
    )
