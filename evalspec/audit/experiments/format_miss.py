"""Right answers that a metric fails for their form, and answers that it cannot find."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from evalspec.audit.answers.forms import LONGEST, amount, is_blank, is_scalar, tidy
from evalspec.audit.answers.options import option_named
from evalspec.audit.answers.prose import DECLINES, asserted
from evalspec.audit.chance import mean
from evalspec.audit.effects import estimate
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.experiments.fixes import fix_for
from evalspec.audit.experiments.redressing import ELSEWHERE, UNSPACED, WORDS_AROUND, Miss, Redresser
from evalspec.audit.experiments.wrong_answers import another_label, in_prose, misread, other_value
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import (
    example,
    finding_of,
    is_common,
    left_out,
    only_agent,
    quote,
    telltale,
    whose,
)
from evalspec.patterns import Regex
from evalspec.plugins import Correction, Finding, finding
from evalspec.values import listed, to_text

_ABOUT_FORM = Regex(r"format|concise|brief|brevity|terse|instruct|valid|follow|style", re.I)
_EDITS = ("articles", "punctuation", "letter case", "accents", "spacing", "white space")
_ASKED_FOR = {
    "date or time format": r"yyyy|\biso\b|hh:mm",
    "letter case": r"(lower|upper).?case|capital(s|i[sz]| letter)|case.sensitive",
    "punctuation": r"punctuat",
    "accents": r"diacritic|accent",
    "order": r"\b(order of|in order|ordered (by|list)|\w+ order\b|sort|rank|sequence|steps|route"
    r"|chronolog|first to last|earliest|[ae]scending|alphabet|arrange|trajectory|first.*then)",
    "rounding": r"\bround|decimal place",
}


def _is_about_the_answer(on: Experiment) -> bool:
    """An imported score may rest on more than the expected value, which cannot be seen."""
    exact = [trial for trial in on.sample if trial.answer in trial.accepted]
    passing = [trial for trial in on.sample if on.passes(trial)]
    return all(map(on.passes, exact)) and (not passing or mean(map(on.is_right, passing)) >= 0.7)


@finding("format-miss", rank=18, explains=["constant", "unscored", *FLAT])
def format_miss(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        if not (_is_about_the_answer(on) if on.reading.metric.imported else on.can_rescore):
            continue
        misses, among = on.search(Redresser(on))
        found = [_misses(on, misses, among)] if misses else []
        yield from found
        if not is_common(misses, among):
            yield from _unread(on, set(misses))
        if all(item.severity == "note" for item in found):
            yield from _out_of_reach(on)


def _misses(on: Experiment, misses: dict[Graded, Miss], among: list[Graded]) -> Finding:
    tally = Counter(miss.way for miss in misses.values())
    ways = [way for way, n in tally.most_common(3) if n >= 0.1 * len(misses)] or list(tally)[:1]
    corrections = {trial.id: miss.correction for trial, miss in misses.items()}
    firsts = {miss.way: trial for trial, miss in reversed(misses.items())}
    shown = dict.fromkeys([*(firsts[way] for way in ways), *list(misses)[:3]])
    hopeless = [t for t, m in misses.items() if m.correction.output is None and m.way != UNSPACED]
    cause = f"they differ from the expected value only in {listed(ways)}"
    first = firsts[ways[0]]
    advice, picked = fix_for(on, ways[0], list(misses)), on.read_as(first)
    picks_another = picked is not None and picked != first.raw and picked != first.answer
    if misreads := ways[0] == ELSEWHERE or picks_another:
        cause = "they state the expected value, but it extracts something else, such as "
        cause += quote(picked, 40)
    elif on.reading.slots[0][0] == "output" and len(hopeless) > len(misses) / 2:
        cause = "even the expected value itself, given as the output, is marked down"
        advice = _same_on_both_sides(on, hopeless)
    looks = (misread, another_label, in_prose, other_value) if misreads else (misread,)
    lucky = {t.id: wrong.correction for t in among for look in looks if (wrong := look(on, t))}
    intended = _intended(on, ways[0], misses)
    return finding_of(
        on.evidence,
        on.name,
        f"{on.name} marks down right answers in {whose(misses, among)}: {cause}.",
        corrections | lucky,
        "Counting them as right" + f", and as wrong {len(lucky):,} that it misreads" * bool(lucky),
        map(example, shown),
        f"{advice} {intended or 'If that form is part of the task, `allow` this.'}",
        weighty=not intended and _matters(on, misses, among, corrections),
        agent=only_agent(misses),
    )


def _same_on_both_sides(on: Experiment, failed: list[Graded]) -> str:
    mark = telltale([t.expected for t in failed], [t.expected for t in on.sample if on.passes(t)])
    clue = f"Nearly all of those expected values hold {quote(mark)}, as none that passes does. "
    advice = "Check that the metric treats both sides alike: their types, case and extraction."
    return clue + advice if mark else advice


def _out_of_reach(on: Experiment) -> Iterator[Finding]:
    """Scenarios that nobody passed, and that the expected value would not pass either."""
    if on.is_built_in or not (on.rewards_matching and on.reading.only_compares):
        return
    passed = {to_text(t.expected): t for t in on.sample if on.passes(t) and t.expected is not None}
    alike = [t for t in on.scenarios if t.accepted == [t.expected] and t.raw is not None]

    def falls_short(trial: Graded) -> bool:
        score = on.answering(trial, trial.expected).score
        return score is not None and on.merit(score) < 0.9

    short = [t for t in alike if to_text(t.expected) not in passed and falls_short(t)]
    if len(short) < max(3, 0.05 * len(on.scenarios)) or len(passed) < 3:
        return
    if not any(map(falls_short, passed.values())):  # so the expected value is a model answer
        keys = {trial.scenario_id for trial in short}
        yield finding_of(
            on.evidence,
            on.name,
            f"In {len(short)} of {len(on.scenarios)} scenarios, {on.name} marks down even the "
            "expected value itself, given as the output, so a right answer cannot pass there.",
            left_out(trial for trial in on.whole if trial.scenario_id in keys),
            "Without them",
            (f"{t.scenario_id}: expected {quote(t.expected)}" for t in short),
            _same_on_both_sides(on, short),
        )


def _matters(
    on: Experiment, misses: dict[Graded, Miss], among: list[Graded], fixed: dict[str, Correction]
) -> bool:
    if not is_common(misses, among):
        return False
    if on.is_binary or any(miss.way != WORDS_AROUND for miss in misses.values()):
        return True
    # Partial credit for a wordy answer is what the metric is for, unless it tilts the verdict.
    credited = by_agent(trial for trial in among if on.merit(trial.score) > 0).values()
    wordy = [mean(trial in misses for trial in own) for own in credited] or [0]
    found = estimate(on.evidence, on.name, fixed)
    return bool(found and found.changes_verdict) and max(wordy) - min(wordy) >= 0.3


def _intended(on: Experiment, way: str, misses: dict[Graded, Miss]) -> str | None:
    """Why the form may well be what is being tested."""
    if _ABOUT_FORM.search(on.name):
        return "By its name, the metric may be meant to check the form."
    if way == "order" and on.reading.slots[0][0] != "output":
        return "The order may be meant to matter."
    asked = f"{on.name} {on.instructions} {next(iter(misses)).question[:500]}"
    if way in _ASKED_FOR and re.search(_ASKED_FOR[way], asked, re.I):
        return "The task seems to ask for that form."
    failing = [trial for trial in on.sample if not on.passes(trial)]
    if way == "order" and all(t in misses and _is_in_the_question(t) for t in failing):
        return "Every output has the right items, so their order may be the task."
    if way in _EDITS and mean(map(_is_an_edit, islice(misses, 20))) >= 0.8:
        return "The task seems to be to edit the input, so the form may matter."
    primary = experiments_of(on.evidence)[0]
    least = 1e-9 if way == WORDS_AROUND else 1  # as with F1 beside an exact match
    credited = {trial.id for trial in primary.sample if primary.merit(trial.score) >= least}
    if primary is not on and mean(t.id in credited for t in on.sample if t in misses) >= 0.8:
        return f"{primary.name} credits them, so this one may be meant to be strict."
    return None


def _is_in_the_question(trial: Graded) -> bool:
    items = trial.expected if isinstance(trial.expected, list) else []
    return all(to_text(item) in trial.question for item in items)


def _is_an_edit(trial: Graded) -> bool:
    asked, wanted = (set(tidy(to_text(text)).split()) for text in (trial.question, trial.expected))
    return len(wanted) >= 5 and len(asked & wanted) >= 0.6 * len(asked | wanted)


def _unread(on: Experiment, rescued: set[Graded]) -> Iterator[Finding]:
    """Outputs in which the metric found no answer, or none that could ever be right."""
    if not on.rewards_matching:
        return
    labels = set(on.pool) if on.has_labels and len(on.pool) > 1 else set()

    def unread(trial: Graded) -> bool:
        if on.merit(trial.score) > 0 or trial in rescued or not isinstance(trial.raw, str):
            return False
        if is_blank(trial.raw) or not trial.accepted or not is_scalar(trial.accepted[0]):
            return False
        if DECLINES.search(trial.raw[:80]):
            return False
        if is_blank(trial.answer) or trial.answer == "[invalid]" or on.is_fallback(trial):
            return True
        if not labels or amount(to_text(trial.accepted[0])):
            return False
        named = asserted(to_text(trial.answer)[:LONGEST], on.pool.values())
        return not named and option_named(trial.answer, trial.options) is None

    found = [trial for trial in on.sample if unread(trial)]
    if is_common(found, on.sample, 0.2) and found[2:]:
        empty = is_blank(found[0].answer) or on.is_fallback(found[0]) or not labels
        what = "no answer" if empty else f"none of the labels {listed(on.pool.values(), 6)}"
        yield finding_of(
            on.evidence,
            on.name,
            f"{on.name} finds {what} in {whose(found, on.sample)}, and scores them as wrong.",
            left_out(found),
            "",
            map(example, found),
            "If they do answer, make the prompt and the extraction agree on the form. If not, see "
            "whether the prompt asks for an answer, and whether the right reply is scored.",
            weighty=is_common(found, on.sample, 0.7) or _all_ramble(on, found),
            agent=only_agent(found),
        )


def _all_ramble(on: Experiment, unread: list[Graded]) -> bool:
    """One agent may often fail to answer, and a word or two may be just a wrong answer."""
    wordy, agents = {t for t in unread if len(t.raw.split()) > 2}, by_agent(on.sample).values()
    return len(agents) > 1 and all(mean(t in wordy for t in own) >= 1 / 3 for own in agents)
