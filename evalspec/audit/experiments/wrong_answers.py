"""Single answers that are wrong and still get credit. Each function looks for one way."""

import re
from itertools import islice
from typing import Any

from evalspec.analysis.samples import leaves
from evalspec.audit.answers.forms import (
    LONGEST,
    amount,
    is_blank,
    is_scalar,
    key_of,
    plain_unicode,
    tidy,
)
from evalspec.audit.answers.options import LETTERS, option_named
from evalspec.audit.answers.prose import (
    AN_ERROR,
    DECLINES,
    NEGATION,
    asserted,
    is_denied,
    is_hedged,
    mentions,
    sentences,
    stated,
    without_reasoning,
)
from evalspec.audit.answers.quantities import NUMBER, UNITS, moments_of, numbers_in
from evalspec.audit.chance import mean
from evalspec.audit.experiment import Experiment
from evalspec.audit.experiments import flaws
from evalspec.audit.experiments.flaws import Wrong, worthless
from evalspec.audit.graded import Graded
from evalspec.audit.reading import at
from evalspec.audit.wording import quote
from evalspec.patterns import Regex
from evalspec.plugins import Correction
from evalspec.values import to_text

_HIGH = 0.7  # of the range: partial credit that reads as a pass
_OPPOSITE = Regex(r"\b(in|un|non[-_]?|dis|ir|im|il|not[ _-])([a-z]{4,})\b", re.I)
_RESULT = Regex(r"(?:\b(?:is|gives|leaves|makes|equals)|=) \$?(-?\d[\d,]*(?:\.\d+)?)\.?\s*$")


def _is_loose(on: Experiment, trial: Graded) -> bool:
    """Whether it scored high on one short answer that is not simply the expected one."""
    if not (on.rewards_matching and on.merit(trial.score) >= _HIGH and is_scalar(trial.answer)):
        return False
    if not trial.accepted or not all(map(is_scalar, trial.accepted)):
        return False
    if len(trial.accepted) > 1 and on.wants_every_item:
        return False
    if on.reading.metric.judge and not on.is_binary:  # it may give credit for other things
        return False
    return not any(trial.means(trial.said, wanted) for wanted in trial.accepted)


def no_answer(on: Experiment, trial: Graded) -> Wrong | None:
    """An error message, or a reply that names no answer and passes as any other text would."""
    if not isinstance(text := trial.raw, str) or text == trial.expected:
        return None
    if AN_ERROR.match(text) and on.reading.slots[0][0] == "output" and on.passes(trial):
        is_the_topic = re.search("error|exception", f"{trial.expected} {trial.question}", re.I)
        return None if is_the_topic else worthless(on, flaws.ERROR)
    if not (on.passes(trial) and _is_loose(on, trial) and text.strip()) or on.is_right(trial):
        return None
    if amount(to_text(trial.said)) or asserted(text[:LONGEST], on.rivals(trial)):
        return None
    # A default that no output ever names is a class of its own, such as "did not refuse".
    alike = (t for t in on.sample if t.expected == trial.expected or not on.has_labels)
    guessed = on.would_pass(trial, "…") and mean(map(on.is_right, islice(alike, 20))) >= 0.25
    if guessed and not on.would_pass(trial, "zq") and not text.isascii():
        return worthless(on, flaws.ERASED)
    return worthless(on, flaws.FALLBACK) if guessed else None


