"""Leaves one finding for each cause, worst first, and applies `allow`."""

from collections.abc import Iterable
from dataclasses import replace

from evalspec.plugins import USUAL_RANK, Check, Finding
from evalspec.spec.declarations import Spec

_SAME_CAUSE = 0.6  # the share of its trials


def conclude(spec: Spec, findings: Iterable[Finding], checks: Iterable[Check]) -> list[Finding]:
    kept = list(findings)
    every = sorted(checks, key=lambda check: check.rank)
    kinds = {check.code: check for check in every}
    # Seen both on made-up and on real trials: the real ones are the better evidence.
    rewarded = {m for f in kept if f.code == "rewards-nothing" and f.trials for m in _metrics(f)}
    kept = [f for f in kept if f.code != "rewards-nothing" or f.trials or f.metric not in rewarded]

    def worst_first(item: Finding) -> tuple[bool, int]:
        check = kinds.get(item.code)
        return item.severity != "warning", check.rank if check else USUAL_RANK

    kept = _one_for_each_cause(sorted(kept, key=worst_first))
    for check in every:
        hidden = [
            f for f in kept if f.code in check.explains and f.effect and f.severity == "warning"
        ]
        kept = [_inheriting(f, hidden) if f.code == check.code else f for f in kept]
        causes = [f for f in kept if f.code == check.code]
        kept = [
            rest
            for f in kept
            for rest in _unexplained(f, causes if f.code in check.explains else [])
        ]
    return sorted((_allow(spec, item, kinds.get(item.code)) for item in kept), key=worst_first)


def _inheriting(cause: Finding, hidden: list[Finding]) -> Finding:
    """With the effect of a finding that it will hide and, if it saw only a symptom, the rest."""
    item = next((item for item in hidden if item.metric == cause.metric), None)
    if not item or cause.corrections or cause.scenarios:
        return cause
    message = f"{cause.message.partition('. ')[0]}. {item.message}"
    return replace(
        cause,
        message=message if cause.trials else f"{cause.message} Corrected, {item.effect}.",
        trials=tuple(dict.fromkeys(cause.trials + item.trials)),
        effect=item.effect,
        corrections=item.corrections,
    )


def _covers(cause: Finding, item: Finding) -> bool:
    """By their trials or, before the run, by their scenarios."""
    ours, theirs = (item.trials, cause.trials) if item.trials else (item.scenarios, cause.scenarios)
    return len(set(ours) & set(theirs)) >= _SAME_CAUSE * len(ours) > 0


def _accounts_for(earlier: Finding, item: Finding) -> bool:
    alike = earlier.code == item.code
    if not (item.corrections or item.code == "survivorship" or (alike and item.scenarios)):
        return False
    related = alike or (earlier.severity == "warning" and earlier.metric in (None, item.metric))
    if not (related and (earlier.corrections or earlier.scenarios)):
        return False
    # A metric that passes wrong answers, and no answer too, has one fault.
    is_wider = (
        item.code == "trivial-answer" and earlier.code == "lenient-metric" and not item.effect
    )
    return _covers(earlier, item) or (is_wider and _covers(item, earlier))


def _one_for_each_cause(findings: list[Finding]) -> list[Finding]:
    """Leave out a finding whose trials a graver one has already accounted for."""
    kept: list[Finding] = []
    for item in findings:
        place = next((n for n, earlier in enumerate(kept) if _accounts_for(earlier, item)), None)
        if place is None:
            kept.append(item)
        elif (earlier := kept[place]).metric:
            others = (name for name in (*earlier.also, *_metrics(item)) if name != earlier.metric)
            kept[place] = replace(earlier, also=tuple(dict.fromkeys(others)))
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
        if cause.metric or item.code != "unscored"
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
