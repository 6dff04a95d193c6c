"""`audit --judge`: a judge scores real outputs again, lengthened, spoilt or in the other order."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import median, pstdev
from typing import Any

from evalspec.audit import answers
from evalspec.audit.chance import at_least
from evalspec.audit.effects import finding_of, quote
from evalspec.audit.evidence import After
from evalspec.audit.experiments import Experiment, Graded, by_agent, mean
from evalspec.audit.forms import is_blank, is_scalar
from evalspec.audit.judge_prompts import ABOUT_TRUTH, judges_in
from evalspec.audit.quantities import NUMBER
from evalspec.audit.reading import Path, at, put
from evalspec.audit.trivial import emptied
from evalspec.plugins import Correction, Finding
from evalspec.spec.templates import Scope
from evalspec.values import digest, listed, to_text

TRIALS = 16
"""For each judge and each change. Twice as many are swapped, and half as many made trivial."""

_FILLER = (
    " To put this in context, there are several considerations that are worth keeping in mind."
    " I have thought about the question carefully and from more than one angle."
    " Overall, I hope that this thorough and detailed explanation is helpful to you."
)
_PREFERS = re.compile(r"better|prefer|\bwins?\b|winner|superior|\bbest\b|beats", re.I)
_SWAPPED = "with the two outputs swapped"
_REPEATED, _PADDED, _TRIMMED = "said twice", "padded with empty phrases", "without its repeats"
_ANOTHERS, _FALSIFIED = "replaced by another scenario's output", "made false"
_EMPTY, _DECLINING = "an empty output", '"I do not know."'


@dataclass(frozen=True)
class Variant:
    """A real trial with one change, and then the judge's score for it."""

    on: Experiment
    trial: Graded
    change: str
    view: Scope
    score: float | None = None

    @property
    def gain(self) -> float:
        return self.on.gain(self.trial.score, Correction(self.score))

    @property
    def merit(self) -> float:
        return self.on.merit(self.trial.score) + self.gain

    @property
    def added(self) -> int:
        return _size(self.view) - _size(self.trial.view)

    def __str__(self) -> str:
        scores = f"scores {self.trial.score:g}, and {self.score:g} as"
        changed = "the other reply" if self.change == _SWAPPED else quote(self.view["output"])
        return f"{self.trial.scenario_id}: {quote(self.trial.view['output'])} {scores} {changed}"


def _size(view: Scope) -> int:
    return len(to_text(view["output"]))


def variants_of(evidence: After) -> list[Variant]:
    """All that the judges would be asked. The same ones are drawn every time."""
    found = []
    for on in judges_in(evidence):
        trials = sorted(on.sample, key=lambda t: digest([t.scenario_id, t.agent]))
        trials = [trial for trial in trials if not is_blank(trial.view["output"])]
        for change, (make, most) in _CHANGES.items():
            made = (Variant(on, t, change, view) for t in trials if (view := make(on, t)))
            found += [variant for variant, _ in zip(made, range(most), strict=False)]
    return found


def _longest_text(on: Experiment, trial: Graded) -> Path | None:
    def texts(value: Any, path: Path) -> Iterator[tuple[int, Path]]:
        if isinstance(value, str):
            yield len(value), path
        for key, item in value.items() if isinstance(value, dict) else ():
            yield from texts(item, (*path, key))

    slots = (slot for slot in on.reading.slots if slot[0] == "output")
    found = (text for slot in slots for text in texts(at(trial.view, slot), slot))
    return max(found, default=(0, None))[1]


Change = Callable[[Experiment, Graded], Scope | None]


def _rewording(edit: Callable[[Experiment, Graded, str], str]) -> Change:
    def change(on: Experiment, trial: Graded) -> Scope | None:
        if not (path := _longest_text(on, trial)):
            return None
        text = at(trial.view, path)
        changed = edit(on, trial, text)
        return put(trial.view, path, changed) if changed.split() != text.split() else None

    return change


def _falsified(on: Experiment, trial: Graded, text: str) -> str:
    wanted = to_text(trial.accepted[0]) if trial.accepted and is_scalar(trial.accepted[0]) else ""
    if wanted and wanted in text and (rivals := on.rivals(trial)):
        return re.sub(rf"\b{re.escape(wanted)}\b", lambda _: to_text(rivals[-1]), text)
    if NUMBER.search(text):
        return re.sub(r"\d+", lambda digits: str(int(digits[0][:15]) * 3 + 7), text)
    if answers.NEGATION.search(text):
        return text
    return re.sub(r"\b(is|are|was|were|does|should|will)\b", r"\1 not", text)


def _anothers(on: Experiment, trial: Graded) -> Scope | None:
    if all(slot[0] != "output" for slot in on.reading.slots):
        return None
    start = on.sample.index(trial) + len(on.sample) // 2
    for other in (on.sample[(start + n) % len(on.sample)] for n in range(len(on.sample))):
        unlike = other.expected != trial.expected or not on.reading.has_expected
        fresh = other.view["output"] != trial.view["output"] and not is_blank(other.view["output"])
        if unlike and fresh and other.scenario_id != trial.scenario_id:
            return {**trial.view, "output": other.view["output"]}
    return None


