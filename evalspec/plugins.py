"""The one extension mechanism: decorators that mark functions, and a loader that finds them."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])
Better = Literal["higher", "lower", "neither"]
Stage = Literal["before", "after"]

MARK = "__evalspec__"


@dataclass(frozen=True)
class Score:
    """What a metric returns to explain itself. A `value` of None means not applicable."""

    value: float | bool | None
    detail: Any = None


@dataclass(frozen=True)
class Finding:
    """What a check yields. Its first sentence says what was seen; the rest, what to do."""

    message: str
    metric: str | None = None
    agent: str | None = None
    trials: tuple[str, ...] = ()
    severity: Literal["warning", "note"] = "warning"
    also: tuple[str, ...] = ()  # other metrics that the same cause bears on
    code: str = ""  # the audit fills this in
    allowed: str | None = None


@dataclass(frozen=True)
class MetricFunction:
    name: str
    function: Callable[..., Any]
    range: tuple[float, float] | None
    better: Better
    parses_text: bool


@dataclass(frozen=True)
class Check:
    code: str
    function: Callable[..., Any]
    stage: Stage


@overload
def metric(function: Function, /) -> Function: ...
@overload
def metric(
    *,
    name: str | None = None,
    range: tuple[float, float] | None = None,
    better: Better = "higher",
    parses_text: bool = True,
) -> Callable[[Function], Function]: ...
def metric(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    range: tuple[float, float] | None = None,
    better: Better = "higher",
    parses_text: bool = True,
) -> Function | Callable[[Function], Function]:
    """Offer a pure function to specs as `use: NAME`; it takes `with` as keyword arguments.

    `range` and `better` are defaults that a spec may override. Set `parses_text=False` if the
    function only compares its arguments: the audit may then probe it with made-up text.
    """

    def mark(marked: Function) -> Function:
        entry = MetricFunction(name or marked.__name__, marked, range, better, parses_text)
        setattr(marked, MARK, entry)
        return marked

    return mark(function) if function else mark


def finding(code: str, *, stage: Stage = "after") -> Callable[[Function], Function]:
    """Add a check to the audit: a function from the evidence to the findings that it yields."""

    def mark(marked: Function) -> Function:
        setattr(marked, MARK, Check(code, marked, stage))
        return marked

    return mark


@dataclass
class Registry:
    """The marked functions of some modules. A later metric replaces one of the same name."""

    metrics: dict[str, MetricFunction] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)

    def add(self, modules: Iterable[ModuleType]) -> None:
        for module in modules:
            for member in list(vars(module).values()):
                entry = getattr(member, MARK, None) if callable(member) else None
                if isinstance(entry, MetricFunction):
                    self.metrics[entry.name] = entry
                elif isinstance(entry, Check) and entry not in self.checks:
                    self.checks.append(entry)


@cache
def installed_plugins() -> tuple[str, ...]:
    """The modules that installed packages list under the `evalspec.plugins` entry point."""
    from importlib.metadata import entry_points

    return tuple(point.module for point in entry_points(group="evalspec.plugins"))


def import_user_module(name: str, folder: Path) -> ModuleType:
    """Import `path/to/file.py` or `dotted.name`, looking in `folder` first."""
    path = (folder / (name if name.endswith(".py") else f"{name}.py")).resolve()
    home = str(path.parent if name.endswith(".py") else folder.resolve())
    if home not in sys.path:
        sys.path.append(home)
    importlib.invalidate_caches()
    if not name.endswith(".py") and not path.is_file():
        return importlib.import_module(name)
    # Named by path and content, so two specs may each have an `agent.py`, and an edit is seen.
    source = path.read_bytes()
    unique = f"{path.stem}_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if unique not in sys.modules:
        module = sys.modules[unique] = ModuleType(unique)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[unique]
            raise
    return sys.modules[unique]
