"""Trials played with a mock model, to see prompts and probe metrics for nothing."""

import random
import re
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.agents.base import AgentKind, History, agents_of
from evalspec.analysis.samples import Sampler
from evalspec.context import Context, Resources, run_trial
from evalspec.environments.trials import Environments
from evalspec.errors import TrialError, TrialFailed
from evalspec.spec.declarations import Spec
from evalspec.spec.references import steps_of
from evalspec.tools.definitions import ToolDefinition
from evalspec.tools.folders import Folders
from evalspec.tools.toolbox import Toolbox
from evalspec.trace import Message, ModelCall, Position, Span, Trace, Trial
from evalspec.values import Row, to_json, to_text

MAX_CALLS = 500


class MockRequest(NamedTuple):
    model: str
    messages: list[Message]
    options: Row
    at: Position


class MockModel(Struct):
    """A Backend that invents each reply from the request's schema."""

    sampler: Sampler
    text: str | None = None  # the reply where there is no schema; by default, varied
    mishaps: float = 0.0  # the chance that an item fails, where `min_ok` allows for that
    requests: list[MockRequest] = field(default_factory=list)

    async def generate(
        self, model: str, messages: list[Message], options: Row, at: Position, start_s: float
    ) -> Span:
        if len(self.requests) >= MAX_CALLS:
            raise TrialError("too many calls for a dry run")
        self.requests.append(MockRequest(model, messages, options, at))
        if declared := options.get("response_format", {}).get("json_schema"):
            content = to_json(self.sampler.sample(declared["schema"]))
        else:
            content = self.text or to_text(self.sampler.sample({"type": "string"}))
        span = Span.begin(ModelCall(model, messages, Message.of("assistant", content)), at, start_s)
        span.latency_s = 0.0
        return span

    async def cached_result(self, call: list[Any], at: Position) -> tuple[str, None]:
        return "", None

    def record(self, span: Span) -> None:
        pass

    async def raise_if_cancelled(self) -> None:
        raise TrialError("a dry run calls only models")

    def slot(self, agent: str, concurrency: int) -> AbstractAsyncContextManager[Any]:
        return nullcontext()


class _NoTools(Toolbox):
    def definitions(self, names: Iterable[str]) -> list[ToolDefinition]:
        return []

    def definition(self, name: str) -> ToolDefinition:
        raise TrialError("a dry run calls no tools")


class _NoFolders(Folders):
    def of(self, scenario: Row) -> dict[str, str]:
        return {name: f"<the folder of {name}>" for name in self._sources}


class _MockAgent(Struct):
    """Reaches nothing outside: an external agent's output is made up from its schema, if any."""

    agent: AgentKind
    quorums: set[str]  # the steps that have `min_ok`

    async def run(self, context: Context, input: Any) -> Any:
        agent, mock = self.agent, context.backend
        assert isinstance(mock, MockModel)
        within = {re.split(r"[@#\[]", address)[0] for address in context.at.path.split("/")}
        if within & self.quorums and mock.sampler.rng.random() < mock.mishaps:
            raise TrialFailed("a made-up failure")
        if not agent.is_external:
            return await agent.run(context, input)
        if agent.output:
            output = mock.sampler.sample(agent.output.schema)
            if not agent.output.errors(output):
                return output
        raise TrialError(f'what "{agent.name}" gives is not known before it runs')

    async def reply(self, context: Context, history: History) -> Any:
        if self.agent.is_external:  # by way of `run` above
            return await AgentKind.reply(self.agent, context, history)
        return await self.agent.reply(context, history)


class DryRun:
    def __init__(self, spec: Spec) -> None:
        quorums = {s.name for agent in spec.agents.values() for s in steps_of(agent) if s.min_ok}
        agents = {name: _MockAgent(agent, quorums) for name, agent in agents_of(spec).items()}
        unopened = Environments(replace(spec, environments={}))
        self.resources = Resources(spec, agents, _NoTools(spec), _NoFolders(spec), unopened)

    async def play(
        self,
        trial: Trial,
        known: list[Any],
        seed: int,
        text: str | None = None,
        hollow: bool = False,
        mishaps: float = 0.0,
    ) -> tuple[Trace, MockModel]:
        """Replies draw on the `known` values. `hollow` ones are as empty as their schema allows."""
        rng = random.Random(f"{trial.label} {seed}")
        mock = MockModel(Sampler(rng, known, rng.choice([0, 0, 1, -1]), hollow), text, mishaps)
        return await run_trial(trial, self.resources, mock), mock
