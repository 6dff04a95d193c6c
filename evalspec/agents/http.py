"""An HTTP service as an agent: one POST, then polling if it answers with a job."""

import asyncio
import importlib
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self
from urllib.parse import urljoin, urlsplit

from msgspec import Struct

from evalspec.agents.event_stream import StreamedReply
from evalspec.agents.external import AGENT_SECONDS, LiveAgent, Stopwatch
from evalspec.context import Context
from evalspec.errors import TrialError, TrialFailed, describe
from evalspec.providers.wire import seconds_until
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names
from evalspec.spec.scopes import render
from evalspec.spec.templates import Scope, Template
from evalspec.spec.variables import expand, keep_credentials
from evalspec.values import Row, clean, json_or_text, shorten, to_bytes, to_text, truth

_PASSING = (429, 502, 503, 504)
_POLL_RETRIES = 5
_CLIENT = "the HTTP client"


class Poll(Struct, frozen=True):
    url: Template
    until: Template
    every: float


class HttpAgent(LiveAgent, frozen=True, kw_only=True):
    key = "http"
    reply_names = ("reply", "event", "event_type", "events")

    url: Template
    headers: Template
    retries: int
    poll: Poll | None
    stream: Template | None  # an event's text

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        http, poll = node["http"], None
        if "poll" in http and (until := names.condition(http["poll"]["until"])):
            url = names.template(http["poll"]["url"], expands=True)
            poll = Poll(url, until, http["poll"].get("every", 1.0))
        if "poll" in http and "stream" in http:
            names.complain(http["stream"], f"{http.name} cannot have both `stream` and `poll`")
        timeout = node.get("timeout", http.get("timeout", AGENT_SECONDS))
        return cls(
            **cls.fields(names, node) | {"timeout": timeout},
            url=names.template(http["url"], expands=True),
            headers=names.template(http["headers"], {}, expands=True),
            retries=http.get("retries", 0),
            poll=poll,
            stream=names.condition(http["stream"]["text"]),
        )

    @property
    def sends(self) -> list[Template]:
        return [self.request, self.url, self.headers]

    @property
    def reads_reply(self) -> list[Template]:
        polled = [self.poll.url, self.poll.until] if self.poll else []
        return [*self.map.values(), *polled, *filter(None, [self.stream])]

    def check(self, spec: Spec) -> None:
        importlib.import_module("aiohttp")  # now, so that it is not the first trial's time

    async def send(self, context: Context, scope: Row, request: Any, watch: Stopwatch) -> Any:
        url = to_text(render(self.url, scope))
        headers = {key: to_text(value) for key, value in render(self.headers, scope).items()}
        if self.stream and "accept" not in map(str.lower, headers):
            headers["Accept"] = "text/event-stream"
        keep_credentials(url, headers)
        post = partial(_send, context, url, headers, to_bytes(request), self.retries, watch)
        if self.stream:
            streamed = await post(partial(StreamedReply, self.stream, scope, lambda: watch.seconds))
            text = streamed.whole()
            scope["events"], watch.first_token_s = streamed.events, streamed.first_token_s
            return text
        reply = await post()
        if self.poll:
            job = _job_url(self.poll, url, {**scope, "reply": reply})
            while True:
                reply = await _send(context, job, headers, None, _POLL_RETRIES, watch)
                if truth(render(self.poll.until, {**scope, "reply": reply})):
                    break
                await asyncio.sleep(self.poll.every)
        return reply


async def _send(
    context: Context,
    url: str,
    headers: dict[str, str],
    body: bytes | None,
    retries: int,
    watch: Stopwatch,
    new_stream: Callable[[], StreamedReply] | None = None,
) -> Any:
    import aiohttp

    from evalspec.providers.web import exchange, new_session

    if _CLIENT not in (shared := context.resources.shared):
        shared[_CLIENT] = await context.resources.cleanup.enter_async_context(new_session())
    for tried in range(retries + 1):
        started, wait = time.perf_counter(), None
        stream = new_stream() if new_stream else None  # each try begins with no text
        listener = stream.feed if stream else None
        try:
            response, text = await exchange(shared[_CLIENT], url, headers, body, listener)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            fault = clean(f"the service did not answer: {describe(error)}")
        else:
            if response.status < 300:
                return stream or json_or_text(text)
            fault = f"the service answered {response.status}: {shorten(clean(text), 300)}"
            if response.status < 400:
                raise TrialError(f"{fault} (redirects are not followed; name the final URL)")
            if response.status in (401, 403):
                break
            if response.status not in _PASSING:
                raise TrialFailed(fault)
            wait = seconds_until(response.headers.get("Retry-After"))
        if tried < retries:
            wait = min(60, 0.25 * 2 ** min(tried, 5) if wait is None else wait)
            watch.leave_out(time.perf_counter() - started + wait)
            await asyncio.sleep(wait)
    raise TrialError(fault)


def _job_url(poll: Poll, posted_to: str, scope: Scope) -> str:
    """A reply may name a path, but never send the request and its headers to another host."""
    written = poll.url.snippets[0].source if poll.url.snippets else poll.url.parts
    named = [urlsplit(posted_to)[:2], urlsplit(expand(written.partition("{{")[0]))[:2]]
    try:
        url = urljoin(posted_to, to_text(render(poll.url, scope)))
    except ValueError as error:
        raise TrialFailed(f"the job's URL is unusable: {error}") from None
    if urlsplit(url)[:2] not in named:
        raise TrialError(f"the job is at {urlsplit(url).hostname}, which the spec does not name")
    return url
