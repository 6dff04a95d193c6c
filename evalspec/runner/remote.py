"""What the client keeps for trials that run on workers, so that a restart doubles nothing."""

import asyncio
from collections import Counter, defaultdict
from typing import Any

from evalspec.providers.caller import Position
from evalspec.providers.chat import Reply, Request
from evalspec.runner.ledger import TrialCaller
from evalspec.values import Row, clean, digest


class RemoteTrial:
    """Model replies and reusable tool results are stored as they come, and given to any later go.

    Other rows wait for the trial's end, since only those of the go that finished belong to it.
    """

    def __init__(self, caller: TrialCaller) -> None:
        self.caller = caller
        self.calls: dict[str, asyncio.Task[Reply]] = {}
        self._results: dict[str, Row] = {}
        self._rows: dict[str, list[tuple[str, Row, int]]] = defaultdict(list)
        self._seen: Counter[tuple[str, str, str]] = Counter()
        self._places: dict[tuple[str, str, int], int] = defaultdict(caller.next_seq)

    async def chat(self, model: str, request: Request, at: Position, start_s: float) -> Reply:
        if (key := digest([model, request, repr(at)])) not in self.calls:
            self.calls[key] = asyncio.create_task(self.caller.chat(model, request, at, start_s))
        return await asyncio.shield(self.calls[key])

    async def admit(self) -> None:
        await self.caller.admit()

    async def recall(self, what: Any, at: Position) -> tuple[str, Row | None]:
        key, stored = await self.caller.recall(what, at)
        return key, stored or self._results.get(key)

    def record(self, go: str, table: str, row: Row) -> None:
        row = clean(row)  # of this machine's secrets too
        if key := row.get("key"):
            if key not in self._results:
                self._results[key] = row
                self.caller.record(table, row)
            return
        self.caller.charge(table, row)
        self._seen[go, table, row["path"]] += 1
        seq = self._places[table, row["path"], self._seen[go, table, row["path"]]]
        self._rows[go].append((table, row, seq))

    def finish(self, go: str | None) -> None:
        """Store the rows of this go or, if none finished, of the last."""
        for table, row, seq in self._rows[go or next(reversed(self._rows), "")]:
            self.caller.keep(table, row, seq)
