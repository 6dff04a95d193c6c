"""Rescoring: free, kept in history, and refused where the traces no longer answer the question."""

import threading

import pytest

SPEC = """
prompts: {ask: "{{ scenario.say }}", shout: "{{ scenario.say | upper }}"}
agents: {calm: {prompt: ask}, loud: {prompt: shout}}
compare: {agents: [calm, loud], baseline: loud}
"""
MATCH = {
    "use": "exact_match",
    "with": {"actual": "{{ output }}", "expected": "{{ scenario.want }}"},
}


def write(project, wants="abx", says="abc", spec=SPEC, **sections):
    rows = [
        {"id": n, "say": s, "want": w} for n, (s, w) in enumerate(zip(says, wants, strict=True))
    ]
    project.spec(spec, scenarios=rows, **{"metrics": {"right": MATCH}} | sections)


def rescore(project, *flags, exit_code=0):
    calls = len(project.provider.requests)
    report = project.json("rescore", "spec.yaml", *flags, exit_code=exit_code)
    assert len(project.provider.requests) == calls
    return report


def means(report, metric="right"):
    found = {name: agent["metrics"].get(metric) for name, agent in report["agents"].items()}
    return {name: summary and summary["mean"] for name, summary in found.items()}


def refusal(project):
    result = project.cli("rescore", "spec.yaml")
    assert result.exit_code == 2, result.output
    return result.stderr


def test_a_corrected_expected_value_moves_its_trial_and_both_scorings_are_kept(project):
    in_sql = """
        select trial_id, (output->>'$') = (data->>'want') as value
        from trials natural join scenarios
    """
    metrics = {"right": MATCH, "in_sql": {"sql": in_sql}}
    write(project, metrics=metrics)
    project.run()
    write(project, "abc", metrics=metrics)
    report = rescore(project)
    assert means(report) == means(report, "in_sql") == {"calm": 1, "loud": 0}
    moved = [c for c in report["changes"] if c["moved"] and c["metric"] == "right"]
    assert [(c["agent"], [t["scenario_id"] for t in c["most_moved"]]) for c in moved] == [
        ("calm", ["2"])
    ]
    scorings = project.sql("select expected from scorings order by scored_at")
    assert [row["expected"]["2"] for row in scorings] == [{"want": "x"}, {"want": "c"}]
    history = project.sql(
        "select value from score_history join scorings using (scoring_id) where agent = 'calm' "
        "and scenario_id = '2' and metric = 'right' order by scored_at"
    )
    assert [row["value"] for row in history] == [0, 1]
    assert project.sql("select data->>'want' w from scenarios where scenario_id = '2'") == [
        {"w": "x"}
    ]
    assert means(project.json("report")) == means(report)


def test_a_changed_question_is_refused_but_added_and_removed_scenarios_are_not(project):
    assert "no run" in (write(project) or refusal(project))
    first = project.run()
    write(project, says="abz")
    assert '"say" of "2"' in refusal(project)
    assert len(project.sql("from scorings")) == 1
    for wants, says in (("abxd", "abcd"), ("a", "a")):
        write(project, wants, says)
        assert rescore(project)["agents"] == first["agents"]


def test_a_changed_source_is_refused_until_it_is_restored(project):
    project.write("code/a.py", "x = 1\n")
    write(project, sources={"repo": {"path": "code"}})
    project.run()
    project.write("code/a.py", "x = 2\n")
    assert 'source "repo" have changed' in refusal(project)
    project.write("code/a.py", "x = 1\n")
    assert rescore(project)["status"] == "complete"


