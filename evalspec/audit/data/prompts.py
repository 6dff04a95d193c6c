"""Prompts that are not what their author meant, seen as they would be sent."""

import re
from collections.abc import AsyncIterator, Callable
from itertools import islice
from typing import Any

from msgspec import Struct

from evalspec.analysis.samples import leaves
from evalspec.audit.answers.forms import is_blank, is_scalar
from evalspec.audit.answers.options import letter_of, options_of
from evalspec.audit.answers.prose import mentions
from evalspec.audit.data.leaks import HINT_NAME
from evalspec.audit.data.rendered import Recipient, agents_of, judges_of
from evalspec.audit.data.scenarios import expected_values, rows_of
from evalspec.audit.evidence import FLAT, Before
from evalspec.audit.reading import QUESTION_NAME
from evalspec.audit.wording import quote
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.values import Row, count, listed, to_json, to_text

_MARK = "zq7mark"
_RENDERED = 300  # rows that are under suspicion
_PLACEHOLDER = Regex(
    r"(?:\$?\{\{? ?|%\(|<<?|\[\[?|\$)((?:\w+\.)?([A-Za-z_]\w{1,40}))(?: ?\}\}?|\)s|>>?|\]\]?|\b)"
)
_USUAL_SLOTS = (
    r"question|query|input|context|prompt|output|response|choices|options|passage|examples"
)
_OPTIONAL_NAME = Regex("history|extra|optional|system|tools|tags")
_CUTS = Regex(r"\[[\w.-]*:[\w.-]*\]|truncate|\| ?(first|batch|slice)")
_SPELT_OUT = Regex(r"nan|null|undefined|<na>|#(n/a|ref!|value!|name\?)", re.I)
_DEBRIS = {
    "an object's placeholder instead of its content": Regex(
        r"\[object Object\]|<[\w. ]{1,80} at 0x[0-9a-f]+>"
    ),
    "text in the wrong encoding": Regex("Ã[\u0080-¿]|â€|\ufffd"),
    "a text one character at a time, as if it were a list": Regex(
        r"(?:^|\n)(?:\W?\w{1,2}[.):] |- )?\[\n(?:\W?\w{1,2}[.):] |- )?['\"]\n"
        r"|\[(, | )['\"]\1\w\1|(?:(?:^|\n)(?:\W?\w{1,2}[.):] |- )?[a-z ](?=\n)){12}"
    ),
}


class Break(Struct, frozen=True):
    shows: str
    scenarios: list[str]
    excerpt: str
    advice: str
    weighty: bool = True


@finding(
    "broken-prompt",
    stage="before",
    rank=6,
    explains=["same-input", "unread-field", "suspect-expected", "constant", *FLAT],
)
async def broken_prompt(evidence: Before) -> AsyncIterator[Finding]:
    found: dict[str, tuple[Break, list[Recipient]]] = {}
    size = len(rows_of(evidence))
    for recipient in [*agents_of(evidence), *judges_of(evidence)] if size else ():
        for look in (_placeholder, _null, _empty_slot, _debris, _cut_off, _no_options):
            if fault := await look(evidence, recipient):
                found.setdefault(fault.shows, (fault, []))[1].append(recipient)
                break
    for fault, recipients in found.values():
        some = 0 < len(fault.scenarios) < size
        where = "every scenario"
        if some:
            keys = fault.scenarios
            where = f"{len(keys):,} of {count(size, 'scenario')}: {listed(keys, 6)}"
        agents = {recipient.name for recipient in recipients if not recipient.judge}
        yield Finding(
            f"The prompt of {listed(recipients)} {fault.shows} in {where}. It reads "
            f"{fault.excerpt}. {fault.advice}",
            metric=None if agents else recipients[0].name,
            agent=agents.pop() if len(agents) == 1 else None,
            severity="warning" if fault.weighty else "note",
            scenarios=tuple(fault.scenarios) if some else (),
        )


def _around(text: str, start: int, end: int) -> str:
    return quote(text[max(0, start - 30) : end + 20], 110)


