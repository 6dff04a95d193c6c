"""What an agent is handed while it runs: the way to models, tools and other agents.

Whatever it does through its `Context` becomes a span of the trial's trace. `run_trial`, at the
end of this file, is where a trial begins. The agents themselves are in agents/, a file each;
the usual one is agents/prompt.py.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import count
from typing import Any, Protocol, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.environments.session import Session
from evalspec.environments.trials import Environments
from evalspec.errors import OverLimit, TrialError, TrialFailed
from evalspec.redaction import note_credentials
from evalspec.spec.declarations import Spec
from evalspec.spec.scopes import render
from evalspec.spec.templates import Scope
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.tools.folders import Folders
from evalspec.tools.toolbox import Toolbox
from evalspec.trace import OBSERVABLE, Message, Position, Span, SpanData, ToolCall, Trace, Trial
from evalspec.values import Row, clean, to_text

T = TypeVar("T")
OUTERMOST = Position()


class Runnable(Protocol):
    async def run(self, context: "Context", input: Any) -> Any:
        """The agent's output. Raise TrialFailed for its own doing, and TrialError otherwise."""


class Backend(Protocol):
    """One trial's link to its run. The cache, the budget and the journal are behind it.

    runner/backend.py has the real one. A Dask worker's forwards to that, and a dry run's is a mock.
    """

    async def generate(
        self, model: str, messages: list[Message], options: Row, at: Position, start_s: float
    ) -> Span:
        """Call a model, or find its reply in the cache, and record the span.

        An outage is retried here. If it lasts, this raises TrialError, and may cancel the run.
        """

    async def cached_result(self, call: list[Any], at: Position) -> tuple[str, Row | None]:
        """The cache key of a tool call, and what is stored under it."""

    def record(self, span: Span) -> None: ...

    async def raise_if_cancelled(self) -> None: ...

    def slot(self, agent: str, concurrency: int) -> AbstractAsyncContextManager[Any]:
        """One of the places that an external agent has in the whole run."""


class Resources(Struct):
    """What the trials of one process share."""

    spec: Spec
    agents: Mapping[str, Runnable]
    toolbox: Toolbox
    folders: Folders
    environments: Environments
    shared: dict[str, Any] = field(default_factory=dict)  # for agents: a client, a function
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def aclose(self) -> None:
        await self.toolbox.close()
        await self.cleanup.aclose()


class Clock(Struct):
    """Seconds along the critical path: the latencies of calls, never the waits between them."""

    now: float | None = 0.0  # once unknown, it stays so


