import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.metrics.choice import choice_match

CITIES = ["Rome", "Paris", "New York", "York"]
CHOOSES_B = [
    *("B", "b", " B\n", "B.", "B)", "(B)", "(b)", "[B]", "**B**", "*B*", "__B__", "`B`", "$B$"),
    *('"B"', "\uff22", "\uff08B\uff09", "B:", "- B", "Option B", "choice (B)", "Paris", "paris."),
    *("**Paris**", "B. Paris", "B) Paris", "(B) Paris", "B: Paris", "B - Paris", "Paris (B)"),
    *(r"\boxed{B}", r"$\boxed{\text{B}}$", r"\[ \boxed{\textbf{(B) Paris}} \]", "#### B"),
    *("<answer>B</answer>", '{"answer": "B"}', '```json\n{"choice": "Paris"}\n```', ["B"]),
    {"reasoning": "The answer is A, or is it?", "answer": "B"},
    *("ANSWER: B", "Answer: b", "answer:B", "**Answer:** B", "**Answer**: (B)", "Answer:\n\nB"),
    *("The answer is B.", "The answer is: B", "The correct option is B", "Final answer = B"),
    *("The answer to your question is Paris.", "I choose B.", "I'd go with Paris", "It's B"),
    *("答案是B", "答案\uff1aB。", "正解はBです", "Respuesta: B", "I think it is Paris."),
    "I checked the map.\nANSWER: $B$",
    "A good question. The answer is B.",
    "A city on the Seine: Paris.",
    "Answer: A city on the Seine, Paris",
    "B. Rome is in Italy, and York in England.",
    "B. Paris\n\nExplanation:\nA. Rome is in Italy.\nC. New York is in the US.",
    "Let me check.\n- A: wrong\n- B: correct\n- C: wrong",
    "the answer is b because of the Seine",
    "B\n\nRome and York are elsewhere.",
    "Rome and York are elsewhere.\n\n**B**",
    "A. Rome: no\nB. Paris: yes\nC. New York: no\nD. York: no\n\nAnswer: B",
    "A. Rome: no\nB. Paris: yes\nC. New York: no\n\nB",
    "A is wrong, C is wrong, and B is correct.",
    "Between A and B, option B is the best.",
    "Rome is in Italy and York in England. Therefore, Paris.",
    "The answer is B, not A.",
    "The answer is B, and A is a common mistake.",
    "The answer is B because A and C are in other countries.",
    "Not Rome but Paris.",
    "Paris rather than Rome",
    "The answer is A. Wait, that is Italy. The answer is B.",
    "Answer: B\nA common wrong answer is A.",
    "Answer: B\nI hope that this answer is helpful.",
    "<think>The answer is A.</think>B",
    "<thinking>The answer is A.</thinking>B",
    "The answer is B.\n\nWhy not the other answers:\n- A: in Italy\n- C: in America",
    "The answer is B.\n\n#### Option A\nIt is in Italy.",
    "It is 25 °C there, e.g. in May: B",
    *("Paris, while Rome is in Italy.", "It's Paris. York is in England.", "B (Rome is in Italy)"),
    *("B, because Rome is Italian", "Definitely B! A would be Italy.", "B. Rome (A) is Italian."),
    *(
        "Rome is old.\n\n### Final Answer\n\nB. Paris",
        "A is old, so B.",
        "Without A, we are left with B.",
    ),
    "A. Rome - Italy\nB. Paris - France\n\nThe city on the Seine is:\n\n**B. Paris**",
    "Paris is on the Seine, whereas York is on the Ouse.",
    "The correct answer is:\n\n**B) Paris**\n\n- A) Rome lies in Italy.",
    "The answer is B. If it asked about Italy, the answer would be A.",
]
CHOOSES_SEVERAL = [
    *("A or B", "B, C", "B/C", "A B C D", "(A) (B)", "Rome or Paris", "B. Rome", ["A", "B"]),
    *("The answer is B or C.", "Answer: B and C", "Answer: B, C", "Answer: B (or maybe D)"),
    *("Answer: either A or B", r"\boxed{A} or \boxed{B}", r"\boxed{B, C}", "Answer: B. Or C."),
    *("A. Rome\nB. Paris\nC. New York\nD. York", "A\nB", "A\nC\nB", "B is correct. C is correct."),
    *("It could be Paris, it could be Rome.", "Answer: B. Rome"),
    *("Rome is in Italy. Paris is in France.", "Paris. Rome is also possible.", "Paris. Rome."),
    "It is B. Actually C is what I want.",
    "Consider Rome. Paris is on the Seine.",
]
CHOOSES_NONE = [
    *("", None, "E", "I do not know.", "A hard question.", "Parisian", "B12", "Not Paris."),
    *("The answer is not B.", "B is incorrect", "It isn't Paris", "Because.", "BC"),
    *("<think>The answer is B, or", "Answer: E. I considered B.", "I wonder whether B is correct"),
    "I cannot choose B",
    "Paris came close. Answer: none of these.",
]


