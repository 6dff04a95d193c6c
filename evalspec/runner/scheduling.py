"""Running many things side by side, and stopping them on a signal."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from evalspec.cancellation import Cancellation
from evalspec.runner.prepare import Prepared
from evalspec.runner.progress import say
from evalspec.spec import declarations as d
from evalspec.spec.references import models_of, reachable

T = TypeVar("T")
INTERRUPTED = "it was interrupted"

_TRIALS_HELD = 2000

_interruptible = ContextVar("interruptible", default=False)
_relayed: ContextVar[list[Callable[[], object]]] = ContextVar("interrupt handlers")


def trials_at_once(spec: d.Spec) -> int:
    """Enough to keep every model busy while other trials use tools."""
    external = sum(agent.concurrency for agent in reachable(spec, spec.compare.agents))
    models = sum(model.concurrency for model in models_of(spec, spec.compare.agents))
    return (2 * models + external) or d.DEFAULT_CONCURRENCY


def scenarios_at_once(prepared: Prepared, trials: int) -> int:
    """Enough for so many trials, even if each scenario is down to its last, and for the judges."""
    spec, waiting = prepared.spec, [s for s in prepared.scorers.values() if s.waits]
    judging = sum(
        sum(2 * spec.models[model].concurrency for model in scorer.models) or d.DEFAULT_CONCURRENCY
        for scorer in waiting
    )
    size = len(spec.compare.agents) * len(spec.cells) * spec.repeats
    return min(trials + judging, max(2, max(_TRIALS_HELD, 4 * trials) // size))


async def interruptible(work: Awaitable[T]) -> T:
    """For work that never waits, which cancelling cannot reach: a second Ctrl-C raises in it."""
    token = _interruptible.set(True)
    try:
        return await work
    finally:
        _interruptible.reset(token)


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
def stopping_on_signal(cancellation: Cancellation) -> Iterator[None]:
    """The first Ctrl-C, SIGTERM or hang-up lets calls in flight finish; the next stops at once."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    signals = 0

    def handle(number: int = signal.SIGINT, *_: object) -> None:
        nonlocal signals
        if signals and number == signal.SIGHUP:  # a closing terminal sends it twice
            return
        signals += 1
        if signals == 1:
            cancellation.reason = (
                cancellation.reason or INTERRUPTED
            )  # now, since the loop may be busy scoring
            loop.call_soon_threadsafe(cancellation.cancel, INTERRUPTED)
            with suppress(RuntimeError):  # the signal came in the middle of another message
                say("\nFinishing the work in flight. Ctrl-C again stops now.")
        elif (
            _on_main_thread()
            and not task.cancelling()
            and (_interruptible.get() or asyncio.current_task() is task)
        ):
            raise KeyboardInterrupt  # scoring never waits, so cancelling cannot reach it
        elif signals == 2:  # only once, or the cleaning up would be cancelled too
            loop.call_soon_threadsafe(task.cancel)

    try:
        with _handling(handle):
            yield
    except Exception:
        if signals > 1:  # DuckDB turns an interruption into an error of its own
            raise KeyboardInterrupt from None
        raise


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _handling(handle: Callable[..., None]) -> Iterator[None]:
    if not _on_main_thread():
        _relayed.get([]).append(handle)
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as `nohup` sets it
        numbers.append(signal.SIGHUP)
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also from a notebook, whose own loop is running."""
    try:
        return _in_thread(work) if _has_loop() else asyncio.run(work)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_thread(work: Coroutine[Any, Any, T]) -> T:
    """Interrupts arrive in this thread and are passed on, or the run would go on spending."""
    handlers: list[Callable[[], object]] = []

    async def relaying() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        handlers.append(lambda: loop.call_soon_threadsafe(task.cancel))
        _relayed.set(handlers)
        return await work

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(asyncio.run, relaying())
        while not running.done():
            try:
                wait([running])
            except KeyboardInterrupt:
                for handle in handlers[-1:]:
                    handle()
        return running.result()
