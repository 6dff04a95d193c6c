"""Right answers that a metric fails for their form: each is dressed otherwise and scored again."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evalspec.audit import answers, forms
from evalspec.audit.effects import estimate, example, finding_of, is_common, only_agent, whose
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiments import Experiment, Graded, by_agent, experiments_of, mean
from evalspec.audit.fixes import fix_for
from evalspec.audit.forms import IDENTICAL, is_blank, is_scalar
from evalspec.audit.reading import Path, put
from evalspec.plugins import Correction, Finding, finding
from evalspec.values import listed, to_json, to_text

_GAIN = 0.1  # of the range, where a metric gives partial credit
_WORDS_AROUND = "the words around the answer"
_UNSPACED = "a few characters, in a script without spaces, which the metric takes for one word"
_ABOUT_FORM = re.compile(r"format|concise|brief|brevity|terse|instruct|valid|follow|style", re.I)
_MEASURES_SIZE = re.compile(r"\b(length|wordcount)\b")
_ASKED_FOR = {
    "date or time format": r"yyyy|\biso\b|hh:mm",
    "letter case": r"(lower|upper).?case|capital(s|i[sz]| letter)|case.sensitive",
    "punctuation": r"punctuat",
    "accents": r"diacritic|accent",
    "order": r"\b(order of|in order|ordered (by|list)|\w+ order\b|sort|rank|sequence|steps|route)",
    "rounding": r"\bround|decimal place",
}
_CUTS = ("text after the answer", "a code fence")
_REWRITES: dict[str, Callable[[str], str]] = {
    "reasoning tags": answers.without_reasoning,
    "Unicode forms": forms.plain_unicode,  # these two suit a metric of form as well
    "text after the answer": answers.first_turn,
    "a code fence": lambda text: (forms.FENCE.findall(text) or [text])[-1],
    "markup": forms.without_markup,
    "number format": lambda text: re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", text),
}


@dataclass(frozen=True)
class Miss:
    way: str
    correction: Correction


@dataclass
class _Redresser:
    on: Experiment

    def __call__(self, trial: Graded) -> Miss | None:
        if self.on.passes(trial) or is_blank(trial.raw) or trial.raw == trial.question:
            return None
        if self.on.rewards_matching:
            for wanted in trial.accepted[:20]:
                if (way := self._way(trial, wanted)) and (
                    miss := self._confirmed(trial, wanted, way)
                ):
                    return (way == _WORDS_AROUND and self._rewritten(trial)) or miss
        if not self.on.can_rescore:
            return None
        return self._rewritten(trial) or self._item_by_item(trial) or self._spaced(trial)

    def _way(self, trial: Graded, wanted: Any) -> str | None:
        """How the answer is dressed, if it is the right one."""
        raw, answer = trial.raw, trial.answer
        if way := trial.means(answer, wanted) or (raw is not answer and trial.means(raw, wanted)):
            return "the metric's extraction" if way == IDENTICAL and answer != wanted else way
        if self._has_only_defaults(answer, wanted):
            return "fields that the expected value leaves out"
        if _is_rescaled(trial, wanted):
            return "scale, as between a share and a percentage, or units and thousands"
        if not isinstance(raw, str):
            return None
        given, around = answers.stated(raw)
        if around and (way := trial.means(given, wanted)):
            return way if around == _WORDS_AROUND and way != IDENTICAL else around
        if not is_scalar(wanted) or _MEASURES_SIZE.search(self.on.reading.source):
            return None
        if not answers.mentions(given, wanted):
            return None
        alone = answers.gives_only(raw, wanted, self.on.rivals(trial), trial.question)
        return _WORDS_AROUND if alone else None

    def _confirmed(self, trial: Graded, wanted: Any, way: str) -> Miss | None:
        """The metric itself must agree that the answer, dressed as expected, is better."""
        on = self.on
        if on.reading.metric.imported:
            return Miss(way, Correction(on.best, wanted)) if way != IDENTICAL else None
        corrected = on.answering(trial, wanted)
        if on.gain(trial.score, corrected) >= _GAIN:
            return Miss(way, corrected)
        if (
            on.can_rescore
            and on.reading.only_compares
            and wanted is trial.expected
            and (corrected.score is None or on.merit(corrected.score) < 0.5)
        ):  # nothing can pass
            return Miss(way, Correction(on.best))
        return None

    def _better(self, trial: Graded, way: str, answer: Any, slot: Path = ()) -> Miss | None:
        tried = self.on.with_answer(trial, answer, slot)
        return Miss(way, tried) if self.on.gain(trial.score, tried) >= _GAIN else None

    def _rewritten(self, trial: Graded) -> Miss | None:
        """Changes that need no expected value, so they suit any metric that checks content."""
        if not isinstance(text := trial.raw, str) or len(text) > forms.LONGEST:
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
                if (way := forms.item_difference(item, right))
            }
            changed: Any = [ways.get(to_json(item), ("", item))[1] for item in given]
        elif isinstance(given, dict) and isinstance(wanted, dict):
            differing = (key for key in given if key in wanted and given[key] != wanted[key])
            found = ((key, forms.difference(given[key], wanted[key])) for key in differing)
            ways = {key: (way, wanted[key]) for key, way in found if way}
            changed = given | {key: right for key, (_, right) in ways.items()}
        else:
            return None
        return self._better(trial, next(iter(ways.values()))[0], changed) if ways else None

    def _spaced(self, trial: Graded) -> Miss | None:
        on, paths, texts = self.on, self.on.reading.expected_paths, (trial.raw, trial.expected)
        if on.merit(trial.score) > 0 or len(paths) != 1:
            return None
        if not all(isinstance(text, str) and answers.unspaced(text) for text in texts):
            return None
        view = put(trial.view, on.reading.slots[0], " ".join(trial.raw))
        score = on.score(put(view, paths[0], " ".join(trial.expected)))
        return Miss(_UNSPACED, Correction(score)) if score and on.merit(score) >= 0.5 else None

    def _has_only_defaults(self, given: Any, wanted: Any) -> bool:
        if is_scalar(wanted) or not (extras := _extras(forms.structure_in(given), wanted)):
            return False
        return all(self._defaults.get(path, value) == value for path, value in extras.items())

    @cached_property
    def _defaults(self) -> dict[Path, Any]:
        """For each field that some expected value has, what outputs give where it is left out."""
        known = {path for trial in self.on.scenarios for path in _keys(trial.expected)}
        given: dict[Path, Counter[str]] = defaultdict(Counter)
        for trial in self.on.sample:
            for path, value in (
                _extras(forms.structure_in(trial.answer), trial.expected) or {}
            ).items():
                given[path][value] += 1
        usual = {path: values.most_common(1)[0] for path, values in given.items() if path in known}
        return {
            p: v if n >= max(2, 0.7 * given[p].total()) else None for p, (v, n) in usual.items()
        }


def _is_rescaled(trial: Graded, wanted: Any) -> bool:
    if not (is_scalar(trial.said) and is_scalar(wanted)):
        return False
    amounts = [forms.amount(to_text(side)) for side in (trial.said, wanted)]
    sizes = sorted(abs(found.value) for found in amounts if found and found.value)
    if (
        len(sizes) < 2
        or amounts[0] is None
        or amounts[1] is None
        or amounts[0].value * amounts[1].value < 0
    ):
        return False
    if sizes[1] == 100 * sizes[0]:
        return sizes[0] < 1
    in_thousands = sizes[1] / sizes[0] in (10**3, 10**6, 10**9)
    return in_thousands and bool(
        re.search("thousand|illion", f"{trial.question} {trial.raw}", re.I)
    )


def _keys(value: Any, path: Path = ()) -> Iterator[Path]:
    for item in value if isinstance(value, list) else ():
        yield from _keys(item, path)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from _keys(item, (*path, key))


def _extras(given: Any, wanted: Any, path: Path = ()) -> dict[Path, str] | None:
    """The fields that `given` has besides; None unless it holds the whole of `wanted`."""
    found: dict[Path, str] = {}
    if isinstance(given, dict) and isinstance(wanted, dict) and wanted.keys() <= given.keys():
        found = {(*path, key): to_json(item) for key, item in given.items() if key not in wanted}
        parts = [_extras(given[key], item, (*path, key)) for key, item in wanted.items()]
    elif isinstance(given, list) and isinstance(wanted, list) and len(given) == len(wanted):
        parts = [_extras(ours, theirs, path) for ours, theirs in zip(given, wanted, strict=True)]
    else:
        return {} if forms.difference(given, wanted) else None
    if None in parts or (found and not wanted):
        return None
    return found | {key: value for part in parts for key, value in (part or {}).items()}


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
        misses, among = on.search(_Redresser(on))
        if misses:
            yield _misses(on, misses, among)
        if not is_common(misses, among):
            yield from _unread(on, set(misses))


def _misses(on: Experiment, misses: dict[Graded, Miss], among: list[Graded]) -> Finding:
    tally = Counter(miss.way for miss in misses.values())
    ways = [way for way, n in tally.most_common(3) if n >= 0.1 * len(misses)] or list(tally)[:1]
    corrections = {trial.id: miss.correction for trial, miss in misses.items()}
    firsts = {miss.way: trial for trial, miss in reversed(misses.items())}
    shown = dict.fromkeys([*(firsts[way] for way in ways), *list(misses)[:3]])
    hopeless = [t for t, m in misses.items() if m.correction.output is None and m.way != _UNSPACED]
    cause = f"they differ from the expected value only in {listed(ways)}"
    advice = fix_for(on, ways[0], list(misses))
    if on.reading.slots[0][0] == "output" and len(hopeless) > len(misses) / 2:
        cause = "even the expected value itself, given as the output, is marked down"
        advice = "Check that the metric treats both sides alike: their types, case and extraction."
    intended = _intended(on, ways[0], misses)
    return finding_of(
        on.evidence,
        on.name,
        f"{on.name} marks down right answers in {whose(misses, among)}: {cause}.",
        corrections,
        "Counting them as right",
        map(example, shown),
        f"{advice} {intended or 'If that form is part of the task, `allow` this.'}",
        weighty=not intended and _matters(on, misses, among, corrections),
        agent=only_agent(misses),
    )


def _matters(
    on: Experiment, misses: dict[Graded, Miss], among: list[Graded], fixed: dict[str, Correction]
) -> bool:
    if not is_common(misses, among):
        return False
    if on.is_binary or any(miss.way != _WORDS_AROUND for miss in misses.values()):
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
    primary = experiments_of(on.evidence)[0]
    passed = {trial.id for trial in primary.sample if primary.passes(trial)}
    if primary is not on and mean(t.id in passed for t in on.sample if t in misses) >= 0.8:
        return f"{primary.name} passes them, so this one may be meant to be strict."
    return None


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
        if is_blank(trial.answer) or trial.answer == "[invalid]" or trial.is_fallback:
            return True
        if not labels or forms.amount(to_text(trial.accepted[0])):
            return False
        named = answers.asserted(to_text(trial.answer)[: forms.LONGEST], on.pool.values())
        return not named and answers.option_named(trial.answer, trial.options) is None

    for agent, own in by_agent(on.sample).items():
        found = [trial for trial in own if unread(trial)]
        if len(found) >= max(3, 0.2 * len(own)):
            empty = is_blank(found[0].answer) or found[0].is_fallback or not labels
            what = "no answer" if empty else f"none of the labels {listed(on.pool.values(), 6)}"
            yield finding_of(
                on.evidence,
                on.name,
                f"{on.name} finds {what} in {whose(found, own)}, and scores them as wrong.",
                dict.fromkeys((trial.id for trial in found), Correction(None)),
                "",
                map(example, found),
                "If they do answer, make the prompt and the extraction agree on the form.",
                weighty=len(found) >= 0.7 * len(own),
                agent=agent,
            )
