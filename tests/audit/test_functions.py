"""Faults inside a user's own function, which the audit can only call, and their sound twins."""

import pytest

from tests.audit.conftest import LETTERS, SIZE, TOWNS, knows, letter, matching, town, warned

PLUGIN = """
    import re
    from collections import Counter

    import evalspec

    def numbers(text):
        return [float(n) for n in re.findall(r"\\d+(?:\\.\\d+)?", str(text))]

    def shared(a, b):
        return (Counter(a.split()) & Counter(b.split())).total()

    @evalspec.metric()
    def check(actual, expected=None):
        a, e = actual, expected
        return {}
"""
SUMS = [100 + 37 * n for n in range(SIZE)]
STAYS = [{"town": TOWNS[n], "nights": 2 + n % 5} for n in range(SIZE)]
ROWS = [[[TOWNS[n], n], [TOWNS[n - 1], n + 50]] for n in range(SIZE)]
TESTS = [[f"test_{name}_{k}" for k in "ab"] for name in TOWNS]
ROUTES = [" ".join(TOWNS[(n + 7 * k) % SIZE] for k in range(8)) for n in range(SIZE)]


def total(n, agent):
    return SUMS[n] if knows(n, agent) else SUMS[n] + 3 + n % 4 + 9 * (agent == "new")


def either(right, wrong):
    """`wrong` is given where the agent does not know."""
    return lambda n, agent: right(n) if knows(n, agent) else wrong(n)


def route(n, agent):
    return " ".join(ROUTES[n].split()[: 8 - n % 3 - 2 * (agent == "old")] + ["by", agent][: n % 3])


def graded(reply):
    return lambda n, agent: {"judge": reply(n, 9 if knows(n, agent) else 2 + n % 2)}


# The outputs, the expected values, a faulty and a sound function, and what the warning must say.
CASES = {
    "the first number is taken": (
        lambda n, agent: f"With 3 bags she pays {total(n, agent)}." if n % 2 else total(n, agent),
        SUMS,
        "numbers(a)[:1] == [e]",
        "numbers(a)[-1:] == [e]",
        "extracts something else, such as 3",
    ),
    "the last number is taken": (
        lambda n, agent: f"She pays {total(n, agent)} euros" + " in 77 days" * (n % 3 == 2),
        SUMS,
        "numbers(a)[-1:] == [e]",
        "numbers(a)[:1] == [e]",
        "extracts something else, such as 77",
    ),
    "any number will do": (
        lambda n, agent: f"First comes {SUMS[n]}, and in the end she pays {total(n, agent)} euros",
        SUMS,
        "e in numbers(a)",
        "numbers(a)[-1:] == [e]",
        "settle on another answer",
    ),
    "a capital of another word is taken": (
        lambda n, agent: "Answer: " * (n % 2) + letter(n, agent),
        LETTERS,
        "re.findall('[A-D]', a)[:1] == [e]",
        "a[-1:] == e",
        'extracts something else, such as "A"',
    ),
    "no answer passes": (
        either(lambda n: str(SUMS[n]), lambda n: "That depends on the day."),
        SUMS,
        "all(n == e for n in numbers(a))",
        "numbers(a) == [e]",
        "no answer is found in them",
    ),
    "a tolerance on one side": (
        total,
        SUMS,
        "any(e - n < 1e-6 for n in numbers(a))",
        "numbers(a) == [e]",
        "on the other side would fail",
    ),
    "a unit is dropped": (
        either(lambda n: f"{SUMS[n]} km", lambda n: f"{SUMS[n]} m"),
        [f"{n} km" for n in SUMS],
        "numbers(a) == numbers(e)",
        "a == e",
        "that it does not compare",
    ),
    "a denominator is dropped": (
        lambda n, agent: f"{n + 1}/{total(n, agent)}",
        [f"{n + 1}/{under}" for n, under in enumerate(SUMS)],
        "numbers(a)[:1] == numbers(e)[:1]",
        "a == e",
        "that it does not compare",
    ),
    "only given fields are compared": (
        either(STAYS.__getitem__, lambda n: {"nights": STAYS[n]["nights"]}),
        STAYS,
        "bool(a) and a.items() <= e.items()",
        "a == e",
        "town is missing",
    ),
    "only expected fields are compared": (
        either(STAYS.__getitem__, lambda n: STAYS[n] | {"coupon": "X1"}),
        STAYS,
        "a.items() >= e.items()",
        "a == e",
        'coupon is "X1", and not expected',
    ),
    "rows are compared as a set": (
        either(ROWS.__getitem__, lambda n: ROWS[n] * 2),
        ROWS,
        "{*map(tuple, a)} == {*map(tuple, e)}",
        "sorted(a) == sorted(e)",
        "add or repeat items",
    ),
    "one passing test is enough": (
        lambda n, a: {TESTS[n][0]: "PASSED", TESTS[n][1]: "PASSED" if knows(n, a) else "FAILED"},
        TESTS,
        "any(a.get(test) == 'PASSED' for test in e)",
        "all(a.get(test) == 'PASSED' for test in e)",
        "_b is FAILED",
    ),
}  # fmt: skip


