"""Real outputs with one change each, for a judge to score again."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from evalspec.audit.answers.forms import is_blank, is_scalar
from evalspec.audit.answers.prose import NEGATION, sentences
from evalspec.audit.answers.quantities import NUMBER
from evalspec.audit.evidence import After
from evalspec.audit.experiment import Experiment
from evalspec.audit.experiments.trivial import emptied
from evalspec.audit.graded import Graded
from evalspec.audit.judges.prompts import judges_in
from evalspec.audit.reading import Path, at, put
from evalspec.audit.wording import quote
from evalspec.plugins import Correction
from evalspec.spec.templates import Scope
from evalspec.values import digest, to_text

TRIALS = 16
"""For each judge and each change. Twice as many are swapped, and half as many made trivial."""

_FILLER = (
    " To put this in context, there are several considerations that are worth keeping in mind."
    " I have thought about the question carefully and from more than one angle."
    " Overall, I hope that this thorough and detailed explanation is helpful to you."
)
SWAPPED = "with the two outputs swapped"
REPEATED, PADDED, TRIMMED = "said twice", "padded with empty phrases", "without its repeats"
ANOTHERS, FALSIFIED = "replaced by another scenario's output", "made false"
EMPTY, DECLINING = "an empty output", '"I do not know."'


class Variant(Struct, frozen=True):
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
        return size_of(self.view) - size_of(self.trial.view)

    def __str__(self) -> str:
        real, changed = (quote(view["output"], 50) for view in (self.trial.view, self.view))
        return (
            f"{self.trial.scenario_id}: {real} scores {self.trial.score:g}, and {changed} "
            f"in its place {self.score:g}"
        )


def size_of(view: Scope) -> int:
    return len(to_text(view["output"]))


def variants_of(evidence: After) -> list[Variant]:
    """All that the judges would be asked. The same ones are drawn every time."""
    found: list[Variant] = []
    for on in judges_in(evidence):
        trials = sorted(on.sample, key=lambda t: digest([t.scenario_id, t.agent]))
        trials = [trial for trial in trials if not is_blank(trial.view["output"])]
        for change, (make, most) in CHANGES.items():
            if on.rule.reads_baseline and change in (EMPTY, DECLINING):
                continue  # its scores are against another output, not on a scale of their own
            made = (Variant(on, t, change, view) for t in trials if (view := make(on, t)))
            found += islice(made, most)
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
    if NEGATION.search(text):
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
    if not _longest_text(on, trial):
        return None
    return {**trial.view, "output": emptied(trial.view["output"])}


CHANGES: dict[str, tuple[Change, int]] = {
    SWAPPED: (_swapped, 2 * TRIALS),
    REPEATED: (_rewording(lambda _, __, text: f"{text} {text}"), TRIALS),
    PADDED: (_rewording(lambda _, __, text: text + _FILLER), TRIALS),
    TRIMMED: (_rewording(lambda _, __, t: " ".join(dict.fromkeys(sentences(t)))), TRIALS),
    ANOTHERS: (_anothers, TRIALS),
    FALSIFIED: (_rewording(_falsified), TRIALS),
    EMPTY: (_emptied, TRIALS // 2),
    DECLINING: (_rewording(lambda *_: "I do not know."), TRIALS // 2),
}
