"""The built-in metrics, as plain functions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.metrics import sets, text, tool_use

members = st.lists(st.integers(0, 8) | st.sampled_from("abc"))


@pytest.mark.parametrize(
    ("actual", "expected", "right"),
    [
        ("25", "5", False),
        ("5", "-5", False),
        ("(42)", 42, True),
        ("1,000.0", 1000, True),
        ("3 and 4 make 7.", "7", True),
        ("7, since 3 and 4", "7", False),
        ("a loss of -$1,250.50", "-1250.5", True),
        ("it is −5", -5, True),
        ("it is –5", -5, True),
        ("pages 10-12", 12, True),
        ("1,2,3", 3, True),
        (r"\boxed{1{,}000}", 1000, True),
        ("about .5", 0.5, True),
        ("1.5e3", 1500, True),
        (1e-7, "0.0000001", True),
        ("9007199254740993", "9007199254740992", False),
        ("72", "48 + 24 = 72\n#### 72", True),
        ("no idea", 0, False),
        (r"\boxed{\frac{3}{2}}", 2, False),
        (r"\boxed{-\dfrac{3}{2}}", -1.5, True),
        ("about 3/4", 4, False),
        ("about 3/4", 0.75, True),
        ("2 1/2 hours", 2.5, True),
        ("1/0", 0, False),
        ("on 1/2/2024", 2024, True),
        (r"\sqrt{2}", 2, False),
        ("10^3", 3, False),
        (r"2\pi", 2, False),
        (r"25 \text{ cm}^2", "25 m^2", True),
        (r"90^\circ", r"$\boxed{90}$", True),
        ("$5/hour", 5, True),
        ("\uff14\uff12", 42, True),
        (None, 0, False),
    ],
)
def test_numeric_match_compares_the_last_number_by_value(actual, expected, right):
    assert text.numeric_match(actual, expected).value is right


def test_a_tolerance_is_inclusive_and_free_of_binary_rounding():
    assert text.numeric_match("1.1", 1, tolerance="0.1").value
    assert not text.numeric_match("1.11", 1, tolerance=0.1).value


@given(st.integers(-(10**15), 10**15))
def test_a_number_is_found_however_its_thousands_are_written(number):
    for written in (f"So {number:,}.", f"**{number}**", f"x={number}.00"):
        assert text.numeric_match(written, number).value
        assert not text.numeric_match(written, number + 1).value


@pytest.mark.parametrize("expected", [None, "", "five", "1,5", "1.000,50", "1/2", "3:30", [1, 2]])
def test_an_expected_value_that_is_not_one_number_is_refused(expected):
    with pytest.raises(ValueError, match="expected"):
        text.numeric_match("2", expected)


@pytest.mark.parametrize(
    ("actual", "expected", "right"),
    [
        (" Paris\n", "Paris", True),
        ("paris", "Paris", False),
        ("caf\u00e9", "cafe\u0301", True),
        ("42", 42, True),
        (42.0, 42, True),
        ("007", "7", False),
        (True, "TRUE", True),
        (True, 1, False),
        (None, "null", False),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ('{"b":2,"a":1}', {"a": 1, "b": 2}, True),
        ([1, 2], [2, 1], False),
    ],
)
def test_exact_match_ignores_only_outer_space_and_how_a_value_was_typed(actual, expected, right):
    assert text.exact_match(actual, expected) is right


def test_case_counts_unless_it_is_switched_off():
    assert text.contains("In PARIS, I think", " paris ", ignore_case=True)
    assert not text.contains("In PARIS, I think", "paris", ignore_case="false")
    assert text.exact_match("STRASSE", "straße", ignore_case=True)


@pytest.mark.parametrize("function", [text.contains, text.token_f1])
@pytest.mark.parametrize("expected", [None, " ", ["a", "b"]])
def test_a_missing_or_listed_expected_value_is_never_a_silent_score(function, expected):
    with pytest.raises(ValueError, match="expected value"):
        function("a b", expected)


def test_token_f1_tells_a_minus_from_a_hyphen():
    assert text.token_f1("5", "-5") == 0
    assert text.token_f1("−7", -7) == 1
    assert text.token_f1("10-12", "10 12") == 1


@pytest.mark.parametrize(
    "expected",
    [
        r"\frac{1}{2}",
        r"\frac12",
        "x = 1/2",
        "½",
        "1½",
        r"\sqrt{2}",
        r"2\pi",
        "2^{10}",
        "(1, 2)",
        "2+3i",
        "5x",
    ],
)
def test_an_expected_expression_is_left_to_math_match(expected):
    with pytest.raises(ValueError, match="math_match"):
        text.numeric_match(r"\frac{3}{2}", expected)


@pytest.mark.parametrize(
    ("actual", "expected", "f1"),
    [
        ("是北京。", "北京", 0.8),
        ("東京です", "東京", 2 / 3),
        ("GPT4模型", "gpt4 模型", 1),
        ("ｶﾀｶﾅ \uff14\uff12", "カタカナ 42", 1),
        ("서울 입니다", "서울", 2 / 3),
        ("दिल्ली है।", "दिल्ली", 2 / 3),
        ("दाल", "दिल", 0),
    ],
)
def test_token_f1_takes_characters_where_a_script_has_no_spaces(actual, expected, f1):
    assert text.token_f1(actual, expected) == pytest.approx(f1)


@pytest.mark.parametrize("listed", [["NYC", "", "New York"], '["NYC", "New York"]', "New York"])
def test_any_of_takes_the_best_of_the_acceptable_answers(listed):
    for function in (text.exact_match, text.contains, text.token_f1):
        assert function("New York", listed, any_of=True) == 1
        assert function("Boston", listed, any_of=True) == function("", listed, any_of=True) == 0


def test_any_of_works_on_numbers_and_patterns_and_needs_an_answer():
    assert text.numeric_match("in 1066", [1065, "1066"], any_of=True).value
    assert text.regex_match("yes", ["^no", "^y"], any_of=True)
    assert not text.regex_match("maybe", ["^no", "^y"], any_of=True)
    for nothing in ([], [None, " "], None):
        with pytest.raises(ValueError, match="expected value is missing"):
            text.exact_match("", nothing, any_of=True)
    with pytest.raises(ValueError, match="any_of: true"):
        text.contains("a", ["a"])


def test_token_f1_counts_each_shared_word_once():
    assert text.token_f1("The cat, the CAT!", "the cat sat") == pytest.approx(4 / 7)
    assert text.token_f1("", "cat") == 0
    assert text.token_f1("+", "+") == 1


def test_regex_match_looks_anywhere():
    assert text.regex_match("so the answer is B.", r"\b[A-D]\b")
    assert not text.regex_match(None, "null|None")


def test_matches_schema_reads_json_in_text_but_does_not_take_data_for_text():
    schema = {"type": "object", "required": ["a"]}
    assert text.matches_schema('Sure:\n```json\n{"a": 1}\n```', schema).value
    assert "'a' is a required" in text.matches_schema({"b": 1}, schema).detail["faults"]
    for data in (None, 5, ["a"]):
        assert not text.matches_schema(data, {"type": "string"}).value


@given(members, members)
def test_set_metrics_agree_with_set_arithmetic(actual, expected):
    a, e = set(actual), set(expected)
    assert sets.set_precision(actual, expected).value == (len(a & e) / len(a) if a else None)
    assert sets.set_recall(actual, expected).value == (len(a & e) / len(e) if e else None)
    f1 = 2 * len(a & e) / (len(a) + len(e)) if a | e else None
    assert sets.set_f1(actual, expected).value == f1
    missing, extra = sets.set_missing(actual, expected), sets.set_extra(actual, expected)
    assert (missing.value, set(missing.detail["missing"])) == (len(e - a), e - a)
    assert (extra.value, set(extra.detail["extra"])) == (len(a - e), a - e)


def test_a_mapping_counts_as_its_keys_and_text_is_not_a_set_of_letters():
    assert sets.set_recall({"a": 1}, ["a", "b"]).value == 0.5
    with pytest.raises(ValueError, match="expected a list"):
        sets.set_recall("ab", ["a", "b"])


def test_distinct_pairs_are_unordered_and_leave_out_self_pairs():
    mapping = sets.distinct_pairs({"a": ["b", "a", "b"], "b": "a", "c": ["a"], "d": None})
    assert (mapping.value, mapping.detail) == (2, {"pairs": [("a", "b"), ("a", "c")]})
    assert sets.distinct_pairs([["a", "b"], ["b", "a"], ["c", "c"]]).value == 1
    assert sets.distinct_pairs([]).value == 0
    with pytest.raises(ValueError, match="list of pairs"):
        sets.distinct_pairs(["ab"])


CALLS = [
    {"tool": "find", "arguments": {"name": "x", "in": ["a"]}, "is_error": False},
    {"tool": "test", "arguments": "{not json", "is_error": True},
    {"tool": "read", "arguments": None, "is_error": False},
]


def test_only_a_call_that_worked_counts_as_called():
    assert tool_use.tool_called(CALLS, "find", {"in": ["a"]})
    assert tool_use.tool_called(CALLS, "code.read")
    assert not tool_use.tool_called(CALLS, "find", {"name": "y"})
    assert not tool_use.tool_called(CALLS, "test")


def test_a_call_whose_arguments_are_text_is_a_call_with_none_of_those_wanted():
    calls = [{"tool": "find", "arguments": "Paris"}]
    assert tool_use.tool_called(calls, "find")
    assert not tool_use.tool_called(calls, "find", {"name": "Paris"})


@pytest.mark.parametrize(
    ("expected", "value"),
    [
        (["find", "code.read"], True),
        (["read", "find"], False),
        (["find", "find"], False),
        (["find", "test"], False),
        ([], None),
    ],
)
def test_tools_in_order_allows_other_calls_between(expected, value):
    assert tool_use.tools_in_order(CALLS, expected).value is value


def test_a_budget_counts_failed_calls_too():
    assert tool_use.tool_budget(CALLS, "3").value
    assert not tool_use.tool_budget(CALLS, 2).value
    assert tool_use.tool_budget(CALLS, 0, tool="test").detail == {"calls": 1}
    with pytest.raises(ValueError, match="tool_calls"):
        tool_use.tool_budget("an output", 100)
