"""Answers that reach an agent by their content: in examples, in notes, or through a tool."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any

from evalspec.audit import answers
from evalspec.audit.data import answer_fields, expected_values, rows_of
from evalspec.audit.effects import LEFT_OUT, finding_of, is_common, only_agent, quote, whose
from evalspec.audit.evidence import After, Before
from evalspec.audit.experiments import MAX_LABELS, experiments_of
from evalspec.audit.forms import is_blank, is_scalar, tidy
from evalspec.audit.reading import PASSAGE_NAME, QUESTION_NAME
from evalspec.audit.rendered import Recipient, agents_of
from evalspec.plugins import Finding, finding
from evalspec.values import Row, count, listed, to_text

HINT_NAME = re.compile(
    r"hint|note|explan|rationale|solution|comment|remark|meta|tip|guid|annot|reason|feedback", re.I
)
_LABEL_NAME = re.compile(r"file|path|url|image|name|slug|folder|\bid\b|_id|tag", re.I)
_GIVEN_AWAY = re.compile(r"(answer|solution|label|gold|expected( \w+)?)\W{0,3}( is|:|=)", re.I)
_ANSWER_KEY = r"answer|solution|gold|expected|ground.?truth|label"
_SCREENED = 16
_FOLLOWED_UP = 2000
_NEAR = 400  # characters between an example's question and its answer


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
            sent := [a for a in given if _held(await a.prompt(keys[0]), values[keys[0]])]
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


def _held(text: str, wanted: Any) -> bool:
    parts = wanted if isinstance(wanted, list) and all(map(is_scalar, wanted)) else [wanted]
    words = text.casefold()
    return any(to_text(p).casefold() in words and answers.mentions(text, p) for p in parts[:10])


def _question(row: Row, agent: Recipient) -> str:
    texts = {name: text for name in sorted(agent.fields) if isinstance(text := row.get(name), str)}
    named = [text for name, text in texts.items() if QUESTION_NAME.search(name)]
    return max(named or texts.values(), key=len, default="").strip()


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
        if _held((lines[0] if len(lines[0]) > 12 else "".join(lines))[:_NEAR], wanted):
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
    to_be_read = (
        PASSAGE_NAME.search(name)
        or QUESTION_NAME.search(name)
        or re.search("choice|option|cand", name)
    )
    is_extra = only_some and not to_be_read
    held, told = [], []
    for key, text in texts.items():
        if marked := len(text) < 5000 and _GIVEN_AWAY.search(text):
            said = text[marked.end() :].strip().partition("\n")[0][: len(to_text(values[key])) + 12]
            if _held(said, values[key]) and not re.search(r"\bor\b|/|\|", said):
                told.append(key)
        if is_hint or is_label or is_extra:
            words = re.sub(r"[/_.-]", " ", text) if is_label else text
            if _held(words, values[key]) and len(answers.asserted(words, rivals)) < 2:
                held += [] if answers.options_in(text) else [key]
    if rivals and len(held) < 0.9 * sum(
        bool(answers.asserted(re.sub(r"[/_.-]", " ", t), rivals)) for t in texts.values() if held
    ):
        held = []  # it names wrong labels too, so it gives nothing away
    if rivals and len(told) < 0.8 * sum(
        bool(_GIVEN_AWAY.search(t)) for t in texts.values() if told
    ):
        told = []
    # What nearly always holds the answer, and is long or goes to every agent, is the source.
    is_source = (
        len(held) >= 0.75 * len(texts)
        and not is_label
        and not re.search("hint|solution|explan|rationale", name)
    )
    asked = [n for n in evidence.flow.inputs - {name} if QUESTION_NAME.search(n)]
    held = [
        k
        for k in held
        if not any(tidy(to_text(values[k])) in tidy(to_text(rows[k].get(n))).split() for n in asked)
    ]
    return told if is_source or len(told) >= len(held) else held


@finding("answer-leak", rank=4)
def answer_from_a_tool(evidence: After) -> Iterator[Finding]:
    """An agent that opens the answer key, and finds its answer there."""
    if not evidence.query("select 1 from tool_calls limit 1"):
        return
    for on in experiments_of(evidence)[:1]:
        calls: dict[str, list[Row]] = {}
        for row in evidence.query(
            "select trial_id, tool, arguments, left(result::varchar, 20000) as result "
            "from tool_calls "
            "where purpose = 'agent' and not is_error and "
            "(regexp_matches(arguments::varchar, $file, 'i') "
            "or regexp_matches(left(result::varchar, 20000), $key, 'i')) limit 5000",
            file=rf"({_ANSWER_KEY})\w*(/|\.(json|csv|txt|ya?ml|md|py|patch|sql))",
            key=r"(gold|expected|correct|reference)_?(answer|output|label)|ground.?truth|answer.?key",
        ):
            calls.setdefault(row["trial_id"], []).append(row)
        read = {
            trial: call
            for trial in (on.whole if calls else ())
            for call in calls.get(trial.id, ())
            if on.passes(trial) and _held(call["result"] or "", trial.expected)
            if not _held(to_text(call["arguments"]), trial.expected)
        }
        if read and is_common(read, on.whole):
            yield finding_of(
                evidence,
                on.name,
                f"In {whose(read, on.whole, 'trials')}, a tool returned the expected value from "
                "what looks like the answer key.",
                dict.fromkeys((trial.id for trial in read), LEFT_OUT),
                "Without them",
                (
                    f"{t.scenario_id}: {call['tool']} with {quote(call['arguments'])}"
                    for t, call in read.items()
                ),
                "Put the answers out of the agent's reach.",
                agent=only_agent(read),
            )
