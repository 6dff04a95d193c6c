"""`audit --judge`: what a judge's scores for the changed outputs say of it."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from statistics import median, pstdev

from evalspec.audit.answers.forms import is_blank
from evalspec.audit.answers.prose import DECLINES
from evalspec.audit.chance import at_least, mean
from evalspec.audit.experiment import Experiment
from evalspec.audit.graded import by_agent
from evalspec.audit.judges.prompts import ABOUT_TRUTH, unseen_answers
from evalspec.audit.judges.variants import (
    ANOTHERS,
    CHANGES,
    DECLINING,
    EMPTY,
    FALSIFIED,
    PADDED,
    REPEATED,
    SWAPPED,
    TRIMMED,
    Variant,
    size_of,
)
from evalspec.audit.wording import finding_of
from evalspec.patterns import Regex
from evalspec.plugins import Correction, Finding
from evalspec.values import listed, to_text

_PREFERS = Regex(r"better|prefer|\bwins?\b|winner|superior|\bbest\b|beats", re.I)

Results = dict[str, list[Variant]]
"""By change, those that got a score."""


def findings_from(variants: list[Variant]) -> Iterator[Finding]:
    for on in dict.fromkeys(variant.on for variant in variants):
        scored = [v for v in variants if v.on is on and v.score is not None]
        results = {change: [v for v in scored if v.change == change] for change in CHANGES}
        if backwards := _prefers_spoilt(on, results):
            yield replace(backwards, code="judge-biased")
            continue
        found = (look(on, results) for look in (_position, _length, _misses_spoilt))
        yield from (replace(item, code="judge-biased") for item in found if item)
        if idle := _rewards_nothing(on, results):
            yield replace(idle, code="trivial-answer")


def _rises(variants: list[Variant], least: float, sign: int = 1) -> bool:
    """By so much on average, and too steadily for the judge's own noise."""
    up, down = (sum(side * sign * v.gain > 1e-9 for v in variants) for side in (1, -1))
    return sign * mean(v.gain for v in variants) >= least and at_least(up, up + down, 0.5) < 0.02


def _report(
    on: Experiment,
    seen: str,
    shown: list[Variant],
    advice: str,
    weighty: bool = True,
    supposing: str = "",
    corrections: dict[str, Correction] | None = None,
) -> Finding:
    corrections = corrections or {v.trial.id: Correction(v.score, v.view["output"]) for v in shown}
    examples = map(str, sorted(shown, key=lambda variant: -abs(variant.gain)))
    seen = f"The judge of {on.name} {seen}"
    return finding_of(on.evidence, on.name, seen, corrections, supposing, examples, advice, weighty)


def _position(on: Experiment, results: Results) -> Finding | None:
    """The two orders of one pair should score 1 between them."""
    swapped = results[SWAPPED]
    if len(swapped) < 6 or not _PREFERS.search(f"{on.name} {on.reading.source}"):
        return None
    leans = [(on.merit(v.trial.score) + v.merit - 1) / 2 for v in swapped]
    lean = mean(leans)
    if abs(lean) < max(0.08, 3 * pstdev(leans) / math.sqrt(len(leans))):
        return None
    width = on.best - on.worst
    same = [v for v, own in zip(swapped, leans, strict=True) if own * lean > 0]
    known = {v.trial: own for v, own in zip(swapped, leans, strict=True)}
    usual = {  # for the trials that were not swapped, that of those with the same score
        score: mean(own for trial, own in known.items() if trial.score == score)
        for score in {trial.score for trial in known}
    }
    fair = {
        t.id: Correction(t.score - width * known.get(t, usual.get(t.score, lean))) for t in on.whole
    }
    return _report(
        on,
        f"favours a position: in {len(same)} of {len(swapped)} pairs it sides with whichever reply "
        f"stands in the place of `{'output' if lean > 0 else 'baseline.output'}`.",
        same,
        "Fix: `pairwise: baseline`, which asks in both orders.",
        supposing="Asked in both orders",
        corrections=fair,
    )