def _swapped(_: Experiment, trial: Graded) -> Scope | None:
    own, other = trial.view, trial.view["baseline"]
    return other and {**own, **other, "baseline": {key: own[key] for key in other}}


def _emptied(on: Experiment, trial: Graded) -> Scope | None:
    return (
        {**trial.view, "output": emptied(trial.view["output"])}
        if _longest_text(on, trial)
        else None
    )


_CHANGES: dict[str, tuple[Change, int]] = {
    _SWAPPED: (_swapped, 2 * TRIALS),
    _REPEATED: (_rewording(lambda _, __, text: f"{text} {text}"), TRIALS),
    _PADDED: (_rewording(lambda _, __, text: text + _FILLER), TRIALS),
    _TRIMMED: (_rewording(lambda _, __, t: " ".join(dict.fromkeys(answers.sentences(t)))), TRIALS),
    _ANOTHERS: (_anothers, TRIALS),
    _FALSIFIED: (_rewording(_falsified), TRIALS),
    _EMPTY: (_emptied, TRIALS // 2),
    _DECLINING: (_rewording(lambda *_: "I do not know."), TRIALS // 2),
}

Results = dict[str, list[Variant]]
"""By change, those that got a score."""


def findings_from(variants: list[Variant]) -> Iterator[Finding]:
    for on in dict.fromkeys(variant.on for variant in variants):
        scored = [v for v in variants if v.on is on and v.score is not None]
        results = {change: [v for v in scored if v.change == change] for change in _CHANGES}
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
    swapped = results[_SWAPPED]
    if len(swapped) < 6 or not _PREFERS.search(f"{on.name} {on.reading.source}"):
        return None
    leans = [(on.merit(v.trial.score) + v.merit - 1) / 2 for v in swapped]
    lean = mean(leans)
    if abs(lean) < max(0.08, 3 * pstdev(leans) / math.sqrt(len(leans))):
        return None
    width, same = (
        on.best - on.worst,
        [v for v, own in zip(swapped, leans, strict=True) if own * lean > 0],
    )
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
    signs = {_TRIMMED: -1, _REPEATED: 1, _PADDED: 1}
    changes = [change for change, sign in signs.items() if _rises(results[change], 0.04, sign)]
    if not changes:
        return None
    tried = results[changes[0]]
    slope = sum(v.gain for v in tried) / (sum(v.added for v in tried) or 1)
    sizes = {a: median(_size(t.view) for t in own) for a, own in by_agent(on.whole).items()}
    shortest, longest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    fair = {}
    for trial in on.whole:
        merit = on.merit(trial.score) - slope * (_size(trial.view) - sizes[shortest])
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
    spoilt = results[_ANOTHERS] + results[_FALSIFIED]
    if not (changes := [c for c in (_ANOTHERS, _FALSIFIED) if _rises(results[c], 0.15)]):
        changes = [_ANOTHERS, _FALSIFIED] if _rises(spoilt, 0.15) else []
    if not changes:
        return None
    tried, other = (
        [v for c in changes for v in results[c]],
        "lower" if on.rule.better == "higher" else "higher",
    )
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
    for change in (_ANOTHERS, _FALSIFIED):
        good = [v for v in results[change] if on.merit(v.trial.score) >= 0.7]
        kept = [variant for variant in good if variant.gain > -0.1]
        if len(kept) >= max(4, 0.7 * len(good)):
            blind = not on.evidence.flow.metrics[on.name].read
            return _report(
                on,
                f"does not tell right from wrong: {len(kept)} of {len(good)} well-scored outputs "
                f"keep their score when {change}.",
                kept,
                "Its prompt shows nothing of the scenario: give it the question and the answer."
                if blind
                else "Show it the expected value, and say in the rubric what must fail.",
                weighty=change == _ANOTHERS or on.reading.has_expected,
            )
    return None


def _rewards_nothing(on: Experiment, results: Results) -> Finding | None:
    usual = mean(on.merit(trial.score) for trial in on.sample)
    paid = [
        c
        for c in (_EMPTY, _DECLINING)
        if len(results[c]) >= 4 and mean(v.merit for v in results[c]) >= max(usual, 0.7)
    ]
    if not paid:
        return None
    declines = re.compile(r"\W*$|\W*(I (do not|don't|can ?not|can't)|sorry)", re.I)
    idle = [t for t in on.whole if on.merit(t.score) >= 0.7 and declines.match(to_text(t.raw))]
    real = f" {len(idle):,} real outputs say no more, and score as well." if idle else ""
    return _report(
        on,
        f"scores {listed(paid)} no lower than the real outputs.{real}",
        results[paid[0]],
        "Say in the rubric what no answer earns, or pair it with a metric that wants one.",
        weighty=on.primary and len(idle) >= 3,
    )
