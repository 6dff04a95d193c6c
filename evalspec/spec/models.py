"""A spec's models: their parameters, and what `--model` and `--api-base` do to them."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from msgspec.structs import replace

from evalspec.errors import Location, Problem, suggest
from evalspec.spec.declarations import Model, Overrides
from evalspec.spec.documents import Node, scalar
from evalspec.spec.variables import expand, unset_variables
from evalspec.values import to_json

_PARAMS = (
    "temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "seed", "stop",
    "frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "logit_bias",
    "logprobs", "top_logprobs", "reasoning_effort", "thinking", "tool_choice", "min_tokens",
    "parallel_tool_calls", "response_format", "extra_body", "top_a", "reasoning",
)  # fmt: skip
_RESERVED = (
    "model", "messages", "tools", "stream", "n", "api_key", "api_base", "base_url", "timeout",
    "headers", "extra_headers", "max_retries", "num_retries", "fallbacks",
)  # fmt: skip
_MAPPINGS = ("extra_body", "response_format")
_CREDENTIAL = re.compile(r"secret|password|credentials|access_key|(session|ad|identity)_token")
_URL = re.compile(r"https?://[^\s/]\S*|.*\$\{.*|", re.IGNORECASE)
_NUMBERS = ("concurrency", "rpm", "timeout", "retries", "backoff")
_URL_ADVICE = "must be a URL such as http://localhost:8000/v1"


def param_mistakes(params: Node, templated: bool) -> Iterator[tuple[Node, str]]:
    """Providers ignore a misspelt parameter, so one close to a known name is refused."""
    for name, child in params.items():
        written = to_json(child.value)
        rendered = templated and isinstance(child.value, str) and "{{" in child.value
        if name in _RESERVED:
            yield child, f'{params.name} cannot set "{name}": evalspec does'
        elif _CREDENTIAL.search(name):
            yield child, f"{child.name} would be stored; use the provider's environment variable"
        elif name not in _PARAMS and (near := get_close_matches(name.lower(), _PARAMS, 1, 0.8)):
            hint = f'Did you mean "{near[0]}"? If not, put it under `extra_body`.'
            yield child, f'{params.name} has "{name}". {hint}'
        elif re.search(r"\$\{\w", written):
            yield child, f"{child.name}: `${{VAR}}` is not expanded in params; use `vars` and --var"
        elif not templated and re.search(r"\{\{\s*(vars|matrix|scenario)\b", written):
            yield child, f"{child.name} cannot be a template; an agent's `params` can"
        elif name in _MAPPINGS and not rendered and not isinstance(child.value, dict | None):
            yield child, f"{child.name} must be a mapping"


def model_mistakes(model: Node) -> Iterator[tuple[Node, str]]:
    yield from param_mistakes(model["params"], templated=False)
    if not _URL.fullmatch(model.get("api_base", "")):
        yield model["api_base"], f"{model.name}.api_base {_URL_ADVICE}"
    if found := re.fullmatch(r"(?:\$|os\.environ/)([A-Z_][A-Z0-9_]*)", model.get("api_key", "")):
        yield model["api_key"], f'{model.name}.api_key: write "${{{found[1]}}}"'
    for node in (model, model["model"], model["api_base"]):
        if isinstance(node.value, str) and "{{" in node.value:
            yield node, f"{node.name} cannot be a template; an agent's `model` can"


def expand_numbers(models: Node) -> None:
    """In place, so that a number from `${VAR}` is then checked like a written one."""
    for _, model in models.items():
        for key in _NUMBERS:
            written = model[key].value
            if isinstance(written, str) and "${" in written and not unset_variables(written):
                model.value[key] = scalar(expand(written).strip())


def default_name(models: dict[str, Model]) -> str:
    """A spec's only model is its default, whatever its name."""
    return next(iter(models)) if len(models) == 1 else "default"


def overridden(declared: dict[str, Model], overrides: Overrides) -> dict[str, Model]:
    models, default = dict(declared), default_name(declared)
    base = overrides.api_base
    for given, chosen in overrides.models.items():
        name = default if given == "default" else given
        new = Model(name=name, model=chosen, where=Location("--model"), folder=Path.cwd())
        old = declared.get(name, new)
        if other := declared.get(chosen):
            models[name] = replace(other, name=name, api_base=base or other.api_base)
        elif _provider(old.model) == _provider(chosen) and not base:
            models[name] = replace(
                old, model=chosen, price=None, where=new.where, folder=new.folder
            )
        else:  # another provider must not get this one's endpoint or key
            models[name] = replace(new, params=old.params, api_base=base)
    if base and not overrides.models and default in models:
        models[default] = replace(models[default], api_base=base)
    return models


def _provider(model_id: str) -> str:
    return model_id.partition("/")[0]


def override_problems(
    overrides: Overrides, models: dict[str, Model], used: set[str], default: str
) -> Iterator[Problem]:
    """An option that would change nothing must not pass for one that did."""
    option = Location("--model" if overrides.models else "--api-base")
    replaced = list(overrides.models)
    if overrides.api_base and not replaced:
        replaced = ["default"]
    for given in replaced:
        name = default if given == "default" else given
        if name not in used:
            hint = suggest(name, used)
            yield Problem(option, f'nothing uses a model "{name}"; use --model NAME=ID. {hint}')
        elif name in models and not models[name].model:
            yield Problem(option, "the model id is empty")
        elif name in models and overrides.api_base and _provider(models[name].model) == "local":
            message = "a `local/` model runs in process; name the server's as --model openai/NAME"
            yield Problem(Location("--api-base"), message)
    if not _URL.fullmatch(overrides.api_base or ""):
        yield Problem(Location("--api-base"), _URL_ADVICE)
