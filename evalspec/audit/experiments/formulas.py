"""A metric that has the name of a known formula, and computes something else."""

import math
import re
from collections.abc import Callable, Iterator

from evalspec.audit.answers.forms import is_scalar, tidy
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import experiments_of
from evalspec.audit.graded import Graded
from evalspec.audit.wording import example, finding_of, is_common, only_agent, whose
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


@finding("misnamed-metric", rank=21, explains=["lenient-metric", "constant", *FLAT])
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
