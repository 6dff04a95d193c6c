"""Runs the checks, and turns what they yield into one finding per cause, worst first."""

from collections.abc import AsyncIterable, Iterable
from dataclasses import replace
from functools import cache

from evalspec.audit.effects import with_effect
from evalspec.audit.evidence import After, Before
from evalspec.audit.review import REVIEWED
from evalspec.errors import Problem, describe, suggest
from evalspec.plugins import USUAL_RANK, Check, Effect, Finding, Registry, modules_of
from evalspec.redaction import redact
from evalspec.spec.declarations import Spec
from evalspec.values import clean

_SAME_CAUSE = 0.7  # the share of its trials


@cache
def _built_in() -> tuple[Check, ...]:
    own = Registry()
    own.add(modules_of("evalspec.audit"))
    return tuple(own.checks)


def checks_of(plugins: Registry) -> list[Check]:
    return [*_built_in(), *plugins.checks]


def unknown_codes(spec: Spec, checks: list[Check]) -> list[Problem]:
    codes = {REVIEWED, *(check.code for check in checks)}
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
            found.append(_broken(check, error))
    return found


async def audit_run(checks: list[Check], evidence: After, early: list[Finding]) -> list[Finding]:
    """All that is found in a scored run, with what was found before it."""
    early = [with_effect(evidence, found) for found in early]
    return conclude(evidence.spec, early + await examine(checks, evidence), checks)


def _broken(check: Check, error: BaseException) -> Finding:
    """The user must fix a check of their own, but not one of ours."""
    if check in _built_in():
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


def conclude(
    spec: Spec, findings: Iterable[Finding], checks: Iterable[Check] = ()
) -> list[Finding]:
    kept = list(findings)
    every = sorted([*checks] or _built_in(), key=lambda check: check.rank)
    kinds = {check.code: check for check in every}
    # Seen both on made-up and on real trials: the real ones are the better evidence.
    rewarded = {m for f in kept if f.code == "rewards-nothing" and f.trials for m in _metrics(f)}
    kept = [f for f in kept if f.code != "rewards-nothing" or f.trials or f.metric not in rewarded]

    def worst_first(item: Finding) -> tuple[bool, int]:
        return item.severity != "warning", kinds[
            item.code
        ].rank if item.code in kinds else USUAL_RANK

    kept = _one_for_each_cause(sorted(kept, key=worst_first))
    for check in every:
        hidden = [f for f in kept if f.code in check.explains and f.effect]
        kept = [_inheriting(f, hidden) if f.code == check.code else f for f in kept]
        causes = [f for f in kept if f.code == check.code]
        kept = [
            rest
            for f in kept
            for rest in _unexplained(f, causes if f.code in check.explains else [])
        ]
    return sorted((_allow(spec, item, kinds.get(item.code)) for item in kept), key=worst_first)


def _inheriting(cause: Finding, hidden: list[Finding]) -> Finding:
    """The cause, with the effect of a finding that it is about to hide."""
    for item in hidden if not (cause.corrections or cause.scenarios) else ():
        if item.metric == cause.metric:
            message, trials = (
                f"{cause.message} Corrected, {item.effect}.",
                cause.trials + item.trials,
            )
            return replace(
                cause,
                message=message,
                trials=tuple(dict.fromkeys(trials)),
                effect=item.effect,
                corrections=item.corrections,
            )
    return cause


def _covers(cause: Finding, item: Finding) -> bool:
    return len(set(item.trials) & set(cause.trials)) >= _SAME_CAUSE * len(item.trials) > 0


def _one_for_each_cause(findings: list[Finding]) -> list[Finding]:
    """Leave out a finding whose trials a graver one has already accounted for."""
    kept: list[Finding] = []
    for item in findings:
        is_of_trials = item.corrections or item.code == "survivorship"
        for place, earlier in enumerate(kept if is_of_trials else ()):
            related = earlier.code == item.code or earlier.metric in (None, item.metric)
            as_grave = earlier.severity == "warning" or earlier.code == item.code
            if (
                related
                and as_grave
                and (earlier.corrections or earlier.scenarios)
                and _covers(earlier, item)
            ):
                others = [
                    m for m in (*earlier.also, *_metrics(item)) if earlier.metric not in (None, m)
                ]
                kept[place] = replace(earlier, also=tuple(dict.fromkeys(others)))
                break
        else:
            kept.append(item)
    return kept


def _metrics(item: Finding) -> list[str]:
    return [name for name in (item.metric, *item.also) if name]


def _unexplained(item: Finding, causes: list[Finding]) -> list[Finding]:
    """The finding, less the metrics for which a cause at least as grave is reported."""
    causes = [
        cause
        for cause in causes
        if cause.severity == "warning" or (item.severity == "note" and not cause.corrections)
        if cause.agent is None or item.code != "one-sided" or cause.agent == item.agent
        if not cause.scenarios or _covers(cause, item)
    ]
    if any(cause.metric is None for cause in causes):  # it bears on every metric
        return []
    explained = {name for cause in causes for name in _metrics(cause)}
    if item.metric and item.metric in explained and explained >= set(item.also):
        return []
    return [replace(item, also=tuple(name for name in item.also if name not in explained))]


def _allow(spec: Spec, item: Finding, check: Check | None) -> Finding:
    """A finding on several metrics stays a warning for those that do not allow it."""

    def reason_in(allowed: dict[str, str]) -> str | None:
        return allowed.get(item.code) or allowed.get((check and check.allowed_by) or "")

    reasons = {
        name: reason_in(spec.metrics[name].allow) if name in spec.metrics else None
        for name in _metrics(item)
    }
    standing = [name for name, reason in reasons.items() if not reason]
    if standing and not reason_in(spec.allow):
        return replace(item, metric=standing[0], also=tuple(standing[1:]))
    reason = next(filter(None, reasons.values()), reason_in(spec.allow))
    return replace(item, severity="note", allowed=reason) if reason else item
