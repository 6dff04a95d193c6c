"""How many requests a model gets, and how soon: halved when it pushes back, regained gradually."""

import asyncio
import time
from collections import deque

from evalspec.cancellation import Cancellation

_REGAINED_PER_REPLY = 0.1
_TIMER_SLACK = 0.002  # timers fire this late, which must not add up at a high rpm


class Throttle:
    def __init__(self, concurrency: int, rpm: float | None, cancellation: Cancellation) -> None:
        self.ceiling = concurrency
        self.limit = float(concurrency)
        self._gap = 60 / rpm if rpm else 0.0
        self._cancellation = cancellation
        self._active = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._pacing = asyncio.Lock()
        self._not_before = self._last_cut = 0.0

    async def __aenter__(self) -> None:
        if self._waiting or self._active >= int(self.limit):
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():
                    self._release()
                raise
        else:
            self._active += 1
        try:
            await self._pace()
        except BaseException:
            self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    async def _pace(self) -> None:
        self._cancellation.check()
        if not self._gap and not self._not_before:  # no `rpm`, and it has never pushed back
            return
        async with self._pacing:
            while (wait := self._not_before - time.monotonic()) > 0:
                await self._cancellation.sleep(wait)
            self._cancellation.check()
            self._not_before = max(self._not_before, time.monotonic() - _TIMER_SLACK) + self._gap

    def _release(self) -> None:
        self._active -= 1
        while self._waiting and self._active < int(self.limit):
            if not (turn := self._waiting.popleft()).cancelled():
                self._active += 1
                turn.set_result(None)

    def succeeded(self) -> None:
        self.limit = min(self.ceiling, self.limit + max(_REGAINED_PER_REPLY, 1 / self.limit))

    def pushed_back(self, sent_at: float, retry_after: float | None) -> None:
        now = time.monotonic()
        self._not_before = max(self._not_before, now + (retry_after or 0))
        if sent_at > self._last_cut:  # a burst of refusals is one signal, not many
            self.limit, self._last_cut = max(1.0, self.limit / 2), now
