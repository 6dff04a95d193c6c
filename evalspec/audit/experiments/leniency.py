"""Wrong answers that a metric passes. A warning needs real outputs that are wrong in that way."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median_low
from typing import Any

from evalspec.audit.answers.forms import is_scalar
from evalspec.audit.answers.prose import mentions
from evalspec.audit.chance import mean
from evalspec.audit.evidence import After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.experiments import wrong_answers, wrong_structures
from evalspec.audit.experiments.flaws import Flaw, Wrong
from evalspec.audit.graded import Graded
from evalspec.audit.wording import example, finding_of, is_common, only_agent, whose
from evalspec.plugins import Finding, finding
from evalspec.values import to_text

_LOOKS = (*wrong_answers.LOOKS, *wrong_structures.LOOKS)
_TRIED = 6  # passing outputs, for each way to spoil one


@finding(
    "lenient-metric", rank=20, explains=["constant", "one-sided"], allowed_by="ignores-scenario"
)
def lenient_metric(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        if on.reading.metric.sql or on.rule.reads_baseline:
            continue
        if backwards := _backwards(on):
            yield backwards
            continue
        wrong, among = on.search(partial(_flaw_in, on))
        if wrong:
            yield _passed(on, wrong, among)
        elif on.primary and (ways := _fooled_by(on)):
            yield Finding(
                f"{on.name} would still pass an output {', or '.join(ways)}, though none in this "
                "run was seen to do that. Tighten it before an agent is tuned against it.",
                metric=on.name,
                severity="note",
            )


def _flaw_in(on: Experiment, trial: Graded) -> Wrong | None:
    if on.merit(trial.score) <= 0:
        return None
    return next(filter(None, (look(on, trial) for look in _LOOKS)), None)


def _passed(on: Experiment, wrong: dict[Graded, Wrong], among: list[Graded]) -> Finding:
    by_flaw: dict[Flaw, list[Graded]] = {}
    for trial, found in wrong.items():
        by_flaw.setdefault(found.flaw, []).append(trial)
    flaws = sorted(by_flaw, key=lambda flaw: -len(by_flaw[flaw]))[:2]
    shown = dict.fromkeys([*(by_flaw[flaw][0] for flaw in flaws), *by_flaw[flaws[0]][:6]])
    guard = _guarded_by(on, wrong)
    return finding_of(
        on.evidence,
        on.name,
        f"{on.name} gives too much to {whose(wrong, among)}: "
        f"{', or '.join(flaw.seen for flaw in flaws)}.",
        {trial.id: found.correction for trial, found in wrong.items()},
        "Without that credit",
        (wrong[trial].shown or example(trial) for trial in shown),
        f"{guard} marks them down, so read the two together." if guard else flaws[0].advice,
        weighty=not guard and is_common(wrong, among, 0.05),
        agent=only_agent(wrong),
    )


def _guarded_by(on: Experiment, wrong: dict[Graded, Wrong]) -> str | None:
    """Another metric that makes up for this one, as recall does for precision."""
    ids = {trial.id for trial in wrong}
    in_part = all(found.flaw.partial for found in wrong.values())
    for other in experiments_of(on.evidence):
        if other is not on and other.reading.fields & on.reading.fields:
            own = [trial for trial in other.sample if trial.id in ids]
            if own and (in_part or other.primary) and mean(map(other.passes, own)) <= 0.2:
                return other.name
    return None


def _backwards(on: Experiment) -> Finding | None:
    """A distance or an error rate that is read as if more were better, or that keeps its sign."""
    if not on.reading.has_expected or on.reading.metric.judge:
        return None
    close = [t for t in on.sample[:60] if any(t.means(t.answer, w) for w in t.accepted)]
    far = [t for t in on.sample[:60] if t.accepted and not on.is_right(t)]
    if len(close) < 3 or len(far) < 3 or (on.is_binary and not _is_a_match(on)):
        return None
    top = median_low(on.merit(trial.score) for trial in close)
    if mean(on.merit(trial.score) == top for trial in close) < 0.8:
        return None  # its scores rest on something else
    above = [trial for trial in far if on.merit(trial.score) > top]
    if len(above) >= 0.8 * len(far):
        direction = "lower" if on.rule.better == "higher" else "higher"
        seen = "is read the wrong way round, so better and worse are swapped in every verdict on it"
        advice = f"Fix: `better: {direction}`."
    elif close[0].score == 0 and on.rule.better == "lower" and len(above) >= max(3, 0.2 * len(far)):
        seen = "keeps the sign of an error, so errors cancel out"
        advice = "Pass it through `| abs`."
    else:
        return None
    return Finding(
        f"{on.name} {seen}: {len(above)} of {len(far)} wrong outputs do better than those that "
        f"equal the expected value. See {example(close[0])}, which scores {close[0].score:g}; "
        f"{example(above[0])}, which scores {above[0].score:g}. {advice}",
        metric=on.name,
        trials=tuple(trial.id for trial in above),
    )


def _is_a_match(on: Experiment) -> bool:
    """A yes-or-no metric may rightly punish the expected text, if that is a secret or a trap."""
    return bool(on.reading.metric.use and re.search("correct|accura|match|right", on.name, re.I))


def _fooled_by(on: Experiment) -> list[str]:
    """The ways of spoiling a passing output that leave its score as high."""
    if not (on.can_rescore and on.rewards_matching):
        return []
    passing = [t for t in on.sample if on.passes(t) and t.accepted][:_TRIED]
    ways = []
    for way, spoil in _SPOILERS.items():
        spoilt = ((t, changed) for t in passing if (changed := spoil(on, t)) is not None)
        kept: list[bool] = []
        for trial, changed in spoilt:
            tried = on.with_answer(trial, changed)
            gain = on.gain(trial.score, tried)
            kept.append(tried.score is not None and (gain > 0 if way == _REPEATS else gain >= 0))
            if not kept[-1]:
                break
        if len(kept) >= 3 and all(kept):
            ways.append(way)
    return ways


def _replaced(trial: Graded, new: str) -> str | None:
    wanted = to_text(trial.accepted[0])
    is_there = isinstance(trial.raw, str) and wanted in trial.raw
    return trial.raw.replace(wanted, new) if is_there else None


def _negated(on: Experiment, trial: Graded) -> Any:
    wordy = isinstance(trial.accepted[0], str) and on.reading.metric.use != "numeric_match"
    return _replaced(trial, f"not {trial.accepted[0]}") if wordy else None


def _with_rivals(on: Experiment, trial: Graded) -> Any:
    rivals = [to_text(rival) for rival in on.rivals(trial)[:2]]
    wanted = to_text(trial.accepted[0])
    return _replaced(trial, " or ".join([rivals[0], wanted, rivals[-1]])) if rivals else None


def _changed(on: Experiment, trial: Graded) -> Any:
    far = [r for r in on.rivals(trial)[:9] if not mentions(to_text(r), trial.accepted[0])]
    if not far or not is_scalar(trial.raw):
        return None
    if isinstance(wanted := trial.accepted[0], int | float):
        return _replaced(trial, to_text(wanted * 7 + 3))
    return _replaced(trial, to_text(far[0]))


_REPEATS = "that repeats its items, and score it higher"
_SPOILERS: dict[str, Callable[[Experiment, Graded], Any]] = {
    "that gives another answer": _changed,
    "that denies the expected value": _negated,
    "that lists it among rivals": _with_rivals,
    _REPEATS: lambda _, t: (
        [x for x in t.raw for _ in range(2)] if isinstance(t.raw, list) else None
    ),
}
