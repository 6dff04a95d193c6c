"""Expected values that reach an agent: by their field, among examples, or in notes."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from evalspec.analysis.shapes import scenario_fields
from evalspec.audit.answers.forms import is_blank, is_scalar, tidy
from evalspec.audit.answers.options import options_in
from evalspec.audit.answers.prose import asserted, mentions
from evalspec.audit.data.rendered import Recipient, agents_of
from evalspec.audit.data.scenarios import answer_fields, expected_values, rows_of
from evalspec.audit.evidence import Before
from evalspec.audit.experiment import MAX_LABELS
from evalspec.audit.reading import PASSAGE_NAME, QUESTION_NAME
from evalspec.audit.wording import quote
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.values import Row, count, listed, to_text

HINT_NAME = Regex(
    r"hint|note|explan|rationale|solution|comment|remark|meta|tip|guid|annot|reason|feedback", re.I
)
_LABEL_NAME = Regex(r"file|path|url|image|name|slug|folder|\bid\b|_id|tag", re.I)
_OPTIONS_NAME = Regex("choice|option|cand")
_WORKED_NAME = Regex("hint|solution|explan|rationale")
_GIVEN_AWAY = Regex(r"(answer|solution|label|gold|expected( \w+)?)\W{0,3}( is|:|=)", re.I)
_SCREENED = 16
_FOLLOWED_UP = 2000
_NEAR = 400  # characters between an example's question and its answer


@finding("answer-leak", stage="before", rank=4, explains=["one-sided"])
def answer_leak(evidence: Before) -> Iterator[Finding]:
    passed = {origin for metric in evidence.flow.metrics.values() for origin in metric.answers}
    leaks: dict[str, list[str]] = {}
    for agent, flow in evidence.flow.agents.items():
        declared = scenario_fields(flow.reached) & evidence.spec.scenarios.expected
        for name in declared | scenario_fields(flow.reached & passed):
            leaks.setdefault(name, []).append(agent)
    for name, agents in sorted(leaks.items()):
        yield Finding(
            f'The expected field "{name}" reaches {listed(agents)}. A score may then measure '
            "copying. Take it out of prompts, `with`, `request` and conditions; a simulated "
            "user that needs it should have `role: environment`.",
            agent=agents[0] if len(agents) == 1 else None,
        )


@finding("answer-leak", stage="before", rank=4)
async def answer_in_a_prompt(evidence: Before) -> AsyncIterator[Finding]:
    values = {k: v for k, v in expected_values(evidence).items() if not is_blank(v)}
    agents = [
        a for a in agents_of(evidence) if not a.fields & answer_fields(evidence) & evidence.expected
    ]
    found: dict[tuple[str, tuple[str, ...]], list[Recipient]] = {}
    for agent in agents if len(values) > 1 else ():
        if keys := await _in_examples(evidence, agent, values):
            found.setdefault(("", tuple(keys)), []).append(agent)
    for name in sorted(set().union(*(agent.fields for agent in agents))) if len(values) > 4 else ():
        given = [agent for agent in agents if name in agent.fields]
        if (keys := _in_a_field(evidence, name, values, len(given) < len(agents))) and (
            sent := [a for a in given if holds(await a.prompt(keys[0]), values[keys[0]])]
        ):
            found[name, tuple(keys)] = sent
    for (name, leaked), told in found.items():
        rows, first = rows_of(evidence), leaked[0]
        where = f"in the field {name}" if name else "among its examples, with the question"
        text = rows[first][name] if name else _question(rows[first], told[0])
        advice = (
            "Take it out or, if that text is meant to be read for the answer, `allow` this."
            if name
            else "Draw the examples from rows that are not scenarios."
        )
        yield Finding(
            f"The expected value reaches {listed(told)} {where}, in {len(leaked):,} of "
            f"{count(len(values), 'scenario')}: {listed(leaked, 6)}. See {first}: {quote(text)}, "
            f"expected {quote(values[first])}. A score there may measure copying. {advice}",
            agent=told[0].name if len({agent.name for agent in told}) == 1 else None,
            severity="warning" if not name or len(leaked) >= max(2, 0.03 * len(values)) else "note",
            scenarios=leaked,
        )


def holds(text: str, wanted: Any) -> bool:
    parts = wanted if isinstance(wanted, list) and all(map(is_scalar, wanted)) else [wanted]
    words = text.casefold()
    return any(to_text(p).casefold() in words and mentions(text, p) for p in parts[:10])


def _question(row: Row, agent: Recipient) -> str:
    """The longest text among its fields that are named like a question, or else among all."""
    for names in _likeliest_first(agent.fields):
        if texts := [text for name in names if isinstance(text := row.get(name), str)]:
            return max(texts, key=len).strip()
    return ""


@cache
def _likeliest_first(fields: frozenset[str]) -> tuple[list[str], list[str]]:
    return sorted(filter(QUESTION_NAME.search, fields)), sorted(fields)


async def _in_examples(evidence: Before, agent: Recipient, values: dict[str, Any]) -> list[str]:
    """The scenarios whose question stands in their own prompt twice, once with its answer."""
    rows = rows_of(evidence)
    questions = {key: _question(rows[key], agent) for key in list(values)[:_FOLLOWED_UP]}
    usage = Counter(questions.values())
    questions = {key: text for key, text in questions.items() if len(text) >= 8 and usage[text] < 4}

    async def leaks(key: str) -> bool:
        own = [to_text(rows[key].get(name)) for name in agent.fields]
        calls = await agent.calls(key)
        return any(_is_answered(call, questions[key], values[key], own) for call in calls)

    screened = [key for key in evidence.probes.scenario_ids if key in questions][:_SCREENED]
    if any([await leaks(key) for key in screened]):
        return [key for key in questions if await leaks(key)]
    # Examples that are the same for all are in any one prompt.
    fixed = (await agent.prompt(screened[0]))[:20_000].casefold() if screened else ""
    return [key for key, text in questions.items() if text.casefold() in fixed and await leaks(key)]


def _is_answered(prompt: str, question: str, wanted: Any, fields: list[str]) -> bool:
    """Whether the answer follows the question somewhere before it is asked in earnest."""
    for part in prompt.replace(question.lower(), question).split(question)[1:-1]:
        for text in fields:  # a question may be asked again after its passage or its options
            part = part.replace(text, "") if len(text) > 30 else part
        lines = re.sub(r"(?m)^\W?[A-J][.)] .*$", "", part).strip().partition("\n\n")
        if holds((lines[0] if len(lines[0]) > 12 else "".join(lines))[:_NEAR], wanted):
            return True
    return False


def _in_a_field(evidence: Before, name: str, values: dict[str, Any], only_some: bool) -> list[str]:
    """The scenarios where a field gives the answer away, unless it is there to be read."""
    rows = rows_of(evidence)
    texts = {key: to_text(rows[key].get(name)) for key in list(values)[:_FOLLOWED_UP]}
    labels = {to_text(value) for value in values.values()}
    rivals = labels if len(labels) <= min(MAX_LABELS, len(values) / 3) else set()
    is_hint = bool(HINT_NAME.search(name)) and len(evidence.flow.inputs) > 1
    is_label = bool(_LABEL_NAME.search(name)) and bool(rivals)
    to_be_read = any(kind.search(name) for kind in (PASSAGE_NAME, QUESTION_NAME, _OPTIONS_NAME))
    told = _announcing(texts, values, rivals)
    if not (is_hint or is_label or (only_some and not to_be_read)):
        return told
    if is_label:
        texts = {key: re.sub(r"[/_.-]", " ", text) for key, text in texts.items()}
    held = _naming(texts, values, rivals)
    # What nearly always holds the answer is the source to be read, unless its name says otherwise.
    if len(held) >= 0.75 * len(texts) and not is_label and not _WORKED_NAME.search(name):
        return told
    asked = [n for n in evidence.flow.inputs - {name} if QUESTION_NAME.search(n)]
    words = {key: tidy(" ".join(to_text(rows[key].get(n)) for n in asked)).split() for key in held}
    held = [key for key in held if tidy(to_text(values[key])) not in words[key]]
    return told if len(told) >= len(held) else held


def _announcing(texts: dict[str, str], values: dict[str, Any], rivals: set[str]) -> list[str]:
    """Those that say "the answer is", and then give it. Among a few labels, luck could do that."""
    marks = {
        k: found for k, t in texts.items() if len(t) < 5000 and (found := _GIVEN_AWAY.search(t))
    }
    told = []
    for key, marked in marks.items():
        line = texts[key][marked.end() :].strip().partition("\n")[0]
        said = line[: len(to_text(values[key])) + 12]
        if holds(said, values[key]) and not re.search(r"\bor\b|/|\|", said):
            told.append(key)
    return [] if rivals and len(told) < 0.8 * len(marks) else told


def _naming(texts: dict[str, str], values: dict[str, Any], rivals: set[str]) -> list[str]:
    """Those that name their answer alone. A field that names wrong labels too gives none away."""
    named = {key: len(asserted(text, rivals)) for key, text in texts.items()}
    alone = (key for key in texts if named[key] < 2 and holds(texts[key], values[key]))
    held = [key for key in alone if not options_in(texts[key])]
    return held if len(held) >= 0.9 * sum(map(bool, named.values())) else []
