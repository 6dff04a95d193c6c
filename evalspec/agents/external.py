"""What external agents share: a reply that is read through `map`, and the span that holds it."""

import asyncio
import time
from abc import abstractmethod
from contextlib import suppress
from itertools import takewhile
from typing import Any, get_args

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.agents.base import AgentKind, History
from evalspec.context import Context
from evalspec.errors import TrialError, TrialFailed
from evalspec.messages import Message, ToolRequest, read_messages
from evalspec.redaction import note_credentials
from evalspec.spec.declarations import DEFAULT_CONCURRENCY
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.scopes import render
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.tools.functions import UserException
from evalspec.trace import Exchange, Status, ToolCall, Usage, tool_calls_in
from evalspec.transcripts import read_transcript
from evalspec.values import Row, clean, first, shorten, to_number, to_text, truth

AGENT_SECONDS = 600.0
_ANSWER = ("error", "status", "output", "steps")
_BOOKKEEPING = ("tokens", "cost_usd", "latency_s", "messages", "tool_calls")
_MOST = 1e12  # so that totals fit the store's columns


class Outcome(Struct, frozen=True):
    """A reply as `map` reads it. None is unknown."""

    status: str = "ok"
    reason: str | None = None
    output: Any = None
    steps: Row = field(default_factory=dict)
    tokens: int | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    messages: list[Message] | None = None
    tool_calls: list[ToolCall] | None = None


class Misfit(Exception):
    """The map does not fit a reply that reports no error. `outcome` keeps what could be read."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class ExternalAgent(AgentKind, frozen=True, kw_only=True):
    is_external = True
    map: dict[str, Template] = field(default_factory=dict)

    @classmethod
    def fields(cls, names: Names, node: Node) -> Row:
        mapped = {key: names.template(child) for key, child in node["map"].items()}
        return declared(node) | {"map": mapped, "output": names.schema(node["output"])}

    @property
    def reads_reply(self) -> list[Template]:
        return list(self.map.values())

    def read(self, scope: Scope) -> Outcome:
        found, faults = {"output": scope["reply"]}, {}
        for key in (*_ANSWER, *_BOOKKEEPING):
            try:
                if key in self.map:
                    found[key] = _checked(key, self.map[key].render(scope))
            except (RenderError, ValueError) as fault:
                # Many services send their error field only when there is an error.
                absent = isinstance(fault.__cause__, LookupError) and not self.is_recorded
                if not (key in ("error", "status") and absent):
                    faults[key] = f"map.{key}: {fault}"
        if "tool_calls" not in self.map and found.get("messages") is not None:
            found["tool_calls"] = tool_calls_in(found["messages"])
        error, said = found.pop("error", None), found.pop("status", None)
        error = error if truth(error) or said in (None, "ok") else f"its status is {said}"
        outcome = Outcome(**found)
        if truth(error):  # an error reply need not have the fields of a good one
            output = None if "output" in faults else outcome.output
            note_credentials(to_text(error), error=True)  # the stored reply quotes it too
            reason = shorten(to_text(error), 500)
            status = "error" if said == "error" else "failed"
            return replace(outcome, status=status, reason=reason, output=output)
        for key, reason in faults.items():
            # A reply with no answer is the agent's doing. Unreadable bookkeeping is not.
            status = "error" if key in _BOOKKEEPING else "failed"
            raise Misfit(replace(outcome, status=status, reason=reason))
        return self._validated(outcome)

    def _validated(self, outcome: Outcome) -> Outcome:
        if self.output is None:
            return outcome
        try:
            return replace(outcome, output=self.output.read(to_text(outcome.output)))
        except ValueError as fault:
            reason = f'the output does not fit schema "{self.output.name}": {fault}'
            return replace(outcome, status="failed", reason=reason)

    def conclude(self, context: Context, exchange: Exchange, outcome: Outcome) -> Any:
        """Put the outcome in the trace, and give its output or raise its failure."""
        span = context.span(exchange)
        span.usage, span.latency_s = Usage(outcome.tokens, outcome.cost_usd), outcome.latency_s
        for number, call in enumerate(outcome.tool_calls or (), 1):  # how long they took is unknown
            context.backend.record(context.moved(parent_id=span.id, sample=number).span(call))
        context.backend.record(span)
        context.set_outcome(steps=outcome.steps, messages=outcome.messages)
        for kind, seen in (("messages", outcome.messages), ("tool_calls", outcome.tool_calls)):
            # An agent that would have shown them must not escape a metric by failing.
            excused = outcome.status != "ok" and self.map.keys() & {kind, "messages"}
            if seen is None and not excused:
                context.cannot_observe(kind)
        if outcome.status == "error":
            raise TrialError(outcome.reason)
        context.advance_clock(outcome.latency_s)
        if outcome.status == "failed":
            raise TrialFailed(outcome.reason, outcome.output)
        return outcome.output


class Stopwatch:
    deadline: asyncio.Timeout
    first_token_s: float | None = None

    def __init__(self) -> None:
        self._started = time.perf_counter()

    def leave_out(self, seconds: float) -> None:
        """For a back-off, which is not the agent's time."""
        self._started += seconds
        self.deadline.reschedule((self.deadline.when() or 0) + seconds)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started


