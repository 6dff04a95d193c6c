"""Runs trials: holds what they share, and hands each agent to the code for its kind."""

from collections.abc import Mapping
from typing import Any

from evalspec.agents.frame import Clock, Frame
from evalspec.agents.outside import Outside, record_exchange
from evalspec.agents.prompt import converse
from evalspec.agents.recorded import Outcomes
from evalspec.agents.replies import Outcome
from evalspec.agents.workflow import run_block
from evalspec.errors import TrialError, TrialFailed
from evalspec.plan import Trial
from evalspec.providers.caller import Caller, Position
from evalspec.spec import declarations as d
from evalspec.tools.folders import Folders
from evalspec.tools.toolbox import Toolbox
from evalspec.values import clean


class Runtime:
    def __init__(self, spec: d.Spec, recorded: Mapping[str, Outcomes], folders: Folders) -> None:
        self.spec = spec
        self.recorded = recorded
        self.folders = folders
        self.toolbox = Toolbox(spec)
        self.outside = Outside()

    async def run(self, trial: Trial, caller: Caller) -> Outcome:
        """The trial's outcome, less its tokens and cost, which the caller counts."""
        scope = {
            "scenario": trial.scenario,
            "vars": self.spec.vars,
            "matrix": trial.cell.values,
            "sources": self.folders.of(trial.scenario),
            "trial": {"id": trial.id, "repeat": trial.repeat},
        }
        frame = Frame(self, trial, caller, scope, Position(), Clock())
        status, reason = "ok", None
        steps: dict[str, Any] = {}
        try:
            output = await self.call(frame, trial.agent, {}, steps)
        except (TrialFailed, TrialError) as fault:
            status = "failed" if isinstance(fault, TrialFailed) else "error"
            reason, output = clean(str(fault)), getattr(fault, "output", None)
        return Outcome(status, reason, output, steps, latency_s=frame.clock.now)

    async def call(
        self, frame: Frame, name: str, given: Any, steps: dict[str, Any] | None = None
    ) -> Any:
        """An agent's output. Its step results go into `steps`."""
        agent, scope = self.spec.agents[name], frame.scope | {"input": given}
        steps = {} if steps is None else steps
        if isinstance(agent, d.PromptAgent):
            return await converse(frame, agent, scope)
        if isinstance(agent, d.Workflow):
            return await run_block(frame, agent.block, scope, steps)
        if isinstance(agent, d.LiveAgent):
            outcome = await self.outside.ask(frame, agent, scope)
        else:
            outcome = self._look_up(frame, name)
        steps |= outcome.steps
        if outcome.status == "error":
            raise TrialError(outcome.reason)
        frame.spend(outcome.latency_s)
        if outcome.status == "failed":
            raise TrialFailed(outcome.reason, outcome.output)
        return outcome.output

    def _look_up(self, frame: Frame, name: str) -> Outcome:
        repeats = self.recorded[name].get(frame.trial.scenario_id, {})
        outcome = repeats.get(frame.trial.repeat)
        if outcome is None and len(repeats) == 1:  # one result serves every repeat of a step
            (outcome,) = repeats.values()
        outcome = outcome or Outcome("error", "there is no recorded result for this scenario")
        record_exchange(frame, name, outcome)
        return outcome

    async def close(self) -> None:
        await self.toolbox.close()
        await self.outside.close()