def found(actual, choices=CITIES):
    return "".join(choice_match(actual, "(A)", choices).detail["found"])


@pytest.mark.parametrize("actual", CHOOSES_B, ids=repr)
def test_an_option_is_found_however_it_is_dressed(actual):
    assert [choice_match(actual, one, CITIES).value for one in "ABCD"] == [0, 1, 0, 0]


@pytest.mark.parametrize("actual", CHOOSES_SEVERAL + CHOOSES_NONE, ids=repr)
def test_several_options_or_none_are_wrong_whichever_is_expected(actual):
    assert not any(choice_match(actual, one, CITIES).value for one in "ABCD")
    assert bool(found(actual)) == (actual in CHOOSES_SEVERAL)


@pytest.mark.parametrize(
    ("actual", "choices", "letter"),
    [
        ("A", CITIES, "A"),
        ("The answer is A because of the Tiber.", CITIES, "A"),
        ("It is New York.", CITIES, "C"),
        ("It is York.", CITIES, "D"),
        ("None", ["One", "None", None], "B"),
        ("It is 15.", [1, 5, 15, 1.5], "C"),
        ("It is 1,000.", [10, 100, 1000], "C"),
        ("Yes, there is no doubt.", ["yes", "no"], "A"),
        ("I say no because of the cost.", ["yes", "no"], "B"),
        ("Answer: None of these", ["x1", "None of these"], "B"),
        ("Paris", {"text": ["Rome", "Paris"], "label": ["A", "B"]}, "B"),
        ("It is 1.5", [1, 5, 15, 1.5], "D"),
        ("It is −5", [5, -5], "B"),
        ("It is -5", [5, 6], ""),
        ("3 and 2 make 5, so the answer is 5", [2, 3, 5], "C"),
        ("Take vitamin C.", ["Vitamin C", "Iron", "Zinc"], "A"),
        ("C. A and B", ["x1", "y1", "A and B"], "C"),
        ("I would use C++", ["Go", "C++", "C#"], "B"),
        ("Co", ["CO", "Co"], "B"),
        ("The answer is a cat", ["dog", "cat"], "B"),
        ("Answer: I think C", [f"o{n}" for n in range(10)], "C"),
        ("Answer: I", [f"o{n}" for n in range(10)], "I"),
        ("我认为是北京。", ["上海", "北京"], "B"),
        ("Paris", ["(A) Rome", "(B) Paris"], "B"),
        ("Paris", "A. Rome\nB. Paris", "B"),
        ("Paris", {"A": "Rome", "B": "Paris"}, "B"),
        ("Paris", '["Rome", "Paris"]', "B"),
        ("So the answer is (F).", None, "F"),
        (r"\boxed{\frac{1}{2}}", [r"$\frac{1}{3}$", r"$\frac{1}{2}$"], "B"),
    ],
)
def test_options_are_told_apart(actual, choices, letter):
    assert found(actual, choices) == letter


@pytest.mark.parametrize("expected", ["B", "b", "(B)", "Paris", " paris ", "B. Paris"])
def test_the_expected_value_is_an_option_or_its_letter(expected):
    assert choice_match("B", expected, CITIES).value
    assert not choice_match("A", expected, CITIES).value


@pytest.mark.parametrize("expected", ["Pariss", "E", 1, None, "A, B", "B. Rome", "Near Paris"])
def test_an_expected_value_that_is_no_option_is_never_a_score(expected):
    with pytest.raises(ValueError, match="expected"):
        choice_match("B", expected, CITIES)


def test_an_expected_letter_that_is_another_options_text_is_refused_where_it_matters():
    blood = ["O", "A", "B", "AB"]
    assert choice_match("A", "A", blood).value and choice_match("O", "(A)", blood).value
    assert not choice_match("AB", "A", blood).value
    with pytest.raises(ValueError, match="in brackets"):
        choice_match("O", "A", blood)


def test_options_that_read_alike_are_one_and_any_of_accepts_several():
    assert choice_match("C", "A", ["x1", "y1", "x1"]).value
    assert choice_match("C", ["A", "New York"], CITIES, any_of=True).value


@given(
    st.lists(
        st.from_regex(r"[a-z]{3}[\d+]\w{1,5}\d", fullmatch=True),
        min_size=1,
        max_size=6,
        unique_by=str.casefold,
    )
)
def test_each_option_is_found_by_its_text_and_by_its_letter(choices):
    for letter, text in zip("ABCDEF", choices, strict=False):
        assert found(text, choices) == found(f"Answer: {letter}. {text}", choices) == letter