async def _placeholder(evidence: Before, recipient: Recipient) -> Break | None:
    """One that names a field, and stands in the prompts of unlike scenarios."""
    keys, spec = list(rows_of(evidence)), evidence.spec
    first, last = [await recipient.prompt(key) for key in (keys[0], keys[-1])]
    for found in _PLACEHOLDER.finditer(first[:20_000]):
        text, name = found[0], found[2]
        if text not in last or first[found.start() - 1 : found.start()].isalpha():
            continue  # part of the data, or LaTeX
        if f"</{name}>" not in first and _is_a_slot(evidence, recipient, found, first == last):
            written = f"vars.{name}" if name in spec.vars else f"scenario.{name}"
            if recipient.judge and name not in (*spec.scenarios.fields, *spec.vars):
                written = "output"
            return Break(
                f"shows the unfilled placeholder {text}",
                [],
                _around(first, *found.span()),
                f"Fix: write `{{{{ {written} }}}}` in the prompt itself. Text in data and in "
                "`vars` is never filled in.",
            )
    return None


def _is_a_slot(evidence: Before, recipient: Recipient, found: re.Match[str], fixed: bool) -> bool:
    """Prompts also use braces and brackets to show the form of an answer."""
    spec, text, name = evidence.spec, found[0], found[2].casefold()
    known = {field.casefold() for field in (*spec.scenarios.fields, *spec.vars)}
    unsent = known - {field.casefold() for field in (*recipient.fields, spec.scenarios.id_field)}
    if found[1].startswith(("scenario.", "vars.")):
        return True
    is_braced = ("{" in text and "}" in text) or text.endswith(")s")
    is_the_answer = name in evidence.expected or re.search("answer|label|letter", name)
    if is_the_answer and not recipient.judge:
        return False
    if not is_braced:
        return name in unsent and not recipient.judge and (text[0] == "$" or text[-1] in ">]")
    first = next(iter(rows_of(evidence).values()))
    in_the_data = any(text in to_text(value) for value in first.values())
    is_usual = name in known or bool(re.fullmatch(_USUAL_SLOTS, name))
    return (
        name in unsent
        or (is_usual and not in_the_data)
        or (fixed and len(spec.scenarios.rows) > 1 and not recipient.judge)
    )


def _holding(
    evidence: Before, recipient: Recipient, test: Callable[[Any], Any]
) -> dict[str, list[str]]:
    """By field that it is given, the scenarios whose value meets the test."""
    rows = rows_of(evidence)
    found = {
        n: [k for k, row in rows.items() if test(row.get(n))] for n in sorted(recipient.fields)
    }
    return {name: keys for name, keys in found.items() if keys}


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < 10 and bool(_SPELT_OUT.fullmatch(value))
    return value is None or (
        not is_scalar(value) and any(part is None or part == "nan" for part in leaves(value))
    )


async def _null(evidence: Before, recipient: Recipient) -> Break | None:
    rows = rows_of(evidence)
    for name, keys in _holding(evidence, recipient, _is_missing).items():
        value, text = rows[keys[0]][name], await recipient.prompt(keys[0])
        word = value if isinstance(value, str) else "nan" if "nan" in leaves(value) else "null"
        is_nested = value and not is_scalar(value)
        if is_nested and "".join(to_json(value).split()) in "".join(text.split()):
            continue  # it is shown as JSON, where null is at home
        pattern = re.compile(rf'(?<!": )(?<!\w){re.escape(word)}(?!\w)')
        filled = await recipient.prompt_for(rows[keys[0]] | {name: _filled(value)})
        found = list(pattern.finditer(text))
        if len(found) > len(pattern.findall(filled)):
            return Break(
                f"shows {word} for {name}",
                keys,
                _around(text, *found[0].span()),
                f"Fill in the missing values, or leave that part out with "
                f"`{{% if scenario.{name} %}}`.",
                weighty=not HINT_NAME.search(name),
            )
    return None


def _filled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item) for item in value]
    return _MARK if _is_missing(value) else value


