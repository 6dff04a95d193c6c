"""A retired model is noted before anything is spent."""

RETIRED = "anthropic/claude-sonnet-4-5"


def validate(project, default, judge):
    project.spec(
        prompts={"ask": "{{ scenario.id }}", "grade": "{{ output }}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{"id": 1}],
        metrics={"good": {"judge": {"prompt": "grade", "model": "judge"}}},
        models={"default": default, "judge": judge},
    )
    result = project.cli("validate", "spec.yaml")
    assert result.exit_code == 0
    return " ".join(result.output.split())


def test_a_retired_judge_is_noted_with_its_date(project, provider):
    said = validate(project, provider.model(), provider.model(model=RETIRED))
    assert "retired-model" in said
    assert f"{RETIRED} was retired on 2026-11-30" in said


def test_your_own_server_may_use_any_name(project, provider):
    own = provider.model(model="openai/gpt-4")
    assert "retired-model" not in validate(project, own, own)
