"""Embeddings, asked for as a chat is, so that they share its cache, budget, retries and prices.

The request is one message and the option `embed`. The reply's text is the vector, as JSON.
"""

import json
import math
import time
from collections.abc import Sequence
from typing import Any

from evalspec.providers.chat import EMBED, Reply, Request
from evalspec.providers.direct import DirectRoute
from evalspec.providers.errors import unusable
from evalspec.providers.hosted import HostedRoute, error_of, load_litellm
from evalspec.values import to_json


def text_of(request: Request) -> str:
    return str(request["messages"][0]["content"])


def reply_with(vector: Sequence[float], tokens: int | None, latency_s: float) -> Reply:
    short = [float(f"{number:.6g}") for number in vector]  # about all that a model computes
    return Reply(json.dumps(short, separators=(",", ":")), "stop", tokens, 0, latency_s)


def _body(request: Request) -> dict[str, Any]:
    params = {key: value for key, value in request.items() if key not in ("messages", EMBED)}
    return {"input": [text_of(request)], **params}


def _read(body: Any, latency_s: float) -> Reply:
    try:
        vector = body["data"][0]["embedding"]
        if all(map(math.isfinite, vector)) and any(vector):
            tokens = (body.get("usage") or {}).get("prompt_tokens")
            return reply_with(vector, tokens if isinstance(tokens, int) else None, latency_s)
    except (LookupError, TypeError, AttributeError, OverflowError):
        pass
    raise unusable(to_json(body))


class DirectEmbeddings(DirectRoute):
    path = "embeddings"
    read = staticmethod(_read)

    async def send(self, request: Request) -> Reply:
        return await super().send(_body(request))


class HostedEmbeddings(HostedRoute):
    async def send(self, request: Request) -> Reply:
        started = time.perf_counter()
        try:
            response = await load_litellm().aembedding(
                model=self._model, max_retries=0, **self._options, **_body(request)
            )
        except Exception as error:
            raise error_of(error) from None
        return _read(response.model_dump(warnings=False), time.perf_counter() - started)
