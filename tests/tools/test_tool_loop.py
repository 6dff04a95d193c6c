"""The ReAct loop and `tool` steps, over Python tools and agents as tools."""

import json
import shutil
from pathlib import Path

import pytest

from tests.provider import calling, completion
from tests.tools.scripting import follow_script, told, trials, write_spec

SUM = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}


@pytest.fixture(autouse=True)
def users_file(project):
    shutil.copy(Path(__file__).with_name("functions_under_test.py"), project.folder / "mine.py")


def python(*names, **settings):
    return {name: {"python": f"mine:{name}", **settings} for name in names}


@pytest.mark.parametrize("route", [{}, {"transport": "litellm"}], ids=["direct", "litellm"])
def test_the_loop_runs_calls_side_by_side_and_tells_the_model_its_mistakes(
    project, provider, route
):
    scripts = {
        "two turns": [[("add", {"a": 2, "b": 3})], [("add", {"a": "7"})]],
        "together": [[("meet", {"name": "one"}), ("meet", {"name": "two"})]],
        "mistakes": [[("add", "{a: 1"), ("add", "[1]"), ("addd", {})], [("add", {"a": "x"})]],
        "raises": [[("fail", {"how": "raise"}), ("fail", {"how": "exit"}), ("give_up", {})]],
    }
    models = {"default": provider.model(**route)}
    write_spec(project, python("add", "meet", "fail", "give_up"), scripts, models=models)
    project.run()
    ran = trials(project)
    assert (told(ran["two turns"]), ran["two turns"]["tokens"]) == (["5", "8"], 45)
    assert told(ran["together"]) == ["one", "two"]
    *mistakes, mistyped = told(ran["mistakes"])
    assert mistakes == [
        "Error: The arguments must be a JSON object, not: {a: 1",
        "Error: The arguments must be a JSON object, not: [1]",
        'Error: There is no tool "addd". Did you mean "add"?',
    ]
    assert "valid integer" in mistyped
    assert told(ran["raises"]) == [
        "Error: KeyError: 'no such order'",
        "Error: SystemExit: 1",
        "Error: CancelledError",
    ]
    recorded = project.sql(
        """select turn, tool, arguments, is_error from tool_calls join trials using (trial_id)
           where scenario_id = 'mistakes' order by seq"""
    )
    assert [tuple(row.values()) for row in recorded] == [
        (1, "add", "{a: 1", True),
        (1, "add", "[1]", True),
        (1, "addd", {}, True),
        (2, "add", {"a": "x"}, True),
    ]
    offered = provider.requests[0]["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == (
        "Add two numbers.",
        ["a"],
    )
    for request in provider.requests:  # providers refuse any other history
        asked = [call for m in request["messages"] for call in m.get("tool_calls") or ()]
        answered = [m["tool_call_id"] for m in request["messages"] if m["role"] == "tool"]
        assert [call["id"] for call in asked] == answered
        assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in asked)


def test_a_runaway_loop_fails_its_trial_and_keeps_its_tokens(project):
    turn = [("add", {"a": 1})]
    scripts = {"in time": [turn] * 2, "runaway": [turn] * 9}
    write_spec(project, python("add"), scripts, {"max_turns": 3})
    project.run()
    ran = trials(project)
    assert told(ran["in time"]) == ["2", "2"]
    assert (ran["runaway"]["status"], ran["runaway"]["tokens"]) == ("failed", 45)
    assert "`max_turns`" in ran["runaway"]["reason"]


def test_a_schema_binds_only_the_repair_and_a_forced_call_only_the_first_turn(project, provider):
    agent = {"output": "sum", "params": {"tool_choice": "required"}}
    write_spec(project, python("add"), {"sum": []}, agent, schemas={"sum": SUM})
    replies = iter([calling(("add", {"a": 1})), "It is two.", {"sum": 2}])
    provider.answer = lambda request: next(replies)
    project.run()
    assert trials(project)["sum"]["output"] == {"sum": 2}
    assert [(r.get("tool_choice"), r.schema) for r in provider.requests] == [
        ("required", None),
        (None, None),
        ("none", "sum"),
    ]
    assert '"sum"' in provider.requests[0]["messages"][0]["content"]


def test_a_bound_argument_is_hidden_from_the_model_which_cannot_change_it(project, provider):
    scripts = {"ann": [[("whose", {"thing": "{{ 7*7 }}", "owner": "eve"})]]}
    write_spec(project, python("whose", bind={"owner": "{{ scenario.id }}"}), scripts)
    project.run()
    assert project.sql("select result from tool_calls") == [
        {"result": {"owner": "ann", "thing": "{{ 7*7 }}"}}
    ]
    assert "owner" not in json.dumps(provider.requests[0]["tools"])


