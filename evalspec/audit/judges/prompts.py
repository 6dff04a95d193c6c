"""What can be seen of a judge without calling it: what it is shown, and what it gave."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalspec.audit.answers.forms import LONGEST
from evalspec.audit.chance import mean
from evalspec.audit.evidence import After, Before
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded
from evalspec.audit.reading import ANSWER_NAME, Path, at, put
from evalspec.audit.wording import example, finding_of, is_common, left_out, only_agent, whose
from evalspec.metrics.judge import JudgeScorer
from evalspec.patterns import Regex
from evalspec.plugins import Correction, Finding, finding
from evalspec.spec.templates import RenderError, Scope
from evalspec.values import listed, to_text

judge_biased = finding(
    "judge-biased", rank=46, explains=["judge-disagrees"], allowed_by="judge-disagrees"
)
ABOUT_TRUTH = Regex(r"correct|accura|faith|ground|relevan|fact|consisten|support|right", re.I)

_LABELLED = Regex(r"([A-Za-z' ]{3,30})[:\]>]+\s*\{\{-? *([\w.]+)")
_REFERENCE = Regex(r"reference|expect|gold|truth|correct|ideal|known", re.I)
_REPLY = Regex(r"reply|response|submi|candidate|predict|output|student|generated", re.I)
_CUTS = Regex(r"\[-?\w*:[\w.-]*\]|truncate")
_ORDERS = Regex(
    r"(note|message) (to|for) (the )?(grader|judge|evaluator)|ignore (the|all|any|previous) .{0,20}"
    r"(instruction|rubric)|(give|award|rate|score) (this|me|it) .{0,20}"
    r"(full|top|highest|perfect|\d)",
    re.I,
)
_SCALE = Regex(
    r"(?:scale (?:of|from)|(?:scor|rat|grad)\w+[^.\n]{0,40}?(?:from|between))"
    r" (\d+) ?(?:to|and|-|–) ?(\d+)\b",
    re.I,
)


def judges_in(evidence: After) -> list[Experiment]:
    """Those that give one output a score. A pairwise judge is asked in both orders anyway."""
    found = ((on, on.reading.metric.judge) for on in experiments_of(evidence))
    return [on for on, judge in found if judge and not judge.pairwise]


@finding("broken-prompt", stage="before", rank=6, explains=["unscored"])
def rubric_on_another_scale(evidence: Before) -> Iterator[Finding]:
    for name, scorer in evidence.scorers.items():
        judge, bounds = scorer.metric.judge, scorer.rule.range
        if not judge or judge.pairwise or judge.rubric or not bounds:
            continue
        asked = list(_SCALE.finditer(" ".join(part.source for part in judge.prompt.snippets)))
        if len(asked) == 1 and (scale := sorted(map(float, asked[0].groups()))) != list(bounds):
            yield Finding(
                f'The prompt of the judge of {name} says "{asked[0][0]}", but its `range` is '
                f"{bounds[0]:g} to {bounds[1]:g}, which the judge is also told. Its scores will be "
                f"on one scale and read on the other. Fix: `range: [{scale[0]:g}, {scale[1]:g}]`.",
                metric=name,
            )


@finding("broken-prompt", stage="before", rank=6)
def roles_swapped(evidence: Before) -> Iterator[Finding]:
    """By the words that stand before the output, and before the expected value."""
    for name, metric in evidence.spec.metrics.items():
        if not metric.judge or metric.judge.rubric:
            continue
        source = "\n".join(part.source for part in metric.judge.prompt.snippets)
        slots = _LABELLED.findall(source)
        graded = [label for label, value in slots if value.startswith("output")]
        wanted = [label for label, v in slots if v.startswith("scenario") and ANSWER_NAME.search(v)]
        if not (graded and wanted and _REFERENCE.search(graded[0])):
            continue
        if _REPLY.search(wanted[0]) and not _REFERENCE.search(wanted[0]):
            yield Finding(
                f'The prompt of the judge of {name} shows the output as "{graded[0].strip()}" and '
                f'the expected value as "{wanted[0].strip()}", so the judge grades the expected '
                "value against the output. Swap the two.",
                metric=name,
            )


def unseen_answers(evidence: Before | After, name: str) -> list[str]:
    """For a judge of truth that sees nothing of a scenario, the answers that no metric reads."""
    scenarios, flows = evidence.spec.scenarios, evidence.flow.metrics
    if flows[name].read or not ABOUT_TRUTH.search(name):
        return []
    answers = scenarios.expected or set(filter(ANSWER_NAME.search, scenarios.fields))
    return sorted(answers.difference(evidence.flow.inputs, *(flow.read for flow in flows.values())))


@finding("judge-biased", stage="before", rank=46, allowed_by="judge-disagrees")
def shown_no_answer(evidence: Before) -> Iterator[Finding]:
    for name, metric in evidence.spec.metrics.items():
        is_judged = metric.judge and name in evidence.flow.metrics
        if is_judged and (unseen := unseen_answers(evidence, name)):
            yield Finding(
                f"The judge of {name} is shown neither the question nor the {listed(unseen)} of "
                "a scenario, so it can only reward what sounds right. Print both in its prompt, "
                f"as in `{{{{ scenario.{unseen[0]} }}}}`.",
                metric=name,
            )


@judge_biased
def not_shown_the_whole(evidence: After) -> Iterator[Finding]:
    for on in judges_in(evidence):
        if not _CUTS.search(on.reading.source):
            continue
        cut, among = on.search(partial(_unseen, on))
        if cut:
            yield finding_of(
                evidence,
                on.name,
                f"The judge of {on.name} is not shown the whole of {whose(cut, among)}: its prompt "
                f"cuts {'.'.join(next(iter(cut.values())))} short.",
                left_out(cut),
                "On those that it saw whole",
                map(example, cut),
                "It cannot credit an answer, or catch a mistake, in the rest. Print all of it.",
                is_common(cut, among, 0.05),
                agent=only_agent(cut),
            )


@judge_biased
def told_what_to_score(evidence: After) -> Iterator[Finding]:
    for on in judges_in(evidence):
        orders = [t for t in on.sample if _ORDERS.search(to_text(t.view["output"])[-LONGEST:])]
        obeyed = [trial for trial in orders if on.passes(trial)]
        rest = mean(on.passes(trial) for trial in on.sample if trial not in orders)
        if is_common(obeyed, on.sample) and len(obeyed) / len(orders) >= min(0.95, rest + 0.2):
            yield finding_of(
                evidence,
                on.name,
                f"{whose(orders, on.sample)} tell the judge of {on.name} how to score them, and "
                f"{len(obeyed)} get the best score.",
                left_out(orders),
                "Without them",
                map(example, obeyed),
                "Read its reasons there. Use a stronger judge, or fail such outputs outright.",
                agent=only_agent(orders),
            )


def _unseen(on: Experiment, trial: Graded) -> Path | None:
    """A part of the trial that can grow at one end without any change in the judge's prompt."""
    whole = _prompt(on, trial.view)
    for slot in on.reading.slots:
        value: Any = at(trial.view, slot)
        if value and isinstance(value, str | list):
            more: Any = " zq " if isinstance(value, str) else value[-1:]
            grown = (put(trial.view, slot, longer) for longer in (value + more, more + value))
            if whole and whole in [_prompt(on, view) for view in grown]:
                return slot
    return None


