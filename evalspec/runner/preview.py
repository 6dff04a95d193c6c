"""`evalspec plan`: what a run would do and cost, and the prompts that it would send."""

from collections.abc import Iterator
from typing import Any

from evalspec import plan
from evalspec.agents.rehearsal import Rehearsal
from evalspec.models.catalogue import cost, model_id, price_of
from evalspec.report.preview import REPLY_TOKENS, AgentPreview, Preview
from evalspec.runner.prepare import Prepared
from evalspec.spec import declarations as d
from evalspec.spec.references import choices
from evalspec.spec.templates import Scope, Template
from evalspec.values import count, shorten, to_json

_CHARACTERS_PER_TOKEN = 4


async def preview(prepared: Prepared) -> Preview:
    spec, found = prepared.spec, dict[str, plan.Trial]()
    sizes: dict[str, int] = {}
    calls: dict[str, plan.Calls] = {}
    for trial in plan.trials(spec, "plan", prepared.recorded):
        found.setdefault(trial.label, trial)
        sizes[trial.label] = sizes.get(trial.label, 0) + 1
        scope = {"vars": spec.vars, "matrix": trial.cell.values, "scenario": trial.scenario}
        own = plan.agent_calls(spec, trial.agent, scope)
        calls[trial.label] = calls.get(trial.label, plan.Calls()) + own
    agents = [await _agent(spec, trial, sizes[name], calls[name]) for name, trial in found.items()]
    verdicts = sum(
        metric.judge.samples * sizes[name]
        for metric in spec.metrics.values()
        for name, trial in found.items()
        if metric.judge and metric.covers(trial.agent)
    )
    return Preview(len(spec.scenarios.rows), agents, verdicts, (await prepared.audit())[0])


async def _agent(spec: d.Spec, trial: plan.Trial, trials: int, calls: plan.Calls) -> AgentPreview:
    outcome, understudy = await Rehearsal(spec).play(trial, ["…"] * 9, 0, "<the model's reply>")
    tokens, costs, prompts = 0.0, [], dict[str | None, dict[str, Any]]()
    for name, request, at, _ in understudy.requests:
        sent = len(to_json(request["messages"])) / _CHARACTERS_PER_TOKEN
        back = min(request.get("max_tokens") or REPLY_TOKENS, REPLY_TOKENS)
        price, tokens = price_of(spec.models[name]), tokens + sent + back
        costs.append(cost(price, sent, back) if price else None)
        shown = {"path": at.path, "model": model_id(spec.models[name])}
        prompts.setdefault(at.step, shown | {"messages": request["messages"]})
    scale = calls.least / len(costs) if costs else 0
    scope = {"vars": spec.vars, "matrix": trial.cell.values, "scenario": trial.scenario}
    return AgentPreview(
        agent=trial.label,
        trials=trials,
        calls=calls,
        tokens=round(tokens * scale) if costs else None,
        cost_usd=sum(filter(None, costs)) * scale if costs and None not in costs else None,
        tree=list(_branches(spec, spec.agents[trial.agent], scope, "")),
        prompts=list(prompts.values()),
        unrehearsed=outcome.reason,
    )


def _branches(spec: d.Spec, owner: d.Agent | d.Block, scope: Scope, indent: str) -> Iterator[str]:
    block = owner.block if isinstance(owner, d.Workflow) else owner
    for step in block.steps if isinstance(block, d.Block) else ():
        last = isinstance(block, d.Block) and step is block.steps[-1]
        calls = plan.step_calls(spec, step, scope)
        size = f" ({calls} call{'' if calls.most == 1 else 's'})" if calls.most else ""
        traits = ", ".join(_traits(step, scope))
        yield f"{indent}{'└─' if last else '├─'} {step.name}: {traits}{size}"
        inner = [step.does] if isinstance(step.does, d.Block) else []
        for part in [*inner, *(spec.agents[name] for name in choices(step))]:
            yield from _branches(spec, part, scope, indent + ("   " if last else "│  "))


def _traits(step: d.Step, scope: Scope) -> Iterator[str]:
    def size(template: Template, noun: str) -> str:
        known = plan.times(template, scope)
        return count(int(known.least), noun) if known.least == known.most else f"some {noun}s"

    kinds = {d.Block: "steps", Template: "a value"}
    tool = f"tool {step.does.name}" if isinstance(step.does, d.ToolUse) else None
    yield tool or shorten(" or ".join(choices(step)), 80) or kinds[type(step.does)]
    if step.each:
        yield f"for each of {size(step.each, 'item')}"
    if step.rounds:
        yield f"{'up to ' if step.until else ''}{size(step.rounds, 'round')}"
    if step.attempts:
        yield f"up to {size(step.attempts, 'attempt')}"
    if step.when:
        yield "on a condition"
    if step.environment:
        yield "as the environment"
