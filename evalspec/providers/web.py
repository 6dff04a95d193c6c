"""The HTTP client for models and services: no cookies, no redirects, no endless bodies."""

from collections.abc import Callable
from contextlib import suppress
from urllib.request import getproxies

import aiohttp

MAX_BODY_BYTES = 64_000_000
_JSON = {"Content-Type": "application/json"}


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        trust_env=bool(getproxies().keys() & {"http", "https"}),  # costly, so only if needed
    )


async def exchange(
    session: aiohttp.ClientSession,
    url: str,
    headers: dict[str, str],
    body: bytes | None,
    listener: Callable[[bytes], bool] | None = None,
) -> tuple[aiohttp.ClientResponse, str]:
    """POST the JSON body, or GET if there is none.

    The listener gets a good reply as it comes, and says when it has heard enough.
    """
    method, headers = ("GET", headers) if body is None else ("POST", _JSON | headers)
    async with session.request(method, url, data=body, headers=headers, allow_redirects=False) as r:
        data = bytearray()
        while chunk := await r.content.readany():
            data += chunk
            if len(data) > MAX_BODY_BYTES:
                raise aiohttp.ClientPayloadError(f"a reply over {MAX_BODY_BYTES // 10**6} MB")
            if listener and r.status < 300 and listener(chunk):
                break
        return r, _decoded(data, r)


def _decoded(data: bytearray, response: aiohttp.ClientResponse) -> str:
    """UTF-8 comes first, since many servers send it under another name."""
    try:
        return data.decode()
    except ValueError:
        with suppress(ValueError, LookupError):
            return data.decode(response.charset or "utf-8")
    return data.decode(errors="replace")
