"""Metrics that do not compute what they claim: a known formula, or the same score twice."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from evalspec.audit import answers
from evalspec.audit.effects import example, finding_of, is_common, only_agent, quote, whose
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiments import Experiment, Graded, experiments_of, mean
from evalspec.audit.forms import is_scalar, tidy, without_markup
from evalspec.plugins import Correction, Finding, finding

Formula = Callable[[list[bool], int, int], float]
"""Of which items are first hits, how many are expected, and the cut-off."""


def _gain(hits: list[bool]) -> float:
    return sum(hit / math.log2(rank + 1) for rank, hit in enumerate(hits, 1))


def _precisions(hits: list[bool]) -> float:
    return sum(sum(hits[:rank]) / rank for rank, hit in enumerate(hits, 1) if hit)


# Each with its accepted variants, the usual one first.
_FORMULAS: dict[str, list[Formula]] = {
    "ndcg": [lambda hits, n, k: _gain(hits) / _gain([True] * min(n, k))],
    "mrr|reciprocal": [lambda hits, n, k: 1 / (hits.index(True) + 1) if any(hits) else 0],
    "average_precision|map": [
        lambda hits, n, k: _precisions(hits) / min(n, k),
        lambda hits, n, k: _precisions(hits) / n,
    ],
    "f1": [lambda hits, n, k: 2 * sum(hits) / (len(hits) + n)],
    "precision": [lambda hits, n, k: sum(hits) / len(hits), lambda hits, n, k: sum(hits) / k],
    "recall": [lambda hits, n, k: sum(hits) / n, lambda hits, n, k: sum(hits) / min(n, k)],
}
_CUTOFFS = (1000, 10, 5, 3, 20, 4, 50, 100)
_VERDICT = re.compile(
    r"\b(?:score|rating|grade)\W{0,3}(?:is|of)?\W{0,4}(\d+(?:\.\d+)?)|\[\[(\d+(?:\.\d+)?)\]\]", re.I
)
_WORDS = re.compile(r"yes|no|true|false|pass|fail|(in|un)?(correct|safe|supported)|[abc]|tie")


@finding("misnamed-metric", rank=21, explains=FLAT)
def misnamed_metric(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        named = (
            key for key in _FORMULAS if re.search(rf"(?<![a-z])({key})(?![a-z])", on.name.lower())
        )
        if (
            not (key := next(named, None))
            or not on.reading.metric.template
            or (on.best != 1 and on.rule.range)
        ):
            continue
        trials = [trial for trial in on.sample if _is_ranking(trial)]
        given = [int(k) for k in re.findall(r"(?:@|at_?|_)(\d+)$", on.name) if int(k)]
        tried = [(formula, k) for k in given or _CUTOFFS for formula in _FORMULAS[key]]
        if len(trials) < 5 or not any(set(t.answer) & set(t.expected) for t in trials):
            continue
        formula, k = max(
            tried, key=lambda one: sum(abs(_due(t, *one) - t.score) < 0.011 for t in trials)
        )
        off = [
            t for t in on.whole if _is_ranking(t) and abs(_due(t, formula, k) - t.score) >= 0.011
        ]
        if is_common(off, on.whole, 0.15):
            usual = key.partition("|")[0].replace("_", " ")
            yield finding_of(
                evidence,
                on.name,
                f"{on.name} does not follow the usual formula for {usual}, on "
                f"{whose(off, on.whole)}.",
                {trial.id: Correction(_due(trial, formula, k)) for trial in off},
                "By the usual formula",
                (f"{example(t)}, scores {t.score:.2f}, not {_due(t, formula, k):.2f}" for t in off),
                "Check its denominator, its ranks and the order of its arguments, or use a "
                "built-in: `set_precision`, `set_f1`, `recall_at_k`, `mrr` or `ndcg`.",
                agent=only_agent(off),
            )


def _is_ranking(trial: Graded) -> bool:
    """Lists of ids that need no tidying, so that which ones are hits is beyond doubt."""
    given, wanted = trial.answer, trial.expected
    if not (isinstance(given, list) and isinstance(wanted, list) and given and wanted):
        return False
    if len(given) > 200 or not all(map(is_scalar, [*given, *wanted])):
        return False
    ours, theirs = ({tidy(str(item)) for item in side} for side in (given, wanted))
    near = any(
        a != b and (a in b or b in a) and not (a + b)[-1:].isdigit() for a in ours for b in theirs
    )
    return (
        len(ours & theirs) == len(set(given) & set(wanted)) and len(ours) == len(given) and not near
    )


def _due(trial: Graded, formula: Formula, k: int) -> float:
    return formula(
        [item in trial.expected for item in trial.answer[:k]], len(set(trial.expected)), k
    )


@finding("flaky-metric", rank=13, explains=["format-miss", "lenient-metric", "trivial-answer"])
def flaky_metric(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        if not on.reading.metric.use or not on.can_rescore:
            continue
        trials = on.sample[:: max(1, len(on.sample) // 12)]
        again = ((trial, on.score(trial.view)) for trial in trials)
        moved = {
            t: s for t, s in again if s is not None and abs(on.gain(t.score, Correction(s))) > 0.01
        }
        if len(moved) >= 2:
            yield finding_of(
                evidence,
                on.name,
                f"{on.name} gives another score to {len(moved)} of {len(trials)} outputs when it "
                "scores them again.",
                {trial.id: Correction(score) for trial, score in moved.items()},
                "",
                (f"{t.scenario_id}: {t.score:g}, then {score:g}" for t, score in moved.items()),
                "It keeps something from one trial to the next, or draws at random. Look for a "
                "global, a cache or a mutable default.",
            )


@finding("format-miss", rank=18, explains=["constant", *FLAT])
def misread_verdict(evidence: After) -> Iterator[Finding]:
    """A metric that parses a grader's reply must give one verdict one score, however worded."""
    for on in experiments_of(evidence):
        slots = on.reading.slots
        if (
            len(slots) > 1
            or slots[0][0] != "steps"
            or on.reading.expected_paths
            or not on.can_rescore
        ):
            continue
        groups = defaultdict(list)
        for trial in on.whole:
            if isinstance(trial.raw, str) and (verdict := _verdict_in(trial.raw)):
                groups[verdict].append(trial)
        if len(groups) < 2 or sum(map(len, groups.values())) < 0.7 * len(on.whole):
            continue
        due = _scores_due(on, groups)
        wrong = {t: v for v, own in groups.items() for t in own if abs(t.score - due[v]) > 1e-6}
        if is_common(wrong, on.whole):
            yield finding_of(
                evidence,
                on.name,
                f"{on.name} misreads {'.'.join(slots[0])} in {whose(wrong, on.whole, 'trials')}: "
                "the score is not the verdict that it states.",
                {trial.id: Correction(due[verdict]) for trial, verdict in wrong.items()},
                "As stated",
                (f"{t.scenario_id}: {quote(t.raw)} scores {t.score:g}" for t in wrong),
                "Give that step an `output` schema, or use a `judge` metric.",
            )


