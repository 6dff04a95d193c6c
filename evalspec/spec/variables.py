"""`${VAR}` and `${VAR:-default}`: expanded when used, never stored expanded."""

import os
import re
from typing import Any

from evalspec.errors import EvalspecError
from evalspec.redaction import REDACTED, keep_secret, keep_url, keep_variable
from evalspec.values import to_json

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")
_CREDENTIAL = re.compile(
    r"auth(?!or$)|(?<!idempotency-)key$|token$|secret|password|cookie", re.IGNORECASE
)
_URL_SECRET = re.compile(
    r"(?<=://)[^/@\s]+(?=@)"
    r"|(?:(?<=key=)|(?<=token=)|(?<=secret=)|(?<=sig=)|(?<=signature=)|(?<=password=))[^&\s]+",
    re.IGNORECASE,
)
_URL_KEYS = {"url", "api_base", "git"}


def expand(text: str) -> str:
    def replace(found: re.Match[str]) -> str:
        value = os.environ.get(found[1]) or found[2]
        if value is None:
            raise EvalspecError(f"the environment variable {found[1]} is not set")
        keep_variable(found[1], value)
        return value

    return _VARIABLE.sub(replace, text)


def keep_credentials(url: str, table: dict[str, str]) -> None:
    """Keep secret what a URL holds as such, and headers or variables named like credentials."""
    keep_url(url)
    for name, value in table.items():
        keep_variable(name, value)
        if _CREDENTIAL.search(name) and not name.lower().endswith("key"):
            keep_secret(value.strip().rpartition(" ")[2])  # the token of "Bearer token"


def expand_url(url: str) -> str:
    keep_credentials(expanded := expand(url), {})
    return expanded


def expand_secret(text: str) -> str:
    keep_secret(secret := expand(text).strip())
    return secret


def expand_table(table: dict[str, Any]) -> dict[str, str]:
    expanded = {name: expand(str(value)) for name, value in table.items()}
    keep_credentials("", expanded)
    return expanded


def unset_variables(declaration: Any) -> list[str]:
    found = _VARIABLE.finditer(to_json(declaration))
    return sorted({use[1] for use in found if use[2] is None and not os.environ.get(use[1])})


def without_secrets(declaration: Any, key: str = "", parent: str = "") -> Any:
    """A declaration fit to store: credentials written in place, or as defaults, are hidden."""
    if isinstance(declaration, dict):
        return {name: without_secrets(item, name, key) for name, item in declaration.items()}
    if isinstance(declaration, list):
        return [without_secrets(item, key, parent) for item in declaration]
    if not isinstance(declaration, str):
        return declaration
    if key == "api_key" or (parent in ("headers", "env") and _CREDENTIAL.search(key)):
        return _hide(declaration)
    if key in _URL_KEYS:
        return _URL_SECRET.sub(lambda found: _hide(found[0]), declaration)
    return declaration


def _hide(text: str) -> str:
    if not _VARIABLE.search(text):
        return REDACTED
    return _VARIABLE.sub(lambda use: f"${{{use[1]}:-{REDACTED}}}" if use[2] else use[0], text)
