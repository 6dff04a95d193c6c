"""The one extension mechanism: decorators that mark functions, and a loader that finds them."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar, get_args, overload

from evalspec.errors import describe

Function = TypeVar("Function", bound=Callable[..., Any])
Better = Literal["higher", "lower", "neither"]
Stage = Literal["before", "after"]
Requirement = Callable[[Mapping[str, Any]], str | None]
"""From a metric's `with`, as written, to what is missing: "needs X; run Y". None if nothing is."""

MARK = "__evalspec__"
MAX_TRIALS_SHOWN = 20
USUAL_RANK = 30


@dataclass(frozen=True)
class Score:
    """What a metric returns to explain itself. A `value` of None means not applicable."""

    value: float | bool | None
    detail: Any = None


@dataclass(frozen=True)
class Effect:
    """An estimate of an agent's mean without the fault, and of the verdict that would follow."""

    agent: str
    reported: float
    corrected: float
    verdict: str | None = None  # None where the agent is compared with no other
    verdict_for: str | None = None  # where the agent is a baseline, the one compared with it

    def __str__(self) -> str:
        digits = 2 if abs(self.corrected - self.reported) >= 0.015 else 3
        reported, corrected = (f"{mean:.{digits}f}" for mean in (self.reported, self.corrected))
        moved = f"still score {reported}"
        if reported != corrected:
            moved = f"score {corrected}, not {reported}"
        verdict = f", and the verdict would be {self.verdict} for {self.verdict_for or self.agent}"
        return f"{self.agent} would {moved}{verdict if self.verdict else ''}"


@dataclass(frozen=True)
class Correction:
    """What one trial should have scored. A `score` of None leaves it out of the mean."""

    score: float | None
    output: Any = None  # the changed output that got this score, if there was one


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
    effect: Effect | None = None
    scenarios: tuple[str, ...] = ()  # the ids of those at fault
    corrections: Mapping[str, Correction] = field(default_factory=dict, compare=False)  # by trial

    def to_dict(self) -> dict[str, Any]:
        """As reports give it. The table `finding_trials` has every trial, with its correction."""
        shown = asdict(replace(self, trials=self.trials[:MAX_TRIALS_SHOWN], corrections={}))
        del shown["corrections"]
        if self.effect and not self.effect.verdict_for:
            del shown["effect"]["verdict_for"]
        return shown


class MetricFunction(NamedTuple):
    name: str
    function: Callable[..., Any]
    range: tuple[float, float] | None
    better: Better
    parses_text: bool
    slow: bool = False
    requires: Requirement | None = None


class Check(NamedTuple):
    code: str
    function: Callable[..., Any]
    stage: Stage
    rank: int = USUAL_RANK
    explains: tuple[str, ...] = ()
    allowed_by: str | None = None


class Importer(NamedTuple):
    name: str
    function: Callable[..., Any]
    recognises: Callable[[Any], bool]
    together: bool
    last: bool


@overload
def metric(function: Function, /) -> Function: ...
@overload
def metric(
    *,
    name: str | None = None,
    range: tuple[float, float] | None = None,
    better: Better = "higher",
    parses_text: bool = True,
    slow: bool = False,
    requires: Requirement | None = None,
) -> Callable[[Function], Function]: ...
def metric(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    range: tuple[float, float] | None = None,
    better: Better = "higher",
    parses_text: bool = True,
    slow: bool = False,
    requires: Requirement | None = None,
) -> Function | Callable[[Function], Function]:
    """Offer a pure function to specs as `use: NAME`; it takes `with` as keyword arguments.

    `range` and `better` are defaults that a spec may override. Set `parses_text=False` if the
    function only compares its arguments: the audit may then probe it with made-up text. Set
    `slow=True` if it runs code or costs money: the audit then tries no experiments on it.
    `requires` is asked before a run for what is wrong or not installed; see `extra`.
    """

    if better not in get_args(Better):
        raise ValueError(f'`better` is "higher", "lower" or "neither", not {better!r}')
    if range is not None and not (len(range) == 2 and range[0] < range[1]):
        raise ValueError(f"`range` is (low, high), not {range!r}")

    def mark(marked: Function) -> Function:
        if not callable(marked):
            raise TypeError(f"to name a metric, write @evalspec.metric(name={marked!r})")
        if inspect.iscoroutinefunction(marked) or inspect.isgeneratorfunction(marked):
            raise TypeError(f"{marked.__name__} must return its score, without `async` or `yield`")
        entry = MetricFunction(
            name or marked.__name__, marked, range, better, parses_text, slow, requires
        )
        setattr(marked, MARK, entry)
        return marked

    return mark(function) if function else mark


def extra(name: str, *modules: str) -> Requirement:
    """The requirement of one of evalspec's extras. Its modules are looked for, not imported."""

    def missing(_: Mapping[str, Any]) -> str | None:
        if all(importlib.util.find_spec(module) for module in modules):
            return None
        return f'needs an extra: in the evalspec clone, run pip install ".[{name}]"'

    return missing


def finding(
    code: str,
    *,
    stage: Stage = "after",
    rank: int = USUAL_RANK,
    explains: Iterable[str] = (),
    allowed_by: str | None = None,
) -> Callable[[Function], Function]:
    """Add a check to the audit: a function from the evidence to the findings that it yields.

    Findings are listed by `rank`, from 0 for the worst to 100. One hides those that it `explains`
    on the same metric. Allowing the code `allowed_by` allows this one too.
    """

    def mark(marked: Function) -> Function:
        setattr(marked, MARK, Check(code, marked, stage, rank, tuple(explains), allowed_by))
        return marked

    return mark


def importer(
    name: str, *, recognises: Callable[[Any], bool], together: bool = False, last: bool = False
) -> Callable[[Function], Function]:
    """Teach `evalspec import` a format: a function from a `LogFile` to the `Sample`s in it.

    With `together`, it gets all the files that it recognises, as a list. With `last`, it is only
    asked about files that the other importers do not recognise.
    """

    def mark(marked: Function) -> Function:
        setattr(marked, MARK, Importer(name, marked, recognises, together, last))
        return marked

    return mark


@dataclass
class Registry:
    """The marked functions of some modules. A later metric replaces one of the same name."""

    metrics: dict[str, MetricFunction] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    importers: list[Importer] = field(default_factory=list)
    _seen: list[MetricFunction] = field(default_factory=list)

    def add(self, modules: Iterable[ModuleType]) -> None:
        for module in modules:
            for member in list(vars(module).values()):
                entry = getattr(member, MARK, None) if callable(member) else None
                if isinstance(entry, MetricFunction) and entry not in self._seen:
                    self._seen.append(entry)  # importing a replaced one must not bring it back
                    self.metrics[entry.name] = entry
                elif isinstance(entry, Check) and entry not in self.checks:
                    self.checks.append(entry)
                elif isinstance(entry, Importer) and entry not in self.importers:
                    self.importers.append(entry)


def describe_in_plugin(error: BaseException) -> str:
    """An exception in one line, with the last line of the user's own code that it passed."""
    folders = (Path(__file__).parent, *map(sysconfig.get_path, ("stdlib", "purelib")))
    home = ("<", *(f"{folder}{os.sep}" for folder in folders))
    own = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(home)]
    place = f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else ""
    return describe(error) + place


@cache
def modules_of(package: str) -> tuple[ModuleType, ...]:
    """Every module of one of evalspec's packages, so that a new kind needs only its file."""
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    return tuple(importlib.import_module(module.name) for module in found)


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
