"""Findings from reading the scenarios: copies, and expected values that cannot be right."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from evalspec.audit import answers
from evalspec.audit.effects import quote
from evalspec.audit.evidence import FLAT, Before, shared
from evalspec.audit.forms import is_blank, is_scalar
from evalspec.audit.reading import Reading, at, readings_of
from evalspec.metrics.scorer import view_of
from evalspec.plugins import Finding, finding
from evalspec.spec.loader import spellings
from evalspec.spec.templates import TemplateFault
from evalspec.values import Row, count, listed, to_json, to_text, truth

MAX_ROWS = 20_000
_SCREENED = 12
_MISSING = re.compile(
    r"nan|null|undefined|<na>|todo|tbd|\?+|#(n/a|ref!|value!|name\?|div/0!)", re.I
)
_AN_ERROR = re.compile(r"\W?(\w*(error|exception)\b ?:|traceback \()", re.I)
_FORMS = {
    "option letters": re.compile(r"[A-Z]"),
    "option letters in brackets": re.compile(r"\([A-Z]\)"),
    "yes or no": re.compile(r"yes|no|true|false", re.I),
    "dates": re.compile(r"\d{4}-\d\d-\d\d"),
    "numbers": re.compile(r"[-+]?[$€£]?[\d,]*\.?\d+([eE][-+]?\d+|/\d+)?%?"),
}
_CLOSED = ("option letters", "option letters in brackets", "yes or no")


@shared
def rows_of(evidence: Before) -> dict[str, Row]:
    return dict(islice(evidence.spec.scenarios.rows.items(), MAX_ROWS))


@shared
def _readings(evidence: Before) -> list[Reading]:
    """One for each expected value that metrics check."""
    found = (r for r in readings_of(evidence.spec, evidence.flow) if r.has_expected)
    return list({tuple(r.expected_paths): r for r in reversed(list(found))}.values())[::-1]


@shared
def _expected(evidence: Before, number: int) -> dict[str, Any]:
    """By scenario, where the metric applies."""
    reading, rows = _readings(evidence)[number], rows_of(evidence)
    when, spec = reading.metric.when, evidence.spec
    if reading.expects_a_field and not when:
        return {key: at(row, reading.expected_paths[0][1:]) for key, row in rows.items()}
    views = ((key, view_of(spec, row, {})) for key, row in rows.items())
    if "sources" in reading.metric.names:
        return {}
    return {key: reading.expected(view) for key, view in views if _applies(reading, view)}


def _applies(reading: Reading, view: Any) -> bool:
    try:
        return not reading.metric.when or truth(reading.metric.when.render(view))
    except TemplateFault:
        return False


def expected_values(evidence: Before) -> dict[str, Any]:
    """Those of the first metric that has any."""
    return _expected(evidence, 0) if _readings(evidence) else {}


def answer_fields(evidence: Before) -> set[str]:
    return set(evidence.expected).union(*(reading.fields for reading in _readings(evidence)))


@shared
def same_inputs(evidence: Before) -> list[list[str]]:
    """The groups of scenarios that give every agent the same, white space aside."""
    rows, scenarios = rows_of(evidence), evidence.spec.scenarios
    attached = (s for a in evidence.spec.agents.values() if a.attach for s in a.attach.snippets)
    unsent = {scenarios.id_field} - spellings(attached, "scenario")  # an id may name an image
    given = sorted(evidence.flow.inputs - unsent)
    if not evidence.flow.inputs:  # recorded agents were given whatever reads like a question
        first, unsent = (
            list(islice(rows.values(), 50)),
            answer_fields(evidence) | {scenarios.id_field},
        )
        given = [name for name in scenarios.fields if name not in unsent]
        texts = [n for n in given if all(len(to_text(row.get(n)).split()) > 2 for row in first)]
        if not any(len({to_text(row.get(n)) for row in first}) > 2 for n in texts):
            return []
    groups: dict[int, list[str]] = {}
    for key, row in rows.items() if given else ():
        words = [" ".join(to_text(row.get(name)).split()) for name in given]
        groups.setdefault(hash(tuple(words)), []).append(key)
    return [keys for keys in groups.values() if len(keys) > 1]


@finding("duplicate-scenario", stage="before", rank=34)
def duplicate_scenario(evidence: Before) -> Iterator[Finding]:
    rows, spec, groups = rows_of(evidence), evidence.spec, []
    graded = sorted(
        answer_fields(evidence).union(*(m.compared for m in evidence.flow.metrics.values()))
        - evidence.flow.inputs
        - {spec.scenarios.id_field}
    )
    for keys in same_inputs(evidence):
        clusters = {to_text(rows[key].get(spec.compare.cluster or "") or key) for key in keys}
        if (
            len(clusters) > 1
            and len({to_json([rows[key].get(n) for n in graded]) for key in keys}) == 1
        ):
            groups.append(keys)
    if copies := [key for keys in groups for key in keys[1:]]:
        yield Finding(
            f"{len(copies):,} of {count(len(rows), 'scenario')} repeat another under a new id, so "
            f"there are only {len(rows) - len(copies):,} distinct ones and the intervals are too "
            f"narrow. See {'; '.join(' = '.join(keys[:4]) for keys in groups[:3])}. Remove the "
            "copies; `repeats` is the way to ask again.",
            severity="warning" if len(copies) >= max(2, 0.05 * len(rows)) else "note",
            scenarios=tuple(copies),
        )


@finding("same-input", stage="before", rank=8)
def conflicting_expected(evidence: Before) -> Iterator[Finding]:
    """The same question with two answers, and no field that could tell them apart."""
    rows, spec, fields = rows_of(evidence), evidence.spec, answer_fields(evidence)
    groups = [
        keys
        for keys in same_inputs(evidence)
        if len({to_json([rows[key].get(name) for name in sorted(fields)]) for key in keys}) > 1
        if not any(
            rows[k].get(n) != rows[keys[0]].get(n) for k in keys for n in unsent_fields(evidence)
        )
    ]
    if groups and (evidence.flow.inputs or not spec.compare.cluster):
        values = expected_values(evidence)
        shown = (
            ", but ".join(f"{key} expects {quote(values.get(key))}" for key in keys[:2])
            for keys in groups[:3]
        )
        keys = [key for keys in groups for key in keys]
        yield Finding(
            f"{count(len(keys), 'scenario')} have the same input as another but a conflicting "
            f"expected value: {listed(keys, 8)}. See {'; '.join(shown)}. Nothing else tells them "
            "apart, so one label of each pair is wrong. Correct it, and drop the copy.",
            scenarios=tuple(keys),
        )


def unsent_fields(evidence: Before) -> set[str]:
    """Those that no agent gets, and that hold neither an answer nor a grouping."""
    spec = evidence.spec
    known = {spec.scenarios.id_field, spec.compare.cluster, *spec.compare.slices}
    return set(spec.scenarios.fields) - known - evidence.flow.inputs - answer_fields(evidence)


@finding("odd-expected", stage="before", rank=10, explains=["unscored", "constant", *FLAT])
def odd_expected(evidence: Before) -> Iterator[Finding]:
    for reading, values in _comparable(evidence):
        seen = set[str]()
        for look in (_missing, _not_an_option, _twice_an_option, _of_another_form):
            left = {key: value for key, value in values.items() if key not in seen}
            if len(left) >= 5 and (found := look(evidence, reading, left)):
                keys, what, advice, weighty = found
                seen.update(keys)
                shown = "; ".join(f"{key} expects {quote(values[key])}" for key in keys[:3])
                yield Finding(
                    f"In {len(keys):,} of {count(len(values), 'scenario')}, the expected value of "
                    f"{reading.metric.name} {what}: {listed(keys, 8)}. See {shown}. {advice}",
                    metric=reading.metric.name,
                    severity="warning" if weighty else "note",
                    scenarios=tuple(keys),
                )


def _comparable(evidence: Before) -> Iterator[tuple[Reading, dict[str, Any]]]:
    """Expected values that should be alike. An import has unlike tasks, and tests with none."""
    rows = rows_of(evidence)
    for number, reading in enumerate(_readings(evidence)):
        tasks: dict[str, dict[str, Any]] = {}
        for key, value in _expected(evidence, number).items():
            if not reading.metric.imported:
                tasks.setdefault("", {})[key] = value
            elif value is not None:
                task = rows[key].get("task") if evidence.spec.compare.slices else ""
                tasks.setdefault(to_text(task), {})[key] = value
        yield from ((reading, values) for values in tasks.values())


Odd = tuple[list[str], str, str, bool] | None


def _missing(_: Before, reading: Reading, values: dict[str, Any]) -> Odd:
    def is_missing(value: Any) -> bool:
        if isinstance(value, str):
            return not value.strip() or bool(_MISSING.fullmatch(value) or _AN_ERROR.match(value))
        return value is None or (
            isinstance(value, list)
            and "" in value
            and all(map(is_scalar, value))
            and len(value) < 3
        )

    keys = [key for key, value in values.items() if is_missing(value)]
    if not keys or len(keys) == len(values):
        return None
    if not reading.expects_a_field and all(values[key] is None for key in keys):
        return None  # its template fails there, which the scores will say
    nested = reading.expects_a_field and len(reading.expected_paths[0]) > 2
    allowed_for = re.search(r"\b(if|default|or)\b", reading.source) and reading.metric.use is None
    weighty = (
        not nested
        and not allowed_for
        and (len(keys) <= len(values) / 2 or not is_blank(values[keys[0]]))
    )
    advice = "Fill them in, or skip those scenarios with `when`."
    return keys, "is empty or a placeholder", advice, weighty


@shared
def _options(evidence: Before) -> dict[str, list[str]]:
    rows, skipped = rows_of(evidence), answer_fields(evidence) - evidence.flow.inputs
    screened = (rows[key] for key in evidence.probes.scenario_ids[:_SCREENED] if key in rows)
    if not any(answers.options_of(row, skipped) for row in screened):
        return {}
    return {key: found for key, row in rows.items() if (found := answers.options_of(row, skipped))}


def _not_an_option(evidence: Before, _: Reading, values: dict[str, Any]) -> Odd:
    options = _options(evidence)
    asked = {key: value for key, value in values.items() if key in options and is_scalar(value)}
    odd = [key for key, value in asked.items() if answers.option_named(value, options[key]) is None]
    if len(odd) > len(asked) / 2:
        numbers = {
            k: int(to_text(v)) for k, v in asked.items() if re.fullmatch(r"-?\d{1,2}", to_text(v))
        }
        start = 0 if 0 in numbers.values() else 1
        odd = [key for key, n in numbers.items() if not 0 <= n - start < len(options[key])]
        if len(numbers) < 0.9 * len(asked) or len(odd) > len(asked) / 2:
            return None
    if not odd:
        return None
    shown = listed(map(quote, options[odd[0]]), 6)
    advice = f"The options of {odd[0]} are {shown}. No choice can pass there, so correct the data."
    return odd, "is none of the options", advice, True


def _twice_an_option(evidence: Before, _: Reading, values: dict[str, Any]) -> Odd:
    options, odd = _options(evidence), []
    for key, value in values.items():
        if len(set(own := options.get(key, []))) < len(own) and value not in own:
            right = answers.option_named(value, own)
            odd += [key] if right is not None and own.count(own[right]) > 1 else []
    advice = "The other letter is as right, and fails. Make the options distinct."
    weighty = len(odd) >= max(2, 0.03 * len(values))
    return (odd, "names an option that is listed twice", advice, weighty) if odd else None


def _form_of(value: Any) -> str:
    if isinstance(value, list | dict):
        return "lists" if isinstance(value, list) else "mappings"
    text = to_text(value).strip()
    return next((name for name, form in _FORMS.items() if form.fullmatch(text)), "")


def _of_another_form(_: Before, __: Reading, values: dict[str, Any]) -> Odd:
    known: dict[Any, str] = {}
    forms = {
        key: known.get(v) or known.setdefault(v, _form_of(v)) if isinstance(v, str) else _form_of(v)
        for key, v in values.items()
    }
    ((usual, n),) = Counter(forms.values()).most_common(1)
    odd = [key for key, form in forms.items() if form != usual]
    if not usual or not odd or n < (0.7 if usual in _CLOSED[:2] else 0.85) * len(values):
        return None
    # One value that comes up again and again, such as "unanswerable", is a label of its own.
    if len(odd) > 1 and len({to_text(values[key]) for key in odd}) == 1:
        return None
    advice = "An output in the usual form cannot match it. Write them all alike."
    return odd, f"is unlike the rest, which are {usual}", advice, usual in _CLOSED[:2]
