"""Tool calls, messages and tokens that could not be observed are unknown, and not none."""

import pytest

from tests.provider import calling

OWN = """
    def lookup(key: str) -> str:
        "Look a key up."
        return "found"

    def agent(n):
        if n == 3:
            raise ValueError("it broke")
        return {"answer": "done", "calls": [{"name": "lookup", "args": {"key": "k"}}] * 10}
"""
CALLS = {"tool_calls": "{{ tool_calls }}"}
METRICS = {
    "called": {"use": "tool_called", "with": CALLS | {"tool": "lookup"}},
    "frugal": {"use": "tool_budget", "with": CALLS | {"at_most": 0}},
    "counted": {
        "sql": "select trial_id, count(*) as value from tool_calls group by all",
        "default": 0,
    },
    "turns": {"value": "{{ messages | length }}"},
    "cheap": {"value": "{{ trial.tokens < 100 }}"},
}


def run(project, own, ids=(1, 2), **more):
    project.provider.answer = lambda request: (
        "done" if len(request["messages"]) > 1 else calling(("lookup", {"key": "k"}))
    )
    project.write("own.py", OWN)
    function = {"python": "own:agent", "request": {"n": "{{ scenario.id }}"}} | own
    project.spec(
        prompts={"ask": "Task {{ scenario.id }}"},
        tools={"lookup": {"python": "own:lookup"}},
        agents={"react": {"prompt": "ask", "tools": ["lookup"]}, "own": function, **more},
        scenarios=[{"id": number} for number in ids],
        metrics=METRICS,
    )
    return project.run()


def scores(project, agent):
    rows = project.sql(f"from scores where agent = '{agent}' order by scenario_id")
    return {m: [(r["status"], r["value"]) for r in rows if r["metric"] == m] for m in METRICS}


def test_an_external_agent_neither_wins_nor_loses_on_what_nobody_saw(project):
    report = run(project, {}, ids=(1, 3))
    assert scores(project, "react")["turns"] == [("ok", 4)] * 2
    seen = scores(project, "own")
    for metric in ("called", "frugal", "counted", "turns"):
        assert seen[metric] == [("not_applicable", None)] * 2
    assert seen["cheap"] == [("not_applicable", None), ("failed", None)]
    assert not {c["verdict"] for c in report["comparisons"]} & {"better", "worse"}
    assert "map.tool_calls" in project.cli("report", "--full").stdout
    project.json("rescore", "spec.yaml")
    assert scores(project, "own") == seen


def test_mapped_tool_calls_count_and_a_failure_does_not_escape_them(project):
    run(project, {"map": {"tool_calls": "{{ reply.calls }}"}}, ids=(1, 3))
    seen = scores(project, "own")
    assert seen["called"] == [("ok", 1), ("failed", 0)]
    assert seen["frugal"] == [("ok", 0), ("failed", 0)]
    assert seen["counted"][0] == ("ok", 10)


def test_a_workflow_is_as_observable_as_its_steps(project):
    run(
        project,
        {},
        team={"steps": [{"name": "a", "agent": "react"}, {"name": "b", "agent": "own"}]},
    )
    assert scores(project, "team")["frugal"] == [("not_applicable", None)] * 2


@pytest.mark.parametrize("key", ["messages", "tool_calls"])
def test_a_map_that_gives_no_list_is_an_error_that_names_it(project, key):
    project.write("own.py", OWN)
    agent = {"python": "own:agent", "request": {"n": 1}, "map": {key: "{{ reply.answer }}"}}
    project.spec(agents={"own": agent}, scenarios=[{"id": 1}], metrics={"one": {"value": 1}})
    (reason,) = project.run(exit_code=3)["reasons"]
    assert (reason["status"], reason["reason"].partition(":")[0]) == ("error", f"map.{key}")


def test_a_logs_own_fields_are_not_sent(project, provider):
    said = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    logged = [message | {"timestamp": 17, "name": "x"} for message in said]
    project.spec(
        prompts={"ask": "Go on."},
        agents={"solo": {"messages": "{{ scenario.history }}", "prompt": "ask"}},
        scenarios=[{"history": logged}],
    )
    project.run()
    assert provider.requests[0]["messages"][:2] == said


def test_messages_keep_their_images_and_tool_turns(project, provider):
    asks = {"id": "c1", "type": "function", "function": {"name": "zoom", "arguments": "{}"}}
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"},
    }
    history = [
        {"role": "user", "content": [{"type": "text", "text": "What is it?"}, image]},
        {"role": "assistant", "content": None, "tool_calls": [asks]},
        {"role": "tool", "content": "a cat", "tool_call_id": "c1"},
    ]
    project.spec(
        agents={"seer": {"messages": "{{ scenario.history }}"}},
        scenarios=[{"history": history}],
        metrics={"turns": {"value": "{{ messages | length }}"}},
    )
    assert project.run()["agents"]["seer"]["metrics"]["turns"]["mean"] == 4
    assert provider.requests[0]["messages"] == history
    assert project.sql("from calls")[0]["request"]["messages"] == history
    assert "[an image]" in project.cli("plan", "spec.yaml").stdout
