"""A declared model in use: its route, with retries, throttling and prices around it."""

import asyncio
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module

from msgspec.structs import replace

from evalspec.cancellation import Cancellation
from evalspec.errors import EvalspecError, TrialError
from evalspec.providers.catalogue import Pricing, model_id, route_kind
from evalspec.providers.chat import FLAGGED, OVERFLOW, ProviderError, Reply, Request, Route
from evalspec.providers.dialect import Dialect, Way
from evalspec.providers.throttle import Throttle
from evalspec.spec.declarations import Model
from evalspec.spec.variables import expand_secret, expand_url, unset_variables
from evalspec.values import clean, shorten

MAX_RETRY_AFTER = 600
_TURNED_AWAY = {"overflow": OVERFLOW, "flagged": FLAGGED}
_TRIES_TO_CONNECT = 3
_CALLS_LOST_IN_A_ROW = 50


class Endpoint:
    def __init__(self, model: Model, cancellation: Cancellation) -> None:
        self.model, self.cancellation = model, cancellation
        self.id = model_id(model)
        self.api_base = _api_base(model)
        self.identity = identity_of(model)
        embedded = route_kind(model) == "embedded"
        self.timeout = None if embedded else model.timeout  # its first call downloads the model
        self.throttle = Throttle(1 if embedded else model.concurrency, model.rpm, cancellation)
        self._dialect = Dialect(model, self.id)
        self._pricing = Pricing(model)
        self._routes: dict[Way, Route] = {}
        self._opening = asyncio.Lock()
        self._has_answered = False
        self._lost = 0
        self.retried: Counter[str] = Counter()  # by the error's first words
        self.on_retry: Callable[[str], None] = lambda error: None

    async def chat(self, request: Request) -> Reply:
        """A reply, or TrialError. A request that overflows or is flagged is answered as such."""
        if not self._routes:  # before any request takes its turn, or `rpm` would not space them
            await self._open(self._dialect.rewrite(request)[0])
        tries = 0
        while True:
            async with self.throttle:
                way, sent = self._dialect.rewrite(request)
                route = self._routes.get(way) or await self._open(way)
                sent_at = time.monotonic()
                try:
                    async with asyncio.timeout(self.timeout):
                        return self._received(await route.send(sent))
                except TimeoutError:
                    error = ProviderError("transient", f"no reply within {self.timeout:g} s")
                except ProviderError as raised:
                    error = raised
                if reason := _TURNED_AWAY.get(error.kind):
                    return Reply(clean(str(error)), reason, 0, 0, 0.0, cost_usd=0.0)
                if error.kind == "malformed":
                    reason = "malformed_tool_call" if "tools" in sent else "malformed_output"
                    return Reply(clean(str(error)), reason, None, None, time.monotonic() - sent_at)
                refused = self._dialect.learn(error, way, sent)
                if refused and self._dialect.rewrite(request) != (way, sent):
                    self._note_retry(refused)
                    continue
                tries += 1
                self._react(error, tries, sent_at)
            await self.cancellation.sleep(pause(self.model.backoff, error, tries))

    def _received(self, reply: Reply) -> Reply:
        self._has_answered, self._lost = True, 0
        self.throttle.succeeded()
        return self.priced(reply)

    def priced(self, reply: Reply) -> Reply:
        """The reply at today's price, whether it is new or comes from the cache."""
        tokens = reply.input_tokens, reply.output_tokens, reply.cached_tokens
        paid = self._pricing.cost_of(*tokens, reply.list_cost_usd)
        return reply if paid == reply.cost_usd else replace(reply, cost_usd=paid)

    def _react(self, error: ProviderError, tries: int, sent_at: float) -> None:
        """Return if the request is worth another try. Stop the run if no request is."""
        message = clean(f'model "{self.model.name}" ({self.id}): {error}')
        hopeless = error.kind == "fatal"
        if (error.retry_after or 0) > MAX_RETRY_AFTER:
            hopeless, message = True, f"{message} (it asks to wait {error.retry_after:,.0f} s)"
        spent = error.kind == "rejected" or tries > self.model.retries
        if error.kind == "unreachable":
            hopeless = spent or (not self._has_answered and tries >= _TRIES_TO_CONNECT)
        self._lost += spent
        if hopeless or self._lost >= _CALLS_LOST_IN_A_ROW:
            self.cancellation.cancel(message)
        if hopeless or spent:
            raise TrialError(message + (f" ({tries} tries)" if tries > 1 else ""))
        said = shorten(clean(str(error)).partition(":")[0], 30)
        self._note_retry("unreachable" if error.kind == "unreachable" else said)
        if error.kind == "throttled":
            self.throttle.pushed_back(sent_at, error.retry_after)

    def _note_retry(self, error: str) -> None:
        self.retried[error] += 1
        self.on_retry(error)

    async def _open(self, way: Way) -> Route:
        async with self._opening:
            self.cancellation.check()
            try:
                self._routes[way] = self._routes.get(way) or await self._new_route(way)
            except EvalspecError as error:
                self.cancellation.cancel(f'model "{self.model.name}": {error}')
                raise TrialError(self.cancellation.reason) from None
            return self._routes[way]

    async def _new_route(self, way: Way) -> Route:
        kind, (provider, _, name) = route_kind(self.model), self.id.partition("/")
        if kind == "embedded" and way == "embeddings":
            from evalspec.providers.local_embeddings import LocalEmbeddings

            return LocalEmbeddings(name, self.model.folder)
        if kind == "embedded":
            from evalspec.providers.embedded import EmbeddedRoute

            return EmbeddedRoute(name, self.model.folder)
        key = expand_secret(self.model.api_key) if self.model.api_key else None
        if self.id.startswith("openai/"):
            key = key or os.environ.get("OPENAI_API_KEY")
        if kind == "direct" and way == "usual":
            from evalspec.providers.direct import DirectRoute

            return DirectRoute(name, self.api_base, key)
        from evalspec.providers.embeddings import DirectEmbeddings, HostedEmbeddings
        from evalspec.providers.hosted import HostedRoute

        if kind == "direct" and way == "embeddings":
            return DirectEmbeddings(name, self.api_base, key)
        asked = f"{provider}/responses/{name}" if way == "responses" else self.id
        hosted = HostedEmbeddings if way == "embeddings" else HostedRoute
        route = hosted(asked, self.api_base or None, key, self.model.timeout)
        await route.prepare()
        return route

    async def close(self) -> None:
        for route in self._routes.values():
            await route.close()


