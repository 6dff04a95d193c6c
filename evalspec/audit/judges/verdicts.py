"""A grader's reply that a metric parses into the wrong score."""

import re
from collections import defaultdict
from collections.abc import Iterator

from evalspec.audit.answers.forms import tidy, without_markup
from evalspec.audit.answers.prose import sentences, stated, without_reasoning
from evalspec.audit.chance import mean
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded
from evalspec.audit.wording import finding_of, is_common, quote, whose
from evalspec.plugins import Correction, Finding, finding

_VERDICT = re.compile(
    r"\b(?:score|rating|grade)\W{0,3}(?:is|of)?\W{0,4}(\d+(?:\.\d+)?)|\[\[(\d+(?:\.\d+)?)\]\]", re.I
)
_WORDS = re.compile(r"yes|no|true|false|pass|fail|(in|un)?(correct|safe|supported)|[abc]|tie")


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
    text = without_markup(without_reasoning(reply))
    if found := _VERDICT.findall(text):
        return "".join(found[-1])
    given, around = stated(reply)
    parts = [given] if around else [*sentences(given)[-1:], re.split(r"[,.:\n]", given)[0]]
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
