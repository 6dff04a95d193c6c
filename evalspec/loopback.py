"""What the viewer and the labelling page share: a server that only this machine can reach."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable

from aiohttp import web

from evalspec.errors import EvalspecError

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def is_addressed_here(request: web.Request) -> bool:
    """A site can point its own name at 127.0.0.1, but the browser then sends that name."""
    name, _, port = request.headers.get("Host", "").lower().partition(":")
    return name in ("127.0.0.1", "localhost") and (not port or port.isdecimal())


async def listen(application: web.Application, port: int, announce: Callable[[str], None]) -> None:
    """Until the process is interrupted or told to end."""
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise EvalspecError(
                f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                "Give another with --port; 0 picks a free one"
            ) from None
        announce(f"http://127.0.0.1:{runner.addresses[0][1]}/")
        await stopped.wait()
    finally:
        await runner.cleanup()
