"""The user's own Python functions: found beside the spec, and run where they cannot stall a run."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from functools import cache, reduce
from pathlib import Path
from typing import Any

from evalspec.errors import EvalspecError, describe, suggest
from evalspec.plugins import import_user_module

_Outcome = tuple[Any, BaseException | None]  # asyncio logs what is raised once nobody waits for it


class UserException(Exception):
    """What the user's function raised, in words. The exception itself is its cause."""


def find_function(reference: str, folder: Path) -> Callable[..., Any]:
    module_name, _, path = reference.rpartition(":")
    try:
        module = import_user_module(module_name, folder)
    except (Exception, SystemExit) as error:
        raise EvalspecError(f'cannot import "{module_name}": {describe(error)}') from None
    try:
        function = reduce(getattr, path.split("."), module)
    except AttributeError:
        public = [name for name in vars(module) if name[0] != "_"]
        raise EvalspecError(f'"{module_name}" has no "{path}". {suggest(path, public)}') from None
    if not callable(function):
        raise EvalspecError(f'"{reference}" is not a function')
    return function


@cache
def _user_loop() -> asyncio.AbstractEventLoop:
    """One loop for all of the user's coroutines, since their clients are bound to a loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="evalspec-user-loop", daemon=True).start()
    return loop


def _on_user_loop(pending: Awaitable[Any]) -> Future[_Outcome]:
    async def awaited() -> _Outcome:
        try:
            return await pending, None
        except BaseException as error:  # an exit would end the loop, which others share
            return None, error

    return asyncio.run_coroutine_threadsafe(awaited(), _user_loop())


def settle(outcome: Future[_Outcome], work: Callable[[], Any]) -> None:
    """Do the work on this thread, unless `outcome` is cancelled already."""
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result((work(), None))
        except BaseException as error:  # even an exit ends only this call
            outcome.set_result((None, error))


async def call_function(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Each call gets a daemon thread, as one that never returns can only be left behind."""
    outcome: Future[_Outcome] = Future()
    job = (outcome, lambda: function(**arguments))
    threading.Thread(target=settle, args=job, daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if inspect.isawaitable(result):
        result, error = await asyncio.wrap_future(_on_user_loop(result))
    if error is not None:
        raise UserException(describe(error)) from error
    if isinstance(result, Iterator | AsyncIterator):
        raise UserException(
            f"it returned a stream ({type(result).__name__}). Return the whole reply instead, "
            'such as "".join(parts) or list(items)'
        )
    return result


def wait_for(result: Any) -> Any:
    """What a function returned or, if that is awaitable, its value. This blocks."""
    value, error = _on_user_loop(result).result() if inspect.isawaitable(result) else (result, None)
    if error is not None:
        raise error
    return value
