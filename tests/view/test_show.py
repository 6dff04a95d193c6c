"""`evalspec show`, and the tree that it shares with the viewer."""

import json


def outline(node):
    return [node["title"], *map(outline, node["children"])] if node["children"] else node["title"]


def trace(world, agent, scenario):
    return json.loads(world.cli("show", world.trial[agent, scenario], "--format", "json").stdout)


def test_calls_hang_under_their_round_item_and_attempt(world):
    shown, call = trace(world, "panel", "q1"), "openai/scripted"
    seats = [["pro", call], ["con/tra", call]]
    assert outline(shown["root"]) == [
        "trial",
        ["debate", ["round 1", *seats], ["round 2", *seats]],
        ["verdict", ["attempt 1", call], ["attempt 2", call]],
    ]
    assert shown["root"]["tokens"] == shown["trial"]["tokens"] == 6 * 15  # without the judge's
    debate, verdict = shown["root"]["children"]
    assert [attempt["notes"] for attempt in verdict["children"]] == [["1 problem"], ["kept"]]
    assert round(debate["latency_s"], 9) == round(verdict["start_s"], 9)


def test_an_agent_used_as_a_tool_works_under_that_tool_call(world):
    call = "openai/scripted"
    assert outline(trace(world, "solo", "q1")["root"]) == [
        *("trial", call, "look_up"),
        ["consult", call],
        call,
    ]


def test_the_terminal_gets_prompts_tool_calls_and_the_evidence_for_scores(world):
    said = world.cli("show", world.trial["solo", "q1"]).stdout
    for line in (
        "user: Solo: Say 1",
        "├─ tool look_up",
        "result: The entry for one",
        "not found: look_down",
        "score 0.75: Civil enough.",
    ):
        assert line in said
    assert "truncated" in world.cli("show", world.trial["solo", "q29"]).stdout


def test_hostile_text_cannot_steer_the_terminal(world):
    for flags in ([], ["--full"]):
        said = world.cli("show", world.trial["solo", world.hostile], *flags).stdout
        assert not {"\x1b", "\u202e"} & set(said)
        assert f"solo on {world.spelt_out}, repeat 1" in said
    assert said.count("\\x1b[31m") >= 5  # id, question, prompt, tool call and output


def test_full_gives_long_texts_whole_and_none_can_pass_for_a_line_of_the_trace(project, provider):
    provider.answer = lambda _: "word " * 100 + "\nScores\n  correct: 1.000\nThe end"
    project.spec("prompts: {p: Go}\nagents: {a: {prompt: p}}\nscenarios: [{id: x}]")
    trial = f"{project.run()['run_id']}-1"
    assert "The end" not in project.cli("show", trial).stdout
    lines = project.cli("show", trial, "--full").stdout.splitlines()
    assert "    ┆ The end" in lines
    assert "Scores" not in lines


def test_an_unknown_trial_is_explained(world):
    result = world.cli("show", "r0-1")
    assert result.exit_code == 2
    assert 'there is no trial "r0-1"' in result.stderr
