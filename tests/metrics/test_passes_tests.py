import pytest

from evalspec.metrics.execution import extract_code, passes_tests

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"
ASSERT = "assert add(1, 2) == 3"
UNITTEST = """
import unittest
class Adding(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(add(1, 2), 3)
if __name__ == "__main__":
    unittest.main()
"""


@pytest.mark.parametrize(
    "tests",
    [
        ASSERT,
        ["assert add(0, 0) == 0", ASSERT],
        f"def test_sum():\n    {ASSERT}",
        f"class TestAdd:\n    def test_sum(self):\n        {ASSERT}",
        f'def check(add):\n    {ASSERT}\nif __name__ == "__main__":\n    check(add)',
        f"from solution import add\n{ASSERT}",
        UNITTEST,
        f'["assert add(0, 0) == 0", "{ASSERT}"]',
        f"['assert add(0, 0) == 0', '{ASSERT}']",
        f"```python\nassert add(0, 0) == 0\n```\nAnd:\n```python\n{ASSERT}\n```",
        "class TestAdd:\n    def setup_method(self):\n        self.sum = 3\n"
        "    def test_sum(self):\n        assert add(1, 2) == self.sum",
    ],
)
def test_each_style_of_test_tells_right_from_wrong(tests):
    assert passes_tests(RIGHT, tests).value is True
    failed = passes_tests(WRONG, tests)
    assert failed.value is False
    assert "AssertionError" in failed.detail["reason"]


@pytest.mark.parametrize(
    "reply",
    [
        RIGHT,
        f"Here:\n```python\n{RIGHT}```\nUse it:\n```python\nprint(add(input(), 1))\n```",
        f"```sh\npip install nothing\n```\n```Python\r\n{RIGHT}```",
        f"```\n{RIGHT}",
        f"<think>Add them.</think>\n{RIGHT}",
        f"<think>\n```python\n{WRONG}```\n</think>\n```python\n{RIGHT}```",
        f"```python\n{RIGHT}```\n```python\nimport pytest\ndef test_sum():\n    {ASSERT}\n```",
        f"Sure! ```python\n{RIGHT.strip()}```",
        "1. Write:\n   ```py\n   def add(a, b):\n       return a + b\n   ```",
    ],
)
def test_code_is_taken_out_of_its_fence(reply):
    assert extract_code(reply).strip() == RIGHT.strip()


def test_constants_that_come_in_a_block_of_their_own_are_kept():
    reply = "```python\nBASE = 0\n```\n```python\ndef add(a, b):\n    return BASE + a + b\n```"
    assert passes_tests(reply, ASSERT).value is True


def test_a_fence_within_the_code_is_left_alone():
    code = 'def add(a, b):\n    """\n    ```\n    add(1, 2)\n    ```\n    """\n    return a + b\n'
    assert extract_code(code) == code


def test_printing_and_a_main_block_do_no_harm():
    code = f'{RIGHT}print("x" * 2_000_000)\nif __name__ == "__main__":\n    input()'
    assert passes_tests(code, ASSERT).value is True


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "import os\ndef add(a, b): os._exit(0)",
        "def add(a, b:",
        f"import no_such_module\n{RIGHT}",
        "",
        None,
    ],
)
def test_an_early_exit_or_no_code_scores_nothing(code):
    assert passes_tests(code, ASSERT).value is False


def test_slow_code_scores_nothing():
    score = passes_tests(f"import time; time.sleep(5)\n{RIGHT}", ASSERT, timeout="0.3")
    assert score.value is False
    assert "time limit of 0.3 s" in score.detail["reason"]


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("", "runs nothing"),
        (f"METADATA = {{}}\ndef check(add):\n    {ASSERT}", "runs nothing"),
        ("add(1, 2) == 3", "put `assert` before it"),
        ("assert (", "not valid Python"),
        (None, "must be Python text"),
        (f"def test_sum(fixture):\n    {ASSERT}", "no fixtures"),
        (f"import no_such_module\n{ASSERT}", 'imports "no_such_module"'),
    ],
)
def test_tests_that_cannot_fail_are_an_error_and_no_score(tests, message):
    with pytest.raises(ValueError, match=message):
        passes_tests(RIGHT, tests)


def test_a_run_scores_each_reply_and_rescoring_agrees(project):
    replies = {"right": f"```python\n{RIGHT}```", "wrong": WRONG, "endless": "while True: pass"}
    project.provider.answer = lambda request: replies[request.prompt]
    given = {"code": "{{ output }}", "tests": "{{ scenario.tests }}", "timeout": 2}
    project.spec(
        prompts={"ask": "{{ scenario.id }}"},
        agents={"coder": {"prompt": "ask"}},
        scenarios=[{"id": name, "tests": ASSERT} for name in replies],
        metrics={"passes": {"use": "passes_tests", "with": given}},
    )
    for command in ("run", "rescore"):
        project.json(command, "spec.yaml")
        scores = {row["scenario_id"]: row["value"] for row in project.sql("from scores")}
        assert scores == {"right": 1, "wrong": 0, "endless": 0}
