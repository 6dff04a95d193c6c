"""The ways in which a real output can be wrong and still get credit, a function for each."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from evalspec.analysis.samples import leaves
from evalspec.audit import answers
from evalspec.audit.effects import quote
from evalspec.audit.experiments import Experiment, Graded, mean
from evalspec.audit.forms import LONGEST, amount, difference, is_blank, is_scalar, key_of, tidy
from evalspec.audit.quantities import numbers_in
from evalspec.audit.reading import Path, at
from evalspec.plugins import Correction
from evalspec.spec.filters import members
from evalspec.values import to_text

_HIGH = 0.7  # of the range: partial credit that reads as a pass
_OPPOSITE = re.compile(r"\b(in|un|non[-_]?|dis|ir|im|il|not[ _-])([a-z]{4,})\b", re.I)
_ANY_ONE = re.compile(r"precision|hit|any|mrr|ndcg|rank|success|ground|valid|subset|support|_at_|@")
_ORDERED = re.compile(r"\b(sort(ed)?|rank(ed|ing)?|in (\w+ )?order|order by)\b", re.I)


@dataclass(frozen=True)
class Flaw:
    seen: str
    advice: str
    partial: bool = False  # whether a second metric is the usual way to catch it


@dataclass(frozen=True)
class Wrong:
    flaw: Flaw
    correction: Correction
    shown: str = ""


_EXTRACT = "Extract the one answer that the output gives, and compare it with `use: exact_match`."
DENIED = Flaw("they name the expected value only to deny it", _EXTRACT)
HEDGED = Flaw("they list the expected value among other answers", _EXTRACT)
OTHER = Flaw("they mention the expected value but settle on another answer", _EXTRACT)
INSIDE = Flaw(
    "the expected value is only part of a longer word or number in them",
    "Match whole words, or use `use: numeric_match` or `use: choice_match`.",
)
FRAGMENT = Flaw(
    "they are only a fragment of the expected value",
    "Check that the answer and the expected value are not swapped in the test.",
)
CHANGED = Flaw(
    "they give another value than the expected one",
    "See what the metric's tidying or tolerance throws away, and add one as an example "
    "that must fail.",
)
CONTRARY = Flaw(
    "they share most words with the expected text, but negate it or change a number",
    "Overlap cannot see that. Check the deciding fact itself, or use a judge.",
)
TOLERATED = Flaw(
    "their number is wrong, and the tolerance is so wide that it accepts many other scenarios' "
    "answers too",
    "Set `tolerance` by the kind of answer: 0 for years, counts and ids.",
)
MISREAD = Flaw(
    "they give another answer, but the extraction picks out the expected one",
    "Extract the final answer, and the whole of it.",
)
FALLBACK = Flaw(
    "the extraction finds no answer in them, and its default happens to be the expected one",
    "Fix: `default('')`, so that no answer is a wrong answer.",
)
OPPOSITE = Flaw(
    "the metric finds a word inside its own opposite", "Compare the whole word with `==`, not `in`."
)
REPEATED = Flaw(
    "they repeat an item, and each repeat is counted", "Pass the output through `| unique` first."
)
DROPPED = Flaw(
    "they leave out part of what is expected and still get the best score",
    "Count what is missing too, as `use: set_f1` does, or compare the lengths.",
    partial=True,
)
PADDED = Flaw(
    "they list far more than is expected, and wrong items cost nothing",
    "Cut the list to a fixed length, or count wrong items too, as `use: set_f1` does.",
    partial=True,
)
REORDERED = Flaw(
    "the order is asked for and theirs is wrong, but the metric ignores order",
    "Compare the lists as they stand, with `use: exact_match` or `use: ndcg`.",
    partial=True,
)
FIELD = Flaw(
    "a field differs from the expected one, and the metric never looks at its value",
    "Compare the values too, as `use: exact_match` does.",
    partial=True,
)


def _worthless(on: Experiment, flaw: Flaw, shown: str = "") -> Wrong:
    return Wrong(flaw, Correction(on.worst), shown)


def _is_loose(on: Experiment, trial: Graded) -> bool:
    """Whether it scored high on one short answer that is not simply the expected one."""
    if not (on.rewards_matching and on.merit(trial.score) >= _HIGH and is_scalar(trial.answer)):
        return False
    if not trial.accepted or not all(map(is_scalar, trial.accepted)):
        return False
    if on.reading.metric.judge and not on.is_binary:  # it may give credit for other things
        return False
    return not any(trial.means(trial.said, wanted) for wanted in trial.accepted)


def in_prose(on: Experiment, trial: Graded) -> Wrong | None:
    if not _is_loose(on, trial) or not isinstance(trial.answer, str):
        return None
    text = trial.answer[-LONGEST:]
    named = [wanted for wanted in trial.accepted if answers.mentions(text, wanted)]
    if not named:
        return _inside(on, trial, text)
    spots = [spot for wanted in named for spot in answers.mentions(text, wanted)]
    if all(answers.is_denied(*spot) for spot in spots):
        return _worthless(on, DENIED)
    given, around = answers.stated(text)
    if around and not any(answers.mentions(given, wanted) for wanted in named):
        rival = amount(given) or answers.asserted(given, on.rivals(trial))
        return _worthless(on, OTHER) if rival or around == "reasoning tags" else None
    if len(named) == 1 and all(answers.is_hedged(*spot) for spot in spots):
        return None if amount(given) else _worthless(on, HEDGED)
    if len(given.split()) == len(to_text(named[0]).split()):
        return None
    rivals = [
        r
        for r in answers.asserted(given, on.rivals(trial))
        if not answers.mentions(to_text(named[0]), r)
    ]
    if amount(to_text(named[0])):  # working has many numbers, so only a bare list counts
        return (
            _worthless(on, HEDGED) if re.fullmatch(r"[^\d=]*(\d+, ){2,}\D*\d+\W*", given) else None
        )
    listing = any(
        len(answers.asserted(part, [*named, *rivals])) > 2 for part in answers.sentences(given)[-1:]
    )
    brief = len(answers.sentences(given)) == 1 and (trial.options or on.has_labels)
    letters = [r for r in rivals if (len(to_text(r)) == 1) == (len(to_text(named[0])) == 1)]
    return _worthless(on, HEDGED) if letters and (listing or brief) else None


def _inside(on: Experiment, trial: Graded, text: str) -> Wrong | None:
    """The expected value is not there as a word of its own."""
    for wanted in map(to_text, trial.accepted):
        pattern = rf"[\w.-]{{0,30}}{re.escape(wanted)}[\w.]{{0,30}}"
        if wanted.casefold() not in text.casefold() or not (
            found := re.search(pattern, text, re.I)
        ):
            continue
        word = found[0].strip(".")
        if number := amount(wanted):
            return None if float(number.value) in numbers_in(word) else _worthless(on, INSIDE)
        is_other = key_of(word) in on.pool or _OPPOSITE.fullmatch(word) or word[-1:].isdigit()
        return _worthless(on, INSIDE) if is_other or len(wanted) <= 3 else None
    return None


def other_value(on: Experiment, trial: Graded) -> Wrong | None:
    if not _is_loose(on, trial) or trial.said is None or is_blank(trial.answer):
        return None
    said, wanted = to_text(trial.said), to_text(trial.accepted[0])
    if (given := amount(said)) and (right := amount(wanted)):
        return _other_number(on, trial, float(given.value), float(right.value))
    if on.is_right(trial):
        return None
    if _contradicts(said, wanted):
        return _worthless(on, CONTRARY)
    if not on.passes(trial) or _is_alias(trial):
        return None
    if on.is_binary and tidy(said) in tidy(wanted) and not answers.mentions(wanted, said):
        return _worthless(on, FRAGMENT)
    if answers.mentions(wanted, said):
        return None
    rivals = on.rivals(trial)
    is_rival = key_of(said) in map(key_of, rivals)
    if not is_rival and (trial.options or on.has_labels) and len(said.split()) > 1:
        is_rival = len(answers.asserted(said[:300], rivals)) == 1
    return _worthless(on, CHANGED) if is_rival else None


def _is_alias(trial: Graded) -> bool:
    """Whether another field that the metric reads may accept this answer."""
    read = (
        trial.reading.flow.metrics[trial.reading.metric.name].compared - trial.reading.flow.inputs
    )
    values = leaves([trial.scenario.get(name) for name in read])
    return any(is_scalar(v) and answers.mentions(to_text(v), trial.said) for v in values)


def _contradicts(said: str, wanted: str) -> bool:
    ours, theirs = set(tidy(said).split()), set(tidy(wanted).split())
    if len(theirs) < 3 or len(ours & theirs) < 0.6 * len(ours | theirs):
        return False
    if bool(answers.NEGATION.search(said)) != bool(answers.NEGATION.search(wanted)):
        return True
    given, right = set(numbers_in(said)), set(numbers_in(wanted))
    return bool(given - right and right - given)


def _other_number(on: Experiment, trial: Graded, given: float, right: float) -> Wrong | None:
    if not on.passes(trial):
        return None
    gap = abs(given - right)
    if given * right < 0 and given == -right:
        return _worthless(on, CHANGED)
    others = {float(a.value) for v in on.pool.values() if (a := amount(to_text(v)))} - {right}
    if gap > max(0.3 * abs(right), 2) and gap > 0.1 * (
        max(others, default=0) - min(others, default=0)
    ):
        return _worthless(on, CHANGED)
    tried = sorted(others, key=lambda other: abs(other - right))[: max(5, len(others) // 5)]
    if len(tried) < 5 or on.has_labels:
        return None
    furthest = int(tried[-1]) if tried[-1].is_integer() else tried[-1]
    score = on.answering(trial, furthest).score
    return _worthless(on, TOLERATED) if score is not None and on.merit(score) >= 1 else None


def misread(on: Experiment, trial: Graded) -> Wrong | None:
    """The extraction gives the expected value, from an output that does not."""
    raw = trial.raw
    if not (on.passes(trial) and on.rewards_matching and isinstance(raw, str) and trial.accepted):
        return None
    if (
        raw == trial.answer
        or not is_scalar(wanted := trial.accepted[0])
        or not trial.means(trial.answer, wanted)
    ):
        return None
    given = answers.stated(raw)[0]
    if trial.means(given, wanted) or answers.mentions(given, wanted):
        return None
    if trial.is_fallback:
        return _worthless(on, FALLBACK)
    if amount(to_text(wanted)):
        return (
            _worthless(on, MISREAD)
            if amount(given) and not trial.options and not on.has_labels
            else None
        )
    is_other = (
        answers.option_named(given, trial.options) is not None
        and answers.option_named(wanted, trial.options) is not None
    )
    return (
        _worthless(on, MISREAD)
        if is_other or key_of(given) in map(key_of, on.rivals(trial))
        else None
    )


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
                shown = (
                    f"{trial.scenario_id}: {'.'.join(slot)} is {quote(text)}, read as "
                    f"{quote(found[2])}"
                )
                return Wrong(OPPOSITE, Correction(without.score), shown)
    return None


def repeats(on: Experiment, trial: Graded) -> Wrong | None:
    given = trial.raw
    if isinstance(given, list):
        once: Any = list(members(given).values())
        expected = trial.expected if isinstance(trial.expected, list) else []
        if len(once) == len(given) or len(members(expected)) < len(expected):
            return None
    elif isinstance(given, str) and not on.is_binary and len(given) <= LONGEST:
        parts = (
            given.split()
            if len(set(given.split())) * 2 <= len(given.split()) < 60
            else answers.sentences(given)
        )
        if len(set(parts)) == len(parts):
            return None
        once = " ".join(dict.fromkeys(parts))
    else:
        return None
    if not on.reading.expected_paths or on.reading.metric.use in ("rouge", "chrf", "token_f1"):
        return None
    tried = on.with_answer(trial, once)
    return Wrong(REPEATED, tried) if on.gain(trial.score, tried) < -0.02 else None


def in_a_list(on: Experiment, trial: Graded) -> Wrong | None:
    given, wanted = trial.answer, trial.expected
    if not (on.passes(trial) and isinstance(given, list) and isinstance(wanted, list) and given):
        return None
    ours, theirs = [*map(key_of, given[:500])], [*map(key_of, wanted[:500])]
    meant = _ANY_ONE.search(f"{on.name} {on.reading.metric.use}")
    if set(ours) < set(theirs) and not meant:
        is_hit_rate = on.gain(trial.score, on.with_answer(trial, [*given, "?"])) >= 0
        due = on.worst if on.is_binary else on.best * len(ours) / len(theirs)
        return None if is_hit_rate else Wrong(DROPPED, Correction(due))
    if ours != theirs and sorted(ours) == sorted(theirs) and not meant:
        asked = _ORDERED.search(f"{on.instructions} {trial.question[:500]}")
        return _worthless(on, REORDERED) if asked else None
    if not wanted or len(ours) < max(3 * len(theirs), 6) or not _lists_most(on, ours):
        return None
    if on.with_answer(trial, given[::-1]).score != trial.score:
        return None  # it minds the rank
    cut = on.with_answer(trial, given[: max(len(wanted), _usual_length(on))])
    return Wrong(PADDED, cut) if on.gain(trial.score, cut) < 0 else None


def _usual_length(on: Experiment) -> int:
    """Of the lists of the agent that gives the shortest."""
    sizes: dict[str, list[int]] = {}
    for trial in on.sample:
        if isinstance(trial.answer, list):
            sizes.setdefault(trial.agent, []).append(len(trial.answer))
    return round(min(map(mean, sizes.values()))) if len(sizes) > 1 else 0


def _lists_most(on: Experiment, given: list[str]) -> bool:
    """Whether it names most of all that is ever expected, or far more than another agent does."""
    return (
        len(on.items.keys() & set(given)) >= 0.6 * len(on.items)
        or len(given) >= 3 * _usual_length(on) > 0
    )


def field_value(on: Experiment, trial: Graded) -> Wrong | None:
    given, wanted = _records(on, trial)
    if not on.passes(trial) or is_scalar(wanted) or given == wanted:
        return None
    for path, ours, theirs in _differing(given, wanted):
        # A field that hardly ever agrees, such as an id or a comment, is ignored on purpose.
        if _agreement(on, path) >= 0.3 and len(to_text(theirs).split()) <= 4:
            name = ".".join(map(str, path))
            shown = f"{trial.scenario_id}: {name} is {quote(ours)}, expected {quote(theirs)}"
            return _worthless(on, FIELD, shown)
    return None


def _records(on: Experiment, trial: Graded) -> tuple[Any, Any]:
    """What is compared or, where that is one field of two like records, the records."""
    slot, paths = on.reading.slots[0], on.reading.expected_paths
    if len(slot) > 1 and paths and len(paths[0]) > 2 and slot[-1] == paths[0][-1]:
        others = (flow for name, flow in on.evidence.flow.metrics.items() if name != on.name)
        if not any(paths[0][1] in flow.read for flow in others):
            return at(trial.view, slot[:-1]), at(trial.view, paths[0][:-1])
    return trial.answer, trial.expected


def _differing(given: Any, wanted: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key in (key for key in wanted if key in given):
            yield from _differing(given[key], wanted[key], (*path, key))
    elif isinstance(given, list) and isinstance(wanted, list):
        if len(given) == len(wanted) and not difference(given, wanted):
            for ours, theirs in zip(given, wanted, strict=True):
                yield from (
                    _differing(ours, theirs, path)
                    if isinstance(theirs, dict) and _is_like(ours, theirs)
                    else ()
                )
    elif path and is_scalar(given) and is_scalar(wanted) and not _is_near(given, wanted):
        yield path, given, wanted


def _is_like(given: Any, wanted: dict[str, Any]) -> bool:
    """Whether two records in lists that may be in any order are about the same thing."""
    first = next(iter(wanted), None)
    return isinstance(given, dict) and given.get(first) == wanted.get(first or "")


def _is_near(given: Any, wanted: Any) -> bool:
    ours, theirs = to_text(given), to_text(wanted)
    if (
        difference(given, wanted)
        or answers.mentions(ours, theirs)
        or answers.mentions(theirs, ours)
    ):
        return True
    one, other = amount(ours), amount(theirs)
    return bool(
        one and other and other.decimals and abs(one.value - other.value) * 20 <= abs(other.value)
    )


def _agreement(on: Experiment, path: Path) -> float:
    passing = [trial for trial in on.sample if on.passes(trial)][:30]
    return mean(all(p != path for p, _, _ in _differing(*_records(on, t))) for t in passing)


FLAWS: tuple[Callable[[Experiment, Graded], Wrong | None], ...] = (
    in_prose, other_value, misread, opposite_word, repeats, in_a_list, field_value,
)  # fmt: skip