def preload(models: Iterable[Model]) -> None:
    """Begin the slow imports of these models' routes, while the run is set up."""
    kinds = set(map(route_kind, models))

    def load() -> None:
        with suppress(Exception):  # the first call meets the same error, and reports it
            if "hosted" in kinds:
                import_module("evalspec.providers.hosted").load_litellm()
            elif "direct" in kinds:
                import_module("evalspec.providers.direct")

    threading.Thread(target=load, daemon=True).start()


def pause(backoff: float, error: ProviderError, tries: int) -> float:
    """Refusals wait longer, so that the default retries outlast a quota counted by the minute."""
    doublings = min(tries - 1, 7 if error.kind == "throttled" else 5)
    return max(backoff * (1 << doublings) * random.uniform(0.5, 1), error.retry_after or 0)


def identity_of(model: Model) -> list[str]:
    """Which model this is, and where, with variables expanded."""
    name = model_id(model)
    return [name, _api_base(model) or _endpoint_in_environment(name)]


def _api_base(model: Model) -> str:
    base = model.api_base or ""
    return base if unset_variables(base) else expand_url(base)


def _endpoint_in_environment(model: str) -> str:
    """litellm takes an endpoint from these variables, and another endpoint is another model."""
    provider = model.partition("/")[0].upper() if "/" in model else "OPENAI"
    return os.environ.get(f"{provider}_API_BASE") or os.environ.get(f"{provider}_BASE_URL") or ""
