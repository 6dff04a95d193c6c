"""Runs the checks. One that breaks loses nothing but its own findings."""

from collections.abc import AsyncIterable
from dataclasses import replace
from functools import cache

from evalspec.audit.causes import conclude
from evalspec.audit.effects import with_effect, with_joint_effect
from evalspec.audit.evidence import After, Before
from evalspec.errors import Problem, describe, suggest
from evalspec.plugins import Check, Effect, Finding, Registry, modules_of
from evalspec.redaction import redact
from evalspec.spec.declarations import Spec
from evalspec.values import clean


@cache
def built_in() -> tuple[Check, ...]:
    own = Registry()
    own.add(modules_of("evalspec.audit"))
    return tuple(sorted(own.checks, key=lambda check: check.rank))


def checks_of(plugins: Registry) -> list[Check]:
    return [*built_in(), *plugins.checks]


def unknown_codes(spec: Spec, plugins: Registry) -> list[Problem]:
    allowing = [(spec.place("allow"), spec.allow)]
    allowing += [(metric.where, metric.allow) for metric in spec.metrics.values()]
    if not any(allowed for _, allowed in allowing):  # so the checks need not load yet
        return []
    from evalspec.audit.review import REVIEWED

    codes = {REVIEWED, *(check.code for check in checks_of(plugins))}
    return [
        Problem(where, f'allow: there is no finding "{code}". {suggest(code, codes)}')
        for where, allowed in allowing
        for code in allowed
        if code not in codes
    ]


async def examine(checks: list[Check], evidence: Before | After) -> list[Finding]:
    stage = "before" if isinstance(evidence, Before) else "after"
    found = []
    for check in checks:
        if check.stage != stage:
            continue
        try:
            given = check.function(evidence)
            if isinstance(given, AsyncIterable):
                given = [item async for item in given]
            items = [given] if isinstance(given, Finding) else given or ()
            found += [_checked(item, check.code) for item in items]
        except (Exception, SystemExit) as error:  # the run's results matter more than one check
            found.append(_broken(check, error))
    return found


async def audit_run(checks: list[Check], evidence: After, early: list[Finding]) -> list[Finding]:
    """All that is found in a scored run, with what was found before it."""
    early = [with_effect(evidence, found) for found in early]
    found = conclude(evidence.spec, early + await examine(checks, evidence), checks)
    return with_joint_effect(evidence, found)


def _broken(check: Check, error: BaseException) -> Finding:
    """The user must fix a check of their own, but not one of ours."""
    if check in built_in():
        message = f"The check for {check.code} broke, so it says nothing: {describe(error)}"
        return Finding(message, severity="note", code="unexamined")
    message = f"This check broke, so it says nothing of the eval: {describe(error)}"
    return Finding(message, code=check.code)


def _checked(item: object, code: str) -> Finding:
    """A plugin's finding as the store and the reports need it."""
    if not isinstance(item, Finding) or not isinstance(item.message, str):
        raise TypeError(f"it must yield evalspec.Finding(message), not {item!r:.60}")
    if item.severity not in ("warning", "note"):
        raise ValueError(f"severity must be warning or note, not {item.severity!r}")
    if isinstance(item.trials, str) or isinstance(item.also, str):
        raise TypeError("`trials` and `also` must be lists")
    if not isinstance(item.effect, Effect | None):
        raise TypeError("`effect` must be an evalspec.Effect")
    return replace(
        item,
        code=code,
        message=redact(clean(item.message)),
        metric=None if item.metric is None else str(item.metric),
        agent=None if item.agent is None else str(item.agent),
        trials=tuple(map(str, item.trials)),
        scenarios=tuple(map(str, item.scenarios)),
        also=tuple(map(str, item.also)),
    )
