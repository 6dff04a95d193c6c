"""An HTTP service as an agent: one POST, then polling if it answers with a job."""

import asyncio
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp

from evalspec.agents.frame import render
from evalspec.errors import TrialError, TrialFailed, describe
from evalspec.providers.web import exchange, new_session
from evalspec.providers.wire import seconds_until
from evalspec.spec.declarations import HttpAgent, Poll
from evalspec.spec.templates import Scope
from evalspec.spec.variables import expand, keep_credentials
from evalspec.values import clean, json_or_text, shorten, to_bytes, to_text, truth

_PASSING = (429, 502, 503, 504)
_POLL_RETRIES = 5

Waited = Callable[[float], None]
"""Told of each back-off before it begins, since that is not the agent's time."""


class Services:
    def __init__(self) -> None:
        self._session = new_session()

    async def ask(self, agent: HttpAgent, scope: Scope, request: Any, waited: Waited) -> Any:
        url = to_text(render(agent.url, scope))
        headers = {key: to_text(value) for key, value in render(agent.headers, scope).items()}
        keep_credentials(url, headers)
        reply = await self._send(url, headers, to_bytes(request), agent.retries, waited)
        if agent.poll:
            job = _job_url(agent.poll, url, {**scope, "reply": reply})
            while True:
                reply = await self._send(job, headers, None, _POLL_RETRIES, waited)
                if truth(render(agent.poll.until, {**scope, "reply": reply})):
                    break
                await asyncio.sleep(agent.poll.every)
        return reply

    async def _send(
        self, url: str, headers: dict[str, str], body: bytes | None, retries: int, waited: Waited
    ) -> Any:
        for tried in range(retries + 1):
            started, wait = time.perf_counter(), None
            try:
                response, text = await exchange(self._session, url, headers, body)
            except (aiohttp.ClientError, OSError, ValueError) as error:
                fault = clean(f"the service did not answer: {describe(error)}")
            else:
                if response.status < 300:
                    return json_or_text(text)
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
                waited(time.perf_counter() - started + wait)
                await asyncio.sleep(wait)
        raise TrialError(fault)

    async def close(self) -> None:
        await self._session.close()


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
