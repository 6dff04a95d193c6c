"""Runs the checks, and turns what they yield into one finding per cause, worst first."""

from collections.abc import AsyncIterable, Iterable
from dataclasses import replace

from evalspec.audit import capacity, certainty, distributions, incentives, inputs, losses
from evalspec.audit.evidence import MAX_TRIALS_SHOWN, After, Before
from evalspec.errors import Problem, describe, suggest
from evalspec.plugins import Check, Finding, Registry
from evalspec.spec.declarations import Spec
from evalspec.values import clean

BUILT_IN = (inputs, capacity, distributions, incentives, losses, certainty)

WORST_FIRST = (
    "unknown-field", "answer-leak", "same-input", "cannot-vary", "reference-fails", "unscored",
    "survivorship", "dead-slice", "ignores-scenario", "rewards-nothing", "judge-disagrees",
    "constant", "one-sided", "unread-field", "confounded", "judge-unstable", "unconverged",
    "unmetered", "underpowered", "single-sample", "replayed",
)  # fmt: skip

# A finding on a metric explains these others on the same metric.
_FLAT = ("one-sided", "ignores-scenario", "dead-slice", "underpowered")
_EXPLAINS = {
    "cannot-vary": ("constant", "rewards-nothing", *_FLAT),
    "unknown-field": ("unscored",),
    "reference-fails": ("constant",),
    "ignores-scenario": ("constant",),
    "rewards-nothing": ("constant", "ignores-scenario"),
    "constant": _FLAT,
}


def checks_of(plugins: Registry) -> list[Check]:
    own = Registry()
    own.add(BUILT_IN)
    return own.checks + plugins.checks


def unknown_codes(spec: Spec, checks: list[Check]) -> list[Problem]:
    codes = {check.code for check in checks}
    allowing = [(spec.place("allow"), spec.allow)]
    allowing += [(metric.where, metric.allow) for metric in spec.metrics.values()]
    return [
        Problem(where, f'allow: there is no finding "{code}". {suggest(code, codes)}')
        for where, allowed in allowing
        for code in allowed
        if code not in codes
    ]


async def examine(checks: list[Check], evidence: Before | After) -> list[Finding]:
    stage, found = "before" if isinstance(evidence, Before) else "after", []
    for check in checks:
        try:
            given = check.function(evidence) if check.stage == stage else None
            if isinstance(given, AsyncIterable):
                given = [item async for item in given]
            items = [given] if isinstance(given, Finding) else given or ()
            found += [replace(item, code=check.code) for item in items]
        except Exception as error:  # the run's results matter more than one check
            message = f"This check broke, so it says nothing of the eval: {describe(error)}"
            found.append(Finding(message, code=check.code))
    return found


def conclude(spec: Spec, findings: Iterable[Finding]) -> list[Finding]:
    kept = sorted(findings, key=_rank)
    for cause, effects in _EXPLAINS.items():
        explained = {item.metric for item in kept if item.code == cause}
        kept = [item for item in kept if item.code not in effects or item.metric not in explained]
    # Seen both on made-up and on real trials: the real ones are the better evidence.
    shown = {(item.code, item.metric) for item in kept if item.trials}
    kept = [
        i
        for i in kept
        if i.code != "rewards-nothing" or i.trials or (i.code, i.metric) not in shown
    ]
    return sorted((_allow(spec, item) for item in kept), key=_rank)


def _rank(item: Finding) -> tuple[bool, int]:
    return item.severity != "warning", WORST_FIRST.index(
        item.code
    ) if item.code in WORST_FIRST else 6


def _allow(spec: Spec, item: Finding) -> Finding:
    own = spec.metrics[item.metric].allow if item.metric in spec.metrics else {}
    reason = (spec.allow | own).get(item.code)
    return replace(
        item,
        message=clean(item.message),
        trials=tuple(item.trials)[:MAX_TRIALS_SHOWN],
        severity="note" if reason else item.severity,
        allowed=reason,
    )
