"""Agents that evalspec only sends a request to: a function, a program or a service."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from evalspec.agents.command import run_command
from evalspec.agents.frame import Frame, render
from evalspec.agents.replies import Misfit, Outcome, read_reply
from evalspec.errors import TrialError, TrialFailed, describe
from evalspec.spec import declarations as d
from evalspec.spec.templates import Scope
from evalspec.tools.functions import UserException, call_function, find_function
from evalspec.values import clean, json_or_text, to_text

if TYPE_CHECKING:
    from evalspec.agents.service import Services


class Outside:
    def __init__(self) -> None:
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._functions: dict[str, Callable[..., Any]] = {}
        self._services: Services | None = None

    async def ask(self, frame: Frame, agent: d.LiveAgent, scope: Scope) -> Outcome:
        request = render(agent.request, scope)
        sent = clean(request)  # a copy, since a function may change what it is given
        self._prepare(agent)
        async with self._slots[agent.name]:
            await frame.caller.admit()
            watch, reply = _Stopwatch(), None
            left = frame.seconds_left
            limit = agent.timeout if left is None else min(agent.timeout, left)
            try:
                async with asyncio.timeout(limit) as watch.deadline:
                    reply = await self._send(agent, scope, request, watch)
                outcome = read_reply(agent, {**scope, "reply": reply})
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
        record_exchange(frame, agent.name, outcome, sent, reply)
        return outcome

    def _prepare(self, agent: d.LiveAgent) -> None:
        if agent.name in self._slots:
            return
        self._slots[agent.name] = asyncio.Semaphore(agent.concurrency)
        if isinstance(agent, d.PythonAgent):
            self._functions[agent.name] = find_function(agent.function, agent.folder)
        if isinstance(agent, d.HttpAgent) and self._services is None:
            from evalspec.agents.service import Services

            self._services = Services()

    async def _send(
        self, agent: d.LiveAgent, scope: Scope, request: Any, watch: "_Stopwatch"
    ) -> Any:
        if isinstance(agent, d.HttpAgent):
            assert self._services is not None
            return await self._services.ask(agent, scope, request, watch.leave_out)
        if isinstance(agent, d.CommandAgent):
            argv = [to_text(part) for part in render(agent.argv, scope)]
            return json_or_text(await run_command(argv, agent.folder, request))
        if not isinstance(request, dict):
            raise TrialError("the `request` of a Python agent must give a mapping")
        return await _ask_function(self._functions[agent.name], request)

    async def close(self) -> None:
        if self._services:
            await self._services.close()


async def _ask_function(function: Callable[..., Any], request: dict[str, Any]) -> Any:
    """Whatever it raises is its own doing, but for TrialError, by which it says otherwise."""

    async def awaited(pending: Awaitable[Any]) -> Any:
        try:
            return await pending
        except TrialError as error:
            return error

    def call(**arguments: Any) -> Any:
        try:
            result = function(**arguments)
        except TrialError as error:
            return error
        return awaited(result) if inspect.isawaitable(result) else result

    reply = await call_function(call, request)
    if isinstance(reply, TrialError):
        raise reply
    try:
        return clean(reply)
    except Exception as error:  # turning an object into data runs the user's code
        raise TrialFailed(f"its reply is unusable: {describe(error)}") from None


class _Stopwatch:
    deadline: asyncio.Timeout

    def __init__(self) -> None:
        self._started = time.perf_counter()

    def leave_out(self, seconds: float) -> None:
        self._started += seconds
        self.deadline.reschedule((self.deadline.when() or 0) + seconds)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started


def record_exchange(
    frame: Frame, agent: str, outcome: Outcome, request: Any = None, reply: Any = None
) -> None:
    frame.record(
        "exchanges",
        frame.now,
        purpose=frame.at.purpose,
        agent=agent,
        request=request,
        reply=reply,
        tokens=outcome.tokens,
        cost_usd=outcome.cost_usd,
        latency_s=outcome.latency_s,
    )
