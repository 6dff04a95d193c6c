"""Every hosted provider, through litellm. Nothing else imports it, and only for a call."""

import asyncio
import json
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from msgspec.structs import replace

from evalspec.errors import EvalspecError, describe
from evalspec.providers.catalogue import is_own_server
from evalspec.providers.chat import ErrorKind, ProviderError, Reply, Request
from evalspec.providers.errors import error_for
from evalspec.providers.originals import Original, completion_in, listener
from evalspec.providers.replies import read_completion
from evalspec.providers.wire import schema_in_prompt
from evalspec.values import shorten, to_bytes

_NO_KEY = re.compile(r"api.?key.{0,40}must be set|missing.{0,30}(api.?key|credentials)", re.I)
_KNOWN: dict[str, ErrorKind] = {
    "ContextWindowExceededError": "overflow",
    "ContentPolicyViolationError": "flagged",
}
_SETTINGS = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it loads whatever .env file it finds
    "AIOHTTP_CONNECTOR_LIMIT": "0",
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "0",
}
_loading = threading.Lock()


def load_litellm() -> Any:
    with _loading:
        return _load()


@cache
def _load() -> Any:
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    import litellm

    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    litellm.input_callback.append(listener())
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="pydantic", message=".*`ReadOnly` qualifier")
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")
    warnings.filterwarnings("ignore", "coroutine 'Logging.async_success_handler' was never")
    return litellm


class HostedRoute:
    def __init__(self, model: str, api_base: str | None, api_key: str | None, timeout: float):
        self._model = model
        self._own_server = is_own_server(model, api_base)
        if self._own_server and model.startswith("openai/"):
            api_key = api_key or "none"
        self._options = {"api_base": api_base, "api_key": api_key, "timeout": timeout + 5}
        self._has_schemas: bool | None = None

    async def prepare(self) -> None:
        """Import litellm, off the event loop and outside any call's latency and time limit."""
        await asyncio.to_thread(load_litellm)
        if not self._options["api_key"] and not self._options["api_base"]:
            _require_key(self._model)

    async def send(self, request: Request) -> Reply:
        litellm = load_litellm()
        if "response_format" in request and not self._takes(request["response_format"]):
            request = schema_in_prompt(request)
        request = json.loads(to_bytes(request))  # litellm edits it, and fails on lone surrogates
        original = Original.of_next_call()
        started = time.perf_counter()
        try:
            response = await litellm.acompletion(
                model=self._model, max_retries=0, **self._options, **request
            )
        except Exception as error:  # litellm also raises on some replies that were paid for
            if (body := completion_in(original.body, None)) is None:
                raise error_of(error) from None
            return read_completion(body, time.perf_counter() - started)
        latency_s = time.perf_counter() - started
        translated = response.model_dump(warnings=False)
        reply = read_completion(completion_in(original.body, translated), latency_s)
        if self._own_server or reply.input_tokens is None:
            return reply
        return replace(reply, list_cost_usd=response._hidden_params.get("response_cost") or None)

    def _takes(self, response_format: dict[str, Any]) -> bool:
        if self._own_server or "json_schema" not in response_format:
            return True
        if self._has_schemas is None:
            self._has_schemas = bool(load_litellm().supports_response_schema(self._model))
        schema = response_format["json_schema"]["schema"]
        return self._has_schemas and schema.get("type") == "object"

    async def close(self) -> None:
        await load_litellm().close_litellm_async_clients()


def _require_key(model: str) -> None:
    """Without a key, litellm would send the prompt to some providers just to be refused."""
    missing = load_litellm().validate_environment(model)["missing_keys"]
    # Azure, AWS and Google Cloud have other ways to sign in, so only they can tell.
    if missing and all(name.endswith("_API_KEY") for name in missing):
        raise EvalspecError(
            f"{model} needs a key. Set {' or '.join(missing)}, or give the model an `api_key`"
        )


def error_of(error: BaseException) -> ProviderError:
    """litellm gives status 500 to errors that no server sent; the chain of causes tells."""
    message = re.sub(r"litellm\.\w+: ", "", str(error))
    chain = list(islice(_chain(error), 20))
    causes = [type(cause).__name__ for cause in chain]
    known = next((kind for name, kind in _KNOWN.items() if name in causes), None)
    for cause in chain:  # the provider's own answer, which litellm rewords and renumbers
        if type(cause).__name__.endswith("HTTPStatusError"):
            answer = cause.response  # type: ignore[attr-defined]
            return error_for(answer.status_code, answer.text, answer.headers, known)
    if known:
        return ProviderError(known, shorten(message, 300))
    if "ConnectError" in causes or "ClientConnectorError" in causes:
        return ProviderError("unreachable", shorten(message, 300))
    if "LLM Provider NOT provided" in message:
        advice = "write it as PROVIDER/NAME; for a server of your own, openai/NAME with an api_base"
        return ProviderError("fatal", f"litellm knows no provider for this id: {advice}")
    if "UnsupportedParamsError" in causes or _NO_KEY.search(message):
        return ProviderError("fatal", shorten(message, 300))
    status = getattr(error, "status_code", None)
    if not isinstance(status, int) or status < 300:
        return ProviderError("transient", shorten(describe(error), 300))
    return error_for(status, message, getattr(error, "litellm_response_headers", None))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
