import json
import shutil

import pytest

from evalspec.metrics.judge import FENCED
from tests.provider import Raw, calling
from tests.providers.test_vendors import KIT, THINKING, traffic, vendors  # noqa: F401
from tests.specs.shipped import ROOT
from tests.vendors import Anthropic, OpenAI

SPEC = """
prompts:
  policy: You are the clerk.
  persona: "You are the customer, and want {{ scenario.wish }}."
environments:
  shop:
    tables: {notes: {types: {text: text}}}
    tools:
      note: {parameters: {text: {type: string}}, sql: insert into notes values ($text)}
scenarios: {file: rows.jsonl, expected: wish}
"""
AGENTS = {"clerk": {"system": "policy", "tools": ["shop"]}, "customer": {"system": "persona"}}
SIMULATED = {"agent": "clerk", "user": "customer", "until": "{{ 'BYE' in message }}"}
SCRIPTED = {"agent": "clerk", "turns": "{{ scenario.turns }}"}
METRICS = {"noted": {"value": "{{ messages | selectattr('tool_calls') | list | length }}"}}


def is_customer(request):
    return "customer" in request["messages"][0]["content"]


def play(request):
    """The customer says two things and leaves. The clerk notes each, and then replies."""
    last = request["messages"][-1]
    if is_customer(request):
        return ["one", "two", "BYE"][len(request["messages"]) // 2 - 1]
    if last["role"] == "user":
        return calling(("note", {"text": last["content"]}))
    return f"reply {sum(message['role'] == 'tool' for message in request['messages'])}"


def write(project, conversation, agents=None, turns=("one", "two"), text=SPEC, **sections):
    project.provider.answer = play
    project.write("rows.jsonl", json.dumps({"wish": "a refund", "turns": turns}))
    agents = AGENTS | (agents or {}) | {"support": {"conversation": conversation}}
    defaults = {"agents": agents, "metrics": METRICS, "compare": {"agents": ["support"]}}
    project.spec(text, **defaults | sections)


def said(messages):
    return [(message["role"], message["content"]) for message in messages]


def trial(project):
    (row,) = project.sql("from trials")
    return row


def converged(project):
    return [row["converged"] for row in project.sql("from steps where converged is not null")]


def test_the_agent_keeps_its_tool_calls_and_the_user_sees_none(project):
    write(project, SIMULATED)
    report = project.run()
    customer = [r["messages"] for r in project.provider.requests if is_customer(r)]
    clerk = [r["messages"] for r in project.provider.requests if not is_customer(r)]
    assert said(customer[-1][1:]) == [
        ("user", "Hello. How can I help you?"),
        ("assistant", "one"),
        ("user", "reply 1"),
        ("assistant", "two"),
        ("user", "reply 2"),
    ]
    roles = "system user assistant tool assistant user assistant tool"
    assert [message["role"] for message in clerk[-1]] == roles.split()
    assert len(clerk) == 4  # BYE is not answered
    row = trial(project)
    assert (row["output"], row["tokens"], converged(project)) == ("reply 2", 60, [True])
    assert row["state"]["shop"]["notes"] == [{"text": "one"}, {"text": "two"}]
    assert said(row["messages"][-2:]) == [("assistant", "reply 2"), ("user", "BYE")]
    assert report["agents"]["support"]["metrics"]["noted"]["mean"] == 2
    assert "answer-leak" not in {finding["code"] for finding in report["findings"]}
    stored = project.sql("select purpose, request from calls")
    assert sorted(row["purpose"] for row in stored) == ["agent"] * 4 + ["environment"] * 3
    as_sent = sorted(json.dumps(messages, sort_keys=True) for messages in customer + clerk)
    assert sorted(json.dumps(r["request"]["messages"], sort_keys=True) for r in stored) == as_sent
    project.run()
    assert len(project.provider.requests) == 7


def test_an_expected_field_that_the_agent_reads_is_still_a_leak(project):
    write(project, SIMULATED, {"clerk": {"system": "persona"}})
    assert "answer-leak" in project.cli("validate", "spec.yaml").output


def test_reaching_max_replies_is_no_failure(project):
    write(project, SIMULATED | {"max_replies": 1})
    assert "reached `max_replies`" in str(project.run()["findings"])
    assert (trial(project)["status"], converged(project)) == ("ok", [False])
    assert len(project.provider.requests) == 3


@pytest.mark.parametrize("turns", [["one", {"role": "user", "content": "two"}], '["one", "two"]'])
def test_scripted_turns_need_no_user(project, turns):
    write(project, SCRIPTED, turns=turns)
    project.run()
    assert (trial(project)["output"], converged(project)) == ("reply 2", [True])


@pytest.mark.parametrize(
    ("who", "answer", "status"),
    [
        ("customer", Raw(400, {"error": {"code": "context_length_exceeded"}}), "error"),
        ("customer", "BYE", "error"),
        ("clerk", Raw(400, {"error": {"code": "context_length_exceeded"}}), "failed"),
    ],
)
def test_only_the_agents_own_fault_counts_against_it(project, who, answer, status):
    write(project, SIMULATED)
    project.provider.answer = lambda r: answer if who in r["messages"][0]["content"] else play(r)
    project.cli("run", "spec.yaml")
    assert trial(project)["status"] == status


def test_a_prompt_opens_the_conversation_or_wraps_each_message(project):
    text = SPEC.replace("prompts:", "prompts:\n  go: Begin.\n  wrap: 'Quote: {{ input.message }}'")
    agents = {
        "clerk": AGENTS["clerk"] | {"prompt": "wrap"},
        "customer": {"system": "persona", "prompt": "go"},
    }
    write(project, SIMULATED, agents, text=text)
    project.run()
    assert [r.prompt for r in project.provider.requests if is_customer(r)] == [
        "Begin.",
        "reply 1",
        "reply 2",
    ]
    notes = trial(project)["state"]["shop"]["notes"]
    assert notes == [{"text": "Quote: one"}, {"text": "Quote: two"}]


def test_an_external_agent_reads_the_message_and_its_whole_history(project):
    project.write(
        "desk.py",
        """
        def answer(message, messages):
            call = {"id": message, "function": {"name": "look", "arguments": "{}"}}
            new = [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": message, "content": "found"},
                {"role": "assistant", "content": "ok"},
            ]
            return {"text": [message, *(m["role"] for m in messages)], "all": messages + new}
        """,
    )
    desk = {
        "python": "desk:answer",
        "request": {"message": "{{ input.message }}", "messages": "{{ input.messages }}"},
        "map": {"output": "{{ reply.text }}", "messages": "{{ reply.all }}"},
    }
    write(project, SCRIPTED, {"clerk": desk})
    project.run()
    output = trial(project)["output"]
    assert output == ["two", "user", "assistant", "tool", "assistant", "user"]
    assert len(project.sql("from tool_calls")) == 2


def test_a_judge_sees_the_messages_and_the_state_fenced(project):
    text = SPEC.replace(
        "prompts:",
        "prompts:\n  grade: 'M {{ messages[-1].content }} S {{ state.shop.notes[0].text }}'",
    )
    write(project, SCRIPTED, text=text, metrics={"good": {"judge": {"prompt": "grade"}}})
    project.provider.answer = lambda r: {"reasoning": "", "score": 1} if r.schema else play(r)
    project.run()
    prompt = project.provider.requests[-1].prompt
    assert [text for _, text in FENCED.findall(prompt)] == ["reply 2", "one"]


def test_plan_bounds_the_calls_and_shows_both_sides(project):
    write(project, SIMULATED | {"max_replies": 3}, {"clerk": AGENTS["clerk"] | {"max_turns": 4}})
    shown = project.cli("plan", "spec.yaml").stdout
    assert "2 to 15" in shown
    assert "You are the clerk." in shown and "want a refund" in shown
    assert project.provider.requests == []


def test_a_budget_stops_a_conversation_and_resume_finishes_it(project):
    write(project, SIMULATED, limits={"tokens": 40})
    assert project.cli("run", "spec.yaml").exit_code == 3
    assert len(project.provider.requests) == 3
    write(project, SIMULATED)
    project.run("--resume")
    assert len(project.provider.requests) == 7
    (row,) = project.sql("select state from trials where status = 'ok'")
    assert len(row["state"]["shop"]["notes"]) == 2


@pytest.mark.parametrize(
    ("conversation", "message"),
    [
        ({"agent": "clerk"}, "exactly one of: user, turns"),
        (SIMULATED | {"user": "custmer"}, 'Did you mean "customer"?'),
        (SIMULATED | {"agent": "support"}, "cycle"),
        (SIMULATED | {"until": "BYE"}, "is plain text"),
        (SIMULATED | {"until": "{{ 'BYE' in mesage }}"}, 'Did you mean "message"?'),
        (SCRIPTED | {"turns": "{{ scenario.wish }}"}, "a list of the user's messages"),
        (SCRIPTED | {"turns": [{"role": "assistant", "content": "a"}]}, "the user's messages"),
    ],
)
def test_a_mistake_is_a_spec_error(project, conversation, message):
    write(project, conversation)
    assert message in project.errors()


def test_an_agent_with_no_prompt_needs_a_conversation(project):
    write(project, SIMULATED, compare={"agents": ["support", "clerk"]})
    assert "agents.clerk needs a `prompt`" in project.errors()


def test_an_expected_field_in_a_scripted_turn_is_a_leak(project):
    write(project, SCRIPTED | {"turns": ["Hello.", "I want {{ scenario.wish }}."]})
    assert "answer-leak" in project.cli("validate", "spec.yaml").output


@pytest.mark.parametrize(
    ("more", "least", "most"),
    [({}, 2, 2), ({"max_replies": 1}, 1, 1), ({"until": "{{ message == 'two' }}"}, 1, 2)],
)
def test_plan_counts_the_scripted_turns_that_may_be_answered(project, more, least, most):
    write(project, SCRIPTED | more, {"clerk": {"system": "policy"}})
    planned = project.json("plan", "spec.yaml")["agents"]["support"]
    assert planned["calls"] == {"least": least, "most": most}


def test_a_workflow_answers_each_message_afresh(project):
    text = SPEC.replace("prompts:", "prompts:\n  echo: '{{ input.text }}'")
    step = {"name": "say", "agent": "echo", "with": {"text": "{{ input.messages | length }}"}}
    write(project, SCRIPTED, {"echo": {"prompt": "echo"}, "clerk": {"steps": [step]}}, text=text)
    project.provider.answer = lambda request: f"heard {request.prompt}"
    project.run()
    said_in_turn = [message["content"] for message in trial(project)["messages"]]
    assert said_in_turn == ["one", "heard 1", "two", "heard 3"]


def test_both_sides_keep_to_each_providers_rules(project, vendors):  # noqa: F811
    project.write("kit.py", KIT)
    models, agents = {}, {}
    for name, vendor in vendors.items():
        params = THINKING if isinstance(vendor, OpenAI | Anthropic) else {}
        models[name] = vendor.model(name.endswith("direct"), params=params)
        sides = {"agent": f"{name}_clerk", "user": f"{name}_user", "max_replies": 2}
        agents[name] = {"conversation": sides}
        agents[f"{name}_user"] = {"system": "be", "model": name}
        clerk = {"system": "be", "model": name, "tools": ["add"], "attach": "a.png"}
        agents[f"{name}_clerk"] = clerk
    shutil.copy(ROOT / "specs/data/pictures/01.png", project.folder / "a.png")
    declared = {"prompts": {"be": "Be brief."}, "tools": {"add": {"python": "kit:add"}}}
    project.spec(**declared, agents=agents, scenarios=[{"id": 1}], models=models)
    project.cli("run", "spec.yaml")
    assert traffic(vendors) == dict.fromkeys(vendors, ([], 6))
    assert project.sql("select distinct status from trials") == [{"status": "ok"}]


def test_the_messages_of_a_failed_trial_end_with_the_turn_that_failed(project):
    write(project, SCRIPTED, {"clerk": AGENTS["clerk"] | {"max_turns": 1}})
    project.run()
    row = trial(project)
    assert (row["status"], "tool_calls" in row["messages"][-1]) == ("failed", True)
