"""The built-in metric for multiple choice."""

import re
from string import ascii_uppercase
from typing import Any

from evalspec.metrics.answers import acceptable, answer_text, expected_text, listed_in, reply_text
from evalspec.metrics.options import Options, tidy
from evalspec.plugins import Score, metric
from evalspec.values import shorten, to_text


@metric(range=(0, 1), parses_text=False)
def choice_match(actual: Any, expected: Any, choices: Any = None, any_of: bool = False) -> Score:
    """Whether the one option chosen, by letter or text, is the expected one. A is the first."""
    options, reply = Options(_texts(choices)), reply_text(actual)
    chosen = options.chosen_in(reply)
    wanted = map(expected_text, acceptable(expected, any_of))
    verdicts = [_is_right(options, reply, chosen, one) for one in wanted]
    return Score(any(verdicts), {"found": [ascii_uppercase[index] for index in sorted(chosen)]})


def _texts(choices: Any) -> tuple[str, ...]:
    if choices is None:
        return ("",) * len(ascii_uppercase)  # letters alone
    if isinstance(choices, dict) and choices.keys() == {"text", "label"}:  # as ARC has them
        choices = choices["text"]
    if isinstance(choices, dict) and "".join(choices).upper() == ascii_uppercase[: len(choices)]:
        choices = list(choices.values())
    if isinstance(choices, str) and re.match(r"\s*\(?A[.):].*\n\s*\(?B[.):]", choices):
        choices = choices.strip().splitlines()  # lettered, as the prompt shows them
    texts = listed_in(choices)
    if not texts or len(texts) > len(ascii_uppercase):
        shown = shorten(to_text(choices), 60)
        raise ValueError(f"`choices` must be a list of 1 to 26 options, not {shown}")
    return tuple(map(answer_text, texts))


def _is_right(options: Options, reply: str, chosen: set[int], expected: str) -> bool:
    meant = options.meant_by(expected)
    if not meant:
        hint = "; give an option or its letter, since a number may count from 0 or from 1"
        shown = shorten(expected, 40)
        raise ValueError(
            f'the expected "{shown}" is none of the choices{hint if expected.isdigit() else ""}'
        )
    if len(meant) > 1 and tidy(reply) == tidy(expected):
        return True
    if len(meant) > 1 and len(chosen) == 1 and chosen < meant:
        raise ValueError(
            f"the expected \"{expected}\" is one option's letter and another's text; "
            'give the letter in brackets, as "(A)"'
        )
    return chosen == meant
