"""Writes a failing output in another form, and scores it again."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec import Struct

from evalspec.audit.answers.forms import (
    FENCE,
    IDENTICAL,
    LONGEST,
    amount,
    difference,
    is_blank,
    is_scalar,
    item_difference,
    plain_unicode,
    structure_in,
    without_markup,
)
from evalspec.audit.answers.prose import (
    first_turn,
    gives_only,
    mentions,
    stated,
    unspaced,
    without_reasoning,
)
from evalspec.audit.chance import mean
from evalspec.audit.experiment import Experiment, fields_in
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.reading import Path, put
from evalspec.plugins import Correction
from evalspec.values import to_json, to_text

_GAIN = 0.1  # of the range, where a metric gives partial credit
WORDS_AROUND = "the words around the answer"
ELSEWHERE = "which part of them the extraction picks"
UNSPACED = "a few characters, in a script without spaces, which the metric takes for one word"
_BLOCKS = ("the code blocks after the first", "the code blocks before the last")
_CUTS = ("text after the answer", "a code fence", *_BLOCKS)
_REWRITES: dict[str, Callable[[str], str]] = {
    "reasoning tags": without_reasoning,
    "Unicode forms": plain_unicode,  # these two suit a metric of form as well
    "text after the answer": first_turn,
    "a code fence": lambda text: (FENCE.findall(text) or [text])[-1],
    _BLOCKS[0]: lambda text: _block(text, 0),
    _BLOCKS[1]: lambda text: _block(text, -1),
    "markup": without_markup,
    "number format": lambda text: re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", text),
}


def _block(text: str, place: int) -> str:
    blocks = [found[0] for found in FENCE.finditer(text)]
    return blocks[place] if len(blocks) > 1 else text


class Miss(Struct, frozen=True):
    way: str
    correction: Correction


class Redresser:
    def __init__(self, on: Experiment) -> None:
        self.on = on

    def __call__(self, trial: Graded) -> Miss | None:
        if trial.raw == trial.expected == [] and self.on.merit(trial.score) <= 0:
            is_due = self.on.reading.only_compares and self.on.rewards_matching
            return Miss("being empty", Correction(self.on.best)) if is_due else None
        if self.on.passes(trial) or is_blank(trial.raw) or trial.raw == trial.question:
            return None
        if self.on.rewards_matching:
            for wanted in trial.accepted[:20]:
                way = self._way(trial, wanted)
                if way and (miss := self._confirmed(trial, wanted, way)):
                    vague = way in (WORDS_AROUND, ELSEWHERE) or miss.correction.output is None
                    return (vague and self._rewritten(trial)) or miss
        if not self.on.can_rescore:
            return None
        return self._rewritten(trial) or self._item_by_item(trial) or self._spaced(trial)

    def _way(self, trial: Graded, wanted: Any) -> str | None:
        """How the answer is dressed, if it is the right one."""
        raw, answer = trial.raw, trial.answer
        if way := trial.means(answer, wanted) or (raw is not answer and trial.means(raw, wanted)):
            return ELSEWHERE if way == IDENTICAL and answer != wanted else way
        if self._has_only_defaults(trial, wanted):
            return "fields that the expected value leaves out"
        if _cells(answer) and _cells(answer) == _cells(wanted) and self._is_a_query:
            return "the names of columns"
        if trial.is_rescaled(wanted):
            return "scale, as between a share and a percentage, or units and thousands"
        if not isinstance(raw, str):
            wrapped = isinstance(raw, dict) and trial.means(stated(to_json(raw))[0], wanted)
            return "being wrapped" if wrapped and raw == answer else None
        given, around = stated(raw)
        if around and (way := trial.means(given, wanted)):
            if around == WORDS_AROUND and answer != raw and not is_blank(answer):
                return ELSEWHERE
            return way if around == WORDS_AROUND and way != IDENTICAL else around
        if not is_scalar(wanted) or self.on.reading.measures_size:
            return None
        if trial.options and trial.means(trial.stated_in(raw), wanted):
            return WORDS_AROUND
        if not mentions(given, wanted) or amount(given):
            return None
        if amount(to_text(wanted)) and trial.means(self.on.concluded(raw), wanted):
            return WORDS_AROUND
        alone = gives_only(raw, wanted, self.on.rivals(trial), trial.question)
        return WORDS_AROUND if alone else None

    def _confirmed(self, trial: Graded, wanted: Any, way: str) -> Miss | None:
        """The metric itself must agree that the answer, dressed as expected, is better."""
        on = self.on
        if on.reading.metric.imported:
            return Miss(way, Correction(on.best, wanted)) if way != IDENTICAL else None
        corrected = on.answering(trial, wanted)
        if on.gain(trial.score, corrected) >= _GAIN:
            return Miss(way, corrected)
        is_all_it_takes = on.can_rescore and on.reading.only_compares and wanted is trial.expected
        if is_all_it_takes and (corrected.score is None or on.merit(corrected.score) < 0.5):
            return Miss(way, Correction(on.best))  # nothing can pass
        return None

    def _better(self, trial: Graded, way: str, answer: Any, slot: Path = ()) -> Miss | None:
        tried = self.on.with_answer(trial, answer, slot)
        return Miss(way, tried) if self.on.gain(trial.score, tried) >= _GAIN else None

    def _rewritten(self, trial: Graded) -> Miss | None:
        """Changes that need no expected value, so they suit any metric that checks content."""
        if not isinstance(text := trial.raw, str) or len(text) > LONGEST:
            return None
        checks_content = bool(self.on.reading.expected_paths)
        for way, rewrite in list(_REWRITES.items())[: None if checks_content else 2]:
            changed = rewrite(text)
            miss = self._better(trial, way, changed) if changed not in ("", text.strip()) else None
            # A shorter text may pass for what it has lost, such as a forbidden word.
            if miss and not (way in _CUTS and self._better(trial, way, "")):
                return miss
        return None

    def _item_by_item(self, trial: Graded) -> Miss | None:
        """For partial credit: only the items or fields that are right are dressed as expected."""
        given, wanted = trial.raw, trial.expected
        if isinstance(given, list) and isinstance(wanted, list):
            odd = [item for item in given[:50] if item not in wanted]
            missing = [item for item in wanted[:50] if item not in given]
            ways = {
                to_json(item): (way, right)
                for item in odd
                for right in missing
                if (way := item_difference(item, right))
            }
            changed: Any = [ways.get(to_json(item), ("", item))[1] for item in given]
        elif isinstance(given, dict) and isinstance(wanted, dict):
            differing = (key for key in given if key in wanted and given[key] != wanted[key])
            found = ((key, difference(given[key], wanted[key])) for key in differing)
            ways = {key: (way, wanted[key]) for key, way in found if way}
            changed = given | {key: right for key, (_, right) in ways.items()}
        else:
            return None
        return self._better(trial, next(iter(ways.values()))[0], changed) if ways else None

    def _spaced(self, trial: Graded) -> Miss | None:
        on, paths, texts = self.on, self.on.reading.expected_paths, (trial.raw, trial.expected)
        if on.merit(trial.score) > 0 or len(paths) != 1:
            return None
        if not all(isinstance(text, str) and unspaced(text) for text in texts):
            return None
        view = put(trial.view, on.reading.slots[0], " ".join(trial.raw))
        score = on.score(put(view, paths[0], " ".join(trial.expected)))
        return Miss(UNSPACED, Correction(score)) if score and on.merit(score) >= 0.5 else None

    @cached_property
    def _is_a_query(self) -> bool:
        """Elsewhere, as with a call's arguments, a name is part of the answer."""
        names = " ".join([self.on.name, *self.on.reading.fields, *self.on.reading.slots[0]])
        return bool(re.search("(?i)sql|quer|execut|rows|table|denotation", names))

    def _has_only_defaults(self, trial: Graded, wanted: Any) -> bool:
        if is_scalar(wanted) or not (extras := _extras(structure_in(trial.answer), wanted)):
            return False
        return all(self._is_default(trial.agent, *extra) for extra in extras.items())

    def _is_default(self, agent: str, path: Path, value: str) -> bool:
        """One that is sometimes expected has its usual value; any other is always given."""
        if path not in self.on.expected_fields:
            own = by_agent(self.on.sample).get(agent, [])
            return mean(path in fields_in(t.answer) for t in own) >= 0.8
        values = self._extra_values[path]
        return values[value] >= max(2, 0.7 * values.total())

    @cached_property
    def _extra_values(self) -> dict[Path, Counter[str]]:
        given: dict[Path, Counter[str]] = defaultdict(Counter)
        for trial in self.on.sample:
            for path, value in (_extras(structure_in(trial.answer), trial.expected) or {}).items():
                given[path][value] += 1
        return given


def _cells(rows: Any) -> list[list[Any]] | None:
    is_a_table = isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
    return [[*row.values()] for row in rows] if is_a_table else None


def _extras(given: Any, wanted: Any, path: Path = ()) -> dict[Path, str] | None:
    """The fields that `given` has besides; None unless it holds the whole of `wanted`."""
    found: dict[Path, str] = {}
    if isinstance(given, dict) and isinstance(wanted, dict) and wanted.keys() <= given.keys():
        found = {(*path, key): to_json(item) for key, item in given.items() if key not in wanted}
        parts = [_extras(given[key], item, (*path, key)) for key, item in wanted.items()]
    elif isinstance(given, list) and isinstance(wanted, list) and len(given) == len(wanted):
        parts = [_extras(ours, theirs, path) for ours, theirs in zip(given, wanted, strict=True)]
    else:
        return {} if difference(given, wanted) else None
    if None in parts or (found and not wanted):
        return None
    return found | {key: value for part in parts for key, value in (part or {}).items()}
