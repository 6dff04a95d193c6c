"""Finding the answer in a reply, as a reader would who does not know the right one."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from evalspec.audit.answers.forms import (
    FENCE,
    LONGEST,
    amount,
    is_scalar,
    plain_unicode,
    structure_in,
    tidy,
    without_markup,
)
from evalspec.audit.answers.options import letter_of
from evalspec.audit.answers.quantities import numbers_in
from evalspec.metrics.numbers import last_number
from evalspec.patterns import Regex
from evalspec.values import to_text

_THOUGHT = Regex(
    r"[<\[◁]/(?:think\w*|reason\w*|thought|scratchpad|analysis)[>\]▷]|<\|end_of_thought\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal",
    re.I,
)
_NEXT_TURN = Regex(
    r"\n\s?(?:Q|Question|Problem|Human|User|Input)(?: \d+)?:|<\|(?:im_end|eot_id|endoftext)\|>|</s>"
)
_TAGGED = Regex(r"<(answer|final\w*|solution|result)>([^<]*)</\1>", re.I)
_BOXED = Regex(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")
_MARKED = Regex(
    r"(?:\b(?:answer|verdict|label|choice|option|result|prediction|sentiment|category|conclusion"
    r"|grade|decision|judge?ment)"
    r" ?(?:is ?:?|would be|[:=]|- )|^A:|^####|(?:答案|答え|정답|réponse|antwort|respuesta|ответ)"
    r" ?(?:[:是为は은]:?|est|ist|es))\s{0,3}(.+)",
    re.I | re.M,
)
_SENTENCE = Regex(r"(?<=[^\W\d][.!?]|\d\.|[)*][.!])\s+(?=[^a-z])|\n+|(?<=[。])")
_REASON = Regex(r",? (?:because|since|as it|which|given that)\b| [-–—] | \(", re.I)
_ANSWER_KEY = Regex(r"answer|label|choice|result|verdict|prediction", re.I)
NEGATION = Regex(r"\b(?:not|never|no|cannot|neither|nor|without)\b|n't\b", re.I)
DECLINES = Regex(
    r"\b(?:sorry|cannot|can ?not|unable|unsure|unknown|not (?:know|sure|enough|able|certain))\b"
    r"|\b(?:can|don|won|couldn)['\u2019]t\b",
    re.I,
)
AN_ERROR = Regex(
    r"(?i)\W{0,3}(\w*(error|exception) ?[:\]]|traceback \(|failed to (obtain|get|generate|call)"
    r"|(api|request|generation) (error|failed))"
)
_IN_A_WORD = "[0-9A-Za-z_'\u00c0-\u024f]"  # in many scripts, a word may touch an option's letter
_DENIED_BEFORE = Regex(
    r"\b(?:not|never|no longer|neither|nor|\w+n t|cannot|rather than|instead of|unlike|except)"
    r"(?: (?:be|been|the|an?|in|at|on|to|by|of|from|think|believe|say|find|it|is|s|that|really))* $"
)
_DENIED_AFTER = Regex(r" (?:(?:is|was|are|would be) (?:not|wrong|incorrect)|isn t|wasn t)\b")
_OR_BEFORE = Regex(r"\w or(?: (?:maybe|perhaps|possibly|else|the|an?|in|at))* $")
_OR_AFTER = Regex(r"(?: \w+)? or (?!so\b|more\b|less\b)")


def without_reasoning(text: str) -> str:
    return _THOUGHT.split(text)[-1].strip()


def first_turn(text: str) -> str:
    """Without the questions and answers that a model went on to make up."""
    return _NEXT_TURN.split(text.strip(), 1)[0].strip()


@lru_cache(maxsize=1024)
def stated(reply: str) -> tuple[str, str | None]:
    """The answer that a reply gives, and what stood around it; the reply itself if nothing did."""
    text, around = reply[-LONGEST:].strip(), None
    for cut, name in ((without_reasoning, "reasoning tags"), (first_turn, "text after the answer")):
        if (shorter := cut(text)) and shorter != text:
            text, around = shorter, around or name
    if isinstance(record := structure_in(text), dict):
        if named := [v for key, v in record.items() if _ANSWER_KEY.search(key) and is_scalar(v)]:
            return to_text(named[-1]), around or "being wrapped"
    elif marked := [body for _, body in _TAGGED.findall(text)] or _BOXED.findall(text):
        return marked[-1].strip(), around or "markup"
    elif shown := re.search(r"\bcontent=(['\"])(.*?)\1[,) ]", text):
        return shown[2], around or "being a printed message object"
    elif "```" in text and (fenced := FENCE.findall(text)):
        return fenced[-1], around or "a code fence"
    elif marked := _MARKED.findall(without_markup(plain_unicode(text))):
        sentence = marked[-1] if letter_of(marked[-1][:4]) and letter_of(marked[-1]) else ""
        sentence = sentence or _SENTENCE.split(marked[-1].strip())[0]
        given = _REASON.split(sentence)[0].strip().removesuffix(".")
        return given, around or "the words around the answer"
    return text, around


def sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE.split(text) if part.strip()]


def mentions(text: str, answer: Any) -> list[tuple[str, str]]:
    """The tidied words before and after each place where the answer stands on its own."""
    wanted = to_text(answer).strip()
    if letter := re.fullmatch(r"\(?([A-J])\)?", wanted):
        pattern = rf"(?<!{_IN_A_WORD}){letter[1]}(?!{_IN_A_WORD})"
        if letter[1] in "AI":  # which are words too
            pattern += r"(?! (?!or\b|and\b|is\b|because\b)[a-z])"
        spots = list(re.finditer(pattern, text))[:20]
        around = ((text[max(0, s.start() - 60) : s.start()], text[s.end() :][:60]) for s in spots)
        return [(f" {tidy(before)} ", f" {tidy(after)} ") for before, after in around]
    words, needle = f" {tidy(text)} ", tidy(wanted)
    if number := amount(wanted):
        words = re.sub(r"(?<=\d),(?=\d{3})|\.0+\b(?!\.\d)|[$€£%=]", "", words.replace("=", " "))
        needle = f"{float(number.value):.12g}"
    if needle and not unspaced(needle):
        needle = f" {needle} "
    if not needle or needle not in words:
        return []
    parts = words.split(needle, 20)
    return [(parts[n][-60:] + " ", " " + parts[n + 1][:60]) for n in range(len(parts) - 1)]


def unspaced(text: str) -> bool:
    """Whether it is in a script that puts no spaces between words."""
    return not text.isascii() and bool(re.search("[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]", text))


def is_denied(before: str, after: str) -> bool:
    return bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after))


def is_hedged(before: str, after: str) -> bool:
    return bool(_OR_BEFORE.search(before) or _OR_AFTER.match(after))


def asserted(text: str, answers: Iterable[Any]) -> list[Any]:
    """Those of the answers that the text names without denying them."""
    words = tidy(text)
    likely = (a for a in answers if tidy(to_text(a)) in words or amount(to_text(a)))
    return [a for a in likely if not all(is_denied(*spot) for spot in mentions(text, a))]


def gives_only(reply: str, wanted: Any, rivals: Iterable[Any], question: str) -> bool:
    """Whether the reply opens or ends with the expected value, and offers no other."""
    text, expected = without_reasoning(reply[-LONGEST:]), to_text(wanted)
    spots, parts = mentions(text, wanted), sentences(text)
    if not spots or any(is_denied(*spot) or is_hedged(*spot) for spot in spots):
        return False
    if len(text) > 20 and text in question:  # a longer span of the passage is another answer
        return False
    if not any(mentions(part, wanted) for part in (*parts[:1], *parts[-1:], text[: len(expected)])):
        return False
    if number := amount(expected):
        given, value = set(numbers_in(question)), float(number.value)
        last, alone = last_number(text), set(numbers_in(text)) - given == {value}
        return value not in given and (alone or (last is not None and float(last) == value))
    if tidy(expected) in ("yes", "no"):  # "no" is also an everyday word
        return bool(re.match(rf"\W*{tidy(expected)}\W*[,.!:;\n-]", text, re.I))
    quoted = re.escape(expected.strip())
    longer_name = rf"(?<![.!?:] )(?<=. )[A-Z][a-z]+ {quoted}|{quoted}[ -][A-Z0-9]"
    one_of_a_list = rf"{quoted}(?:,| and) [A-Z]|[A-Z]\w+(?:,| and) {quoted}\W*$|\w-{quoted}"
    if len(expected) > 1 and re.search(f"{longer_name}|{one_of_a_list}", text):
        return False
    others = [r for r in asserted(text, rivals) if not mentions(expected, r)]
    return not others and len(tidy(text).split()) != len(tidy(expected).split()) + 1