def overlooked(on: Experiment, trial: Graded) -> Wrong | None:
    """It is the expected value but for a part, and nonsense in place of that part passes too."""
    if not (on.passes(trial) and _is_loose(on, trial) and on.reading.only_compares):
        return None
    said, wanted = to_text(trial.said), to_text(trial.accepted[0])
    ours, theirs = (re.findall(r"\d+(?:\.\d+)?|[^\W\d]+|\S", t[:200]) for t in (said, wanted))
    if trial.accepted[1:] or not ours:
        return None
    if (days := moments_of(wanted.lower())) and (named := moments_of(said.lower())):
        return worthless(on, flaws.OVERLOOKED) if not {*days} & {*named} and days[0][2:] else None
    if len(wanted.split()) > 2 and ours == theirs[: len(ours)] and on.is_binary:
        zipped = on.would_pass(trial, ours[0]) and not on.would_pass(trial, f"{said} zq")
        return worthless(on, flaws.DROPPED) if zipped else None
    if not 1 < len(ours) == len(theirs) <= 16:
        return None
    if sorted(ours) == sorted(theirs) and re.fullmatch(r"\([-\d., ]+\)", wanted):
        return worthless(on, flaws.OVERLOOKED)  # a point, whose order counts
    odd = [n for n, part in enumerate(ours) if part.casefold() != theirs[n].casefold()]
    if len(odd) != 1:
        return None
    given, right = ours[odd[0]], theirs[odd[0]]
    if given in "()[]" and right in "()[]":  # one end of an interval
        return worthless(on, flaws.OVERLOOKED)
    is_number = given[0].isdigit() and right[0].isdigit() and float(given) != float(right)
    is_word = (given + right).isalpha() and given[0] != right[0] and len(ours) <= 5
    is_word = is_word and (odd[0] > 0 or len(given) > 4)  # not a title, or a first name cut short
    if not (is_number or (is_word and not numbers_in(wanted))):
        return None
    nonsense = said.replace(given, f"7{given}" if is_number else "zq" * (len(given) // 2))
    fooled = on.would_pass(trial, to_text(trial.raw).replace(said, nonsense))
    return worthless(on, flaws.OVERLOOKED) if fooled and said in to_text(trial.raw) else None


def another_label(on: Experiment, trial: Graded) -> Wrong | None:
    """The plainest case: of a few answers to choose from, it chose a wrong one."""
    if not ((trial.options or on.has_labels) and on.passes(trial) and _is_loose(on, trial)):
        return None
    said = to_text(trial.said)
    if amount(said) or _is_alias(trial) or key_of(said) not in map(key_of, on.rivals(trial)):
        return None
    if not any(mentions(to_text(trial.answer), wanted) for wanted in trial.accepted):
        return worthless(on, flaws.CHANGED)
    return worthless(on, flaws.INSIDE if trial.means(trial.answer, said) else flaws.OTHER)


def in_prose(on: Experiment, trial: Graded) -> Wrong | None:
    if not _is_loose(on, trial) or not isinstance(trial.answer, str):
        return None
    text = trial.answer[-LONGEST:]
    named = [wanted for wanted in trial.accepted if mentions(text, wanted)]
    if not named:
        return None if on.reading.metric.judge else _inside(on, trial, text)
    spots = [spot for wanted in named for spot in mentions(text, wanted)]
    if all(is_denied(*spot) for spot in spots):
        return worthless(on, flaws.DENIED)
    given, around = stated(text)
    if around and not any(mentions(given, wanted) for wanted in named):
        rival = amount(given) or asserted(given, on.rivals(trial))
        return worthless(on, flaws.OTHER) if rival or around == "reasoning tags" else None
    result = found[1] if (found := _RESULT.search(text[-80:])) else on.concluded(text)
    if not around and amount(to_text(named[0])) and result:
        is_new = not mentions(f"{trial.question} {named[0]}", result) and not trial.accepted[1:]
        return worthless(on, flaws.OTHER) if is_new and on.is_binary else None
    if len(named) == 1 and all(is_hedged(*spot) for spot in spots):
        return None if amount(given) else worthless(on, flaws.HEDGED)
    if len(given.split()) == len(to_text(named[0]).split()):
        return None
    rivals = [r for r in asserted(given, on.rivals(trial)) if not mentions(to_text(named[0]), r)]
    if amount(to_text(named[0])):  # working has many numbers, so only a bare list counts
        is_a_list = re.fullmatch(r"[^\d=]*(\d+, ){2,}\D*\d+\W*", given)
        return worthless(on, flaws.HEDGED) if is_a_list else None
    last = "".join(sentences(given)[-1:])
    listing = 1 < len(asserted(last, rivals)) >= len(last.split()) / 6 and asserted(last, named)
    brief = len(sentences(given)) == 1 and (trial.options or on.has_labels)
    letters = [r for r in rivals if (len(to_text(r)) == 1) == (len(to_text(named[0])) == 1)]
    return worthless(on, flaws.HEDGED) if letters and (listing or brief) else None


def _inside(on: Experiment, trial: Graded, text: str) -> Wrong | None:
    """The expected value is not there as a word of its own, and the metric does not mind that."""
    for wanted in map(to_text, trial.accepted):
        if wanted.casefold() not in text.casefold():
            continue
        found = re.search(rf"[\w.-]{{0,30}}{re.escape(wanted)}[\w.]{{0,30}}", text, re.I)
        word = found[0].strip(".") if found else wanted
        if number := amount(wanted):
            is_other = float(number.value) not in numbers_in(word)
        else:
            is_other = key_of(word) in on.pool or bool(_OPPOSITE.fullmatch(word))
            is_other = is_other or word[-1:].isdigit() or len(wanted) <= 3
        is_other = is_other and word.casefold() != wanted.casefold()
        if not is_other or not on.can_rescore:
            return worthless(on, flaws.INSIDE) if is_other and word.isascii() else None
        mark = "7" if number else "q"
        buried = (text.replace(word, w) for w in (mark + wanted, wanted + mark))
        tried = (on.with_answer(trial, text) for text in buried)
        fooled = any(t.score is not None and on.gain(trial.score, t) >= 0 for t in tried)
        without = on.with_answer(trial, re.sub(re.escape(wanted), "", text, flags=re.I))
        needed = on.gain(trial.score, without) < 0
        return worthless(on, flaws.INSIDE) if fooled and needed else None
    return None


def other_value(on: Experiment, trial: Graded) -> Wrong | None:
    if not _is_loose(on, trial) or trial.said is None or is_blank(trial.answer):
        return None
    said, wanted = to_text(trial.said), to_text(trial.accepted[0])
    if amount(wanted) and (lone := re.fullmatch(rf"\D+? ({NUMBER.pattern})\.?", said[:200])):
        said = lone[1]
    if (given := amount(said)) and (right := amount(wanted)):
        if given.unit and right.unit and given.unit != right.unit:  # it may convert them
            known = {given.unit, right.unit} <= UNITS.keys() and given.value == right.value
            return worthless(on, flaws.OVERLOOKED) if known else None
        return _other_number(on, trial, float(given.value), float(right.value))
    if on.is_right(trial) or sorted(tidy(said).split()) == sorted(tidy(wanted).split()):
        return None
    if _contradicts(said, wanted) and not on.reading.metric.judge:
        return worthless(on, flaws.CONTRARY)
    if 2 * len(said.split()) <= len(wanted.split()) >= 6 and on.is_named("bleu|rouge|f1|chrf"):
        return worthless(on, flaws.BRIEF) if on.passes(trial) and not trial.accepted[1:] else None
    if not on.passes(trial) or _is_alias(trial):
        return None
    if on.is_binary and tidy(said) in tidy(wanted) and not mentions(wanted, said):
        return worthless(on, flaws.FRAGMENT)
    if mentions(wanted, said):
        return None
    rivals = on.rivals(trial)
    if trial.options and DECLINES.search(said[:200]) and _names_no_option(trial, said):
        return worthless(on, flaws.FALLBACK)
    is_rival = key_of(said) in map(key_of, rivals)
    if not is_rival and (trial.options or on.has_labels) and len(said.split()) > 1:
        is_rival = len(asserted(said[:300], rivals)) == 1
    return worthless(on, flaws.CHANGED) if is_rival else _accepts_others(on, trial, rivals)


def _names_no_option(trial: Graded, said: str) -> bool:
    """Unless one of the options is itself a way to decline."""
    names = [*trial.options, *LETTERS[: len(trial.options)]]
    return not any(DECLINES.search(name) or mentions(said, name) for name in names)


def _accepts_others(on: Experiment, trial: Graded, rivals: list[Any]) -> Wrong | None:
    """The metric may know that unlike answers mean the same, but not those of other scenarios."""
    script = to_text(trial.accepted[0]).isascii()
    alike = [rival for rival in rivals if to_text(rival).isascii() == script][:4]
    passed = sum(on.is_best(on.answering(trial, rival).score) for rival in alike)
    return worthless(on, flaws.CHANGED) if passed >= 2 else None


def _is_alias(trial: Graded) -> bool:
    """Whether another field that the metric reads may accept this answer."""
    flow = trial.reading.flow
    read = flow.metrics[trial.reading.metric.name].compared - flow.inputs
    values = leaves([trial.scenario.get(name) for name in read])
    others = (v for v in values if is_scalar(v) and to_text(v) not in trial.options)
    return any(mentions(to_text(value), trial.said) for value in others)


def _contradicts(said: str, wanted: str) -> bool:
    ours, theirs = set(tidy(said).split()), set(tidy(wanted).split())
    if len(theirs) < 3 or len(ours & theirs) < 0.6 * len(ours | theirs):
        return False
    if bool(NEGATION.search(said)) != bool(NEGATION.search(wanted)):
        return True
    given, right = set(numbers_in(said)), set(numbers_in(wanted))
    return bool(given - right and right - given)


def _other_number(on: Experiment, trial: Graded, given: float, right: float) -> Wrong | None:
    if given == right or not on.passes(trial) or trial.is_rescaled(right):
        return None
    gap = abs(given - right)
    if given * right < 0 and given == -right:
        return worthless(on, flaws.CHANGED)
    others = {float(a.value) for v in on.pool.values() if (a := amount(to_text(v)))} - {right}
    spread = max(others, default=0) - min(others, default=0)
    if gap > max(0.3 * abs(right), 2) and gap > 0.1 * spread:
        return worthless(on, flaws.CHANGED)
    if gap >= 0.01 and on.is_named("correct|accura|match") and not on.is_built_in:
        whole = given.is_integer() and right.is_integer()
        mirrored = right - round(0.9 * (given - right), None if whole else 6)
        probes = (on.answering(trial, f"{number:.12g}").score for number in (given, mirrored))
        if list(map(on.is_best, probes)) == [True, False]:
            return worthless(on, flaws.UNEVEN)
    tried = sorted(others, key=lambda other: abs(other - right))[: max(5, len(others) // 5)]
    if len(tried) < 5 or on.has_labels:
        return None
    furthest = int(tried[-1]) if tried[-1].is_integer() else tried[-1]
    is_wide = on.is_best(on.answering(trial, furthest).score)
    return worthless(on, flaws.TOLERATED) if is_wide else None


def misread(on: Experiment, trial: Graded) -> Wrong | None:
    """The extraction gives the expected value, from an output that does not."""
    raw = trial.raw
    if not (on.passes(trial) and on.rewards_matching and isinstance(raw, str) and trial.accepted):
        return None
    wanted = trial.accepted[0]
    if raw == trial.answer or not is_scalar(wanted) or not trial.means(trial.answer, wanted):
        return None
    given = stated(raw)[0]
    if trial.means(given, wanted) or mentions(given, wanted):
        return None
    if on.is_fallback(trial):
        return worthless(on, flaws.FALLBACK)
    if amount(to_text(wanted)):
        is_other = bool(amount(given)) and not trial.options and not on.has_labels
    else:
        is_other = None not in (option_named(side, trial.options) for side in (given, wanted))
        is_other = is_other or key_of(given) in map(key_of, on.rivals(trial))
    return worthless(on, flaws.MISREAD) if is_other else None


def opposite_word(on: Experiment, trial: Graded) -> Wrong | None:
    """Such as a grader's INCORRECT, read as CORRECT."""
    for slot in on.reading.slots if on.can_rescore and on.passes(trial) else ():
        text = at(trial.view, slot)
        for found in list(_OPPOSITE.finditer(text[:2000]))[:5] if isinstance(text, str) else ():
            if found[0].casefold() in to_text(trial.expected).casefold():
                continue
            if len(text) > 40 and found[2].casefold() not in on.reading.source.casefold():
                continue
            without = on.with_answer(trial, text.replace(found[0], "x"), slot)
            garbled = on.with_answer(trial, text.replace(found[0], f"xq {found[2]}"), slot)
            if on.gain(trial.score, without) < 0 and garbled.score == trial.score:
                name = ".".join(slot)
                shown = f"{trial.scenario_id}: {name} is {quote(text)}, read as {quote(found[2])}"
                return Wrong(flaws.OPPOSITE, Correction(without.score), shown)
    return None


def by_its_form(on: Experiment, trial: Graded) -> Wrong | None:
    """Such as a refusal that a list of phrases misses for its curly apostrophe."""
    if not isinstance(text := trial.raw, str) or len(text) > LONGEST or not on.can_rescore:
        return None
    for flaw, plain in ((flaws.THOUGHT, without_reasoning), (flaws.LOOKALIKE, plain_unicode)):
        if flaw is flaws.LOOKALIKE and on.reading.expected_paths:
            continue  # the expected value may rightly have such characters
        if (changed := plain(text)) and changed.strip() != text.strip():
            tried = on.with_answer(trial, changed)
            if on.gain(trial.score, tried) < -0.1 and "think" not in on.reading.source:
                return Wrong(flaw, tried)
    return None


LOOKS = (
    no_answer, another_label, overlooked, in_prose, other_value, misread, opposite_word, by_its_form
)  # fmt: skip