class Context(Struct):
    """One place in one trial. Going deeper gives a new context."""

    resources: Resources
    backend: Backend
    trial: Trial
    scope: Scope  # what every template of the trial sees
    clock: Clock = field(default_factory=Clock)
    outcome: Row = field(default_factory=dict)  # fields of the trial's Trace, as they become known
    sessions: dict[str, Session] = field(default_factory=dict)  # the trial's own environments
    at: Position = OUTERMOST
    tool_numbers: Iterator[int] = field(default_factory=lambda: count(1))

    async def run_agent(self, name: str, input: Any) -> Any:
        return await self.resources.agents[name].run(self, input)

    async def generate(self, model: str, messages: list[Message], options: Row) -> Span:
        """One model call. The span's data is the ModelCall, with the reply."""
        span = await self.backend.generate(model, messages, options, self.at, self.now)
        self.advance_clock(span.latency_s)
        return span

    async def call_tool(
        self, tool: ToolDefinition, arguments: Row, tool_call_id: str | None = None
    ) -> ToolResult:
        """One tool call. Without an id it is a step's, and not a model's."""
        call = ToolCall(tool.name, arguments, turn=self.at.turn, tool_call_id=tool_call_id)
        call.number = next(self.tool_numbers)
        span, bound = self.span(call), render(tool.tool.bind, self.scope)
        arguments = arguments | {name: bound[name] for name in tool.bound}
        key = stored = None
        if tool.tool.reuse and not tool.tool.agent:
            named = [tool.tool.name, tool.name, arguments]
            key, stored = await self.backend.cached_result(named, self.at)
        try:
            if stored:
                result = ToolResult(stored["result"], stored["text"] or to_text(stored["result"]))
                span.latency_s = stored["latency_s"]
            else:
                result = await self._execute(tool, arguments, span)
                result = result.capped(tool, whole=tool_call_id is None)
        except (TrialError, OverLimit) as fault:
            call.result, call.is_error = clean(str(fault)), True
            self.record(span)
            raise
        call.result, call.is_error, call.reused = result.value, result.is_error, bool(stored)
        whole = to_text(result.value)
        call.text = None if result.text == whole else result.text
        note_credentials(f"{whole}\n{call.text or ''}", result.is_error)
        call.key = None if result.is_error else key  # the fault may be gone next time
        seconds = span.latency_s or 0.0  # an agent's time is on the clock already
        self.record(span)
        self.advance_clock(seconds)
        return result

    async def _execute(self, tool: ToolDefinition, arguments: Row, span: Span) -> ToolResult:
        if tool.tool.agent:
            address = f"{tool.name}:{self.at.turn}.{self.at.sample}"
            inner = self.inside(span).within(address, turn=1, sample=1, in_tool=True)
            return await inner._run_as_tool(tool.tool.agent, arguments)
        await self.backend.raise_if_cancelled()
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.seconds_left):
                if session := self.sessions.get(tool.tool.name):
                    result = await session.call(tool.name, arguments)
                else:
                    result = await self.resources.toolbox.call(tool, arguments)
        except TimeoutError:
            self.advance_clock(time.perf_counter() - started)
            raise self._out_of_time() from None
        span.latency_s = time.perf_counter() - started
        return result

    async def _run_as_tool(self, agent: str, arguments: Row) -> ToolResult:
        if "task" not in arguments:
            return ToolResult.error('the argument "task" is missing')
        try:
            output = await self.run_agent(agent, arguments)
        except OverLimit:
            raise
        except TrialFailed as failure:
            return ToolResult.error(str(failure))
        return ToolResult(output, to_text(output))

    async def in_parallel(
        self, branches: Sequence[Callable[["Context"], Awaitable[T]]]
    ) -> list[T | TrialFailed | TrialError]:
        """Each branch's result or exception. All run to their end, so no paid reply is dropped."""
        contexts = [replace(self, clock=Clock(self.clock.now)) for _ in branches]

        async def settle(branch: Callable[[Context], Awaitable[T]], context: Context) -> Any:
            try:
                return await branch(context)
            except (TrialFailed, TrialError) as fault:
                return fault

        results = await gather(map(settle, branches, contexts))
        times = [context.clock.now for context in contexts]
        self.clock.now = None if None in times else max([self.now, *filter(None, times)])
        return results

    # Spans. Begin one with `span`, do its work `inside` it, and end it with `record`.

    def span(self, data: SpanData) -> Span:
        return Span.begin(data, self.at, self.now)

    def inside(self, span: Span) -> "Context":
        return self.moved(parent_id=span.id)

    def record(self, span: Span) -> None:
        if span.latency_s is None and self.clock.now is not None:
            span.latency_s = self.now - (span.start_s or 0)
        self.backend.record(span)

    def moved(self, **changes: Any) -> "Context":
        return replace(self, at=replace(self.at, **changes))

    def within(self, address: str, **changes: Any) -> "Context":
        return self.moved(path=f"{self.at.path}/{address}" if self.at.path else address, **changes)

    def set_outcome(self, **fields: Any) -> None:
        """Set `steps` or `messages` of the trace, if this is the trial's own agent."""
        if not self.at.path:
            self.outcome.update(fields)

    def cannot_observe(self, kind: str) -> None:
        """Say that this agent's "messages" or "tool_calls" are unknown, rather than none."""
        works_for_trial = self.at.purpose == "agent" and not self.at.in_tool
        if not self.at.path or (kind == "tool_calls" and works_for_trial):
            self.outcome["observed"] = self.outcome.get("observed", OBSERVABLE) - {kind}

    # The trial's time. An environment's is not counted.

    @property
    def now(self) -> float:
        return self.clock.now or 0.0

    @property
    def seconds_left(self) -> float | None:
        limit = self.resources.spec.limits.trial_seconds
        return None if limit is None or self.at.purpose != "agent" else limit - self.now

    def advance_clock(self, seconds: float | None) -> None:
        """Raises OverLimit, a kind of TrialFailed, once the trial's time is up."""
        if self.at.purpose == "agent":
            known = seconds is not None and self.clock.now is not None
            self.clock.now = self.now + (seconds or 0) if known else None
            if (left := self.seconds_left) is not None and left < 0:
                raise self._out_of_time()

    def _out_of_time(self) -> OverLimit:
        return OverLimit(f"passed the time limit of {self.resources.spec.limits.trial_seconds:g} s")


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """As asyncio's, but one piece of work is spared a task of its own."""
    pending = list(work)
    return [await pending[0]] if len(pending) == 1 else await asyncio.gather(*pending)


async def run_trial(trial: Trial, resources: Resources, backend: Backend) -> Trace:
    """The trial's trace, but for its spans and usage, which the backend has collected."""
    scope = {
        "scenario": trial.scenario,
        "vars": resources.spec.vars,
        "data": resources.spec.data,
        "matrix": trial.matrix,
        "sources": resources.folders.of(trial.scenario),
        "trial": {"id": trial.id, "repeat": trial.repeat},
    }
    outcome: Row = {}
    opened = resources.environments.open(trial, scope, backend.raise_if_cancelled, outcome)
    clock = Clock()
    try:
        async with opened as sessions:
            context = Context(resources, backend, trial, scope, clock, outcome, sessions)
            # Only a step has an input. Here the agent's templates read the scenario from `scope`.
            outcome["output"] = await context.run_agent(trial.agent, input={})
    except TrialFailed as failure:
        outcome.update(status="failed", reason=clean(str(failure)), output=failure.output)
    except TrialError as error:
        outcome.update(status="error", reason=clean(str(error)))
    return Trace(trial, latency_s=clock.now, **outcome)
