"""Outputs that are set against the wrong reference: another scenario's, or one of several."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from evalspec.audit.answers.forms import is_scalar
from evalspec.audit.chance import mean
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded
from evalspec.audit.reading import at
from evalspec.audit.wording import example, finding_of, is_common, quote, whose
from evalspec.plugins import Correction, Finding, finding
from evalspec.spec.templates import Template
from evalspec.values import to_text

_ALTERNATIVES = r"(?i)answer|alias|reference|accept|gold|target|translation|solution|expect|truth"
_NOT_ALL_RIGHT = r"(?i)choice|option|candidate|wrong|incorrect|distract|rank"
_TRIED = 12  # scenarios
_MOST = 20  # references of one scenario


@finding("ignores-scenario", rank=42, explains=["constant", "dead-slice", "underpowered"])
def one_reference_for_all(evidence: After) -> Iterator[Finding]:
    rows = evidence.views.scenarios
    for on in experiments_of(evidence):
        metric = on.reading.metric
        given = metric.template.parts if metric.template and metric.use else {}
        if "expected" not in given or not on.can_rescore:
            continue
        side = Template(given["expected"], metric.where)
        if not side.names <= {"data", "vars"}:
            continue
        wanted = side.render(on.sample[0].view)
        for name in evidence.spec.scenarios.fields:
            owners = [key for key, row in rows.items() if row.get(name) == wanted]
            if len(owners) == 1 and len({to_text(t.scenario.get(name)) for t in on.scenarios}) >= 5:
                yield finding_of(
                    evidence,
                    on.name,
                    f"{on.name} compares every output with one expected value, {quote(wanted)}, "
                    f"which is the {name} of scenario {owners[0]}.",
                    {t.id: _expecting(on, t, t.scenario.get(name)) for t in on.whole[:2000]},
                    f"Against each scenario's own {name}",
                    (),
                    f'Fix: `expected: "{{{{ scenario.{name} }}}}"`.',
                )
                break


def _expecting(on: Experiment, trial: Graded, wanted: Any) -> Correction:
    metric = on.reading.metric
    assert metric.template is not None
    changed = Template(metric.template.parts | {"expected": wanted}, metric.where)
    scorer = replace(on.scorer, metric=replace(metric, template=changed))
    return Correction(scorer.probe(trial.view).value)


@finding("format-miss", rank=18, explains=["suspect-expected", *FLAT])
def one_reference_of_several(evidence: After) -> Iterator[Finding]:
    """Each of a scenario's references, given as the output, should get the best score."""
    for on in experiments_of(evidence):
        name = ".".join(map(str, next(iter(on.reading.expected_paths), ())))
        if len(on.reading.expected_paths) != 1 or not (on.can_rescore and on.rewards_matching):
            continue
        if on.is_binary or not re.search(_ALTERNATIVES, name) or re.search(_NOT_ALL_RIGHT, name):
            continue  # with pass or fail, `odd-expected` sees it in the outputs
        several = [trial for trial in on.scenarios if _references(on, trial)][:_TRIED]
        passing = [[on.would_pass(t, one) for one in _references(on, t)] for t in several]
        for place, which in ((0, "first"), (-1, "last")):
            if len(several) >= 3 and mean(own[place] and sum(own) == 1 for own in passing) >= 0.8:
                yield from _with_the_others(on, f"the {which} of the {name.partition('.')[2]}")


def _references(on: Experiment, trial: Graded) -> list[Any]:
    given = at(trial.view, on.reading.expected_paths[0])
    is_several = isinstance(given, list) and all(map(is_scalar, given)) and is_scalar(trial.raw)
    return list(dict.fromkeys(given))[:_MOST] if is_several and len({*given}) > 1 else []


def _with_the_others(on: Experiment, used: str) -> Iterator[Finding]:
    def better(trial: Graded) -> Correction | None:
        own = _references(on, trial)
        tried = [Correction(on.given(trial, [one] * len(own), trial.raw)) for one in own]
        best = max(tried, key=lambda one: on.gain(trial.score, one), default=None)
        return best if best and on.gain(trial.score, best) >= 0.1 else None

    missed, among = on.search(better)
    if is_common(missed, among):
        yield finding_of(
            on.evidence,
            on.name,
            f"{on.name} counts only {used}, and marks down {whose(missed, among)} that are nearer "
            "to another.",
            {trial.id: correction for trial, correction in missed.items()},
            "Against the nearest",
            map(example, missed),
            "Score against each, and keep the best. If only one is right, `allow` this.",
        )
