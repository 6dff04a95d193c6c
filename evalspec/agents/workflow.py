"""A workflow: steps in order. Each is rounds of items of attempts, any of which may be just one."""

import re
from functools import partial
from typing import Any, Self

from evalspec import trace
from evalspec.agents.base import AgentKind, gravest
from evalspec.context import Context
from evalspec.errors import OverLimit, TrialError, TrialFailed, suggest
from evalspec.spec.builders import build_block
from evalspec.spec.declarations import Block, Step, Switch, ToolUse
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.scopes import blame, extended, render
from evalspec.spec.templates import Scope, Template
from evalspec.values import shorten, to_text, truth

MAX_COUNT = 10_000


class Workflow(AgentKind, frozen=True, kw_only=True):
    key = "steps"

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        return cls(**declared(node), block=build_block(names, node))

    async def run(self, context: Context, input: Any) -> Any:
        assert self.block is not None
        results: dict[str, Any] = {}
        context.set_outcome(steps=results)  # filled as it goes, so a failed trial keeps its steps
        context.cannot_observe("messages")  # it has many conversations, and none is its own
        return await _run_block(context, self.block, {**context.scope, "input": input}, results)


async def _run_block(context: Context, block: Block, scope: Scope, results: dict[str, Any]) -> Any:
    outer, last = scope.get("steps", {}), None
    for step in block.steps:
        inner = context.moved(purpose="environment") if step.environment else context
        try:
            ran, result = await _run_step(inner, step, {**scope, "steps": outer | results})
        except TrialFailed as failure:
            if step.environment:
                raise TrialError(f"the environment failed: {failure}") from None
            raise
        results[step.name] = result
        last = result if ran else last
    return render(block.result, {**scope, "steps": outer | results}) if block.result else last


async def _run_step(context: Context, step: Step, scope: Scope) -> tuple[bool, Any]:
    """Whether the step ran, and its result."""
    try:
        rounds = _whole_number(step.rounds, scope, "rounds")
    except (TrialFailed, TrialError) as fault:
        item = _Item(context.within(step.name), step)
        placed = item.ended_by(fault)
        item.record()
        raise placed from None
    history: list[Any] = []
    for number in range(1, rounds + 1):
        if step.rounds:
            so_far = {"previous": history[-1] if history else None, "history": history[:]}
            scope = extended(scope, number == 1, round=number, **so_far)
        items: list[_Item] = []
        settled = None
        try:
            output = await _run_round(context, step, scope, number if step.rounds else None, items)
            if items and all(item.data.status == "skipped" for item in items):
                return (True, history[-1]) if history else (False, output)
            history.append(output)
            if step.until and truth(render(step.until, {**scope, "output": output})):
                settled = True
                break
            if step.until and number == rounds:
                settled = False
        finally:
            for item in items:
                item.record(settled)
    return True, history[-1]


async def _run_round(
    context: Context, step: Step, scope: Scope, number: int | None, items: list["_Item"]
) -> Any:
    address = step.name if number is None else f"{step.name}@{number}"
    context = context.within(address, step=step.name, attempt=1)
    if step.each is None:
        items.append(whole := _Item(context, step, number))
        return await whole.run(scope, context)
    try:
        given, needed = _each(step, scope)
    except (TrialFailed, TrialError) as unusable:
        items.append(whole := _Item(context, step, number))
        if step.when and not step.when.names & {"item", "key"} and whole.is_skipped(scope):
            return None  # `when` guards an `each` that may have no items
        raise whole.ended_by(unusable) from None
    pairs = list(given.items() if isinstance(given, dict) else enumerate(given))
    for key, _ in pairs:
        items.append(_Item(context.moved(path=f"{context.at.path}[{key}]"), step, number, str(key)))
    is_data = blame(step.each.names, scope) is TrialError
    scopes = (extended(scope, is_data, key=key, item=value) for key, value in pairs)
    branches = [partial(item.run, own) for item, own in zip(items, scopes, strict=True)]
    if fault := gravest(await context.in_parallel(branches)):
        if needed is None or isinstance(fault, TrialError | OverLimit):
            raise fault
        if (good := sum(item.data.status == "ok" for item in items)) < needed:
            raise TrialFailed(f"{address}: only {good} of the {needed} items needed; {fault}")
    outputs = [item.data.output for item in items]
    return dict(zip(given, outputs, strict=True)) if isinstance(given, dict) else outputs


