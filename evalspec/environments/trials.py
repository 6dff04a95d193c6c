"""A run's environments: checked once, then opened and closed around each trial."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Collection
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.environments.base import Environment
from evalspec.environments.session import Check, Session, opened
from evalspec.errors import EvalspecError, Problem, SpecError, TrialError, TrialFailed
from evalspec.plugins import modules_of
from evalspec.spec.declarations import Spec
from evalspec.spec.environments import DeclaredEnvironment, environments_of
from evalspec.spec.scopes import scopes_before_run
from evalspec.spec.templates import Scope
from evalspec.tools.definitions import check_bind
from evalspec.trace import Trial
from evalspec.values import Row

_UNTOUCHED_KEPT = 256


def with_environments(spec: Spec, to_run: bool) -> tuple[Spec, list[Problem]]:
    """The spec with those that its trials open, each checked against every scenario."""
    used = {it.name: it for agent in spec.compare.agents for it in environments_of(spec, agent)}
    ready, problems = {}, []
    for name, declared in used.items():
        try:
            ready[name] = _prepared(spec, declared, to_run)
        except SpecError as error:
            problems += error.named_at(declared.where).problems
        except EvalspecError as error:
            problems.append(Problem(declared.where, f"environments.{name}: {error}"))
    return replace(spec, environments=ready), problems


def _prepared(spec: Spec, declared: DeclaredEnvironment, to_run: bool) -> Environment:
    modules_of("evalspec.environments")
    kind = next(kind for kind in Environment.__subclasses__() if kind.key in declared.node)
    environment = kind(declared, (*spec.folders, declared.folder))
    scopes = list(scopes_before_run(spec, declared.settings))
    environment.definitions = environment.prepare(scopes)
    check_bind(declared, environment.definitions)
    if to_run:
        environment.fetch(scopes)
    return environment


class _Untouched(Struct):
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    state: Any = None
    is_read: bool = False


class Environments:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._by_agent: dict[str, list[Environment]] = {}
        self._untouched: dict[tuple[str, str, str | None], _Untouched] = {}

    def _of(self, agent: str) -> list[Environment]:
        if agent not in self._by_agent:
            ready, wanted = self._spec.environments, environments_of(self._spec, agent)
            self._by_agent[agent] = [ready[it.name] for it in wanted if it.name in ready]
        return self._by_agent[agent]

    def open(
        self, trial: Trial, scope: Scope, check: Check, trace: Row
    ) -> AbstractAsyncContextManager[dict[str, Session]]:
        """The trial's own copies. `trace` gains their `initial_state` and their `state`."""
        return self._open(trial, scope, check, trace) if self._of(trial.agent) else nullcontext({})

    @asynccontextmanager
    async def _open(
        self, trial: Trial, scope: Scope, check: Check, trace: Row
    ) -> AsyncIterator[dict[str, Session]]:
        sessions: dict[str, Session] = {}
        untouched: dict[str, asyncio.Task[Any]] = {}

        async def read_states(leniently: bool) -> None:
            trace["initial_state"] = {n: await _or_none(task) for n, task in untouched.items()}
            trace["state"] = {
                name: await (_or_none(session.state()) if leniently else session.state())
                for name, session in sessions.items()
            }

        async with AsyncExitStack() as stack:
            stack.push_async_callback(_cancel, untouched.values())
            for environment in self._of(trial.agent):
                name = environment.declared.name
                if environment.reading_state_changes_it:  # beside the trial, which need not wait
                    spare = self._of_a_spare_copy(environment, trial, scope, check)
                    untouched[name] = asyncio.create_task(spare)
                sessions[name] = await stack.enter_async_context(opened(environment, scope, check))
                if name not in untouched:
                    untouched[name] = asyncio.create_task(sessions[name].state())
                    await asyncio.wait([untouched[name]])
            try:
                yield sessions
            except TrialFailed:  # which stands, even if it has left a state that cannot be read
                await read_states(leniently=True)
                raise
            await read_states(leniently=False)

    async def _of_a_spare_copy(
        self, environment: Environment, trial: Trial, scope: Scope, check: Check
    ) -> Any:
        """The untouched state, read once for all the trials of a scenario."""
        key = (environment.declared.name, trial.scenario_id, trial.variant)
        untouched = self._untouched.setdefault(key, _Untouched())
        if len(self._untouched) > _UNTOUCHED_KEPT:
            del self._untouched[next(iter(self._untouched))]
        async with untouched.lock:
            if not untouched.is_read:
                async with opened(environment, scope, check) as spare:
                    untouched.state, untouched.is_read = await spare.state(check), True
        return untouched.state


async def _or_none(state: Awaitable[Any]) -> Any:
    with suppress(TrialError):
        return await state


async def _cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
