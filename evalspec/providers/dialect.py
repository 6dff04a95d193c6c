"""How one model wants its requests written: what is known of it, and what its refusals teach."""

import re
from functools import cached_property
from typing import Any, Literal

from evalspec.providers.catalogue import listing, route_kind
from evalspec.providers.chat import EMBED, ProviderError, Request
from evalspec.providers.strict import can_be_strict
from evalspec.providers.wire import schema_in_prompt
from evalspec.spec.declarations import Model
from evalspec.values import to_json

Way = Literal["usual", "litellm", "responses", "embeddings"]
"""The model's usual route, litellm in place of the direct one, OpenAI's Responses API, or the
route for embeddings."""
_SchemaForm = Literal["strict", "plain", "prompt"]

_NO_SCHEMA = re.compile(r"response.?format|json.?schema|structured.?output", re.I)
_NOT_STRICT = re.compile(r"strict|invalid schema", re.I)


class Dialect:
    """Requests are rewritten after their cache key is made, so nothing here moves a key."""

    def __init__(self, model: Model, model_id: str) -> None:
        self._model, self._kind = model, route_kind(model)
        self._provider, _, self._name = model_id.partition("/")
        self._forms: dict[str, _SchemaForm] = {}
        self._refused_max_tokens = False
        self._responses_only: set[bool] = set()  # for requests with tools, and for those without

    def rewrite(self, request: Request) -> tuple[Way, Request]:
        if EMBED in request:
            return "embeddings", request
        way = self._way(request)
        if (schema := _schema_of(request)) is not None:
            request = self._with_schema(request, schema)
        direct = self._kind == "direct" and way == "usual"
        if "max_tokens" in request and (self._refused_max_tokens or (direct and self._reasons)):
            rest = {key: value for key, value in request.items() if key != "max_tokens"}
            request = {"max_completion_tokens": request["max_tokens"]} | rest
        return way, request

    def learn(self, error: ProviderError, way: Way, sent: Request) -> str | None:
        """If the refusal says how else to ask, remember it, and name what was refused."""
        if error.kind not in ("rejected", "fatal") or self._kind == "embedded" or EMBED in sent:
            return None
        said = f"{error.param} {error}"
        if "v1/responses" in said and way != "responses" and self._may_bridge:
            self._responses_only.add("tools" in sent)
            return "chat completions refused"
        if "max_completion_tokens" in said and "max_tokens" in sent and "nsupported" in said:
            self._refused_max_tokens = True
            return "max_tokens refused"
        schema = _schema_of(sent)
        if schema is None or not _NO_SCHEMA.search(said):
            return None
        loosen = sent["response_format"]["json_schema"].get("strict") and _NOT_STRICT.search(said)
        if self._forms.get(key := to_json(schema)) != "prompt":
            self._forms[key] = "plain" if loosen else "prompt"
        return "schema refused"

    def _way(self, request: Request) -> Way:
        if ("tools" in request) in self._responses_only:
            return "responses"
        thinks = request.get("reasoning_effort", "none") != "none"
        bridged = self._kind == "direct" and self._may_bridge and "tools" in request and thinks
        return "litellm" if bridged and self._reasons else "usual"

    @property
    def _may_bridge(self) -> bool:
        return self._provider in ("openai", "azure") and self._model.transport != "http"

    @cached_property
    def _reasons(self) -> bool:
        """Whether it is one of OpenAI's reasoning models, which have rules of their own."""
        return bool(listing(f"openai/{self._name}").get("supports_reasoning"))

    def _with_schema(self, request: Request, schema: Any) -> Request:
        wanted = request["response_format"]
        if not self._model.structured_output:
            return schema_in_prompt(request)
        if self._kind == "embedded" or "strict" in wanted["json_schema"]:  # the user's own choice
            return request
        if (key := to_json(schema)) not in self._forms:
            usual: _SchemaForm = "strict" if can_be_strict(schema) else "plain"
            self._forms[key] = "prompt" if self._is_deepseek() else usual
        if self._forms[key] == "strict":
            strict = wanted["json_schema"] | {"strict": True}
            return request | {"response_format": wanted | {"json_schema": strict}}
        return schema_in_prompt(request) if self._forms[key] == "prompt" else request

    def _is_deepseek(self) -> bool:
        """Its own API takes no schema, whatever litellm's table says."""
        if self._provider == "deepseek":
            return True
        named = self._provider == "openai" and self._name.startswith("deepseek")
        return named and listing(self._name).get("litellm_provider") == "deepseek"


def _schema_of(request: Request) -> Any:
    described = request.get("response_format", {}).get("json_schema")
    return described.get("schema") if isinstance(described, dict) else None