@pytest.mark.parametrize(
    "flags",
    [("--limit=2", "--repeats=2"), ("--agent=calm",), ("--model=openai/other", "--var=scale=1")],
)
def test_a_run_is_rescored_as_its_command_line_made_it(project, flags):
    metrics = {
        "scaled": {"value": "{{ vars.scale * output | length }}"},
        "against": {"value": "{{ output != baseline.output }}"},
        "judged": {"judge": {"prompt": "ask"}},
    }
    project.provider.answer = lambda r: {"score": 1} if r.schema else r.prompt
    write(project, metrics=metrics, vars={"scale": 5})
    first = project.run(*flags, *["--api-base", project.provider.url] * ("--var=scale=1" in flags))
    result = project.cli("rescore", "spec.yaml")
    assert (result.exit_code, result.stderr) == (0, "")
    assert project.json("report")["agents"] == first["agents"]


def test_an_older_run_can_be_named(project):
    write(project)
    older = project.run("--limit=2")["run_id"]
    project.run()
    assert rescore(project, "--run", older)["agents"]["calm"]["trials"] == 2
    assert rescore(project)["agents"]["calm"]["trials"] == 3


def test_renamed_agents_keep_their_roles_and_a_renamed_metric_its_history(project):
    write(project)
    project.run()
    renamed = SPEC.replace("calm", "quiet").replace("loud", "noisy")
    metrics = {
        "correct": MATCH | {"agents": ["quiet"]},
        "longer": {"value": "{{ output != baseline.output }}"},
    }
    gates = [{"metric": "correct", "agent": "quiet", "min": 0.5}]
    write(project, spec=renamed, metrics=metrics, gates=gates)
    result = project.cli("rescore", "spec.yaml", "--format=json")
    assert result.exit_code == 0
    assert '"calm" for "quiet", "loud" for "noisy"' in " ".join(result.stderr.split())
    report = project.json("report")
    assert means(report, "correct") == {"calm": pytest.approx(2 / 3), "loud": None}
    assert means(report, "longer") == {"calm": 1, "loud": None}
    assert len(project.sql("from score_history where metric = 'right'")) == 6
    assert project.sql("from scores where metric = 'right'") == []


def test_the_user_is_told_that_an_edited_agent_was_not_run(project):
    write(project)
    first = project.run()
    write(project, spec=SPEC.replace("upper", "title").replace("loud", "new").replace("shout", "p"))
    result = project.cli("rescore", "spec.yaml")
    assert "agents have changed" in result.stderr
    assert project.json("report")["comparisons"] == first["comparisons"]


def test_fixing_a_broken_metric_completes_the_run(project):
    write(project, metrics={"right": {"value": "{{ output | int }}"}})
    project.run(exit_code=3)
    write(project)
    assert rescore(project)["status"] == "complete"
    assert project.sql("select status from runs") == [{"status": "complete"}]


def test_a_live_run_is_refused_and_a_crashed_one_is_scored_as_far_as_it_got(project):
    stuck, over = threading.Event(), threading.Event()

    def answer(request):
        if request.prompt.lower() == "z":
            stuck.set()
            over.wait(120)
        return request.prompt

    project.provider.answer = answer
    says = "abcdefghijklz"
    spec = 'prompts: {ask: "{{ scenario.say }}"}\nagents: {calm: {prompt: ask}}'
    write(project, says, says, spec, models={"default": project.provider.model(concurrency=1)})
    with project.start("run", "spec.yaml") as process:
        try:
            assert stuck.wait(120)
            assert "still running" in refusal(project)
        finally:
            process.kill()
            over.set()
    report = rescore(project, exit_code=3)
    calm = report["agents"]["calm"]
    assert (report["status"], calm["trials"], means(report)) == ("interrupted", 13, {"calm": 1})
    assert 1 <= calm["errors"] == 13 - calm["metrics"]["right"]["n"]


def test_a_removed_scenario_that_still_counts_is_named(project):
    write(project)
    project.run()
    assert "no longer" not in project.cli("rescore", "spec.yaml").stderr
    write(project, wants="ab", says="ab")
    said = " ".join(project.cli("rescore", "spec.yaml").stderr.split())
    assert 'still count 1 scenario that the spec no longer has: "2"' in said
