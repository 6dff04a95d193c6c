"""One trial's copy of an environment: opened, used from the event loop, and always closed."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from evalspec.environments.base import Environment
from evalspec.errors import SpecError, TrialError, describe
from evalspec.spec.templates import Scope
from evalspec.tools.definitions import ToolResult
from evalspec.tools.functions import settle
from evalspec.values import Row

Check = Callable[[], Awaitable[None]]
"""Raises once the run is cancelled. No call is worth finishing then, as none is ever reused."""

_CHECK_SECONDS = 0.5
_GRACE_SECONDS = 1.0  # for a call that was cut short, before its copy is given up on
_CLOSING_SECONDS = 30.0


@asynccontextmanager
async def opened(environment: Environment, scope: Scope, check: Check) -> AsyncIterator["Session"]:
    session = Session(environment, scope, check)
    try:
        await session.start()
        yield session
    except BaseException:
        with suppress(TrialError):  # the first error is the one to report
            await session.close()
        raise
    await session.close()


class Session:
    """An instance as a trial uses it: one call at a time, in the order that they were made."""

    def __init__(self, environment: Environment, scope: Scope, check: Check) -> None:
        self._name, self._timeout = environment.declared.name, environment.timeout
        self._instance, self._check = environment.instance(scope), check
        self._worker = _Worker()

    async def start(self) -> None:
        await self._do("setting up", self._instance.start, self._check)

    async def call(self, tool: str, arguments: Row) -> ToolResult:
        work = partial(self._instance.call, tool, arguments)
        result: ToolResult = await self._do(f'the tool "{tool}"', work, self._check)
        return result

    async def state(self, check: Check | None = None) -> Any:
        if not await self._worker.idle_within(_GRACE_SECONDS):
            raise TrialError(f"environment {self._name}: a call is still running")
        return await self._do("reading its state", self._instance.state, check)

    async def close(self) -> None:
        if self._worker.busy:
            self._instance.interrupt()
        try:
            if not await self._worker.idle_within(_GRACE_SECONDS):
                self._worker.stop()  # Python cannot end a thread, so it is left behind
                self._worker = _Worker()
        finally:  # queued before any further wait, so that cancelling cannot skip it
            closed = self._worker.submit(self._instance.close)
            self._worker.stop()
        await self._outcome("closing", asyncio.shield(closed), _CLOSING_SECONDS)

    async def _do(self, what: str, work: Callable[[], Any], check: Check | None) -> Any:
        return await self._outcome(what, self._worker.submit(work), self._timeout, check)

    async def _outcome(
        self,
        what: str,
        pending: "asyncio.Future[tuple[Any, Any]]",
        seconds: float | None,
        check: Check | None = None,
    ) -> Any:
        prefix = f"environment {self._name}: {what}"
        deadline = time.monotonic() + (seconds or math.inf)
        try:
            while not pending.done():
                if (left := deadline - time.monotonic()) <= 0:
                    raise TrialError(f"{prefix} took over {seconds:g} s")
                await asyncio.wait([pending], timeout=min(left, _CHECK_SECONDS))
                if check and not pending.done():
                    await check()
        finally:
            pending.cancel()  # so that a call which has not begun never does
        value, error = pending.result()
        if error is None:
            return value
        ours = isinstance(error, TrialError | SpecError)
        raise TrialError(f"{prefix} failed: {error if ours else describe(error)}")


class _Worker:
    """One daemon thread. A pool's threads would be waited for at exit, even if they hang."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._pending: list[Future[Any]] = []
        threading.Thread(target=self._work, name="evalspec-environment", daemon=True).start()

    @property
    def busy(self) -> bool:
        self._pending = [outcome for outcome in self._pending if not outcome.done()]
        return bool(self._pending)

    async def idle_within(self, seconds: float) -> bool:
        if self.busy:
            await asyncio.wait([*map(asyncio.wrap_future, self._pending)], timeout=seconds)
        return not self.busy

    def submit(self, work: Callable[[], Any]) -> "asyncio.Future[tuple[Any, Any]]":
        """Its value and its exception, one of which is None."""
        outcome: Future[Any] = Future()
        self._pending.append(outcome)
        self._jobs.put((work, outcome))
        return asyncio.wrap_future(outcome)

    def stop(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for work, outcome in iter(self._jobs.get, None):
            settle(outcome, work)
