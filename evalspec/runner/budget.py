"""A run's limits on spending. Calls in flight are reserved for, so that none overshoots by much."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from evalspec.cancellation import Cancellation
from evalspec.providers.catalogue import cost, price_of
from evalspec.providers.chat import EMBED, Reply, Request
from evalspec.providers.wire import rough_tokens
from evalspec.spec.declarations import Limits, Model

_LONG_REPLY = 4096  # tokens, where a request sets no limit


class Budget:
    def __init__(self, limits: Limits, cancellation: Cancellation) -> None:
        self.limits = limits
        self.cancellation = cancellation
        self.calls = self.tokens = 0
        self.cost_usd = 0.0
        self._largest: dict[str, tuple[float, float]] = {}  # by model: unforeseen input, and output
        self._in_flight: Counter[str] = Counter()
        self._replies: Counter[str] = Counter()
        self._reserved_tokens = self._reserved_usd = 0.0
        self._queue, self._freed = asyncio.Lock(), asyncio.Event()

    def charge(self, tokens: int | None, cost_usd: float | None) -> None:
        limits = self.limits
        self.tokens += tokens or 0
        self.cost_usd += cost_usd or 0
        if limits.tokens and self.tokens >= limits.tokens:
            self.cancellation.cancel(f"the limit of {limits.tokens:,} tokens was reached")
        if limits.cost_usd and self.cost_usd >= limits.cost_usd:
            self.cancellation.cancel(f"the limit of ${limits.cost_usd:g} was reached")

    async def spend(
        self, model: Model, request: Request, send: Callable[[Request], Awaitable[Reply]]
    ) -> Reply:
        """Send the request once there is room for it, and charge for the reply."""
        if not (self.limits.tokens or self.limits.cost_usd):
            return self._charged(model, request, await send(request))
        rough = rough_tokens(request)
        most = request.get("max_completion_tokens") or request.get("max_tokens")
        most = 0 if EMBED in request else most if isinstance(most, int) else _LONG_REPLY
        async with self._queue:
            while not self._has_room(model, *(guess := self._guess(model, rough, most))):
                self._freed.clear()
                await self._freed.wait()
            self._reserve(model, *guess, sign=1)
        try:
            reply = self._charged(model, request, await send(request))
            sent, back = _tokens(request, reply)
            more, longest = self._largest.get(model.name, (0, 0))
            self._largest[model.name] = (max(more, sent - rough), max(longest, back))
            self._replies[model.name] += sent > 0  # one that was turned away shows nothing
            return reply
        finally:
            self._reserve(model, *guess, sign=-1)
            self._freed.set()

    def _guess(self, model: Model, rough: float, most: int) -> tuple[float, float]:
        """A call's tokens and dollars. After n replies, 1 in n + 1 is longer than all of them."""
        more, back = self._largest.get(model.name, (0, 0))
        back += max(0, most - back) / (self._replies[model.name] + 1)
        price = price_of(model) if self.limits.cost_usd else None
        return rough + more + back, cost(price, rough + more, back) if price else 0.0

    def _has_room(self, model: Model, tokens: float, usd: float) -> bool:
        if self.cancellation.reason or not self._in_flight.total():
            return True
        if not self._replies[model.name] and self._in_flight[model.name]:
            return False  # its first reply shows what a call takes
        most_tokens, most_usd = self.limits.tokens, self.limits.cost_usd
        return (
            not most_tokens or self.tokens + self._reserved_tokens + tokens <= most_tokens
        ) and (not most_usd or self.cost_usd + self._reserved_usd + usd <= most_usd)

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
