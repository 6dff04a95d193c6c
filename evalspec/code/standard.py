"""What belongs to Python itself. Only standard modules are ever imported to find out."""

import builtins
import importlib
import keyword
import sys
import warnings
from functools import cache
from types import FunctionType, ModuleType

# Importing these does something, or needs a screen.
NEVER_IMPORTED = frozenset({"antigravity", "this", "idlelib", "turtle", "turtledemo", "__main__"})
# Modules whose names people write without the module. A longer list would excuse invented names.
FAMILIAR = (
    "abc collections collections.abc contextlib contextvars dataclasses datetime decimal enum"
    " functools io itertools os.path pathlib threading typing"
)
CONVENTIONS = frozenset(
    {"self", "cls", "true", "false", "null", "none", "stdin", "stdout", "stderr", "python", "pip"}
)
MISSING = object()


def is_module(name: str) -> bool:
    return name in sys.stdlib_module_names


def is_builtin(name: str) -> bool:
    # `_` is among the builtins only in some sessions.
    return keyword.iskeyword(name) or name in CONVENTIONS or name == "_" or hasattr(builtins, name)


def is_familiar(name: str) -> bool:
    return name in _familiar_names() or is_common_member(name)


def is_common_member(name: str) -> bool:
    """Whether strings, containers, functions or exceptions have it, as in `ctx.params.get`."""
    kinds = (str, bytes, list, dict, set, int, type, FunctionType, BaseException)
    return any(hasattr(kind, name) for kind in kinds)


@cache
def exists(name: str) -> bool:
    """Whether a dotted name, such as `os.path.join` or `dict.get`, is in the standard library."""
    head, *rest = name.split(".")
    found = _import(head) if is_module(head) else getattr(builtins, head, MISSING)
    with warnings.catch_warnings(action="ignore"):
        for part in rest:
            if found is MISSING:
                break
            owner, found = found, getattr(found, part, MISSING)
            if found is MISSING and isinstance(owner, ModuleType):
                found = _import(f"{owner.__name__}.{part}")
    return found is not MISSING


def _import(name: str) -> object:
    parts = name.split(".")
    if not is_module(parts[0]) or NEVER_IMPORTED.intersection(parts):
        return MISSING
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(name)
    except ImportError:
        return MISSING


@cache
def _familiar_names() -> frozenset[str]:
    modules = map(importlib.import_module, FAMILIAR.split())
    return frozenset(name for module in modules for name in getattr(module, "__all__", dir(module)))
