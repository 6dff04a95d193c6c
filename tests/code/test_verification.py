import json

import pytest

from evalspec.code.metrics import verification_rate

TEST = "tests/test_a.py::test_one"


def ran(outcome, test=TEST, tool="run_test", **more):
    result = {"test": test, "outcome": outcome, **more}
    return {"tool": tool, "arguments": {"test": test}, "result": result, "is_error": False}


def rate(verdict, calls, test=TEST):
    return verification_rate([{"text": "x", "verdict": verdict, "test": test}], calls).value


@pytest.mark.parametrize(
    "outcome", ["passed", "failed", "not_found", "skipped", "error", "timed_out"]
)
def test_a_verdict_counts_only_with_the_outcome_that_agrees(outcome):
    for verdict in (True, "Confirmed", "verified", "supported", "true"):
        assert rate(verdict, [ran(outcome)]) == (outcome == "passed")
    for verdict in (False, "REFUTED", "contradicted", "false"):
        assert rate(verdict, [ran(outcome)]) == (outcome == "failed")
    for verdict in ("unverified", None, "not confirmed", ["true"]):
        assert rate(verdict, [ran(outcome)]) == 0


def test_the_named_test_must_be_the_one_that_ran():
    assert rate(True, []) == 0
    assert rate(True, [ran("passed")], test=None) == 0
    assert rate(True, [ran("passed", TEST + "_more")]) == 0
    assert rate(True, [ran("passed")], test="tests/test_a.py") == 0
    assert rate(True, [ran("passed", tool="read_file")]) == 0
    assert rate(True, [ran("passed", tool="code__run_test")], test=f"./{TEST}") == 1


def test_running_a_file_verifies_the_tests_that_it_lists():
    calls = [ran("failed", "tests/test_a.py", tests={"passed": ["test_one"], "failed": ["test_b"]})]
    assert rate(True, calls) == 1
    assert rate(False, calls) == 0
    assert rate(False, calls, test="tests/test_a.py::test_invented") == 0


def test_a_flaky_test_verifies_nothing_but_a_second_try_after_a_timeout_does():
    assert rate(True, [ran("failed"), ran("passed")]) == 0
    assert rate(True, [ran("timed_out"), ran("passed")]) == 1


def test_results_as_text_and_malformed_calls():
    as_text = {**ran("passed"), "result": json.dumps(ran("passed")["result"])}
    malformed = {"tool": "run_test", "arguments": '{"test": ', "result": "bad", "is_error": True}
    assert rate(True, [malformed]) == 0
    assert rate(True, [malformed, as_text]) == 1


def test_a_broken_environment_is_an_error_not_a_zero():
    with pytest.raises(ValueError, match="could not be built"):
        rate(True, [{**ran("environment_failed"), "is_error": True}])


def test_the_share_and_its_detail():
    claims = [{"text": "a", "verdict": True, "test": TEST}, {"text": "b", "verdict": True}]
    score = verification_rate(claims, [ran("passed")])
    assert score.value == 0.5
    assert [each["why"] for each in score.detail["claims"]] == [
        "the test passed",
        "it names no test",
    ]
    assert verification_rate([], [ran("passed")]).value is None


@pytest.mark.parametrize("claims, calls", [("text", []), (["text"], []), ([], {"tool": "x"})])
def test_bad_arguments_are_errors(claims, calls):
    with pytest.raises(ValueError, match="must be a list"):
        verification_rate(claims, calls)
