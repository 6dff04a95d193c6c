"""Running many things side by side, and stopping them on a signal."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from evalspec.models.halt import Halt
from evalspec.runner.progress import say
from evalspec.spec import declarations as d
from evalspec.spec.references import models_of, reachable

T = TypeVar("T")
INTERRUPTED = "it was interrupted"


def window(spec: d.Spec) -> int:
    """Trials in progress at once: enough to keep every model busy while others use tools."""
    agents = reachable(spec, spec.compare.agents)
    outside = sum(agent.concurrency for agent in agents if isinstance(agent, d.LiveAgent))
    models = sum(model.concurrency for model in models_of(spec, spec.compare.agents))
    return 2 * models + outside or d.DEFAULT_CONCURRENCY


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Items are drawn only as workers come free, so a long plan is never held in memory."""
    pending = iter(items)

    async def worker() -> None:
        for done, item in enumerate(pending, 1):
            await work(item)
            if done % 16 == 0:  # reused replies never wait, and would starve the loop
                await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@contextmanager
def stopping_on_signal(halt: Halt) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets calls in flight finish; the second stops at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    loop, task, signals = asyncio.get_running_loop(), asyncio.current_task(), 0

    def handle(*_: object) -> None:
        nonlocal signals
        signals += 1
        if signals == 1:
            loop.call_soon_threadsafe(halt.stop, INTERRUPTED)
            loop.call_soon_threadsafe(
                say, "\nFinishing the calls in flight. Ctrl-C again stops now."
            )
        elif signals == 2 and task:
            loop.call_soon_threadsafe(task.cancel)
        else:
            raise KeyboardInterrupt

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also from a notebook, whose own loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, work).result()
    try:
        return asyncio.run(work)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