class _Item:
    """One item of one round of a step. Its span is recorded once the round has been judged."""

    def __init__(
        self, context: Context, step: Step, round: int | None = None, key: str | None = None
    ) -> None:
        self.context = context
        self.step = step
        self.data = trace.Step(step.name, key, round)
        self.span = context.span(self.data)
        self.span.latency_s = 0.0
        self.attempts: list[trace.Span] = []

    def is_skipped(self, scope: Scope) -> bool:
        if self.step.when and not truth(render(self.step.when, scope)):
            self.data.status, self.data.reason = "skipped", None
        return self.data.status == "skipped"

    async def run(self, scope: Scope, context: Context) -> Any:
        try:
            if not self.is_skipped(scope):
                await self._attempt(context.moved(path=self.span.path).inside(self.span), scope)
                self.data.status, self.data.reason = "ok", None
        except (TrialFailed, TrialError) as fault:
            raise self.ended_by(fault) from None
        finally:
            self.span.latency_s = context.now - (self.span.start_s or 0)
        return self.data.output

    async def _attempt(self, context: Context, scope: Scope) -> None:
        """Try until no problems are left, and keep the attempt with the fewest."""
        step, data, path = self.step, self.data, self.span.path
        kept, agent = None, None
        scope = {**scope, "problems": [], "rejected": None} if step.attempts else scope
        for data.attempts in range(1, _whole_number(step.attempts, scope, "attempts") + 1):
            attempt, inner = trace.Attempt(step.name, path, data.attempts), context
            if step.attempts:
                own_path = f"{path}#{data.attempts}" if data.attempts > 1 else path
                inner = context.moved(path=own_path, attempt=data.attempts)
                self.attempts.append(inner.span(attempt))
                inner = inner.inside(self.attempts[-1])
            try:
                attempt.output = await self._act(inner, scope, attempt)
                attempt.problems = _problems(step, {**scope, "output": attempt.output})
            except (TrialFailed, TrialError) as fault:
                attempt.reason = str(fault)
                if isinstance(fault, TrialError | OverLimit):
                    raise
                continue
            finally:
                for span in self.attempts[-1:]:
                    span.latency_s = context.now - (span.start_s or 0)
            if kept is None or len(attempt.problems or ()) <= len(kept.problems or ()):
                kept, agent = attempt, data.agent
            if not attempt.problems:
                break
            scope = {**scope, "problems": attempt.problems, "rejected": attempt.output}
        data.converged = (kept is not None and not kept.problems) if step.attempts else None
        if kept is None:
            raise TrialFailed(attempt.reason)
        kept.kept = True
        data.agent, data.input = agent, kept.input
        data.output, data.problems = kept.output, kept.problems

    async def _act(self, context: Context, scope: Scope, attempt: trace.Attempt) -> Any:
        step, does = self.step, self.step.does
        if isinstance(does, Template):
            return render(does, scope)
        attempt.input = self.data.input = render(step.input, scope) if step.input else None
        given = {} if attempt.input is None else attempt.input
        if isinstance(does, Block):
            inner = {**scope, "input": given} if step.input else scope
            return await _run_block(context, does, inner, {})
        if isinstance(does, ToolUse):
            if not isinstance(given, dict):
                raise TrialFailed("a tool's `with` must give a mapping")
            tool = context.resources.toolbox.definition(does.name)
            if (result := await context.call_tool(tool, given)).is_error:
                raise TrialFailed(f"the tool {tool.name} failed: {shorten(result.text, 300)}")
            return result.for_step
        self.data.agent = _choose(does, scope) if isinstance(does, Switch) else does
        return await context.run_agent(self.data.agent, given)

    def ended_by(self, fault: TrialFailed | TrialError) -> TrialFailed | TrialError:
        """Note the fault, and give it back saying in which step a failure began."""
        own = isinstance(fault, TrialFailed) and self.span.purpose == "agent"
        self.data.status, self.data.reason = "failed" if own else "error", str(fault)
        if self.step.attempts:
            self.data.converged = False if own else None
        placed = re.match(rf"{re.escape(self.span.path)}[:/#]", str(fault))
        if placed or isinstance(fault, TrialError):
            return fault
        return type(fault)(f"{self.span.path}: {fault}")

    def record(self, rounds_settled: bool | None = None) -> None:
        if rounds_settled is not None:
            self.data.converged = rounds_settled and self.data.converged is not False
        for span in (*self.attempts, self.span):
            self.context.record(span)


def _each(step: Step, scope: Scope) -> tuple[list[Any] | dict[str, Any], int | None]:
    """The items, and how many of them must succeed."""
    assert step.each is not None
    given = render(step.each, scope)
    if isinstance(given, str) and re.fullmatch(r"\s*\d{1,9}\s*", given):  # from a CSV cell
        given = int(given)
    if type(given) is int and 0 <= given <= MAX_COUNT:
        given = list(range(given))
    if not isinstance(given, list | dict) or len(given) > MAX_COUNT:
        raise blame(step.each.names, scope)(
            f"{step.each.where}: `each` needs a mapping, a list or a count, of {MAX_COUNT:,} at "
            f"most, not {shorten(to_text(given), 60)}"
        )
    if step.min_ok is None:
        return given, None
    if (needed := _whole_number(step.min_ok, scope, "min_ok", least=0)) > len(given):
        raise blame(step.each.names | step.min_ok.names, scope)(
            f"{step.min_ok.where}: `min_ok` is {needed}, but `each` gives only {len(given)}"
        )
    return given, needed


def _whole_number(template: Template | None, scope: Scope, key: str, least: int = 1) -> int:
    if template is None:
        return 1
    given = to_text(render(template, scope)).strip()
    if given.isdecimal() and len(given) < 10 and least <= int(given) <= MAX_COUNT:
        return int(given)
    raise blame(template.names, scope)(
        f"{template.where}: `{key}` needs a whole number from {least} to {MAX_COUNT:,}, "
        f"not {shorten(given, 60)}"
    )


def _problems(step: Step, scope: Scope) -> list[Any] | None:
    if step.problems is None:
        return None
    found = render(step.problems, scope)
    if isinstance(found, str) and found.strip() == "[]":  # as an `{% if %}` block gives it
        return []
    if not isinstance(found, list):
        found = [found] if found else []
    return [x for x in found if x is not None and x is not False and to_text(x).strip()]


def _choose(switch: Switch, scope: Scope) -> str:
    value = to_text(render(switch.on, scope)).strip()
    if chosen := switch.cases.get(value, switch.default):
        return chosen
    message = f'`switch` has no case "{shorten(value, 60)}". {suggest(value, switch.cases)}'
    raise blame(switch.on.names, scope)(message)
