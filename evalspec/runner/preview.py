"""`evalspec plan`: what a run would do and cost, and the prompts that it would send."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evalspec import plan
from evalspec.agents.dry_run import DryRun, MockModel, MockRequest
from evalspec.analysis import calls as bounds
from evalspec.analysis.calls import Calls
from evalspec.analysis.samples import Sampler
from evalspec.metrics.scorer import ScorerContext
from evalspec.providers.catalogue import cost, model_id, price_of
from evalspec.providers.chat import EMBED
from evalspec.providers.wire import rough_tokens
from evalspec.report.preview import REPLY_TOKENS, AgentPreview, JudgePreview, Preview
from evalspec.runner.prepare import Prepared
from evalspec.spec import declarations as d
from evalspec.spec.references import choices
from evalspec.spec.templates import Scope, Template
from evalspec.trace import Message, Position, Trace, Trial
from evalspec.values import count

_REPETITION = re.compile(r"[@#]\d+|\[.*?\]")  # a path's rounds, attempts and items
_PLACEHOLDER = "<the model's reply>"


async def preview(prepared: Prepared) -> Preview:
    spec = prepared.spec
    first: dict[str, Trial] = {}  # of each agent
    sizes, verdicts = Counter[str](), Counter[str]()
    calls: dict[str, Calls] = defaultdict(Calls)
    for trials in plan.scenarios(spec, "plan"):
        verdicts.update({name: s.most_calls(trials) for name, s in prepared.scorers.items()})
        for trial in trials:
            first.setdefault(trial.label, trial)
            sizes[trial.label] += 1
            calls[trial.label] += bounds.trial_calls(spec, trial)
    dry_run = DryRun(spec)
    played = {name: await dry_run.play(t, ["…"] * 9, 0, _PLACEHOLDER) for name, t in first.items()}
    agents = [_agent(spec, *played[name], sizes[name], calls[name]) for name in first]
    traces = [trace for trace, _ in played.values()]
    judges = [await _judge(prepared, name, n, traces) for name, n in verdicts.items() if n]
    findings = (await prepared.audit()).findings
    size = len(spec.scenarios.rows)
    return Preview(size, agents, verdicts.total(), findings, judges, spec.compare.stop_early)


def _rough(
    spec: d.Spec, requests: list[MockRequest], calls: float, unseen: int = 0
) -> tuple[int | None, float | None]:
    """The tokens and cost of so many calls like these, each with `unseen` more tokens of input."""
    tokens = 0.0
    costs: list[float | None] = []
    for name, messages, options, _ in requests:
        sent = rough_tokens([message.to_wire() for message in messages]) + unseen
        back = (
            0 if EMBED in options else min(options.get("max_tokens") or REPLY_TOKENS, REPLY_TOKENS)
        )
        tokens += sent + back
        costs.append(cost(price, sent, back) if (price := price_of(spec.models[name])) else None)
    if not requests:
        return None, None
    scale = calls / len(requests)
    return round(tokens * scale), None if None in costs else sum(filter(None, costs)) * scale


def _agent(spec: d.Spec, trace: Trace, mock: MockModel, trials: int, calls: Calls) -> AgentPreview:
    prompts: dict[str, dict[str, Any]] = {}
    for name, messages, _, at in mock.requests:
        shown = {"path": at.path, "model": model_id(spec.models[name])}
        sent = [message.to_wire() for message in messages]
        prompts.setdefault(_REPETITION.sub("", at.path), shown | {"messages": sent})
    trial = trace.trial
    tree = _inside(spec, spec.agents[trial.agent], bounds.known_scope(spec, trial))
    rough = _rough(spec, mock.requests, calls.least)
    return AgentPreview(trial.label, trials, calls, *rough, tree, [*prompts.values()], trace.reason)


async def _judge(prepared: Prepared, name: str, calls: int, traces: list[Trace]) -> JudgePreview:
    """It grades the dry run's trials, as if each had finished and its `when` were true."""
    scorer, mock = prepared.scorers[name], MockModel(Sampler(random.Random(0), ["…"]))
    scorer = replace(scorer, metric=replace(scorer.metric, when=None))
    finished = [replace(t, status="ok", output=t.output or _PLACEHOLDER) for t in traces]
    folders = DryRun(prepared.spec).resources.folders
    await scorer.score(finished, ScorerContext("plan", prepared.spec, folders, lambda _: mock))
    if not mock.requests:  # it reads what a dry run cannot give, so its prompt is taken as written
        written = Message.of("user", scorer.rule.definition.get("prompt_text") or "")
        options = scorer.metric.judge.params if scorer.metric.judge else {EMBED: True}
        mock.requests.append(MockRequest(scorer.models[0], [written], options, Position()))
    unseen = REPLY_TOKENS * scorer.outputs_per_call
    return JudgePreview(name, calls, *_rough(prepared.spec, mock.requests, calls, unseen))


def _inside(spec: d.Spec, owner: d.Agent | d.Block, scope: Scope) -> list[str]:
    """The lines of the tree below an agent or nested steps."""
    if isinstance(owner, d.Agent) and owner.tools:
        return _drawn([[f"tools: {', '.join(owner.tools)}, for up to {owner.max_turns} turns"]])
    return _drawn([_step(spec, step, scope) for step in owner.steps])


def _step(spec: d.Spec, step: d.Step, scope: Scope) -> list[str]:
    size = _size(bounds.step_calls(spec, step, scope))
    title = f"{step.name}: {', '.join(_traits(step, scope))}{size}"
    if isinstance(step.does, d.Switch):
        return [title, *_drawn([_case(spec, name, scope) for name in choices(step)])]
    inner = spec.agents[step.does] if isinstance(step.does, str) else step.does
    if isinstance(inner, Template | d.ToolUse):
        return [title]
    return [title, *_inside(spec, inner, scope)]


def _case(spec: d.Spec, name: str, scope: Scope) -> list[str]:
    title = name + _size(bounds.agent_calls(spec, name, scope))
    return [title, *_inside(spec, spec.agents[name], scope)]


def _size(calls: Calls) -> str:
    return f" ({calls} call{'' if calls.least == calls.most == 1 else 's'})" if calls.most else ""


def _drawn(branches: list[list[str]]) -> list[str]:
    lines = []
    for number, (title, *below) in enumerate(branches, 1):
        fork, stem = ("└─ ", "   ") if number == len(branches) else ("├─ ", "│  ")
        lines += [fork + title, *(stem + line for line in below)]
    return lines


def _traits(step: d.Step, scope: Scope) -> Iterator[str]:
    def size(template: Template, noun: str) -> str:
        known = bounds.times(template, scope)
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
