"""Outputs that are set against the wrong reference, or counted by the wrong unit or split."""

import json

import pytest

from tests.audit.conftest import SIZE, TOWNS, knows, matching, town, warned

TRUE = {"old": 0.6, "new": 0.8}


def the_warning(findings, code):
    (found,) = warned(findings)
    assert found["code"] == code
    assert found["effect"]["corrected"] == pytest.approx(TRUE[found["effect"]["agent"]])
    return found["message"]


def test_one_scenarios_reference_for_all(recorded):
    metrics = {"correct": matching("exact_match", expected="{{ vars.answer }}")}
    findings = recorded(town, metrics, vars={"answer": TOWNS[2]})
    assert "the answer of scenario 2" in the_warning(findings, "ignores-scenario")


@pytest.mark.parametrize(("place", "which"), [(0, "first"), (-1, "last")])
def test_only_one_of_several_references(recorded, place, which):
    answers = [[f"{TOWNS[n]} halt", f"{TOWNS[n - 9]}side halt"] for n in range(SIZE)]

    def output(n, agent):
        return answers[n][n % 2] if knows(n, agent) else town(n, agent)

    one = matching("token_f1", expected=f"{{{{ scenario.answer[{place}] }}}}")
    message = the_warning(recorded(output, {"correct": one}, answers), "format-miss")
    assert f"counts only the {which}" in message
    each = matching("token_f1", any_of=True)
    assert warned(recorded(output, {"correct": each}, answers)) == []


def test_the_names_of_columns_are_no_part_of_a_querys_result(recorded):
    answers = [[{"count(*)": 100 + n, "town": TOWNS[n]}] for n in range(SIZE)]

    def output(n, agent):
        value = 100 + n + (0 if knows(n, agent) else 50 + len(agent) + (agent == "new"))
        return [{"total" if n % 2 else "count(*)": value, "town": TOWNS[n]}]

    findings = recorded(output, {"execution": matching("exact_match")}, answers)
    assert "the names of columns" in the_warning(findings, "format-miss")
    findings = recorded(output, {"arguments": matching("exact_match")}, answers)
    assert "format-miss" not in [found["code"] for found in findings]


def test_f1_of_characters(recorded, project):
    plugin = """
        import evalspec

        @evalspec.metric(range=(0, 1))
        def overlap(actual, expected):
            a, e = (set(side.lower(){}) for side in (actual, expected))
            return 2 * len(a & e) / (len(a) + len(e))
    """
    metrics = {"f1": matching("overlap")}
    project.write("letters.py", plugin.format(""))
    project.write("words.py", plugin.format(".split()"))
    findings = recorded(town, metrics, plugins=["letters.py"])
    assert "it counts characters" in the_warning(findings, "misnamed-metric")
    assert warned(recorded(town, metrics, plugins=["words.py"])) == []
    assert warned(recorded(town, {"char_f1": matching("overlap")}, plugins=["letters.py"])) == []


@pytest.mark.parametrize(("split", "codes"), [("test", ["misnamed-metric"]), ("valid", [])])
def test_a_metric_that_is_named_for_another_split(recorded, split, codes):
    metric = matching("exact_match") | {"when": f"{{{{ scenario.split == {json.dumps(split)} }}}}"}
    halves = lambda n: {"split": ("valid", "test")[n % 2]}  # noqa: E731
    findings = recorded(town, {"dev_accuracy": metric}, fields=halves)
    assert [found["code"] for found in warned(findings)] == codes
