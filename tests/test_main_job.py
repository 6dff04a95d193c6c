"""The main job from end to end: run, run again for nothing, rescore for nothing."""

import pytest

import evalspec

SPEC = """
prompts: {ask: "{{ scenario.question }}", vote: "Vote: {{ scenario.question }}"}
agents:
  solo: {prompt: ask}
  voter: {prompt: vote}
  panel:
    steps:
      - {name: votes, agent: voter, each: 3}
      - {name: winner, value: "{{ steps.votes | majority }}"}
metrics:
  correct:
    use: METRIC
    with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}
compare: {agents: [solo, panel]}
"""


def write_spec(project, metric="exact_match", **model):
    project.spec(
        SPEC.replace("METRIC", metric),
        scenarios=[{"id": n, "question": f"Say {n}", "answer": str(n)} for n in range(20)],
        models={"default": project.provider.model(**model)},
    )


@pytest.fixture(autouse=True)
def solo_is_wordy_on_most_scenarios(provider):
    def answer(request):
        number = int(request.prompt.split()[-1])
        return str(number) if "Vote" in request.prompt or number < 5 else f"It is {number}."

    provider.answer = answer


@pytest.mark.parametrize("route", [{}, {"transport": "litellm"}], ids=["direct", "litellm"])
def test_a_run_gives_a_verdict_and_running_it_again_is_free(project, provider, route):
    write_spec(project, **route)
    first = project.cli("run", "spec.yaml")
    assert first.exit_code == 0
    said = " ".join(first.stdout.split())
    assert said.startswith("panel beats solo on correct")
    assert "1.000 against 0.250" in said
    assert "at 3.0× the tokens" in said
    assert len(provider.requests) == 80

    again = project.run()
    assert (len(provider.requests), again["reused_calls"]) == (80, 80)
    assert again["agents"]["panel"]["tokens"] == 60 * 15

    project.run("--fresh")
    assert len(provider.requests) == 160


def test_rescoring_calls_no_model_and_shows_what_moved(project, provider):
    write_spec(project)
    evalspec.run("spec.yaml")
    write_spec(project, "numeric_match")
    report = evalspec.rescore("spec.yaml")
    assert len(provider.requests) == 80
    assert [(c.agent, c.before, c.after, c.moved) for c in report.changes] == [
        ("solo", 0.25, 1, 15),
        ("panel", 1, 1, 0),
    ]
    counts = "select (select count(*) from scores) now, (select count(*) from score_history) ever"
    assert evalspec.query(counts) == [{"now": 40, "ever": 80}]
