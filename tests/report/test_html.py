"""The HTML report on runs of awkward shapes, and the axes of its pictures."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.report.charts import Axis

RECORDED = """
agents: {old: {recorded: rows.jsonl}, new: {recorded: rows.jsonl}}
scenarios: rows.jsonl
"""
MATRIX = """
matrix: {size: [1, 2, 3, 4]}
prompts: {p: "{{ scenario.x * matrix.size }}"}
agents: {old: {prompt: p}, new: {prompt: p}}
scenarios: rows.jsonl
repeats: 2
"""
BOTH = "compare: {agents: [old, new], slices: [x]}\n"
X = "metrics: {x: {value: '{{ output.x }}'}}"


@given(st.lists(st.floats(-1e30, 1e30), max_size=5))
def test_an_axis_holds_its_values_between_a_few_distinct_ticks(values):
    for axis in (Axis.over(values), Axis.around_zero(values)):
        slack = (axis.high - axis.low) * 1e-6
        assert all(axis.low - slack <= value <= axis.high + slack for value in values)
        places, labels = zip(*axis.ticks, strict=True)
        assert (places[0], places[-1]) == (0, 100)
        assert 2 <= len(set(labels)) == len(labels) <= 9


@pytest.mark.parametrize(
    ("spec", "flags", "said"),
    [
        (RECORDED + BOTH, [], "The spec has no metrics"),
        (RECORDED + BOTH + X, ["--limit", 1], "No verdict on new against old"),
        (RECORDED + BOTH + X, ["--agent", "old"], "old scores"),
        (RECORDED + BOTH + "metrics: {x: {value: '{{ none }}'}}", [], "No verdict"),
        (MATRIX + BOTH + "metrics: {x: {value: '{{ output | int > 2 }}'}}", [], "pass^2"),
    ],
    ids=["no metrics", "one scenario", "one agent", "no scores", "matrix"],
)
def test_any_run_has_a_report(project, spec, flags, said):
    project.write("rows.jsonl", '{"id": "a", "x": -1}\n{"id": "é", "x": 2}')
    project.spec(spec)
    result = project.cli("run", "spec.yaml", *flags, "--format", "html")
    assert result.exit_code == 0, result.stderr
    assert result.stdout.startswith("<!doctype html>")
    assert result.stdout.isascii()
    assert said in result.stdout
    assert "None" not in result.stdout
