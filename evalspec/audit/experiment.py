"""A seeded sample of real trials with their scores, and the means to score them again, changed."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from evalspec.audit.answers.forms import amount, is_scalar, key_of, structure_in
from evalspec.audit.answers.options import LETTERS, option_named
from evalspec.audit.answers.prose import mentions, sentences
from evalspec.audit.answers.quantities import NUMBER, numbers_in
from evalspec.audit.chance import mean
from evalspec.audit.evidence import After, shared
from evalspec.audit.graded import Graded
from evalspec.audit.reading import Path, Reading, put, readings_of
from evalspec.audit.spending import is_quality
from evalspec.plugins import Correction
from evalspec.spec.templates import Scope
from evalspec.values import Row, to_json, to_text

SAMPLE = 160
"""Trials that every check looks at, though never fewer than 30 scenarios."""
FOLLOWED_UP = 10_000
"""Trials that a check looks at once it has found something."""
MAX_LABELS = 12

_MAX_CHARACTERS = 30_000_000
_SECONDS = 10.0  # of experiments on one metric
_SLOW = 0.05  # seconds for one score
_MAX_RIVALS = 200
_CHOSEN = """
    t.status = 'ok' and t.repeat <= {repeats} and t.scenario_id in (
      select scenario_id from (
        select scenario_id, sum(count(*)) over earlier as trials, count(*) over earlier as place,
          sum(sum(coalesce(strlen(output::varchar), 0))) over earlier as size
        from trials where status = 'ok' and repeat <= {repeats} group by scenario_id
        window earlier as (order by md5(scenario_id))
      ) where (trials <= {most} or place <= 30) and size <= {size}
    )
"""
_SCORES = """
    select trial_id, metric, value, detail from scores
    where value is not null and trial_id in (select unnest($ids::json::varchar[]))