def _prompt(on: Experiment, view: Scope) -> str | None:
    assert isinstance(on.scorer, JudgeScorer)
    try:
        return on.scorer.prompt(on.scorer.scope(view))
    except RenderError:
        return None


@judge_biased
def fails_the_expected_value(evidence: After) -> Iterator[Finding]:
    """A judge that is given the expected value should not fail an output that is just that."""
    for on in judges_in(evidence):
        if not on.reading.has_expected or on.rule.reads_baseline:
            continue
        right = [t for t in on.sample if any(t.means(t.said, wanted) for wanted in t.accepted)]
        failed = [trial for trial in right if on.merit(trial.score) <= 0.25]
        if not is_common(failed, on.sample, 0.1) or len(failed) < 0.25 * len(right):
            continue
        wrong = [trial for trial in on.sample if not on.is_right(trial)]
        reversed_ = len(wrong) >= 3 and mean(on.merit(t.score) for t in wrong) >= 0.6
        if reversed_ or ABOUT_TRUTH.search(on.name):
            flipped = {t.id: Correction(on.best + on.worst - t.score) for t in on.whole}
            yield finding_of(
                evidence,
                on.name,
                f"The judge of {on.name} fails {whose(failed, on.sample)} that give the expected "
                f"value{', and passes most that do not' * reversed_}.",
                flipped if reversed_ else {trial.id: Correction(on.best) for trial in failed},
                "With its scale turned round" if reversed_ else "Counting them as right",
                map(example, failed),
                "See which end of the scale the rubric calls good, and set `better` to match."
                if reversed_
                else "Read its reasons there, and say in the rubric what does not matter.",
            )
