"""An OpenAI-compatible server, called without litellm and its 4 ms of CPU a call."""

import json
import time

import aiohttp

from evalspec.errors import describe
from evalspec.providers.chat import ProviderError, Reply, Request
from evalspec.providers.errors import error_for, unusable
from evalspec.providers.replies import read_completion
from evalspec.providers.web import exchange, new_session
from evalspec.values import to_bytes


class DirectRoute:
    path = "chat/completions"
    read = staticmethod(read_completion)

    def __init__(self, model: str, api_base: str, api_key: str | None) -> None:
        self._model = model
        base, mark, query = api_base.partition("?")
        self._url = f"{base.rstrip('/')}/{self.path}{mark}{query}"
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._session = new_session()

    async def send(self, request: Request) -> Reply:
        body = {"model": self._model, **request, **(request.get("extra_body") or {})}
        body.pop("extra_body", None)
        started = time.perf_counter()
        try:
            response, text = await exchange(self._session, self._url, self._headers, to_bytes(body))
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError, ValueError) as error:
            raise ProviderError(
                "fatal", f"api_base or api_key is unusable: {describe(error)}"
            ) from None
        except aiohttp.ClientConnectorError as error:
            raise ProviderError("unreachable", str(error)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ProviderError("transient", describe(error)) from None
        if response.status != 200:
            raise error_for(response.status, text, response.headers)
        try:
            return self.read(json.loads(text), time.perf_counter() - started)
        except (ValueError, RecursionError):
            raise unusable(text) from None

    async def close(self) -> None:
        await self._session.close()
