"""Trials played through with made-up replies, to see prompts and probe metrics for nothing."""

import random
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from evalspec.agents.frame import Frame
from evalspec.agents.replies import Outcome
from evalspec.agents.runtime import Runtime
from evalspec.analysis.samples import Sampler
from evalspec.errors import TrialError, TrialFailed
from evalspec.plan import Trial
from evalspec.providers.caller import Position
from evalspec.providers.chat import Reply, Request
from evalspec.spec import declarations as d
from evalspec.spec.references import steps_of
from evalspec.tools.definitions import ToolDefinition
from evalspec.tools.folders import Folders
from evalspec.tools.toolbox import Toolbox
from evalspec.values import to_json, to_text

MAX_CALLS = 500


@dataclass
class Understudy:
    """A Caller that invents each reply from the request's schema."""

    sampler: Sampler
    text: str | None = None  # the reply where there is no schema; by default, varied
    mishaps: float = 0.0  # the chance that an item fails, where `min_ok` allows for that
    requests: list[tuple[str, Request, Position, Reply]] = field(default_factory=list)

    async def chat(self, model: str, request: Request, at: Position, start_s: float) -> Reply:
        if len(self.requests) >= MAX_CALLS:
            raise TrialError("too many calls to rehearse")
        if declared := request.get("response_format", {}).get("json_schema"):
            content = to_json(self.sampler.sample(declared["schema"]))
        else:
            content = self.text or to_text(self.sampler.sample({"type": "string"}))
        reply = Reply(content, "stop", None, None, 0.0)
        self.requests.append((model, request, at, reply))
        return reply

    async def admit(self) -> None:
        raise TrialError("only models are rehearsed")

    async def recall(self, what: Any, at: Position) -> tuple[str, None]:
        return "", None

    def record(self, table: str, row: dict[str, Any]) -> None:
        pass


class _NoTools(Toolbox):
    def definitions(self, names: Iterable[str]) -> list[ToolDefinition]:
        return []

    def definition(self, name: str) -> ToolDefinition:
        raise TrialError("tools are not rehearsed")


class _NoFolders(Folders):
    def of(self, scenario: dict[str, Any]) -> dict[str, str]:
        return {name: f"<the folder of {name}>" for name in self._sources}


class Rehearsal(Runtime):
    """Reaches nothing outside: an agent that is no model is made up from its schema, if any."""

    def __init__(self, spec: d.Spec) -> None:
        super().__init__(spec, {}, _NoFolders(spec))
        self.toolbox = _NoTools(spec)
        blocks = [agent.block for agent in spec.agents.values() if isinstance(agent, d.Workflow)]
        self._quorums = {s.name for block in blocks for s in steps_of(block) if s.min_ok}

    async def play(
        self,
        trial: Trial,
        known: list[Any],
        seed: int,
        text: str | None = None,
        hollow: bool = False,
        mishaps: float = 0.0,
    ) -> tuple[Outcome, Understudy]:
        rng = random.Random(f"{trial.label} {seed}")
        sampler = Sampler(rng, known, rng.choice([0, 0, 1, -1]), hollow)
        understudy = Understudy(sampler, text, mishaps)
        return await self.run(trial, understudy), understudy

    async def call(
        self, frame: Frame, name: str, given: Any, steps: dict[str, Any] | None = None
    ) -> Any:
        agent, understudy = self.spec.agents[name], frame.caller
        assert isinstance(understudy, Understudy)
        within = {re.split(r"[@#\[]", address)[0] for address in frame.at.path.split("/")}
        if within & self._quorums and understudy.sampler.rng.random() < understudy.mishaps:
            raise TrialFailed("a made-up failure")
        if isinstance(agent, d.PromptAgent | d.Workflow):
            return await super().call(frame, name, given, steps)
        if isinstance(agent, d.MappedAgent) and agent.output:
            output = understudy.sampler.sample(agent.output.schema)
            if not agent.output.faults(output):
                return output
        raise TrialError(f'what "{name}" gives is not known before it runs')