"""
Hit = TypeVar("Hit")


class Experiment:
    """One quality metric, and the run's trials under it."""

    def __init__(self, evidence: After, reading: Reading) -> None:
        self.evidence, self.reading, self.name = evidence, reading, reading.metric.name
        self.scorer, self.rule = evidence.scorers[self.name], evidence.scoring.rules[self.name]
        self.primary = self.name == evidence.scoring.compare.primary
        self.spent, self.probes = 0.0, 0
        self.too_slow = bool(self.scorer.function and self.scorer.function.slow)
        self._graded: dict[str, Graded] = {}
        self.sample = self._load(SAMPLE)
        scores = [trial.score for trial in self.sample] or [0.0]
        low, high = self.rule.range or (min(0, *scores), max(1, *scores))
        self.worst, self.best = (low, high) if self.rule.better == "higher" else (high, low)
        self.is_binary = set(scores) <= {low, high}

    def _load(self, most: int) -> list[Graded]:
        found = []
        for row, view, scores in _trials(self.evidence, most):
            if score := scores.get(self.name):
                ids = row["trial_id"], row["agent"], row["scenario_id"]
                trial = Graded(*ids, view, *score, self.reading)
                found.append(self._graded.setdefault(trial.id, trial))
        return found

    @cached_property
    def whole(self) -> list[Graded]:
        """Every scored trial, or as many as are followed up."""
        return self._load(FOLLOWED_UP)

    def search(
        self, test: Callable[[Graded], Hit | None]
    ) -> tuple[dict[Graded, Hit], list[Graded]]:
        """The trials that show something, and those seen: all, if the sample shows it twice."""
        hits = {trial: hit for trial in self.sample if (hit := test(trial))}
        if len(hits) < 2:
            return hits, self.sample
        seen = set(self.sample)
        hits |= {trial: hit for trial in self.whole if trial not in seen and (hit := test(trial))}
        return {trial: hits[trial] for trial in self.whole if trial in hits}, self.whole

    def merit(self, score: float) -> float:
        """From 0 for the worst score to 1 for the best."""
        return (score - self.worst) / (self.best - self.worst)

    def passes(self, trial: Graded) -> bool:
        return self.is_best(trial.score)

    @property
    def can_rescore(self) -> bool:
        return self.reading.metric.template is not None and not self.too_slow

    @property
    def is_built_in(self) -> bool:
        used = self.scorer.function
        return bool(used and used.function.__module__.startswith("evalspec.metrics."))

    def is_named(self, pattern: str) -> bool:
        return bool(re.search(pattern, f"{self.name} {self.reading.metric.use or ''}", re.I))

    def is_best(self, score: float | None) -> bool:
        return score is not None and self.merit(score) >= 1 - 1e-9

    def would_pass(self, trial: Graded, answer: Any) -> bool:
        return self.is_best(self.with_answer(trial, answer).score)

    def score(self, view: Scope) -> float | None:
        """Of a changed trial. None where the metric gives none, or has had its share of time."""
        if not self.can_rescore:
            return None
        start = time.perf_counter()
        value = self.scorer.probe(view).value
        self.spent, self.probes = self.spent + time.perf_counter() - start, self.probes + 1
        self.too_slow = self.spent > min(_SECONDS, 1 + self.probes * _SLOW / 10)
        return value

    def with_answer(self, trial: Graded, answer: Any, slot: Path = ()) -> Correction:
        """What the trial scores with this in place of what the metric reads."""
        view = put(trial.view, slot or self.reading.slots[0], answer)
        changed = view["output"] if view["output"] != trial.view["output"] else None
        return Correction(self.score(view), changed)

    def in_place_of(self, trial: Graded, other: Graded) -> float | None:
        """What one trial's output scores in the other's scenario."""
        view = {**trial.view, "scenario": other.scenario, "sources": other.view["sources"]}
        return self.score(view)

    def against(self, trial: Graded, wanted: Any, answer: Any) -> float | None:
        """The score of this answer where this is expected."""
        if not self.reading.expects_a_field or not self.reading.expected_paths:
            return None
        return self.given(trial, wanted, answer)

    def given(self, trial: Graded, field: Any, answer: Any) -> float | None:
        """The score of this answer, with this in the field that holds the expected value."""
        view = put(trial.view, self.reading.expected_paths[0], field)
        return self.score(put(view, self.reading.slots[0], answer))

    def read_as(self, trial: Graded) -> Any:
        """What the metric takes for the answer. A function shows it by what it would accept."""
        if trial.answer != trial.raw:
            return trial.answer
        tried = list(self.pool.values()) if self.has_labels else []
        if amount(to_text(trial.expected)):
            numbers = [int(n) if n.is_integer() else n for n in numbers_in(to_text(trial.raw))]
            tried = [to_text(n) if isinstance(trial.expected, str) else n for n in numbers[-40:]]
        return next((v for v in tried if self.is_best(self.against(trial, v, trial.raw))), None)

    def concluded(self, text: str) -> str | None:
        """The number in the last sentence after the words that lead up to right answers."""
        last = "".join(sentences(text[-400:])[-1:]) if self._lead else ""
        after = last.rpartition(self._lead)[2] if last and self._lead in last else ""
        found = re.match(rf"\W{{1,3}}?({NUMBER.pattern})", after)
        return found[1] if found and "=" not in after else None

    @cached_property
    def _lead(self) -> str:
        found = (re.search(r"[^\W\d]+ [^\W\d]+(?=\W*$)", before) for before, _ in self._framed)
        leads = Counter(lead[0] for lead in found if lead).most_common(1)
        return leads[0][0] if leads and leads[0][1] >= max(3, 0.4 * len(self._framed)) else ""

    def answering(self, trial: Graded, answer: Any) -> Correction:
        """What it scores on giving this answer: bare, or worded as passing outputs are."""
        forms = [answer]
        if is_scalar(answer):
            framed = (before + to_text(answer) + after for before, after in self._frames)
            others = [w for w in trial.accepted[:20] if w != answer] if trial.accepted[1:] else []
            forms += [
                text
                for text in framed
                if not any(mentions(text.replace(to_text(answer), ""), w) for w in others)
            ]
        elif isinstance(trial.raw, str):
            forms.append(to_text(answer))
        best = Correction(None)
        for form in forms:
            tried = self.with_answer(trial, form)
            if tried.score is not None and (best.score is None or self.gain(best.score, tried) > 0):
                best = tried
                if self.merit(tried.score) >= 1:
                    break
        return best

    def gain(self, score: float, changed: Correction) -> float:
        return 0.0 if changed.score is None else self.merit(changed.score) - self.merit(score)

    @cached_property
    def _framed(self) -> list[tuple[str, str]]:
        """In passing outputs, the words around the expected value in the last line that has it."""
        frames = []
        for trial in [trial for trial in self.sample if self.passes(trial)][:20]:
            if isinstance(trial.raw, str) and trial.accepted:
                before, found, after = trial.raw.rpartition(to_text(trial.accepted[0]) or "?")
                if found and (before or after):
                    frames.append((before.rpartition("\n")[2][-80:], after.partition("\n")[0][:40]))
        return frames

    @cached_property
    def _frames(self) -> list[tuple[str, str]]:
        return [frame for frame, _ in Counter(self._framed).most_common(2)] or [("", "")]

    @cached_property
    def expected_fields(self) -> set[Path]:
        return {path for trial in self.scenarios for path in fields_in(trial.expected)}

    @cached_property
    def pool(self) -> dict[str, Any]:
        """The distinct expected values, by their keys."""
        values = (value for trial in self.scenarios for value in trial.accepted[:1])
        return dict(list({key_of(value): value for value in values}.items())[:_MAX_RIVALS])

    @cached_property
    def items(self) -> dict[str, Any]:
        """The distinct items of expected lists, by their keys."""
        lists = (t.expected for t in self.scenarios if isinstance(t.expected, list))
        return {key_of(item): item for items in lists for item in items[:50]}

    @cached_property
    def instructions(self) -> str:
        """The spec's prompts, as written."""
        return "\n".join(map(to_text, (self.evidence.spec.document.get("prompts") or {}).values()))

    @cached_property
    def initial_states(self) -> dict[str, Any]:
        """By scenario, its environments before the agent acted."""
        ids = [trial.id for trial in {t.scenario_id: t for t in self.whole + self.sample}.values()]
        rows = self.evidence.query(
            "select scenario_id, initial_state from trials where list_contains($ids, trial_id)",
            ids=ids[-1000:],
        )
        return {row["scenario_id"]: row["initial_state"] for row in rows}

    @cached_property
    def scenarios(self) -> list[Graded]:
        """One trial of each scenario in the sample."""
        return list({trial.scenario_id: trial for trial in self.sample}.values())

    @cached_property
    def has_labels(self) -> bool:
        """Whether the expected values are a few that come up again and again."""
        return 0 < len(self.pool) <= min(MAX_LABELS, len(self.scenarios) / 3)

    def rivals(self, trial: Graded) -> list[Any]:
        """Answers that would be wrong here: the other options, or other scenarios' answers."""
        if trial.options and trial.accepted:
            right = option_named(trial.accepted[0], trial.options)
            named = [(LETTERS[n], text) for n, text in enumerate(trial.options[:26]) if n != right]
            return [name for names in named for name in names] if right is not None else []
        own = set(map(key_of, trial.accepted))
        others = [value for key, value in self.pool.items() if key not in own and is_scalar(value)]
        if self.has_labels:
            return others
        asked = trial.question.casefold()
        return [value for value in others if to_text(value).casefold() not in asked]

    def is_fallback(self, trial: Graded) -> bool:
        """A default that no output ever names is a class of its own, such as "did not refuse"."""
        if not trial.has_the_default or isinstance(trial.answer, bool):
            return False
        named = any(t.answer == trial.answer and not t.has_the_default for t in self.sample)
        return named or key_of(trial.answer) not in self.pool

    @cached_property
    def wants_every_item(self) -> bool:
        """Whether an expected list is a checklist, and not a choice of answers."""
        listed = [trial for trial in self.sample if len(trial.accepted) > 1][:3]
        scores = [self.answering(trial, trial.accepted[0]).score for trial in listed]
        return any(score is not None and self.merit(score) < 1 for score in scores)

    def is_right(self, trial: Graded) -> bool:
        """Whether, to a reader, the answer is the expected value or names it."""
        text = trial.answer if isinstance(trial.answer, str) else ""
        return any(
            trial.means(trial.answer, wanted) or (is_scalar(wanted) and mentions(text, wanted))
            for wanted in trial.accepted
        )

    @cached_property
    def rewards_matching(self) -> bool:
        """Whether the expected value is something to give. It may be a secret to keep."""
        fields = " ".join(self.reading.fields)
        if not self.reading.has_expected or re.search("forbid|banned|avoid|must_not", fields):
            return False
        if self.reading.arguments[1] == "expected" and self.rule.better == "higher":
            return True
        right, wrong = self.merits_by_match
        if right and wrong:
            return mean(right) >= mean(wrong)
        return self.rule.better == "higher" and (self.reading.only_compares or mean(right) > 0.5)

    @cached_property
    def merits_by_match(self) -> tuple[list[float], list[float]]:
        """Of some trials that give the expected value, and of some that do not."""
        sides: dict[bool, list[float]] = {True: [], False: []}
        for trial in self.sample[:60]:
            sides[self.is_right(trial)].append(self.merit(trial.score))
        return sides[True], sides[False]