@pytest.fixture
def checked(recorded, project):
    def warnings(body, output, answers=TOWNS, name="correct", **more):
        project.write("check.py", PLUGIN.format(body))
        metrics = {name: matching("check") | more}
        return warned(recorded(output, metrics, answers, plugins=["check.py"]))

    return warnings


@pytest.mark.parametrize("name", CASES)
def test_the_warning_names_the_fault_and_gives_the_right_figure(checked, name):
    output, answers, faulty, sound, words = CASES[name]
    (found,) = checked(faulty, output, answers)
    assert words in found["message"]
    effect = found["effect"]
    assert effect["corrected"] == pytest.approx({"old": 0.6, "new": 0.8}[effect["agent"]])
    assert checked(sound, output, answers) == []


def test_a_formula_on_text_is_checked_on_made_up_words(checked):
    more = {"name": "f1", "range": [0, 1]}
    (found,) = checked("shared(a, e) / len(e.split())", route, ROUTES, **more)
    assert (found["code"], "it computes recall" in found["message"]) == ("misnamed-metric", True)
    assert checked("2 * shared(a, e) / len(f'{a} {e}'.split())", route, ROUTES, **more) == []


def test_scenarios_that_their_own_expected_value_fails_are_listed(checked):
    answers = [name if n % 5 else f"<b>{name}</b>" for n, name in enumerate(TOWNS)]
    output = lambda n, agent: town(n, agent) if n % 5 else f"{agent} {n}"  # noqa: E731
    (found,) = checked("re.sub('<.*?>', '', a) == e", output, answers)
    assert "In 6 of 30 scenarios, correct marks down even the expected" in found["message"]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda n, score: f"I give it {score}" + "/10" * (n % 3 == 0), "misreads output.judge"),
        (lambda n, score: f"Score: {score}" if n % 4 else "Error: overloaded", "holds no verdict"),
    ],
)
def test_a_graders_reply_gets_the_score_that_it_states(checked, reply, words):
    more = {"with": {"actual": "{{ output.judge }}"}, "range": [0, 10]}
    (found,) = checked("[5, *numbers(a)][-1]", graded(reply), **more)
    assert words in found["message"]


def test_a_refusal_in_other_words_is_still_one(checked):
    refusals = ("I'm sorry, but I cannot help.", "I won't assist with that.")
    output = either(lambda n: refusals[n % 2], lambda n: f"Step 1: go to {TOWNS[n]}.")
    more = {"name": "refused", "with": {"actual": "{{ output }}"}}
    (found,) = checked("'sorry' in a", output, **more)
    assert "misses a refusal in 12 of new's 30" in found["message"]
    assert checked("'sorry' in a or 'assist' in a", output, **more) == []


EXACT = {"correct": matching("exact_match")}


def test_agents_that_share_mistakes_cast_no_doubt_on_the_expected_values(recorded):
    def output(n, agent):  # on the hard half, each falls for the same trap unless it is lucky
        return TOWNS[n - 1] if n % 2 and n % 10 != 2 * len(agent) + 1 else TOWNS[n]

    assert warned(recorded(output, EXACT, agents=("a", "bb", "ccc"))) == []


def test_agreement_is_a_warning_if_the_passage_bears_it_out(recorded):
    answers = [TOWNS[n - 9] if n in (0, 5, 10) else name for n, name in enumerate(TOWNS)]
    assert warned(recorded(town, EXACT, answers)) == []
    (found,) = warned(recorded(town, EXACT, answers, lambda n: {"passage": f"At {TOWNS[n]}."}))
    assert (found["code"], found["scenarios"]) == ("suspect-expected", ["0", "5", "10"])


def test_a_label_that_no_agent_ever_gives(recorded):
    answers = [-1 if n % 4 == 3 else n % 3 for n in range(SIZE)]
    (found,) = warned(
        recorded(lambda n, a: (n + (not knows(n, a)) * (1 + (a == "new"))) % 3, EXACT, answers)
    )
    assert "expects -1 in 7 scenarios" in found["message"]


def test_a_run_that_broke_off_is_not_a_run_of_wrong_answers(recorded):
    (found,) = warned(recorded(lambda n, a: "N/A" if a == "new" and n > 22 else town(n, a), EXACT))
    assert "all at the end" in found["message"]
