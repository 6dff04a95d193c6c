"""A workflow. Each step runs as rounds of items of attempts, any of which may be just one."""

import re
from functools import partial
from typing import Any

from evalspec.agents.attempts import MAX_COUNT, Work, perform, whole_number
from evalspec.agents.frame import Frame, blame, extended, gravest, render
from evalspec.errors import OverLimit, TrialError, TrialFailed
from evalspec.spec.declarations import Block, Step
from evalspec.spec.templates import Scope, Template
from evalspec.values import shorten, to_text, truth


async def run_block(frame: Frame, block: Block, scope: Scope, results: dict[str, Any]) -> Any:
    """Fills `results` as it goes, so that a failed trial keeps what it had."""
    outer, last = scope.get("steps", {}), None
    for step in block.steps:
        inner = frame.moved(purpose="environment") if step.environment else frame
        try:
            ran, result = await _run_step(inner, step, {**scope, "steps": outer | results})
        except TrialFailed as failure:
            if step.environment:
                raise TrialError(f"the environment failed: {failure}") from None
            raise
        results[step.name] = result
        last = result if ran else last
    return render(block.result, {**scope, "steps": outer | results}) if block.result else last


async def _run_step(frame: Frame, step: Step, scope: Scope) -> tuple[bool, Any]:
    """Whether the step ran, and its result."""
    rounds = _rounds(frame, step, scope)
    history: list[Any] = []
    for number in range(1, rounds + 1):
        if step.rounds:
            previous = history[-1] if history else None
            scope = extended(
                scope, number == 1, round=number, previous=previous, history=history[:]
            )
        works: list[Work] = []
        settled = None
        try:
            output = await _run_round(frame, step, scope, number if step.rounds else None, works)
            if works and all(work.status == "skipped" for work in works):
                return (True, history[-1]) if history else (False, output)
            history.append(output)
            if step.until and truth(render(step.until, {**scope, "output": output})):
                settled = True
                break
            if step.until and number == rounds:
                settled = False
        finally:
            for work in works:
                work.record(frame, settled)
    return True, history[-1]


def _rounds(frame: Frame, step: Step, scope: Scope) -> int:
    try:
        return whole_number(step.rounds, scope, "rounds")
    except (TrialFailed, TrialError) as fault:
        work = Work(step, frame.within(step.name).at.path, None, None, start_s=frame.now)
        placed = work.ended_by(fault, frame)
        work.record(frame, None)
        raise placed from None


async def _run_round(
    frame: Frame, step: Step, scope: Scope, number: int | None, works: list[Work]
) -> Any:
    address = step.name if number is None else f"{step.name}@{number}"
    frame = frame.within(address, step=step.name, attempt=1)
    whole = Work(step, frame.at.path, number, None, start_s=frame.now)
    if step.each is None:
        works.append(whole)
        return await perform(whole, scope, run_block, frame)
    try:
        items = _items(step.each, scope)
    except (TrialFailed, TrialError) as unusable:
        works.append(whole)
        if _ruled_out(step, scope):
            whole.status, whole.reason = "skipped", None
            return None
        raise whole.ended_by(unusable, frame) from None
    pairs = list(items.items() if isinstance(items, dict) else enumerate(items))
    works += [Work(step, f"{frame.at.path}[{key}]", number, str(key)) for key, _ in pairs]
    given = blame(step.each.names, scope) is TrialError
    results = await frame.side_by_side(
        [
            partial(perform, work, extended(scope, given, key=key, item=item), run_block)
            for work, (key, item) in zip(works, pairs, strict=True)
        ]
    )
    if fault := gravest(results):
        if step.min_ok is None or isinstance(fault, TrialError | OverLimit):
            raise fault
        needed = whole_number(step.min_ok, scope, "min_ok", least=0)
        if (good := sum(work.status == "ok" for work in works)) < needed:
            raise TrialFailed(f"{address}: only {good} of the {needed} items needed; {fault}")
    outputs = [work.output for work in works]
    return dict(zip(items, outputs, strict=True)) if isinstance(items, dict) else outputs


def _ruled_out(step: Step, scope: Scope) -> bool:
    """Whether `when` is false for any item, as when it guards an `each` that may have none."""
    if step.when is None or step.when.names & {"item", "key"}:
        return False
    return not truth(render(step.when, scope))


def _items(each: Template, scope: Scope) -> list[Any] | dict[str, Any]:
    given = render(each, scope)
    if isinstance(given, str) and re.fullmatch(r"\s*\d{1,9}\s*", given):  # from a CSV cell
        given = int(given)
    if type(given) is int and 0 <= given <= MAX_COUNT:
        return list(range(given))
    if isinstance(given, list | dict) and len(given) <= MAX_COUNT:
        return given
    raise blame(each.names, scope)(
        f"{each.where}: `each` needs a mapping, a list or a count, of {MAX_COUNT:,} at most, "
        f"not {shorten(to_text(given), 60)}"
    )
