"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from evalspec.report.figures import money
from evalspec.runner.backend import RunBackend
from evalspec.values import count, printable

_LOG_SECONDS = 10
_BAR_SECONDS = 0.2
_BAR = "{n:,}/{total:,} trials |{bar:10}| {remaining} left{postfix}"


def say(message: str) -> None:
    with suppress(OSError):  # a closed terminal or a full log must not cost the run
        print(printable(message), file=sys.stderr, flush=True)


class Progress:
    """Shown by the clock, so that a run which is only waiting still says what for."""

    def __init__(self, run: RunBackend) -> None:
        self.total = 0  # with none, nothing is shown
        self.remark: Callable[[], str] = str  # what else to show, such as the difference so far
        self._run = run
        self._statuses: Counter[str] = Counter()
        self._started = time.monotonic()
        self._bar: Any = None
        self._ticking: asyncio.Task[None] | None = None

    def __enter__(self) -> None:
        self._started = time.monotonic()
        if not self.total:
            return
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=self.total, bar_format=_BAR, leave=False, dynamic_ncols=True)
        self._ticking = asyncio.create_task(self._tick())

    def advance(self, status: str) -> None:
        self._statuses[status] += 1

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_LOG_SECONDS if self._bar is None else _BAR_SECONDS)
            done = self._statuses.total()
            if self._bar is not None:
                self._bar.n = done
                self._bar.set_postfix_str(printable(self._state()))
            elif done:
                left = (time.monotonic() - self._started) / done * (self.total - done)
                self._log(f", {left:,.0f} s left")
            else:
                self._log("")

    def _log(self, ending: str) -> None:
        say(f"{self._statuses.total():,}/{self.total:,} trials, {self._state()}{ending}")

    def _state(self) -> str:
        budget, endpoints = self._run.budget, self._run.endpoints.values()
        failed, errors = self._statuses["failed"], self._statuses["error"]
        parts = [
            self.remark(),
            f"{failed:,} failed" if failed else "",
            count(errors, "error") if errors else "",
            count(budget.tokens, "new token"),
            money(budget.cost_usd) if budget.cost_usd else "",
        ]
        retried = sum((endpoint.retried for endpoint in endpoints), Counter[str]())
        parts += [f"{times:,}× {error}" for error, times in retried.most_common(3)]
        return ", ".join(filter(None, parts))

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._ticking:
            self._ticking.cancel()
            self._log(f", in {time.monotonic() - self._started:,.1f} s")
