"""Expected values that are empty, or hold more than an answer, as the outputs show."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalspec.audit.answers.forms import amount, is_blank, is_scalar, structure_in
from evalspec.audit.answers.prose import asserted, stated
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment
from evalspec.audit.graded import Graded
from evalspec.audit.outputs.agreement import consensus, matching_in
from evalspec.audit.reading import at
from evalspec.audit.wording import finding_of, is_common, left_out, quote, whose
from evalspec.patterns import Regex
from evalspec.plugins import Correction, Finding, finding
from evalspec.values import count, listed, to_text

_ALTERNATIVES = Regex(r"\s?(?:\|+|;|<OR>|(?<= )or(?= )|(?<= )OR(?= )|/(?!\d)|,(?!\d)|[()])\s?")
_SEVERAL = "holds several acceptable answers, and giving one of them does not pass"
_WORKED = "holds more than the answer that they give"
_ADVICE = {
    _SEVERAL: "Fix: pass the answers as a list in `expected`, with `any_of: true`.",
    _WORKED: "Extract the answer from the expected value too.",
}


@finding("odd-expected", rank=10, explains=["constant", *FLAT])
def empty_against_the_outputs(evidence: After) -> Iterator[Finding]:
    """An empty list is often right, but not where the agents agree on what belongs in it."""
    for on in matching_in(evidence):
        sampled = sum(trial.expected in ([], {}) for trial in on.scenarios)
        if not 0 < sampled < 0.6 * len(on.scenarios):
            continue
        empty = [trial for trial in on.whole if trial.expected in ([], {})]
        keys, agreed = list(dict.fromkeys(t.scenario_id for t in empty)), consensus(on, empty)
        if len(agreed) >= max(4, 0.4 * len(keys), 0.03 * len(on.evidence.views.scenarios)):
            yield finding_of(
                evidence,
                on.name,
                f"The expected value of {on.name} is empty in {count(len(keys), 'scenario')}, yet "
                f"on {len(agreed):,} of them the agents agree on an answer that is not: "
                f"{listed(agreed, 8)}.",
                left_out(empty),
                "Without those scenarios",
                (f"{key}: {quote(same[0].said)}" for key, same in agreed.items()),
                "Finding nothing passes there, and a right answer fails. They were probably never "
                "filled in, or whatever made them failed.",
                scenarios=tuple(keys),
            )


@finding("odd-expected", rank=10, explains=["constant", *FLAT])
def expected_lacks_an_item(evidence: After) -> Iterator[Finding]:
    """Every agent gives all of a list and the same item besides, which the question names."""
    for on in matching_in(evidence):
        if not any(_asked_besides(on, trial) for trial in on.sample):
            continue
        besides = {trial: extra for trial in on.whole if (extra := _asked_besides(on, trial))}
        agreed = consensus(on, list(besides))
        passed = {trial.scenario_id for trial in on.whole if on.passes(trial)}
        agreed = {key: same for key, same in agreed.items() if key not in passed}
        lone = {trial.scenario_id for trial in besides} & passed  # where it is the agent's slip
        if len(agreed) >= max(3, len(lone), 0.03 * len({trial.scenario_id for trial in on.whole})):
            yield finding_of(
                evidence,
                on.name,
                f"In {count(len(agreed), 'scenario')} the agents give all that {on.name} expects, "
                f"and agree on one more item that the question names: {listed(agreed, 8)}.",
                {trial.id: Correction(on.best) for same in agreed.values() for trial in same},
                "If they are right",
                (f"{key}: {quote(besides[same[0]])}" for key, same in agreed.items()),
                "The expected lists are probably incomplete there.",
                scenarios=tuple(agreed),
            )


def _asked_besides(on: Experiment, trial: Graded) -> Any:
    given, wanted = trial.answer, trial.expected
    if on.passes(trial) or not (isinstance(given, list) and isinstance(wanted, list) and wanted):
        return None
    extra = [item for item in given[:50] if item not in wanted]
    if len(extra) != 1 or len(given) != len(wanted) + 1:
        return None
    own, known, asked = (
        set(re.findall(r"\w+", to_text(v))) for v in (extra, wanted, trial.question)
    )
    return extra[0] if own - known and own - known <= asked else None


@finding("odd-expected", rank=10, explains=["constant", *FLAT])
def expected_holds_more(evidence: After) -> Iterator[Finding]:
    """Expected values that are several answers in one, or an answer with its working."""
    for on in matching_in(evidence):
        if len(on.reading.expected_paths) != 1 or on.reading.metric.judge or _needs_all(on):
            continue
        hits, among = on.search(partial(_part_given, on))
        if is_common(hits, among):
            ((kind, _),) = Counter(hits.values()).most_common(1)
            field = ".".join(on.reading.expected_paths[0])
            yield finding_of(
                evidence,
                on.name,
                f"{on.name} fails {whose(hits, among)} because {field} {kind}.",
                {trial.id: Correction(on.best) for trial in hits},
                "Counting them as right",
                (f"{t.scenario_id}: {quote(t.said)}, where it is {quote(_field(t))}" for t in hits),
                _ADVICE[kind],
            )


def _field(trial: Graded) -> Any:
    """As the scenario has it, before the metric's own filters."""
    return at(trial.view, trial.reading.expected_paths[0])


def _part_given(on: Experiment, trial: Graded) -> str | None:
    if on.passes(trial) or not is_scalar(trial.said) or is_blank(trial.said):
        return None
    parts, kind = _parts(_field(trial))
    if trial.means(trial.said, trial.expected) or (kind == _SEVERAL and not on.is_binary):
        return None
    given = [part for part in parts if trial.means(trial.said, part)]
    if given and on.gain(trial.score, on.answering(trial, given[0])) > 0:
        return None  # the part would pass, so it is the output's form that fails
    return kind if given else None


def _parts(expected: Any) -> tuple[list[Any], str]:
    value = structure_in(expected)
    if isinstance(value, dict):
        value = next((item for item in value.values() if isinstance(item, list)), [])
    if isinstance(value, list):
        return [item for item in value[:50] if is_scalar(item)], _SEVERAL
    if not isinstance(value, str):
        return [], _SEVERAL
    given, around = stated(value)
    if around:
        return [given], _WORKED
    parts = [part for part in _ALTERNATIVES.split(value[:500]) if part.strip()]
    return parts if len(parts) > 1 and not amount(value) else [], _SEVERAL


def _needs_all(on: Experiment) -> bool:
    """Whether the parts are all to be given, as some outputs show by giving several."""
    for trial in on.sample:
        if isinstance(trial.said, list):
            return True
        if on.passes(trial) and len(parts := _parts(_field(trial))[0]) > 1:
            named = [to_text(part) for part in asserted(to_text(trial.said), parts)]
            several = not all(name in max(named, key=len) for name in named)
            if several or trial.means(trial.answer, _field(trial)):
                return True
    return False
