"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections import Counter

from evalspec.report.figures import money
from evalspec.runner.ledger import Ledger
from evalspec.values import printable

_LOG_SECONDS = 10
_BAR = "{desc} {bar} {n_fmt}/{total_fmt}{postfix}, {remaining} left"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Progress:
    def __init__(self, what: str, total: int, ledger: Ledger, quiet: bool) -> None:
        self._what, self._total, self._ledger, self._quiet = what, total, ledger, quiet or not total
        self._statuses: Counter[str] = Counter()
        self._started = self._told = time.monotonic()
        self._bar = None
        if not self._quiet and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                total=total, desc=what, bar_format=_BAR, leave=False, smoothing=0, miniters=1
            )

    def advance(self, status: str) -> None:
        self._statuses[status] += 1
        if self._bar is not None:
            self._bar.set_postfix_str(self._state(), refresh=False)
            self._bar.update()
        elif not self._quiet and (now := time.monotonic()) - self._told >= _LOG_SECONDS:
            self._told, done = now, self._statuses.total()
            left = (now - self._started) / done * (self._total - done)
            say(f"{done:,}/{self._total:,} {self._what}, {self._state()}, {left:,.0f} s left")

    def _state(self) -> str:
        ledger, statuses = self._ledger, self._statuses
        cost = "" if ledger.cost_usd is None else f", {money(ledger.cost_usd)}"
        faults = f"{statuses['failed']:,} failed, {statuses['error']:,} errors"
        return f"{faults}, {ledger.tokens:,} new tokens{cost}"

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        elif not self._quiet:
            took = time.monotonic() - self._started
            done = f"{self._statuses.total():,}/{self._total:,} {self._what}"
            say(f"{done}, {self._state()}, in {took:,.1f} s")
