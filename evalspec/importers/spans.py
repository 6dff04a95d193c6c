"""Builds a trace's spans from logs that give each model call its whole request."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from evalspec.importers.sample import amount
from evalspec.trace import (
    Message,
    ModelCall,
    Span,
    SpanData,
    Step,
    ToolCall,
    Usage,
    tool_calls_in,
)
from evalspec.values import clean

_FINISH_REASONS = {
    **dict.fromkeys(["max_tokens", "model_length", "max_output_tokens"], "length"),
    **dict.fromkeys(["tool_call", "tool_use", "tool-calls", "function_call"], "tool_calls"),
    **dict.fromkeys(["end_turn", "stop_sequence"], "stop"),
}


@dataclass
class _Thread:
    name: str
    sent: list[Message]
    turn: int = 0


class Spans:
    """Add calls in the order that they started. `within` is the span that one ran inside."""

    def __init__(self) -> None:
        self.all: list[Span] = []
        self._threads: dict[tuple[str | None, str, str], list[_Thread]] = {}
        self._rounds: Counter[str] = Counter()
        self._turns: dict[str | None, int] = {}

    def add(self, data: SpanData, within: Span | None = None, **rest: Any) -> Span:
        rest = {"path": self.path_within(within), "purpose": "agent"} | rest
        if within and within.purpose != "agent":
            rest["purpose"] = within.purpose
        span = Span(str(len(self.all) + 1), within.id if within else None, data, **rest)
        self.all.append(span)
        return span

    def path_within(self, span: Span | None) -> str:
        if span and isinstance(call := span.data, ToolCall):
            return f"{span.path}/{call.tool}:{call.turn}.{span.id}".removeprefix("/")
        return span.path if span else ""

    def model_call(
        self, call: ModelCall, usage: Usage, within: Span | None = None, **rest: Any
    ) -> Span:
        """`call.messages` is its whole request, of which only what is new to its thread is kept."""
        span = self.add(call, within, usage=usage, **rest)
        sent = call.messages
        threads = self._threads.setdefault((span.parent_id, span.purpose, span.path), [])
        thread = next((t for t in threads[:-9:-1] if _continues(sent, t.sent)), None)
        if thread is None:
            threads.append(thread := _Thread(f"imported-{span.id}", []))
        call.messages, thread.sent = sent[len(thread.sent) :], sent
        call.thread, call.turn = thread.name, thread.turn + 1
        thread.turn = self._turns[span.parent_id] = call.turn
        reason = call.finish_reason.lower()
        call.finish_reason = _FINISH_REASONS.get(reason, reason)
        if reasoning := call.reply.provider_state.get("reasoning_content"):
            call.reasoning, call.reply = reasoning, replace(call.reply, provider_state={})
        return span

    def tool_call(self, call: ToolCall, within: Span | None = None, **rest: Any) -> Span:
        call.turn = self._turns.get(within.id if within else None, call.turn)
        call.arguments, call.result = clean(call.arguments), clean(call.result)
        return self.add(call, within, **rest)

    def step(self, step: Step, within: Span | None = None, **rest: Any) -> Span:
        """One that runs again is told apart by its round."""
        path = f"{self.path_within(within)}/{step.name}".removeprefix("/")
        step.output = clean(step.output)
        self._rounds[path] += 1
        if (number := self._rounds[path]) > 1:
            step.round, path = number, f"{path}@{number}"
        return self.add(step, within, path=path, **rest)

    def tool_calls_of(self, messages: list[Message]) -> None:
        """For a log that shows tool calls in the conversation alone."""
        for call in tool_calls_in(messages):
            self.add(call)

    def usage(self) -> Usage:
        """The agent's own. It is unknown if there was no call."""
        spent = [span.usage for span in self.all if span.usage and span.purpose == "agent"]
        return Usage.total(spent) if spent else Usage()


def _continues(sent: list[Message], before: list[Message]) -> bool:
    size = len(before)
    return 0 < size < len(sent) and sent[size].role == "assistant" and sent[:size] == before


def usage_of(
    sent: Any, back: Any, total: Any = None, cost: Any = None, cached: Any = None
) -> Usage:
    """Tools write zeros where a provider reported nothing."""
    sent, back, total, cached = (
        None if amount(n) is None else round(amount(n)) for n in (sent, back, total, cached)
    )
    if not (sent or back):
        return Usage(total or None, amount(cost))
    usage = Usage.of_call(sent, back, amount(cost), cached)
    return replace(usage, tokens=total) if total else usage


def text_of(messages: list[Message], role: str, last: bool = False) -> str | None:
    """What the first or last message of this role says."""
    said = (m.text for m in (reversed(messages) if last else messages) if m.role == role)
    return next(filter(None, said), None)