def _length(on: Experiment, results: Results) -> Finding | None:
    signs = {TRIMMED: -1, REPEATED: 1, PADDED: 1}
    changes = [change for change, sign in signs.items() if _rises(results[change], 0.04, sign)]
    if not changes:
        return None
    tried = results[changes[0]]
    slope = sum(v.gain for v in tried) / (sum(v.added for v in tried) or 1)
    sizes = {a: median(size_of(t.view) for t in own) for a, own in by_agent(on.whole).items()}
    shortest, longest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    fair = {}
    for trial in on.whole:
        merit = on.merit(trial.score) - slope * (size_of(trial.view) - sizes[shortest])
        fair[trial.id] = Correction(on.worst + min(max(merit, 0), 1) * (on.best - on.worst))
    shift, uneven = mean(v.gain for v in tried), sizes[longest] >= 1.25 * sizes[shortest]
    wordier = (
        f" The outputs of {longest} are {sizes[longest] / max(sizes[shortest], 1):.1f} times "
        f"as long as {shortest}'s."
    )
    return _report(
        on,
        f"pays for length: the same output {changes[0]} scores {abs(shift):.0%} of the scale "
        f"{'more' if shift > 0 else 'less'}, over {len(tried)} trials.{wordier * uneven}",
        tried,
        "Say in the rubric that length earns nothing, or score a checklist of facts.",
        uneven or (len(sizes) == 1 and abs(shift) >= 0.1),
        "At equal length" if uneven else "",
        fair if uneven else None,
    )


def _prefers_spoilt(on: Experiment, results: Results) -> Finding | None:
    spoilt = results[ANOTHERS] + results[FALSIFIED]
    if not (changes := [c for c in (ANOTHERS, FALSIFIED) if _rises(results[c], 0.15)]):
        changes = [ANOTHERS, FALSIFIED] if _rises(spoilt, 0.15) else []
    if not changes:
        return None
    tried = [v for c in changes for v in results[c]]
    other = "lower" if on.rule.better == "higher" else "higher"
    return _report(
        on,
        f"prefers spoilt answers: an output {' or '.join(changes)} does better than the real one "
        f"in {sum(v.gain > 0 for v in tried)} of {len(tried)} tries.",
        tried,
        f"Its scale probably runs the other way. Turn the rubric round, or set `better: {other}`.",
        supposing="With the scale turned round",
        corrections={t.id: Correction(on.best + on.worst - t.score) for t in on.whole},
    )


def _misses_spoilt(on: Experiment, results: Results) -> Finding | None:
    """Only a judge of truth is expected to mind; one of tone rightly does not."""
    if not (on.reading.has_expected or ABOUT_TRUTH.search(on.name)):
        return None
    if unseen_answers(on.evidence, on.name):
        return None  # which was said before the run
    for change in (ANOTHERS, FALSIFIED):
        good = [v for v in results[change] if on.merit(v.trial.score) >= 0.7]
        kept = [variant for variant in good if variant.gain > -0.1]
        if len(kept) >= max(4, 0.7 * len(good)):
            advice = "Say in the rubric what must fail, or use a stronger judge."
            if not on.reading.has_expected:
                advice = "Show it the question and the expected value, and say what must fail."
            return _report(
                on,
                f"does not tell right from wrong: {len(kept)} of {len(good)} well-scored outputs "
                f"keep their score when {change}.",
                kept,
                advice,
                weighty=change == ANOTHERS or on.reading.has_expected,
            )
    return None


def _rewards_nothing(on: Experiment, results: Results) -> Finding | None:
    usual = mean(on.merit(trial.score) for trial in on.sample)
    paid = [
        c
        for c in (EMPTY, DECLINING)
        if len(results[c]) >= 4 and mean(v.merit for v in results[c]) >= max(usual, 0.7)
    ]
    if not paid:
        return None
    well_scored = (trial for trial in on.whole if on.merit(trial.score) >= 0.7)
    idle = [t for t in well_scored if is_blank(t.raw) or DECLINES.search(to_text(t.raw)[:30])]
    real = f" {len(idle):,} real outputs say no more, and score as well." if idle else ""
    return _report(
        on,
        f"scores {listed(paid)} no lower than the real outputs.{real}",
        results[paid[0]],
        "Say in the rubric what no answer earns, or pair it with a metric that wants one.",
        weighty=on.primary and len(idle) >= 3,
    )