def test_tools_run_again_unless_reused_and_a_fault_is_never_reused(project, provider):
    scripts = {"s": [[("tally", {})], [("tally", {})], [("tally", {"fail": True})]]}
    write_spec(project, python("tally", reuse=True), scripts)
    project.run()
    project.run()
    assert (Path("tally").read_text(), len(provider.requests)) == ("....", 4)
    assert len(project.sql("from tool_calls where reused")) == 2
    assert {tuple(told(trial)[:2]) for trial in project.sql("from trials")} == {("1", "2")}

    write_spec(project, python("tally"), scripts)
    project.run()
    assert len(Path("tally").read_text()) == 7


def test_a_long_result_is_cut_for_the_model_and_stored_whole(project):
    sizes = {"fits": (10, False), "text": (10**6, False), "data": (9, True), "heap": (10**5, True)}
    sizes["flood"] = (10**7 + 1, False)
    scripts = {name: [[("big", {"size": n, "data": data})]] for name, (n, data) in sizes.items()}
    write_spec(project, python("big", max_chars=10), scripts)
    project.run()
    seen = {name: told(trial)[0] for name, trial in trials(project).items()}
    assert seen["fits"] == "x" * 10
    assert seen["text"] == "x" * 10 + "\n[cut: 10 of 1,000,000 characters shown]"
    assert seen["data"].startswith("[0, 1, 2, \n[cut")
    stored = project.sql("select scenario_id, result from tool_calls join trials using (trial_id)")
    whole = {"text": "x" * 10**6, "data": list(range(9)), "heap": list(range(10**5))}
    assert dict(row.values() for row in stored) == seen | whole


def test_a_judge_sees_the_calls_in_the_order_asked_and_cut(project, provider):
    asked = [("big", {"size": 50}), ("big", {"size": 9, "data": True}), ("lost", {})]
    asked.append(("big", {"size": 10**5, "data": True}))
    provider.answer = lambda r: {"score": 1} if r.schema else follow_script(r)
    project.spec(
        prompts={"script": "{{ scenario.script }}", "grade": "{{ tool_calls }}"},
        tools=python("big", max_chars=4, reuse=True),
        agents={"react": {"prompt": "script", "tools": ["big"]}},
        scenarios=[{"script": [asked]}],
        metrics={"good": {"judge": {"prompt": "grade"}}},
    )
    project.run()  # "lost" is refused at once, and so ends first
    calls = json.loads(provider.requests[-1].prompt.splitlines()[1])
    assert [call["tool"] for call in calls] == ["big", "big", "lost", "big"]
    assert calls[0]["result"] == "xxxx\n[cut: 4 of 50 characters shown]"
    assert (calls[1]["result"], calls[3]["result"][:9]) == ([*range(9)], "[0, \n[cut")
    project.json("rescore", "spec.yaml", "--judge")
    project.run()  # stored results do not wait, so the calls now end in another order
    assert len(provider.requests) == 3


def test_a_password_past_the_cut_is_not_stored(project):
    write_spec(project, python("settings", max_chars=10), {"x": [[("settings", {})]]})
    project.run()
    (stored,) = project.sql("select result from tool_calls")
    assert stored["result"].endswith(" postgres://app:[redacted]@db/shop")


def test_a_step_gets_the_same_cut_text_from_a_tool_and_from_the_cache(project):
    project.spec(
        """
        tools: {big: {python: "mine:big", max_chars: 5, reuse: true}}
        agents: {main: {steps: [{name: read, tool: big, with: {size: 50, data: false}}]}}
        scenarios: [{id: x}]
        """
    )
    project.run(), project.run()
    rows = project.sql("from tool_calls join trials using (trial_id) order by reused")
    cut = "xxxxx\n[cut: 5 of 50 characters shown]"
    assert [(r["reused"], r["result"], r["text"], r["output"]) for r in rows] == [
        (reused, "x" * 50, cut, cut) for reused in (False, True)
    ]


@pytest.mark.parametrize(
    ("tool", "limits", "status", "reason"),
    [
        ({"timeout": 0.05}, {}, "error", 'the tool "hang" took over 0.05 s'),
        ({}, {"trial_seconds": 0.3}, "failed", "passed the time limit of 0.3 s"),
    ],
    ids=["the tool's timeout", "the trial's limit"],
)
def test_a_function_that_never_returns_ends_its_trial(project, tool, limits, status, reason):
    write_spec(project, python("hang", **tool), {"s": [[("hang", {})]]}, limits=limits)
    project.run(exit_code=3 if status == "error" else 0)
    trial = trials(project)["s"]
    assert (trial["status"], trial["reason"], trial["tokens"]) == (status, reason, 15)


