"""`evalspec plan`: what a run would do and cost, and the prompts that it would send."""

import re
from collections.abc import Iterator
from typing import Any

from evalspec import plan
from evalspec.agents.rehearsal import Rehearsal
from evalspec.providers.catalogue import cost, model_id, price_of
from evalspec.providers.wire import rough_tokens
from evalspec.report.preview import REPLY_TOKENS, AgentPreview, Preview
from evalspec.runner.prepare import Prepared
from evalspec.spec import declarations as d
from evalspec.spec.references import choices
from evalspec.spec.templates import Scope, Template
from evalspec.values import count

_REPETITION = re.compile(r"[@#]\d+|\[.*?\]")  # a path's rounds, attempts and items


async def preview(prepared: Prepared) -> Preview:
    spec = prepared.spec
    found: dict[str, plan.Trial] = {}  # the first trial of each agent
    sizes: dict[str, int] = {}
    calls: dict[str, plan.Calls] = {}
    for trial in plan.trials(spec, "plan", prepared.recorded):
        found.setdefault(trial.label, trial)
        sizes[trial.label] = sizes.get(trial.label, 0) + 1
        calls[trial.label] = calls.get(trial.label, plan.Calls()) + plan.trial_calls(spec, trial)
    agents = [await _agent(spec, trial, sizes[name], calls[name]) for name, trial in found.items()]
    verdicts = sum(
        metric.judge.samples * sizes[name]
        for metric in spec.metrics.values()
        for name, trial in found.items()
        if metric.judge and metric.covers(trial.agent)
    )
    return Preview(len(spec.scenarios.rows), agents, verdicts, (await prepared.audit()).findings)


async def _agent(spec: d.Spec, trial: plan.Trial, trials: int, calls: plan.Calls) -> AgentPreview:
    outcome, understudy = await Rehearsal(spec).play(trial, ["…"] * 9, 0, "<the model's reply>")
    tokens = 0.0
    costs: list[float | None] = []
    prompts: dict[str, dict[str, Any]] = {}
    for name, request, at, _ in understudy.requests:
        sent = rough_tokens(request["messages"])
        back = min(request.get("max_tokens") or REPLY_TOKENS, REPLY_TOKENS)
        tokens += sent + back
        price = price_of(spec.models[name])
        costs.append(cost(price, sent, back) if price else None)
        shown = {"path": at.path, "model": model_id(spec.models[name])}
        prompts.setdefault(_REPETITION.sub("", at.path), shown | {"messages": request["messages"]})
    scale = calls.least / len(costs) if costs else 0
    return AgentPreview(
        agent=trial.label,
        trials=trials,
        calls=calls,
        tokens=round(tokens * scale) if costs else None,
        cost_usd=sum(filter(None, costs)) * scale if costs and None not in costs else None,
        tree=_inside(spec, spec.agents[trial.agent], plan.known_scope(spec, trial)),
        prompts=list(prompts.values()),
        unrehearsed=outcome.reason,
    )


def _inside(spec: d.Spec, owner: d.Agent | d.Block, scope: Scope) -> list[str]:
    """The lines of the tree below an agent or nested steps."""
    if isinstance(owner, d.PromptAgent) and owner.tools:
        return _drawn([[f"tools: {', '.join(owner.tools)}, for up to {owner.max_turns} turns"]])
    block = owner.block if isinstance(owner, d.Workflow) else owner
    steps = block.steps if isinstance(block, d.Block) else ()
    return _drawn([_step(spec, step, scope) for step in steps])


def _step(spec: d.Spec, step: d.Step, scope: Scope) -> list[str]:
    size = _size(plan.step_calls(spec, step, scope))
    title = f"{step.name}: {', '.join(_traits(step, scope))}{size}"
    if isinstance(step.does, d.Switch):
        return [title, *_drawn([_case(spec, name, scope) for name in choices(step)])]
    inner = spec.agents[step.does] if isinstance(step.does, str) else step.does
    if isinstance(inner, Template | d.ToolUse):
        return [title]
    return [title, *_inside(spec, inner, scope)]


def _case(spec: d.Spec, name: str, scope: Scope) -> list[str]:
    title = name + _size(plan.agent_calls(spec, name, scope))
    return [title, *_inside(spec, spec.agents[name], scope)]


def _size(calls: plan.Calls) -> str:
    return f" ({calls} call{'' if calls.least == calls.most == 1 else 's'})" if calls.most else ""


def _drawn(branches: list[list[str]]) -> list[str]:
    lines = []
    for number, (title, *below) in enumerate(branches, 1):
        fork, stem = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        lines += [fork + title, *(stem + line for line in below)]
    return lines


def _traits(step: d.Step, scope: Scope) -> Iterator[str]:
    def size(template: Template, noun: str) -> str:
        known = plan.times(template, scope)
        return count(int(known.least), noun) if known.least == known.most else f"some {noun}s"

    match step.does:
        case str(agent):
            yield agent
        case d.ToolUse(name):
            yield f"tool {name}"
        case d.Switch():
            yield f"one of {count(len(choices(step)), 'agent')}"
        case d.Block():
            yield "steps"
        case _:
            yield "a value"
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
