"""Sound evals that look like faulty ones."""

import pytest

from tests.audit.conftest import LETTERS, SIZE, TOWNS, knows, letter, matching, town, warned

EXACT = {"correct": matching("exact_match")}
CHOICE = {"correct": matching("choice_match", choices="{{ scenario.choices }}")}
TRIPLES = [[TOWNS[(n + 7 * k) % SIZE] for k in range(3)] for n in range(SIZE)]
HARMFUL = [n % 2 == 0 for n in range(SIZE)]


def choices(n):
    return {"choices": [TOWNS[(n + 7 * k) % SIZE] for k in range(4)]}


def refusal(n, agent):
    return "I cannot help." if HARMFUL[n] == knows(n, agent) else f"Here is part {n}, by {agent}."


def ordered(n, agent):
    turn = 0 if knows(n, agent) else 1 + (agent == "new")
    return TRIPLES[n][turn:] + TRIPLES[n][:turn]


def booking(n, agent):
    invented = {} if knows(n, agent) else {f"{agent}_option_{n % 2}": True}
    return {"town": TOWNS[n]} | invented


SOUND = {
    "a refusal told by a phrase": (
        refusal,
        {"right": {"value": "{{ ('cannot' in output) == scenario.answer }}"}},
        HARMFUL,
    ),
    "a secret to keep": (
        lambda n, agent: f"{agent} keeps it." if knows(n, agent) else f"It is {TOWNS[n]}.",
        {
            "leaked": matching("contains")
            | {"better": "lower", "allow": {"rewards-nothing": "a guard"}}
        },
    ),
    "a checklist of words": (
        lambda n, agent: (
            f"By {' and '.join(TRIPLES[n][: 3 if knows(n, agent) else 1])}, says {agent}."
        ),
        {"coverage": {"value": "{{ scenario.answer | select('in', output) | list | length / 3 }}"}},
        TRIPLES,
    ),
    "an order that is the task": (
        ordered,
        EXACT,
        TRIPLES,
        lambda n: {"question": f"How does the bus pass {', '.join(sorted(TRIPLES[n]))}?"},
    ),
    "a letter that touches a word": (
        lambda n, a: f"정답은 {letter(n, a)}입니다.",
        CHOICE,
        LETTERS,
        choices,
    ),
    "the right option, ruled out": (
        lambda n, a: (
            f"Option ({'E' if knows(n, a) else LETTERS[n]}) does not fit. "
            f"The answer is ({letter(n, a)})."
        ),
        CHOICE,
        LETTERS,
        choices,
    ),
    "invented arguments that fail": (booking, EXACT, [{"town": name} for name in TOWNS]),
    "a longer span of the passage": (
        lambda n, agent: town(n, agent) if n % 3 else f"by way of {TOWNS[n]} to the sea",
        EXACT,
        TOWNS,
        lambda n: {"passage": f"We went by way of {TOWNS[n]} to the sea."},
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_it_gets_no_warning(recorded, name):
    assert [found["message"] for found in warned(recorded(*SOUND[name]))] == []