def test_an_agent_is_a_tool_whose_tokens_count_and_whose_failure_is_told(project, provider):
    tools = {"expert": {"agent": "expert", "description": "Knows.", "bind": {"tone": "dry"}}}
    same = ("expert", {"task": "sums"})
    scripts = {"s": [[same, same], [("expert", {"task": "fail"}), ("expert", {})]]}
    prompts = {"task": "On {{ input.task }}, {{ input.tone }}"}
    write_spec(project, tools, scripts, agents={"expert": {"prompt": "task"}}, prompts=prompts)
    replies = {"On sums, dry": "Add them.", "On fail, dry": completion(None, "length")}
    provider.answer = lambda request: replies.get(request.prompt) or follow_script(request)
    project.run()
    trial = trials(project)["s"]
    assert told(trial) == [
        "Add them.",
        "Add them.",
        "Error: the reply was truncated at the token limit",
        'Error: the argument "task" is missing',
    ]
    assert trial["tokens"] == 6 * 15
    paths = project.sql("select distinct path from calls order by all")
    assert [row["path"] for row in paths] == ["", "expert:1.1", "expert:1.2", "expert:2.1"]


def test_a_tool_step_gives_data_fails_with_its_tool_and_never_reads_half_a_result(project):
    project.spec(
        """
        tools: {big: {python: "mine:big", max_chars: 20}}
        agents:
          main:
            steps:
              - {name: listed, tool: big, with: {size: "{{ scenario.size }}", data: true}}
              - {name: total, value: "{{ steps.listed | sum }}"}
        scenarios: [{id: fine, size: 4}, {id: raises, size: many}, {id: large, size: 99}]
        metrics: {total: {value: "{{ output }}"}}
        """
    )
    project.run(exit_code=3)
    ran = trials(project)
    assert (ran["fine"]["output"], ran["fine"]["tokens"]) == (6, 0)
    assert (ran["raises"]["status"], ran["large"]["status"]) == ("failed", "error")
    assert ran["raises"]["reason"].startswith("listed: the tool big failed: ")
    assert "over its `max_chars` of 20" in ran["large"]["reason"]
    assert project.sql("select distinct path from tool_calls") == [{"path": "listed"}]


def test_a_tool_step_with_wrong_arguments_stops_the_run_before_it_starts(project):
    project.spec(
        """
        tools: {big: {python: "mine:big"}}
        agents:
          main:
            steps:
              - {name: misspelt, tool: big, with: {sise: 1}}
              - {name: bare, tool: big}
        scenarios: [{id: 1}]
        metrics: {tokens: {value: "{{ trial.tokens }}"}}
        """
    )
    result = project.cli("run", "spec.yaml")
    assert result.exit_code == 2
    assert 'spec.yaml:5: the tool big takes no "sise". Did you mean "size"?' in result.stderr
    assert 'spec.yaml:6: the tool big needs "size" under `with`' in result.stderr


def test_a_fifty_turn_loop_is_stored_once_and_gives_back_whole_requests(project, provider):
    write_spec(project, python("big"), {"s": []}, {"max_turns": 50})
    turn = calling(("big", {"size": 2000}))
    provider.answer = lambda request: turn if len(request["messages"]) < 99 else "done"
    project.run()
    (stored,) = project.sql("select count(*) n, sum(length(messages::varchar)) size from call_log")
    assert stored["n"] == 50
    assert stored["size"] < 49 * 2400  # whole requests would take 25 times that
    requests = [row["request"] for row in project.sql("select request from calls order by turn")]
    assert [(r["messages"], r["tools"]) for r in requests] == [
        (r["messages"], r["tools"]) for r in provider.requests
    ]


@pytest.mark.parametrize(
    ("tools", "model", "message"),
    [
        (python("add"), "local/org/tiny", "has tools, which a `local/` model cannot call"),
        (python("addd"), "openai/x", '"mine" has no "addd". Did you mean "add"?'),
        (python("add", bind={"aa": 1}), "openai/x", 'takes no "aa" to bind. Did you mean "a"?'),
    ],
    ids=["embedded model", "unknown function", "unknown argument"],
)
def test_validation_refuses_tools_that_could_not_work(project, tools, model, message):
    write_spec(project, tools, {"s": []}, models={"default": model})
    assert message in project.errors()
