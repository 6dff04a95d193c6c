"""A metric that has the name of a known formula or split, and computes something else."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import Any

from evalspec.audit.answers.forms import is_scalar, tidy
from evalspec.audit.chance import mean
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded
from evalspec.audit.wording import example, finding_of, is_common, only_agent, whose
from evalspec.plugins import Correction, Finding, finding
from evalspec.values import to_text

Items = Sequence[Any]
Formula = Callable[[Items, Items, int], float]
"""Of the items or words that are given, those that are expected, and the cut-off."""


def _shared(given: Items, wanted: Items) -> int:
    return (Counter(given) & Counter(wanted)).total()


def _f1(given: Items, wanted: Items, _: int = 0) -> float:
    return 2 * _shared(given, wanted) / (len(given) + len(wanted) or 1)


def _ranks(given: Items, wanted: Items) -> list[int]:
    return [rank for rank, item in enumerate(given, 1) if item in wanted]


def _gain(ranks: Sequence[int]) -> float:
    return sum(1 / math.log2(rank + 1) for rank in ranks)


def _precisions(given: Items, wanted: Items) -> float:
    return sum(hits / rank for hits, rank in enumerate(_ranks(given, wanted), 1))


def _edits(given: Items, wanted: Items, swap: int = 1) -> int:
    """Levenshtein's distance. Where a swap costs 2, it is all that they do not have in common."""
    row = list(range(len(wanted) + 1))
    for n, ours in enumerate(given, 1):
        above, row = row, [n]
        for m, theirs in enumerate(wanted):
            row.append(min(above[m + 1] + 1, row[m] + 1, above[m] + swap * (ours != theirs)))
    return row[-1]


def _iou(a: Items, b: Items, pad: int) -> float:
    sides = (max(0, min(a[n + 2], b[n + 2]) - max(a[n], b[n]) + pad) for n in (0, 1))
    areas = sum((box[2] - box[0] + pad) * (box[3] - box[1] + pad) for box in (a, b))
    return float((both := math.prod(sides)) / (areas - both))


def _recall(given: Items, wanted: Items, _: int) -> float:
    return _shared(given, wanted) / (len(wanted) or 1)


def _of_pairs(formula: Formula) -> Formula:
    return lambda given, wanted, k: formula([*pairwise(given)], [*pairwise(wanted)], k)


# By name: what it is called, and its accepted variants, the usual one first.
_FORMULAS: dict[str, tuple[str, list[Formula]]] = {
    "ndcg": ("nDCG", [lambda a, b, k: _gain(_ranks(a, b)) / _gain(range(1, min(len(b), k) + 1))]),
    "mrr|reciprocal": ("MRR", [lambda a, b, k: 1 / min(_ranks(a, b), default=math.inf)]),
    "average_precision|map": (
        "average precision",
        [
            lambda a, b, k: _precisions(a, b) / min(len(b), k),
            lambda a, b, k: _precisions(a, b) / len(b),
        ],
    ),
    "rouge_?l": (
        "ROUGE-L",
        [
            lambda a, b, k: 1 - _edits(a, b, 2) / (len(a) + len(b)),
            lambda a, b, k: (len(a) + len(b) - _edits(a, b, 2)) / 2 / len(b),
        ],
    ),
    "rouge_?2": ("ROUGE-2", [_of_pairs(_f1), _of_pairs(_recall)]),
    "f1": ("F1", [_f1, lambda a, b, k: _f1([*{*a}], [*{*b}])]),
    "precision": (
        "precision",
        [lambda a, b, k: _shared(a, b) / len(a), lambda a, b, k: _shared(a, b) / k],
    ),
    "recall": ("recall", [_recall, lambda a, b, k: _shared(a, b) / min(len(b), k)]),
    "rouge_?1": ("ROUGE-1", [_f1, _recall]),
    "hits?(_?rate)?": ("the hit rate", [lambda a, b, k: _shared(a, b) > 0, _recall]),
    "jaccard": ("the Jaccard index", [lambda a, b, k: len({*a} & {*b}) / len({*a, *b})]),
    "wer|word_error": (
        "the word error rate",
        [lambda a, b, k: _edits(a, b) / len(b), lambda a, b, k: min(1, _edits(a, b) / len(b))],
    ),
    "iou": ("IoU", [lambda a, b, k: _iou(a, b, 0), lambda a, b, k: _iou(a, b, 1)]),
}
_OF_WORDS = ("F1", "ROUGE-1", "ROUGE-2", "ROUGE-L", "the word error rate")
_CUTOFFS = (1000, 10, 5, 3, 20, 4, 50, 100)
_CLOSE = 0.011
_OVERLAP = r"(?<![a-z])(f1|bleu|rouge|jaccard)"
_NOT_BY_WORDS = r"char|chrf|bert|embed|semantic|fuzz|bleurt|code"
_PLAIN = ["".join(letters) for letters in product("bdfgklmn", "aiou", "kmptvz", "ao")]
_SPLITS = "dev|val|valid|validation|test"