async def _empty_slot(evidence: Before, recipient: Recipient) -> Break | None:
    rows = rows_of(evidence)
    blanks = _holding(evidence, recipient, lambda value: value is not None and is_blank(value))
    for name, keys in blanks.items():
        row, text = rows[keys[0]], await recipient.prompt(keys[0])
        usual = next((r[name] for r in rows.values() if not is_blank(r.get(name))), None)
        is_text = isinstance(row[name], str)
        filled = await recipient.prompt_for(row | {name: _MARK if is_text else usual})
        pairs = enumerate(zip(text, filled, strict=False))
        start = next((n for n, (a, b) in pairs if a != b), len(text))
        if is_text and (_MARK not in filled or filled.replace(_MARK, "").split() != text.split()):
            continue  # the prompt allows for it
        if not is_text and (usual is None or not filled or filled == text):
            continue
        rare = len(keys) <= 0.4 * len(rows) or len(keys) == len(rows)
        optional = HINT_NAME.search(name) or _OPTIONAL_NAME.search(name)
        return Break(
            f"has an empty slot for {name}",
            keys,
            _around(text, start, start) if text.strip() else "nothing",
            f"Fill it in or, if it is optional, print it under `{{% if scenario.{name} %}}`.",
            weighty=rare and not optional,
        )
    return None


async def _debris(evidence: Before, recipient: Recipient) -> Break | None:
    rows = rows_of(evidence)
    screened = evidence.probes.scenario_ids[:6]
    texts = {key: await recipient.prompt(key) for key in screened if key in rows}
    for what, pattern in _DEBRIS.items():
        keys = [key for key, text in texts.items() if pattern.search(text[:20_000])]
        if not keys and len(rows) > 500:
            continue
        if len(keys) < len(texts):
            held = _holding(evidence, recipient, lambda v, p=pattern: p.search(to_text(v)[:5000]))  # type: ignore[misc]
            keys = max(held.values(), key=len, default=[])
        text = await recipient.prompt(keys[0]) if keys else ""
        if found := pattern.search(text):
            everywhere = set(keys) == texts.keys()
            advice = "See how that field was saved and read; `from_json` turns text into a list."
            weighty = everywhere or len(keys) >= max(2, 0.03 * len(rows))
            excerpt = _around(text, *found.span())
            return Break(f"shows {what}", [] if everywhere else keys, excerpt, advice, weighty)
    return None


async def _cut_off(evidence: Before, recipient: Recipient) -> Break | None:
    """A prompt that is sent in part, without the question or the text that holds the answer."""
    document, rows = evidence.spec.document, rows_of(evidence)
    if recipient.judge or not _CUTS.search(to_json([document.get("prompts"), document["agents"]])):
        return None
    texts = {key: await recipient.prompt(key) for key in islice(rows, _RENDERED)}
    wanted, lost = expected_values(evidence), dict[str, list[str]]()
    for name in sorted(recipient.fields):
        asked = {
            k: v.strip() for k in texts if isinstance(v := rows[k].get(name), str) and texts[k]
        }
        cut = [key for key, value in asked.items() if value not in texts[key]]
        if QUESTION_NAME.search(name) and len(cut) < len(asked):
            lost[f"is cut short, and loses all or part of its {name},"] = cut
        lost[f"cuts {name} short, and loses the part that holds the expected value,"] = [
            key
            for key, text in texts.items()
            if text and _holds(rows[key], name, wanted.get(key)) and not mentions(text, wanted[key])
        ]
    shows = max(lost, key=lambda what: len(lost[what]), default="")
    if len(keys := lost.get(shows, [])) < max(3, 0.05 * len(texts)):
        return None
    advice = "Send the whole of it, or `allow` this if the cut is what you are testing."
    return Break(shows, keys, quote(texts[keys[0]], 110), advice)


async def _no_options(evidence: Before, recipient: Recipient) -> Break | None:
    """A letter is expected, of options that the agent never sees."""
    rows, wanted = rows_of(evidence), expected_values(evidence)
    if recipient.judge or evidence.spec.agents[recipient.name].attach:
        return None
    text = ""
    for key in islice(rows, 3):
        if not (letter_of(wanted.get(key)) and (options := options_of(rows[key]))):
            return None
        text = await recipient.prompt(key)
        if not text or all(option in text or to_json(option) in text for option in options[:2]):
            return None
        if options_of({name: rows[key].get(name) for name in recipient.fields}):
            return None
    advice = "A letter is expected, so it can only guess. List the options, each with its letter."
    return Break("leaves out the options", [], quote(text, 110), advice)


def _holds(row: Row, name: str, wanted: Any) -> bool:
    is_telling = is_scalar(wanted) and len(to_text(wanted)) > 1
    return is_telling and bool(mentions(to_text(row.get(name)), wanted))