def _verdict_in(reply: str) -> str | None:
    text = without_markup(answers.without_reasoning(reply))
    if found := _VERDICT.findall(text):
        return "".join(found[-1])
    given, around = answers.stated(reply)
    parts = [given] if around else [*answers.sentences(given)[-1:], re.split(r"[,.:\n]", given)[0]]
    return next((word for word in map(tidy, parts) if _WORDS.fullmatch(word)), None)


def _scores_due(on: Experiment, groups: dict[str, list[Graded]]) -> dict[str, float]:
    """That of the barest reply with each verdict; for numbers, the line that most lie on."""
    due = {v: min(own, key=lambda trial: len(trial.raw)).score for v, own in groups.items()}
    if not all(verdict[0].isdigit() for verdict in groups) or on.is_binary:
        return due
    points = [(float(v), trial.score) for v, own in groups.items() for trial in own][:500]
    ends = sorted(set(points))[:30]
    lines = [((b - d) / (a - c), a, b) for a, b in ends for c, d in ends if a > c and b > d]

    def fit(line: tuple[float, float, float]) -> float:
        return mean(abs(line[2] + line[0] * (x - line[1]) - y) < 1e-6 for x, y in points)

    if not lines or fit(best := max(lines, key=fit)) < 0.4:
        return due
    return {verdict: best[2] + best[0] * (float(verdict) - best[1]) for verdict in groups}