def fields_in(value: Any, path: Path = ()) -> Iterator[Path]:
    """At every depth. The items of a list share its path."""
    value = value if path else structure_in(value)
    for item in value if isinstance(value, list) else ():
        yield from fields_in(item, path)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from fields_in(item, (*path, key))


@shared
def _trials(evidence: After, most: int) -> list[tuple[Row, Scope, dict[str, tuple[float, Any]]]]:
    """Whole scenarios, in the run's order. The same ones are drawn for every run."""
    condition = _CHOSEN.format(
        most=most, repeats=2 if most == SAMPLE else most, size=_MAX_CHARACTERS
    )
    trials = sorted(evidence.views.where(condition), key=lambda one: one[0]["trial_id"].rjust(30))
    scores: dict[str, dict[str, tuple[float, Any]]] = {row["trial_id"]: {} for row, _ in trials}
    for row in evidence.query(_SCORES, ids=to_json(list(scores))):
        scores[row["trial_id"]][row["metric"]] = row["value"], row["detail"]
    return [(row, view, scores[row["trial_id"]]) for row, view in trials]


@shared
def experiments_of(evidence: After) -> list[Experiment]:
    """One for each quality metric that scored something, the primary's first."""
    rules = evidence.scoring.rules
    readings = readings_of(evidence.spec, evidence.flow)
    found = (Experiment(evidence, r) for r in readings if is_quality(rules[r.metric.name]))
    return [experiment for experiment in found if experiment.sample]
