"""What the client keeps for a trial that runs on workers, so that a restart doubles nothing."""

import asyncio
from collections import defaultdict
from typing import Any

from evalspec.messages import Message
from evalspec.runner.backend import TrialBackend
from evalspec.trace import Position, Span, ToolCall
from evalspec.values import Row, digest


class RemoteTrial:
    """Model replies and reusable tool results are stored as they come, and given to any later try.

    Other spans wait for the trial's end, since only those of the try that finished belong to it.
    """

    def __init__(self, backend: TrialBackend) -> None:
        self.backend = backend
        self.calls: dict[str, asyncio.Task[Span]] = {}
        self._results: dict[str, Row] = {}
        self._spans: dict[str, list[Span]] = defaultdict(list)  # by try
        self._seqs: dict[str, int] = defaultdict(backend.next_seq)  # by span id

    async def generate(
        self, model: str, messages: list[Message], options: Row, at: Position, start_s: float
    ) -> Span:
        if (key := digest([model, repr(messages), options, repr(at)])) not in self.calls:
            call = self.backend.generate(model, messages, options, at, start_s)
            self.calls[key] = asyncio.create_task(call)
        return await asyncio.shield(self.calls[key])

    async def raise_if_cancelled(self) -> None:
        await self.backend.raise_if_cancelled()

    async def cached_result(self, call: list[Any], at: Position) -> tuple[str, Row | None]:
        key, stored = await self.backend.cached_result(call, at)
        return key, stored or self._results.get(key)

    def record(self, try_id: str, span: Span) -> None:
        if isinstance(call := span.data, ToolCall) and call.key:
            if call.key not in self._results:
                result = {"result": call.result, "text": call.text, "latency_s": span.latency_s}
                self._results[call.key] = result
                self.backend.record(span)
            return
        self.backend.charge(span)
        self._spans[try_id].append(span)
        _ = self._seqs[span.id]  # it keeps its place among the model calls

    def finish(self, try_id: str | None) -> None:
        """Store the spans of this try or, if none finished, of the last."""
        for span in self._spans[try_id or next(reversed(self._spans), "")]:
            self.backend.store(span, self._seqs[span.id])