class LiveAgent(ExternalAgent, frozen=True, kw_only=True):
    """One that is sent a request. It gets `request`, a time limit and a limit on concurrency."""

    request: Template
    timeout: float

    @classmethod
    def fields(cls, names: Names, node: Node) -> Row:
        for key in ("scenario", "repeat"):
            if key in (mapped := node["map"]):
                names.complain(mapped[key], f"{mapped[key].name} is for `recorded` agents only")
        return super().fields(names, node) | {
            "request": names.template(node["request"], {}, expands=True),
            "timeout": node.get("timeout", AGENT_SECONDS),
            "concurrency": node.get("concurrency", DEFAULT_CONCURRENCY),
        }

    @property
    def sends(self) -> list[Template]:
        return [self.request]

    @abstractmethod
    async def send(self, context: Context, scope: Row, request: Any, watch: Stopwatch) -> Any:
        """The reply, as plain data. What it adds to the scope is there for `map`."""

    async def run(self, context: Context, input: Any) -> Any:
        return self.conclude(context, *await self.ask(context, input))

    async def reply(self, context: Context, history: History) -> Any:
        context = history.place(context)
        exchange, outcome = await self.ask(context, history.input)
        if outcome.messages and "tool_calls" not in self.map:  # which may repeat earlier replies
            latest = [*takewhile(lambda m: m.role != "user", reversed(outcome.messages))][::-1]
            outcome = replace(outcome, tool_calls=tool_calls_in(latest))
        history.messages += _tool_turns(outcome, history.replies + 1)
        history.add("assistant", output := self.conclude(context, exchange, outcome))
        return output

    async def ask(self, context: Context, input: Any) -> tuple[Exchange, Outcome]:
        scope = {**context.scope, "input": input}
        request = render(self.request, scope)
        exchange = Exchange(self.name, clean(request))  # a copy, which the agent cannot change
        async with context.backend.slot(self.name, self.concurrency):
            await context.backend.raise_if_cancelled()
            watch, left = Stopwatch(), context.seconds_left
            limit = self.timeout if left is None else min(self.timeout, left)
            try:
                async with asyncio.timeout(limit) as watch.deadline:
                    exchange.reply = await self.send(context, scope, request, watch)
                outcome = self.read({**scope, "reply": exchange.reply})
            except TimeoutError:
                outcome = Outcome("failed", f"passed the time limit of {limit:g} s")
            except Misfit as misfit:
                outcome = misfit.outcome
            except (TrialFailed, UserException) as failure:
                outcome = Outcome("failed", clean(str(failure)))
            except TrialError as error:
                outcome = Outcome("error", clean(str(error)))
        if outcome.latency_s is None:
            outcome = replace(outcome, latency_s=watch.seconds)
        exchange.first_token_s = watch.first_token_s
        return exchange, outcome


def _tool_turns(outcome: Outcome, reply: int) -> list[Message]:
    """The calls behind one reply, with their results, as turns of a conversation."""
    turns = []
    for number, call in enumerate(outcome.tool_calls or (), 1):
        name = call.tool_call_id or f"call_{reply}_{number}"
        asked = ToolRequest(name, call.tool, to_text(call.arguments))
        told = "" if call.result is None else to_text(call.result)
        turns += [Message("assistant", (), (asked,)), Message.of("tool", told, tool_call_id=name)]
    return turns


def _checked(key: str, value: Any) -> Any:
    if key == "steps":
        if not isinstance(value, dict | None):
            raise ValueError("it must give a mapping")
        return value or {}
    if key == "status" and (value := value or None) not in (None, *get_args(Status)):
        raise ValueError(f"it must give ok, failed or error, not {shorten(to_text(value), 40)}")
    if key in _ANSWER:
        return value
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if key == "messages":
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            return read_transcript(value if isinstance(value, list) else [None])
        return read_messages(value)  # which says what was needed
    if key == "tool_calls":
        if not isinstance(value, list):
            raise ValueError("it must give a list")
        return [*map(_tool_call, value)]
    if not 0 <= (number := to_number(value)) <= _MOST:
        raise ValueError(f"{number:g} is not between 0 and {_MOST:g}")
    if key == "tokens" and isinstance(value, str) and not number.is_integer():
        raise ValueError(f"{number:g} is not a whole number")  # "1.234" may mean 1,234
    return round(number) if key == "tokens" else number


def _tool_call(given: Any) -> ToolCall:
    """From a name, from a call as metrics see it, or from one as the usual SDKs write it."""
    call = given if isinstance(given, dict) else {"tool": given}
    if isinstance(call.get("function"), dict):
        call = call | call["function"]
    if not isinstance(name := first(call, "tool", "name", "tool_name"), str):
        raise ValueError(
            f"each call needs a `tool` or `name`, unlike {shorten(to_text(given), 80)}"
        )
    arguments = first(call, "arguments", "args", "input") or {}
    called = first(call, "tool_call_id", "id")
    return ToolCall(
        name,
        ToolRequest("", name, arguments).parsed if isinstance(arguments, str) else arguments,
        first(call, "result", "output"),
        is_error=truth(first(call, "is_error", "error")),
        tool_call_id=None if called is None else str(called),
    )
