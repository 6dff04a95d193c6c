"""One tool call, for a model or a `tool` step: bound, reused, capped and recorded."""

import asyncio
import time
from typing import Any

from evalspec.agents.frame import Frame, render
from evalspec.errors import OverLimit, TrialError, TrialFailed, suggest
from evalspec.tools.offers import Offer, ToolResult
from evalspec.values import parse_json, shorten, to_json, to_text


def read_arguments(call: dict[str, Any]) -> Any:
    """A model's arguments as a mapping, or as its raw text if they are not one."""
    raw = call["function"]["arguments"]
    try:
        arguments = parse_json(raw)
    except ValueError:
        return raw
    return arguments if isinstance(arguments, dict) else raw


async def answer_tool_call(
    offers: dict[str, Offer], call: dict[str, Any], number: int, frame: Frame
) -> str:
    """What the model is told. Its own mistakes are told to it too, and the loop goes on."""
    name, arguments = call["function"]["name"], read_arguments(call)
    if name not in offers:
        mistake = f'There is no tool "{name}". {suggest(name, offers)}'
    elif not isinstance(arguments, dict):
        mistake = f"The arguments must be a JSON object, not: {shorten(arguments, 200)}"
    else:
        result = await use_tool(frame.moved(sample=number), offers[name], arguments)
        return f"Error: {result.text}" if result.is_error else result.text
    _record(frame, frame.now, name, arguments, ToolResult(mistake, mistake, is_error=True))
    return f"Error: {mistake}"


async def use_tool(frame: Frame, offer: Offer, arguments: dict[str, Any]) -> ToolResult:
    tool, started = offer.tool, frame.now
    fixed = render(tool.bind, frame.scope)
    complete = arguments | {key: fixed[key] for key in offer.bound}
    key = stored = None
    if tool.reuse and not tool.agent:
        key, stored = await frame.caller.recall([tool.name, offer.name, complete], frame.at)
    try:
        if stored:
            text = stored["text"] or to_text(stored["result"])
            result = ToolResult(stored["result"], text, stored["is_error"])
            seconds = stored["latency_s"]
        elif tool.agent:
            result, seconds = await _ask_agent(frame, tool.agent, offer, complete), 0.0
        else:
            result, seconds = await _timed(frame, offer, complete)
    except (TrialError, OverLimit) as fault:
        _record(frame, started, offer.name, arguments, ToolResult(str(fault), str(fault), True))
        raise
    result = result if stored else _capped(result, tool.max_chars)
    try:
        frame.spend(seconds)
    finally:
        key = None if result.is_error else key  # the fault may be gone next time
        _record(frame, started, offer.name, arguments, result, key=key, reused=bool(stored))
    return result


async def _timed(frame: Frame, offer: Offer, arguments: dict[str, Any]) -> tuple[ToolResult, float]:
    await frame.caller.admit()
    started = time.perf_counter()
    try:
        async with asyncio.timeout(frame.seconds_left):
            result = await frame.runtime.toolbox.call(offer, arguments)
    except TimeoutError:
        frame.spend(time.perf_counter() - started)
        raise frame.out_of_time() from None
    return result, time.perf_counter() - started


async def _ask_agent(
    frame: Frame, agent: str, offer: Offer, arguments: dict[str, Any]
) -> ToolResult:
    inner = frame.within(f"{offer.name}:{frame.at.turn}.{frame.at.sample}", turn=1, sample=1)
    try:
        if "task" not in arguments:
            raise TrialFailed('the argument "task" is missing')
        output = await frame.runtime.call(inner, agent, arguments)
    except OverLimit:
        raise
    except TrialFailed as failure:
        return ToolResult(str(failure), str(failure), is_error=True)
    return ToolResult(output, to_text(output))


def _capped(result: ToolResult, limit: int) -> ToolResult:
    text = result.text
    if len(text) > limit:
        text = f"{text[:limit]}\n[cut: {limit:,} of {len(text):,} characters shown]"
    small = not isinstance(result.value, str) and len(to_json(result.value)) <= 2 * limit
    return ToolResult(result.value if small else text, text, result.is_error)


def _record(
    frame: Frame, started: float, name: str, arguments: Any, result: ToolResult, **reuse: Any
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
        **{"reused": False} | reuse,
    )
