"""The user's own Python functions: found beside the spec, and run where they cannot stall a run."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from functools import cache, reduce
from pathlib import Path
from typing import Any

from evalspec.errors import EvalspecError, describe, suggest
from evalspec.plugins import import_user_module


class UserException(Exception):
    """What the user's function raised, in words."""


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


async def call_function(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Each call gets a daemon thread, as one that never returns can only be left behind."""
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(**arguments))
            except BaseException as error:
                outcome.set_exception(UserException(describe(error)))

    async def awaited(pending: Any) -> Any:
        try:
            return await pending
        except BaseException as error:  # even an exit or a cancellation ends only this call
            # Returned, since asyncio logs what is raised once nobody waits for it.
            return UserException(describe(error))

    threading.Thread(target=work, daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    if inspect.isawaitable(result):
        running = asyncio.run_coroutine_threadsafe(awaited(result), _user_loop())
        result = await asyncio.wrap_future(running)
    if isinstance(result, UserException):
        raise result
    if isinstance(result, Iterator | AsyncIterator):
        raise UserException(
            f"it returned a stream ({type(result).__name__}). Return the whole reply instead, "
            'such as "".join(parts) or list(items)'
        )
    return result


def wait_for(result: Any) -> Any:
    """What a function returned or, if that is awaitable, its value. This blocks."""

    async def awaited() -> tuple[Any, BaseException | None]:
        try:
            return await result, None
        except BaseException as error:  # an exit would end the loop, which others share
            return None, error

    if not inspect.isawaitable(result):
        return result
    value, error = asyncio.run_coroutine_threadsafe(awaited(), _user_loop()).result()
    if error:
        raise error
    return value
