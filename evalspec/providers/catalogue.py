"""What can be said of a model before any call: its route, and its price."""

import json
from datetime import date
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from evalspec.spec.declarations import Model
from evalspec.spec.variables import expand, unset_variables

RouteKind = Literal["embedded", "direct", "hosted"]


def model_id(model: Model) -> str:
    """Expanded if it can be; checking a spec needs no variable to be set."""
    return model.model if unset_variables(model.model) else expand(model.model)


def route_kind(model: Model) -> RouteKind:
    name = model_id(model)
    if name.startswith("local/"):
        return "embedded"
    has_base = model.api_base and (unset_variables(model.api_base) or expand(model.api_base))
    direct = name.startswith("openai/") and has_base and model.transport != "litellm"
    return "direct" if direct else "hosted"


def is_own_server(model_id: str, api_base: str | None) -> bool:
    """A server of your own takes any schema, and has no list price whatever its model's name."""
    return bool(api_base) and model_id.startswith(("openai/", "hosted_vllm/"))


def price_of(model: Model) -> dict[str, float] | None:
    """USD per million tokens: the spec's, or else the list price that litellm ships."""
    name = model_id(model)
    if model.price or is_own_server(name, model.api_base) or route_kind(model) == "embedded":
        return model.price
    entry = listing(name)
    if not entry.get("input_cost_per_token"):
        return None
    price = {side: entry.get(f"{side}_cost_per_token", 0) * 1e6 for side in ("input", "output")}
    if cached := entry.get("cache_read_input_token_cost"):
        price["cached_input"] = cached * 1e6
    return price


def cost(
    price: dict[str, float], input_tokens: float, output_tokens: float, cached_tokens: float = 0
) -> float:
    """USD. `cached_tokens` are those of the input that the provider read from its own cache."""
    cached = cached_tokens * price.get("cached_input", price["input"])
    fresh = (input_tokens - cached_tokens) * price["input"]
    return (fresh + cached + output_tokens * price["output"]) / 1e6


class Pricing(Struct, dict=True):
    model: Model

    def cost_of(
        self, sent: int | None, back: int | None, cached: int | None, list_cost: float | None
    ) -> float | None:
        """Of one call: by the spec's price, or else as litellm reckoned it, or by its table."""
        if sent is None or back is None:
            return None
        if list_cost is not None and not self.model.price:
            return list_cost
        return cost(self._price, sent, back, cached or 0) if self._price else None

    @cached_property
    def _price(self) -> dict[str, float] | None:
        return price_of(self.model)


def retirement_of(model: Model) -> date | None:
    """The day on which its provider stops serving it, if litellm knows of one."""
    name = model_id(model)
    if is_own_server(name, model.api_base) or route_kind(model) == "embedded":
        return None
    day = listing(name).get("deprecation_date")
    return date.fromisoformat(day) if day else None


def listing(model_id: str) -> dict[str, Any]:
    """What litellm's table says of a model; nothing if it is not there."""
    provider, _, bare = model_id.partition("/")
    if entry := _entry(model_id):
        return entry
    entry = _entry(bare)
    return entry if provider in entry.get("litellm_provider", "") else {}


def _entry(name: str) -> dict[str, Any]:
    entry = _table().get(name, {})
    return dict(_table().get(entry.get("alias_of", name), entry))


@cache
def _table() -> dict[str, Any]:
    """Read from litellm's folder, since importing it takes three seconds."""
    package = find_spec("litellm")
    folder = Path(package.origin).parent if package and package.origin else Path()
    file = folder / "model_prices_and_context_window_backup.json"
    return dict(json.loads(file.read_bytes())) if file.exists() else {}
