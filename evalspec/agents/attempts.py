"""One item of one round of a step: its condition, its attempts, and the rows that tell of them."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from evalspec.agents.frame import Fault, Frame, blame, render
from evalspec.agents.tool_use import use_tool
from evalspec.errors import OverLimit, TrialError, TrialFailed, suggest
from evalspec.spec.declarations import Block, Step, Switch, ToolUse
from evalspec.spec.templates import Scope, Template
from evalspec.values import shorten, to_text, truth

MAX_COUNT = 10_000

RunBlock = Callable[[Frame, Block, Scope, dict[str, Any]], Awaitable[Any]]


def whole_number(template: Template | None, scope: Scope, key: str, least: int = 1) -> int:
    if template is None:
        return 1
    given = to_text(render(template, scope)).strip()
    if given.isdecimal() and len(given) < 10 and least <= int(given) <= MAX_COUNT:
        return int(given)
    raise blame(template.names, scope)(
        f"{template.where}: `{key}` needs a whole number from {least} to {MAX_COUNT:,}, "
        f"not {shorten(given, 60)}"
    )


@dataclass
class Attempt:
    path: str
    start_s: float
    latency_s: float = 0.0
    agent: str | None = None
    input: Any = None
    output: Any = None
    problems: list[Any] | None = None
    reason: str | None = None


@dataclass
class Work:
    step: Step
    path: str
    round: int | None
    item: str | None
    status: str = "error"
    reason: str | None = "interrupted"
    start_s: float = 0.0
    attempts: list[Attempt] = field(default_factory=list)
    kept: Attempt | None = None

    @property
    def output(self) -> Any:
        return self.kept.output if self.kept and self.status == "ok" else None

    def ended_by(self, fault: Fault, frame: Frame) -> Fault:
        """Note the fault, and give it back saying in which step a failure began."""
        own = isinstance(fault, TrialFailed) and frame.at.purpose == "agent"
        self.status, self.reason = "failed" if own else "error", str(fault)
        placed = re.match(rf"{re.escape(self.path)}[:/#]", self.reason)
        if placed or isinstance(fault, TrialError):
            return fault
        return type(fault)(f"{self.path}: {fault}")

    def record(self, frame: Frame, rounds_settled: bool | None) -> None:
        shown = self.kept or (self.attempts[-1] if self.attempts else Attempt(self.path, 0))
        outcomes = [flag for flag in (self._mended(), rounds_settled) if flag is not None]
        if self.step.attempts:
            self._record_attempts(frame)
        row = {
            "path": self.path,
            "name": self.step.name,
            "item": self.item,
            "round": self.round,
            "agent": shown.agent,
            "status": self.status,
            "reason": self.reason,
            "input": shown.input,
            "output": self.output,
            "attempts": len(self.attempts),
            "converged": all(outcomes) if outcomes else None,
            "problems": shown.problems,
            "start_s": self.start_s,
            "latency_s": sum(attempt.latency_s for attempt in self.attempts),
        }
        frame.caller.record("steps", row)

    def _mended(self) -> bool | None:
        """Whether retrying left no problems; None if the step has no retries or did not run."""
        if self.step.attempts is None or self.status not in ("ok", "failed"):
            return None
        return self.kept is not None and not self.kept.problems

    def _record_attempts(self, frame: Frame) -> None:
        for number, attempt in enumerate(self.attempts, 1):
            row = {key: value for key, value in vars(attempt).items() if key != "agent"}
            named = {"step_path": self.path, "name": self.step.name, "attempt": number}
            frame.caller.record("attempts", row | named | {"kept": attempt is self.kept})


async def perform(work: Work, scope: Scope, run_block: RunBlock, frame: Frame) -> Any:
    work.start_s = frame.now
    try:
        if work.step.when and not truth(render(work.step.when, scope)):
            work.status, work.reason = "skipped", None
            return None
        await _attempt_until_accepted(frame, work, scope, run_block)
    except (TrialFailed, TrialError) as fault:
        raise work.ended_by(fault, frame) from None
    work.status, work.reason = "ok", None
    return work.output


async def _attempt_until_accepted(
    frame: Frame, work: Work, scope: Scope, run_block: RunBlock
) -> None:
    step = work.step
    if step.attempts:
        scope = {**scope, "problems": [], "rejected": None}
    for number in range(1, whole_number(step.attempts, scope, "attempts") + 1):
        attempt = Attempt(work.path if number == 1 else f"{work.path}#{number}", frame.now)
        work.attempts.append(attempt)
        try:
            inner = frame.moved(path=attempt.path, attempt=number)
            attempt.output = await _act(inner, step, scope, attempt, run_block)
            attempt.problems = _problems(step, {**scope, "output": attempt.output})
        except (TrialFailed, TrialError) as fault:
            attempt.reason = str(fault)
            if isinstance(fault, TrialError | OverLimit):
                raise
            continue
        finally:
            attempt.latency_s = frame.now - attempt.start_s
        if work.kept is None or len(attempt.problems or ()) <= len(work.kept.problems or ()):
            work.kept = attempt
        if not attempt.problems:
            return
        scope = {**scope, "problems": attempt.problems, "rejected": attempt.output}
    if work.kept is None:
        raise TrialFailed(work.attempts[-1].reason)


def _problems(step: Step, scope: Scope) -> list[Any] | None:
    if step.problems is None:
        return None
    found = render(step.problems, scope)
    if isinstance(found, str) and found.strip() == "[]":  # as an `{% if %}` block gives it
        return []
    if not isinstance(found, list):
        found = [found] if found else []
    return [x for x in found if x is not None and x is not False and to_text(x).strip()]


async def _act(
    frame: Frame, step: Step, scope: Scope, attempt: Attempt, run_block: RunBlock
) -> Any:
    if isinstance(step.does, Template):
        return render(step.does, scope)
    attempt.input = render(step.input, scope) if step.input else None
    given = {} if attempt.input is None else attempt.input
    if isinstance(step.does, Block):
        inner = {**scope, "input": given} if step.input else scope
        return await run_block(frame, step.does, inner, {})
    if isinstance(step.does, ToolUse):
        if not isinstance(given, dict):
            raise TrialFailed("a tool's `with` must give a mapping")
        definition = frame.runtime.toolbox.definition(step.does.name)
        result = await use_tool(frame, definition, given, for_step=True)
        if result.is_error:
            raise TrialFailed(f"the tool {definition.name} failed: {shorten(result.text, 300)}")
        return result.value
    attempt.agent = _choose(step.does, scope) if isinstance(step.does, Switch) else step.does
    return await frame.runtime.call(frame, attempt.agent, given)


def _choose(switch: Switch, scope: Scope) -> str:
    value = to_text(render(switch.on, scope)).strip()
    if chosen := switch.cases.get(value, switch.default):
        return chosen
    message = f'`switch` has no case "{shorten(value, 60)}". {suggest(value, switch.cases)}'
    raise blame(switch.on.names, scope)(message)