Sides = dict[Graded, tuple[Items, Items]]


@finding("misnamed-metric", rank=17, explains=["format-miss", "lenient-metric", "constant", *FLAT])
def misnamed_metric(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        named = (k for k in _FORMULAS if re.search(rf"(?<![a-z])({k})(?![a-z])", on.name.lower()))
        key, top = next(named, None), max(on.best, on.worst)
        if not key or not on.reading.metric.template or (top != 1 and on.rule.range):
            continue
        name, variants = _FORMULAS[key]
        cutoffs = [int(k) for k in re.findall(r"(?:@|at_?|_)(\d+)$", on.name) if int(k)]
        sides = {t: found for t in on.whole[:2000] if (found := _sides(on, t, name))}
        if len(sides) < 5 or (name != "IoU" and not any(_shared(*s) for s in sides.values())):
            continue
        scores = {trial: trial.score for trial in list(sides)[:60]}
        is_text = isinstance(next(iter(sides)).answer, str)
        if is_text and not (scores := _on_plain_words(on, {t: sides[t] for t in scores})):
            continue
        cutoffs = [1000] if is_text or key in ("jaccard", "iou") else cutoffs or list(_CUTOFFS)
        formula, k = max(product(variants, cutoffs), key=lambda one: _fit(sides, scores, *one))
        follows = _fit(sides, scores, formula, k) >= 0.85
        formula, k = (formula, k) if follows else (variants[0], cutoffs[0])
        due = {trial: float(formula(a[:k], b, k)) for trial, (a, b) in sides.items()}
        off = [trial for trial in due if abs(due[trial] - trial.score) >= _CLOSE]
        cause = "" if follows else _computed(sides, scores, formula, k)
        if is_text and follows:
            off = [t for t in off if abs(due[t] - t.score) > 0.3 and _is_foreign(t.expected)]
            cause = ": it is right on plain words, but loses those that are not ASCII"
        if is_common(off, on.whole, 0.15):
            yield finding_of(
                evidence,
                on.name,
                f"{on.name} does not follow the usual formula for {name}, on "
                f"{whose(off, on.whole)}{cause}.",
                {trial.id: Correction(due[trial]) for trial in off},
                "By the usual formula",
                (f"{example(t)}, scores {t.score:.2f}, not {due[t]:.2f}" for t in off),
                "Check what it counts, its denominator, its ranks and the order of its arguments, "
                "or use a built-in.",
                agent=only_agent(off),
            )


@finding("misnamed-metric", rank=17, explains=["format-miss", "lenient-metric", "trivial-answer"])
def credit_without_overlap(evidence: After) -> Iterator[Finding]:
    """Whatever its variant, an overlap of words is about 0 where there is none."""
    for on in experiments_of(evidence):
        if on.is_built_in or not on.is_named(_OVERLAP) or on.is_named(_NOT_BY_WORDS):
            continue
        sides = {t: found for t in on.whole[:2000] if (found := _sides(on, t, "F1"))}
        apart = [t for t in sides if not _shared(*sides[t]) and to_text(t.expected).isascii()]
        paid = [trial for trial in apart if on.merit(trial.score) >= 0.15]
        if len(paid) < len(apart) / 2 or not is_common(paid, on.whole, 0.05):
            continue
        made_up = (" ".join(_PLAIN[:3]), " ".join(word[::-1] for word in _PLAIN[:3]))
        if (score := on.against(paid[0], *made_up)) is None or on.merit(score) < 0.15:
            continue
        by_letter = on.is_best(score)
        due = {trial.id: Correction(on.worst) for trial in paid}
        if by_letter and on.is_named("f1"):
            due = {trial.id: Correction(on.best * _f1(*sides[trial])) for trial in sides}
        yield finding_of(
            evidence,
            on.name,
            f"{on.name} gives credit to {whose(paid, on.whole)} that share no word with the "
            f"expected value{': it counts characters, not words' * by_letter}.",
            due,
            "By words" if by_letter else "Without that credit",
            (f"{example(trial)}, scores {trial.score:.2f}" for trial in paid),
            "Split both sides into words, or use a built-in."
            if by_letter
            else "Look for smoothing of single words, or use a built-in.",
        )


@finding("misnamed-metric", rank=17)
def another_split(evidence: After) -> Iterator[Finding]:
    for name, metric in evidence.spec.metrics.items():
        when = " ".join(snippet.source for snippet in metric.when.snippets) if metric.when else ""
        named = re.findall(rf"(?<![a-z])({_SPLITS})(?![a-z])", name.lower())
        chosen = re.findall(rf"== *['\"]({_SPLITS})['\"]", when)
        if len(named) == len(chosen) == 1 and (named[0][0] in "dv") != (chosen[0][0] in "dv"):
            yield Finding(
                f'{name} is named for the {named[0]} split, but its `when` takes the "{chosen[0]}" '
                "rows. Whoever tunes on a test split reports too high a score. Fix `when`.",
                metric=name,
            )


def _is_foreign(text: str) -> bool:
    return mean(not letter.isascii() for letter in text if letter.isalpha()) > 0.5


def _fit(sides: Sides, scores: dict[Graded, float], formula: Formula, k: int) -> float:
    due = ((formula(sides[t][0][:k], sides[t][1], k), score) for t, score in scores.items())
    return mean(abs(right - score) < _CLOSE for right, score in due)


def _computed(sides: Sides, scores: dict[Graded, float], formula: Formula, k: int) -> str:
    """The slip that gives just these scores, if it is a usual one."""
    slips: dict[str, Formula] = {
        "computes recall": _recall,  # first, since others can coincide with it
        **{f"computes {name}": own[0] for name, own in _FORMULAS.values() if name != "IoU"},
        "has the output and the expected value swapped": lambda a, b, _: formula(b, a[:k], k),
        "gives half of what it should": lambda a, b, _: formula(a[:k], b, k) / 2,
    }
    if _fit(sides, scores, formula, 1000) > 0.95:
        return ": it ignores its cut-off"
    return next((f": it {s}" for s, how in slips.items() if _fit(sides, scores, how, k) > 0.95), "")


def _on_plain_words(on: Experiment, sides: Sides) -> dict[Graded, float]:
    """With made-up words, which every tokeniser leaves alone. Empty unless it goes by words."""
    scores = {}
    for trial, (given, wanted) in sides.items():
        words = dict(zip(dict.fromkeys([*given, *wanted]), _PLAIN, strict=False))
        texts = (" ".join(map(words.__getitem__, side)) for side in (wanted, given))
        if (score := on.against(trial, *texts)) is not None:
            scores[trial] = score
    apart = on.against(next(iter(sides)), " ".join(_PLAIN[:8]), " ".join(_PLAIN[8:16]))
    by_words = apart == 0 or on.rule.better == "lower"
    return scores if by_words and len(set(scores.values())) > 2 else {}


def _sides(on: Experiment, trial: Graded, name: str) -> tuple[Items, Items] | None:
    """Words, boxes, or ids that need no tidying, so that which ones are hits is beyond doubt."""
    given, wanted = trial.answer, trial.expected
    if isinstance(given, str) and isinstance(wanted, str):
        if name not in _OF_WORDS or on.is_built_in or given != trial.raw:
            return None
        given, wanted = tidy(given).split(), tidy(wanted).split()
        return (given, wanted) if 0 < len(given) < 100 and 0 < len(wanted) < 100 else None
    if isinstance(wanted, dict) and name != "nDCG" and {*map(str, wanted.values())} <= {*"0123"}:
        wanted = [item for item, grade in wanted.items() if int(grade)]
    wanted = [wanted] if is_scalar(wanted) else wanted
    if not (isinstance(given, list) and isinstance(wanted, list) and given and wanted):
        return None
    if len(given) > 200 or not all(map(is_scalar, [*given, *wanted])):
        return None
    if name == "IoU":  # of corners, which a width and a height would seldom all look like
        boxes = (given, wanted) if _is_box(given) and _is_box(wanted) else None
        return boxes if boxes and all(_is_box(t.expected) for t in on.scenarios) else None
    ours, theirs = ({tidy(str(item)) for item in side} for side in (given, wanted))
    near = any(
        a != b and (a in b or b in a) and not (a + b)[-1:].isdigit() for a in ours for b in theirs
    )
    is_plain = len(ours & theirs) == len(set(given) & set(wanted)) and len(ours) == len(given)
    return (given, list(dict.fromkeys(wanted))) if is_plain and not near else None


def _is_box(value: Any) -> bool:
    numbers = isinstance(value, list) and all(isinstance(n, int | float) for n in value)
    return numbers and len(value) == 4 and value[0] < value[2] and value[1] < value[3]
