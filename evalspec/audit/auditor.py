"""Runs the checks, and turns what they yield into one finding per cause, worst first."""

from collections.abc import AsyncIterable, Iterable
from dataclasses import replace
from itertools import islice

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
    "reference-fails": ("constant", "one-sided", "dead-slice"),
    "ignores-scenario": ("constant",),
    "rewards-nothing": ("constant", "ignores-scenario", "one-sided"),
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
            message = f"This check broke, so it says nothing of the eval: {describe(error)}"
            found.append(Finding(message, code=check.code))
    return found


def _checked(item: object, code: str) -> Finding:
    """A plugin's finding as the store and the reports need it."""
    if not isinstance(item, Finding) or not isinstance(item.message, str):
        raise TypeError(f"it must yield evalspec.Finding(message), not {item!r:.60}")
    if item.severity not in ("warning", "note"):
        raise ValueError(f"severity must be warning or note, not {item.severity!r}")
    if isinstance(item.trials, str) or isinstance(item.also, str):
        raise TypeError("`trials` and `also` must be lists")
    return replace(
        item,
        code=code,
        message=clean(item.message),
        metric=None if item.metric is None else str(item.metric),
        agent=None if item.agent is None else str(item.agent),
        trials=tuple(map(str, islice(item.trials, MAX_TRIALS_SHOWN))),
        also=tuple(map(str, item.also)),
    )


def conclude(spec: Spec, findings: Iterable[Finding]) -> list[Finding]:
    kept = list(findings)
    # Seen both on made-up and on real trials: the real ones are the better evidence.
    rewarded = {m for f in kept if f.code == "rewards-nothing" and f.trials for m in _metrics(f)}
    kept = [f for f in kept if f.code != "rewards-nothing" or f.trials or f.metric not in rewarded]
    for cause, effects in _EXPLAINS.items():
        causes = [f for f in kept if f.code == cause]
        kept = [rest for f in kept for rest in _unexplained(f, causes if f.code in effects else [])]
    return sorted((_allow(spec, item) for item in kept), key=_rank)


def _metrics(item: Finding) -> list[str]:
    return [name for name in (item.metric, *item.also) if name]


def _unexplained(item: Finding, causes: list[Finding]) -> list[Finding]:
    """The finding, less the metrics for which a cause at least as grave is reported."""
    explained = {
        cause.metric
        for cause in causes
        if cause.severity == "warning" or item.severity == "note"
        if cause.agent is None or item.code != "one-sided" or cause.agent == item.agent
    }
    if item.metric and item.metric in explained and explained >= set(item.also):
        return []
    return [replace(item, also=tuple(name for name in item.also if name not in explained))]


def _rank(item: Finding) -> tuple[bool, int]:
    code = item.code if item.code in WORST_FIRST else "survivorship"  # a plugin's ranks high
    return item.severity != "warning", WORST_FIRST.index(code)


def _allow(spec: Spec, item: Finding) -> Finding:
    """A finding on several metrics stays a warning for those that do not allow it."""
    reasons = {
        name: spec.metrics[name].allow.get(item.code) if name in spec.metrics else None
        for name in _metrics(item)
    }
    standing = [name for name, reason in reasons.items() if not reason]
    if standing and item.code not in spec.allow:
        return replace(item, metric=standing[0], also=tuple(standing[1:]))
    reason = next(filter(None, reasons.values()), spec.allow.get(item.code))
    return replace(item, severity="note", allowed=reason) if reason else item
