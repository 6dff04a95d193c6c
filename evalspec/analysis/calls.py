"""Bounds on the model calls that a trial makes."""

import math
from typing import Any

from msgspec import Struct

from evalspec.spec import declarations as d
from evalspec.spec.references import choices, reachable, steps_of
from evalspec.spec.scopes import PRODUCED
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.trace import Trial
from evalspec.values import to_text, truth


class Calls(Struct, frozen=True):
    """Model calls of a trial that succeeds. `most` is infinite where the data decides."""

    least: float = 0
    most: float = 0

    def __add__(self, other: "Calls") -> "Calls":
        return Calls(self.least + other.least, self.most + other.most)

    def __mul__(self, other: "Calls") -> "Calls":
        never = self.most == 0 or other.most == 0  # 0 × infinity would be NaN
        return Calls(self.least * other.least, 0 if never else self.most * other.most)

    def __str__(self) -> str:
        if self.most == math.inf:
            return f"{self.least:,.0f} or more"
        same = self.least == self.most
        return f"{self.least:,.0f}" + ("" if same else f" to {self.most:,.0f}")


_ONCE = Calls(1, 1)
_UNKNOWN: Any = object()


def known_scope(spec: d.Spec, trial: Trial) -> Scope:
    """What a trial's templates can read before it runs."""
    return {
        "vars": spec.vars,
        "data": spec.data,
        "matrix": trial.matrix,
        "scenario": trial.scenario,
    }


def trial_calls(spec: d.Spec, trial: Trial) -> Calls:
    calls, limit = agent_calls(spec, trial.agent, known_scope(spec, trial)), spec.limits.trial_calls
    if limit is None or _has_environment(spec, trial.agent):  # whose calls the limit leaves out
        return calls
    return Calls(min(calls.least, limit), min(calls.most, limit))


def _has_environment(spec: d.Spec, name: str) -> bool:
    return any(step.environment for agent in reachable(spec, [name]) for step in steps_of(agent))


def agent_calls(spec: d.Spec, name: str, scope: Scope) -> Calls:
    agent = spec.agents[name]
    if any(spec.tools[tool.partition(".")[0]].agent for tool in agent.tools):
        return Calls(1, math.inf)  # a turn may ask for any number of agent tools
    own = Calls(min(agent.most_calls, 1), agent.most_calls)
    return sum((step_calls(spec, step, scope) for step in agent.steps), own)


def step_calls(spec: d.Spec, step: d.Step, scope: Scope) -> Calls:
    if isinstance(step.does, d.Block):
        calls = sum((step_calls(spec, inner, scope) for inner in step.does.steps), Calls())
    else:
        names = _possible_agents(spec, step, scope)
        options = [agent_calls(spec, name, scope) for name in names] or [Calls()]
        calls = Calls(min(o.least for o in options), max(o.most for o in options))
    rounds = times(step.rounds, scope)
    rounds = Calls(max(rounds.least, 1), rounds.most)
    calls *= Calls(1, rounds.most) if step.until else rounds
    items = times(step.each, scope)
    if step.max_items:
        least = min(items.least, 1 if step.until else step.max_items)
        items = Calls(least, min(items.most, step.max_items))
    calls *= Calls(1, times(step.attempts, scope).most) * items
    condition = _foresee(step.when, scope) if step.when else True
    if condition is _UNKNOWN:
        return calls * Calls(0, 1)
    return calls if truth(condition) else Calls()


def _possible_agents(spec: d.Spec, step: d.Step, scope: Scope) -> list[str]:
    if isinstance(step.does, d.ToolUse):
        agent = spec.tools[step.does.name.partition(".")[0]].agent
        return [agent] if agent else []
    if isinstance(step.does, d.Switch) and (on := _foresee(step.does.on, scope)) is not _UNKNOWN:
        chosen = step.does.cases.get(to_text(on).strip(), step.does.default)
        return [chosen] if chosen else []
    return choices(step)


def _foresee(template: Template, scope: Scope) -> Any:
    """The template's value, unless it depends on what happens in the trial."""
    if template.names & (PRODUCED | {"round", "trial", "sources"}):
        return _UNKNOWN
    try:
        return template.render(scope)
    except RenderError:
        return _UNKNOWN


def times(template: Template | None, scope: Scope) -> Calls:
    """How many items, rounds or attempts the template asks for."""
    if template is None:
        return _ONCE
    if isinstance(template.parts, list | dict):
        return Calls(len(template.parts), len(template.parts))
    value = _foresee(template, scope)
    try:
        number = len(value) if isinstance(value, list | dict) else max(int(value), 0)
    except (TypeError, ValueError):
        return Calls(0, math.inf)
    return Calls(number, number)
