"""The signal that a run must start nothing new."""

import asyncio
from contextlib import suppress

from evalspec.errors import TrialError


class Cancellation:
    def __init__(self) -> None:
        self.reason: str | None = None
        self._raised = asyncio.Event()

    def cancel(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._raised.set()

    def check(self) -> None:
        if self.reason:
            raise TrialError(self.reason)

    async def sleep(self, seconds: float) -> None:
        """Wait, unless the run stops first."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._raised.wait(), seconds)
        self.check()
