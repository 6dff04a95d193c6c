"""What is reused and taken over, and when `--resume` refuses."""

from itertools import count

from tests.provider import Provider, Raw
from tests.runner.trouble import one, scenarios, write_spec

PANEL = """
prompts: {ask: "The same words"}
agents:
  solo: {prompt: ask}
  twin: {prompt: ask}
  panel: {steps: [{name: votes, agent: solo, each: 5}]}
metrics: {size: {value: "{{ output | length }}"}}
compare: {agents: [solo, panel, twin]}
"""


def paid_calls(project, *flags, provider=None):
    provider = provider or project.provider
    before = len(provider.requests)
    project.run(*flags)
    return len(provider.requests) - before


def test_only_what_is_new_is_paid_for_and_samples_stay_independent(project, provider):
    serial = count()
    provider.answer = lambda _: f"sample {next(serial)}"
    latest = """select list(response ->> 'content') from calls
        where run_id = (select arg_max(run_id, started_at) from runs)"""
    write_spec(project, 1, PANEL)
    assert paid_calls(project, "--agent", "solo", "--repeats", 2) == 2
    assert paid_calls(project, "--repeats", 3) == 1 + 3 * 5 + 3
    assert len(set(one(project, latest))) == 21
    assert paid_calls(project, "--fresh") == 7
    fresh = set(one(project, latest))
    write_spec(project, 1, PANEL, concurrency=1, retries=2, api_key="another-key")
    assert paid_calls(project) == 0
    assert set(one(project, latest)) == fresh


def test_another_model_endpoint_or_parameter_is_another_call(project):
    elsewhere = Provider()
    for change in ({}, {"model": "openai/other"}, {"params": {"temperature": 1}}):
        write_spec(project, 2, **change)
        assert paid_calls(project) == 2
    write_spec(project, 2, api_base=elsewhere.url)
    assert paid_calls(project, provider=elsewhere) == 2
    elsewhere.close()


def test_a_resumed_fresh_run_stays_fresh(project, provider):
    write_spec(project, 4)
    project.run()
    provider.answer = lambda r: Raw(400, "no") if r.prompt == "Say 3" else r.prompt
    project.run("--fresh", exit_code=3)
    provider.answer = lambda r: r.prompt
    assert paid_calls(project, "--resume") == 1


def counting_spec(project):
    """The program notes each scenario that it is run on, and fails on scenario 1."""
    script = "echo $0 >> ran; test $0 != 1"
    project.spec(
        scenarios=scenarios(3),
        prompts={"ask": "Say {{ scenario.id }}"},
        agents={
            "model": {"prompt": "ask"},
            "program": {"command": ["sh", "-c", script, "{{ scenario.id }}"]},
            "both": {"steps": [{"name": "a", "agent": "program"}, {"name": "b", "agent": "model"}]},
        },
        metrics={"size": {"value": "{{ output | length }}"}},
        compare={"agents": ["both"]},
    )


def test_resume_runs_only_the_errors(project, provider):
    counting_spec(project)
    provider.answer = lambda r: Raw(400, "no") if r.prompt == "Say 2" else r.prompt
    first = project.run(exit_code=3)["run_id"]
    provider.answer = lambda r: r.prompt
    second = project.run("--resume")["run_id"]
    assert sorted((project.folder / "ran").read_text().split()) == ["0", "1", "2", "2"]
    assert one(project, f"select resumed_from from runs where run_id = '{second}'") == first
    outcomes = f"select list(status order by scenario_id) from trials where run_id = '{second}'"
    assert one(project, outcomes) == ["ok", "failed", "ok"]
    assert one(project, f"select count(*) from steps where run_id = '{second}'") == 5


def test_resume_refuses_another_experiment(project, provider, monkeypatch):
    def write(prompt="{{ scenario.q }} {{ vars }}", q="a", tone="dry", answer="x", **model):
        project.spec(
            vars={"tone": tone},
            prompts={"ask": prompt},
            agents={"solo": {"prompt": "ask"}},
            scenarios=[{"q": q, "answer": answer}],
            metrics={"same": {"value": "{{ output == scenario.answer }}"}},
            models={"default": provider.model(api_base="${WHERE}", **model)},
        )

    def refusal():
        result = project.cli("run", "spec.yaml", "--resume")
        assert result.exit_code == 2, result.output
        return result.stderr

    monkeypatch.setenv("WHERE", provider.url)
    write()
    assert "no run of" in refusal()
    project.run()
    write(q="b")
    assert '"q" of "1"' in refusal()
    for change in ({"prompt": "{{ scenario.q }}"}, {"tone": "warm"}, {"params": {"top_p": 0.5}}):
        write(**change)
        assert "agents have changed" in refusal()
    write(answer="y", concurrency=1, rpm=600)
    project.run("--resume")
    monkeypatch.setenv("WHERE", provider.url + "/other")
    assert "agents have changed" in refusal()
    assert len(provider.requests) == 1
