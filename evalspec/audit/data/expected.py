"""Expected values that cannot be right, seen in the data alone."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalspec.audit.answers.forms import is_blank, is_scalar
from evalspec.audit.answers.options import option_named, options_of
from evalspec.audit.answers.prose import AN_ERROR
from evalspec.audit.data.scenarios import answer_fields, expected_of, expecting, rows_of
from evalspec.audit.evidence import FLAT, Before, shared
from evalspec.audit.reading import Reading
from evalspec.audit.wording import quote
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.values import count, listed, to_text

_SCREENED = 12
_MISSING = Regex(r"nan|null|undefined|<na>|todo|tbd|\?+|#(n/a|ref!|value!|name\?|div/0!)", re.I)
_FORMS = {
    "option letters": Regex(r"[A-Z]"),
    "option letters in brackets": Regex(r"\([A-Z]\)"),
    "yes or no": Regex(r"yes|no|true|false", re.I),
    "dates": Regex(r"\d{4}-\d\d-\d\d"),
    "numbers": Regex(r"[-+]?[$€£]?[\d,]*\.?\d+([eE][-+]?\d+|/\d+)?%?"),
}
_CLOSED = ("option letters", "option letters in brackets", "yes or no")


@finding("odd-expected", stage="before", rank=10, explains=["unscored", "constant", *FLAT])
def odd_expected(evidence: Before) -> Iterator[Finding]:
    for reading, values in _comparable(evidence):
        left = values
        for look in (_missing, _not_an_option, _twice_an_option, _of_another_form):
            if len(left) >= 5 and (found := look(evidence, reading, left)):
                keys, what, advice, weighty = found
                seen = set(keys)
                left = {key: value for key, value in left.items() if key not in seen}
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
    for number, reading in enumerate(expecting(evidence)):
        if not reading.metric.imported:
            yield reading, expected_of(evidence, number)
            continue
        tasks: dict[str, dict[str, Any]] = {}
        for key, value in expected_of(evidence, number).items():
            if value is not None:
                task = rows[key].get("task") if evidence.spec.compare.slices else ""
                tasks.setdefault(to_text(task), {})[key] = value
        yield from ((reading, values) for values in tasks.values())


Odd = tuple[list[str], str, str, bool] | None


def _missing(_: Before, reading: Reading, values: dict[str, Any]) -> Odd:
    def is_missing(value: Any) -> bool:
        if isinstance(value, str):
            return not value.strip() or bool(_MISSING.fullmatch(value) or AN_ERROR.match(value))
        if isinstance(value, list):
            return "" in value and all(map(is_scalar, value)) and len(value) < 3
        return value is None

    keys = [key for key, value in values.items() if is_missing(value)]
    if not keys or len(keys) == len(values):
        return None
    if not reading.expects_a_field and all(values[key] is None for key in keys):
        return None  # its template fails there, which the scores will say
    nested = reading.expects_a_field and len(reading.expected_paths[0]) > 2
    allowed_for = re.search(r"\b(if|default|or)\b", reading.source) and reading.metric.use is None
    mostly_blank = len(keys) > len(values) / 2 and is_blank(values[keys[0]])
    advice = "Fill them in, or skip those scenarios with `when`."
    return keys, "is empty or a placeholder", advice, not (nested or allowed_for or mostly_blank)


@shared
def _options(evidence: Before) -> dict[str, list[str]]:
    rows, skipped = rows_of(evidence), answer_fields(evidence) - evidence.flow.inputs
    screened = (rows[key] for key in evidence.probes.scenario_ids[:_SCREENED] if key in rows)
    if not any(options_of(row, skipped) for row in screened):
        return {}
    return {key: found for key, row in rows.items() if (found := options_of(row, skipped))}


def _not_an_option(evidence: Before, _: Reading, values: dict[str, Any]) -> Odd:
    options = _options(evidence)
    asked = {key: value for key, value in values.items() if key in options and is_scalar(value)}
    odd = [key for key, value in asked.items() if option_named(value, options[key]) is None]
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
    odd = []
    for key, own in _options(evidence).items():
        if key in values and len(set(own)) < len(own) and values[key] not in own:
            right = option_named(values[key], own)
            odd += [key] if right is not None and own.count(own[right]) > 1 else []
    advice = "The other letter is as right, and fails. Make the options distinct."
    weighty = len(odd) >= max(2, 0.03 * len(values))
    return (odd, "names an option that is listed twice", advice, weighty) if odd else None


def _form_of(value: Any) -> str:
    if isinstance(value, list):
        return "lists"
    if isinstance(value, dict):
        return "mappings"
    text = to_text(value).strip()
    for name, form in _FORMS.items():
        if form.fullmatch(text):
            return name
    return ""


def _of_another_form(_: Before, __: Reading, values: dict[str, Any]) -> Odd:
    forms = {key: _form_of(value) for key, value in values.items()}
    ((usual, n),) = Counter(forms.values()).most_common(1)
    odd = [key for key, form in forms.items() if form != usual]
    if not usual or not odd or n < (0.7 if usual in _CLOSED[:2] else 0.85) * len(values):
        return None
    # One value that comes up again and again, such as "unanswerable", is a label of its own.
    if len(odd) > 1 and len({to_text(values[key]) for key in odd}) == 1:
        return None
    advice = "An output in the usual form cannot match it. Write them all alike."
    return odd, f"is unlike the rest, which are {usual}", advice, usual in _CLOSED[:2]
