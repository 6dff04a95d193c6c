"""A run's limits on spending. Calls in flight are reserved for, so that none overshoots by much."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from evalspec.cancellation import Cancellation
from evalspec.providers.catalogue import cost, price_of
from evalspec.providers.chat import Reply, Request
from evalspec.providers.wire import rough_tokens
from evalspec.spec.declarations import Limits, Model


class Budget:
    def __init__(self, limits: Limits, cancellation: Cancellation) -> None:
        self.limits = limits
        self.cancellation = cancellation
        self.calls = self.tokens = 0
        self.cost_usd: float | None = None
        self._largest: dict[str, tuple[float, float]] = {}  # by model: unforeseen input, and output
        self._in_flight: Counter[str] = Counter()
        self._reserved_tokens = self._reserved_usd = 0.0
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    def charge(self, tokens: int | None, cost_usd: float | None) -> None:
        limits = self.limits
        self.tokens += tokens or 0
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd
        if limits.tokens and self.tokens >= limits.tokens:
            self.cancellation.cancel(f"the limit of {limits.tokens:,} tokens was reached")
        if limits.cost_usd and (self.cost_usd or 0) >= limits.cost_usd:
            self.cancellation.cancel(f"the limit of ${limits.cost_usd:g} was reached")

    async def spend(
        self, model: Model, request: Request, send: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        """Send the request once there is room for it, and charge for the reply."""
        if not (self.limits.tokens or self.limits.cost_usd):
            return self._charged(model, request, await send(request))
        rough = rough_tokens(request)
        async with self._queue:
            while not self._has_room(model, *(guess := self._guess(model, rough))):
                self._freed.clear()
                await self._freed.wait()
            self._reserve(model, *guess, sign=1)
        more, back = 0.0, 0.0
        try:
            reply = self._charged(model, request, await send(request))
            sent, back = _tokens(request, reply)
            more = sent - rough
            return reply
        finally:
            so_far = self._largest.get(model.name, (0, 0))
            self._largest[model.name] = (max(so_far[0], more), max(so_far[1], back))
            self._reserve(model, *guess, sign=-1)
            self._freed.set()

    def _guess(self, model: Model, rough: float) -> tuple[float, float]:
        """The tokens and dollars of a call whose reply is as long as the longest so far."""
        more, back = self._largest.get(model.name, (0, 0))
        price = price_of(model) if self.limits.cost_usd else None
        return rough + more + back, cost(price, rough + more, back) if price else 0.0

    def _has_room(self, model: Model, tokens: float, usd: float) -> bool:
        if self.cancellation.reason or not self._in_flight.total():
            return True
        if model.name not in self._largest and self._in_flight[model.name]:
            return False  # its first reply shows what a call takes
        most_tokens, most_usd = self.limits.tokens, self.limits.cost_usd
        return (
            not most_tokens or self.tokens + self._reserved_tokens + tokens <= most_tokens
        ) and (not most_usd or (self.cost_usd or 0) + self._reserved_usd + usd <= most_usd)

    def _reserve(self, model: Model, tokens: float, usd: float, sign: int) -> None:
        self._in_flight[model.name] += sign
        self._reserved_tokens += sign * tokens
        self._reserved_usd += sign * usd

    def _charged(self, model: Model, request: Request, reply: Reply) -> Reply:
        self.calls += 1
        (sent, back), paid = _tokens(request, reply), reply.cost_usd
        if paid is None and self.limits.cost_usd and (price := price_of(model)):
            paid = cost(price, sent, back)
        self.charge(sent + back, paid)
        return reply


def _tokens(request: Request, reply: Reply) -> tuple[int, int]:
    """A limit must hold even if the provider reports no usage."""
    if reply.input_tokens is None or reply.output_tokens is None:
        return int(rough_tokens(request)), int(rough_tokens([reply.content, reply.tool_calls]))
    return reply.input_tokens, reply.output_tokens
