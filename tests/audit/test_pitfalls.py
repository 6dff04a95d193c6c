from pathlib import Path

import pytest

SPECS = Path(__file__).parents[2] / "specs"
PITFALLS = SPECS / "pitfalls"
SHIPPED = [
    path
    for path in sorted(SPECS.rglob("*.yaml"))
    if path.parent != PITFALLS and "\nagents:" in path.read_text(encoding="utf-8")
]
CAUGHT_BY = {
    "empty_by_construction": {"cannot-vary"},
    "misspelt_field": {"unknown-field"},
    "retry_gives_up": {"unconverged"},
    "lexical_gate": {"constant"},
    "double_counting": {"unscored"},
    "precise_citations": {"reference-fails"},
    "silence_scores_best": {"rewards-nothing"},
    "dropped_failures": {"survivorship"},
    "question_never_sent": {"same-input", "unread-field", "dead-slice"},
    "one_sample": {"single-sample"},
}


def warned(findings):
    return {found["code"] for found in findings if found["severity"] == "warning"}


@pytest.mark.parametrize("name", CAUGHT_BY)
def test_a_pitfall_gets_its_finding_and_no_other_warning(project, name):
    command = "validate" if name == "misspelt_field" else "run"
    exit_code = {"misspelt_field": 2, "double_counting": 3}.get(name, 0)
    findings = project.json(command, PITFALLS / f"{name}.yaml", exit_code=exit_code)["findings"]
    assert CAUGHT_BY[name] <= {found["code"] for found in findings}
    assert warned(findings) == CAUGHT_BY[name] - {"single-sample"}


@pytest.mark.parametrize("name", CAUGHT_BY)
def test_a_mended_twin_is_clean(project, name):
    findings = project.run(spec=PITFALLS / f"{name}.mended.yaml")["findings"]
    assert not warned(findings)
    assert not CAUGHT_BY[name] & {found["code"] for found in findings}


def test_every_pitfall_is_tested():
    assert {path.name.split(".")[0] for path in PITFALLS.glob("*.yaml")} == set(CAUGHT_BY)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: str(path.relative_to(SPECS)))
def test_a_shipped_spec_has_no_warning_without_a_reason(project, path):
    findings = project.json("validate", path)["findings"]
    assert [found["message"] for found in findings if found["severity"] == "warning"] == []
