"""Whether two answers say the same, and where a reply gives its answer."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.audit.answers import options, prose
from evalspec.audit.answers.forms import IDENTICAL, difference, item_difference, key_of, tidy

SAME = [
    ("**Lima**", "Lima", "markup"),
    ("\\boxed{\\text{B}}", "B", "markup"),
    ("lima", "Lima", "letter case"),
    ("Bogota", "Bogotá", "accents"),
    ("(B).", "B", "punctuation"),
    ("the Hague", "Hague", "articles"),
    ("\uff21\uff2b-\uff18", "AK-8", "Unicode forms"),
    ("x + 1", "x+1", "spacing"),
    ("1,200.00", 1200, "number format"),
    ("1.234,5", "1234.5", "number format"),
    ("twenty-one", 21, "number format"),
    ("\\frac{1}{2}", "0.5", "number format"),
    ("2.5 million", 2500000, "number format"),
    ("$18", "18", "units"),
    ("5 kilometres", "5 km", "number format"),
    ("25%", 0.25, "percentages"),
    ("0.66667", "0.667", "rounding"),
    ("Sept 3rd, 2025", "2025-09-03", "date or time format"),
    ("3 pm", "15:00", "date or time format"),
    ("True", "yes", "the words for yes and no"),
    ("x = 5", "5", "naming the unknown"),
    ("C and A", "AC", "how several options are listed"),
    ("7", 7, "type"),
    ("```json\n{'a': 1}\n```", {"a": 1}, "JSON spelling"),
    (["b", "a"], ["a", "b"], "order"),
    ({"a": 1, "b": None}, {"a": 1}, "empty fields"),
    ("a, b", ["a", "b"], "being text instead of a list"),
]
DIFFERENT = [
    ("-5", "5"), ("1.5", "15"), ("3/4", "34"), ("1 2", "12"), ("C++", "C#"), ("a+b", "a-b"),
    ("5 km", "5 m"), ("5 million", "5"), ("221b", "221"), ("5 or more", "5"), ("3.4", "3"),
    ("[0, 1)", "(0, 1)"), ("(1+2)*3", "1+2*3"), ("] )", ") ]"), ("03/04/2025", "04/03/2025"),
    ("not Lima", "Lima"), ("か", "が"), ("A", ""), (["a"], ["a", "b"]), ({"a": 1}, {"a": 2}),
    ("12345678901234567", "12345678901234568"), ("2", "yes"),
]  # fmt: skip
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text("aAB 019.,-/$%*(){}[]\\\"'\n=e:é", max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize(("given", "wanted", "way"), SAME)
def test_the_same_answer_in_another_form_is_named_by_how_it_differs(given, wanted, way):
    assert difference(given, wanted) == way


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_answers_that_only_look_alike_differ(one, other):
    assert difference(one, other) is None
    assert difference(other, one) is None


@given(VALUES, VALUES)
def test_any_two_values_can_be_compared(one, other):
    assert difference(one, one) == IDENTICAL
    assert isinstance(difference(one, other), str | None)
    assert isinstance(key_of(one), str)


@pytest.mark.parametrize(
    ("item", "same"), [("kb-4#2", True), ("docs/kb-4.md", True), ("kb-41", False), ("akb-4", False)]
)
def test_an_id_may_gain_a_path_or_a_part_but_not_a_digit(item, same):
    assert bool(item_difference(item, "kb-4")) is same


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Perhaps 3.</think>\n4", "4"),
        ("The answer is 4.\n\nQ: And 2 + 3?\nA: The answer is 5.", "4"),
        ("Answer: A. No, wait.\nFinal answer: **C**", "C"),
        ("2 + 2 = 4\n#### 4", "4"),
        ("So it is $\\boxed{\\frac{1}{2}}$.", "\\frac{1}{2}"),
        ('{"why": "a", "answer": "Lima"}', "Lima"),
        ("The answer is Lima, because it is on the coast.", "Lima"),
    ],
)
def test_the_stated_answer_is_found_without_knowing_the_right_one(reply, answer):
    assert prose.stated(reply)[0] == answer


@pytest.mark.parametrize(
    ("reply", "wanted", "alone"),
    [
        ("The capital of Peru is Lima.", "Lima", True),
        ("It is Lima, not Quito.", "Lima", True),
        ("It is Quito, not Lima.", "Lima", False),
        ("Either Cusco or Lima.", "Lima", False),
        ("It could be Lima. It could be Quito.", "Lima", False),
        ("It must be in New York.", "York", False),
        ("For 19 lamps it takes in 266 dollars.", 266, True),
        ("First 266, which doubled makes 532.", 266, False),
        ("There is no doubt of it.", "no", False),
    ],
)
def test_a_reply_gives_the_expected_value_only_if_it_offers_no_other(reply, wanted, alone):
    assert prose.gives_only(reply, wanted, ["Quito"], "19 lamps") is alone


@pytest.mark.parametrize(
    "piece", ["(", "*a ", "\\boxed{", "1,", " ", "A) B) ", "```a\n", "<answer>"]
)
def test_hostile_text_is_read_in_bounded_work(piece):
    text, start = piece * 1_000_000, time.process_time()
    assert prose.gives_only(text, "Lima", [], "") is False
    assert difference(prose.stated(text)[0], "Lima") is None
    assert len(tidy(text)) <= 20_000
    options.options_in(text)
    print(piece, time.process_time() - start)
