"""Where an agent stands in its trial: what it sees, its address, and the time used so far."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from evalspec.errors import OverLimit, TrialError, TrialFailed
from evalspec.plan import PRODUCED, Trial
from evalspec.providers.caller import Caller, Position
from evalspec.spec.templates import Scope, Template, TemplateFault

if TYPE_CHECKING:
    from evalspec.agents.runtime import Runtime

T = TypeVar("T")
Fault = TrialFailed | TrialError

_GIVEN = "given names"  # a key of the scope that no template can spell


def blame(names: frozenset[str], scope: Scope) -> type[Fault]:
    """Whose fault it is when a template that reads these names goes wrong."""
    produced = PRODUCED - scope.get(_GIVEN, frozenset())
    return TrialFailed if names & produced else TrialError


def extended(scope: Scope, given: bool, **values: Any) -> Scope:
    """The scope with these values. `given` says that no agent had a part in them."""
    known = scope.get(_GIVEN, frozenset())
    known = known.union(values) if given else known.difference(values)
    return {**scope, **values, _GIVEN: known}


def render(template: Template, scope: Scope) -> Any:
    try:
        return template.render(scope)
    except TemplateFault as fault:
        raise blame(fault.names, scope)(str(fault)) from None


@dataclass(slots=True)
class Clock:
    """Seconds along the critical path: the latencies of calls, never the waits between them."""

    now: float | None = 0.0


@dataclass(frozen=True, slots=True)
class Frame:
    runtime: "Runtime"
    trial: Trial
    caller: Caller
    scope: dict[str, Any]
    at: Position
    clock: Clock

    @property
    def now(self) -> float:
        return self.clock.now or 0.0

    @property
    def seconds_left(self) -> float | None:
        limit = self.runtime.spec.limits.trial_seconds
        return None if limit is None or self.at.purpose != "agent" else limit - self.now

    def spend(self, seconds: float | None) -> None:
        if self.at.purpose == "agent":
            if seconds is None or self.clock.now is None:  # once unknown, it stays so
                self.clock.now = None
            else:
                self.clock.now += seconds
            if (left := self.seconds_left) is not None and left < 0:
                raise self.out_of_time()

    def out_of_time(self) -> OverLimit:
        return OverLimit(f"passed the time limit of {self.runtime.spec.limits.trial_seconds:g} s")

    def moved(self, **changes: Any) -> "Frame":
        return replace(self, at=replace(self.at, **changes))

    def within(self, address: str, **changes: Any) -> "Frame":
        return self.moved(path=f"{self.at.path}/{address}" if self.at.path else address, **changes)

    def record(self, table: str, started: float, **row: Any) -> None:
        timing = {"start_s": started, "latency_s": self.now - started}
        self.caller.record(table, {"path": self.at.path, **timing, **row})

    async def side_by_side(
        self, branches: Sequence[Callable[["Frame"], Awaitable[T]]]
    ) -> list[T | Fault]:
        """Each branch's result or fault. All run to their end, so no paid reply is dropped."""
        frames = [replace(self, clock=Clock(self.clock.now)) for _ in branches]

        async def settle(branch: Callable[["Frame"], Awaitable[T]], frame: "Frame") -> T | Fault:
            try:
                return await branch(frame)
            except (TrialFailed, TrialError) as fault:
                return fault

        if len(branches) == 1:
            results = [await settle(branches[0], frames[0])]
        else:
            results = await asyncio.gather(*map(settle, branches, frames))
        times = [frame.clock.now for frame in frames]
        self.clock.now = None if None in times else max([self.now, *filter(None, times)])
        return results


def gravest(results: Sequence[Any]) -> Fault | None:
    """An error outranks a failure, since running again may mend it."""
    for kind in (TrialError, OverLimit, TrialFailed):
        for result in results:
            if isinstance(result, kind):
                return result
    return None
