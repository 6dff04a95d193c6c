"""Every kind of agent gives a trace of one shape, which reads back from the store as it was."""

import json
import sys

import pytest

from evalspec.runner.run import Run
from evalspec.spec.builders import AGENT_BUILDERS
from evalspec.store.database import Store
from evalspec.store.traces import read_traces
from evalspec.trace import Attempt, Exchange, ModelCall, Step, ToolCall
from tests.provider import Raw, calling

ASKS = {
    "id": "c1",
    "type": "function",
    "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'},
}
TRANSCRIPT = [
    {"role": "user", "content": "1 + 2?"},
    {"role": "assistant", "content": None, "tool_calls": [ASKS]},
    {"role": "tool", "content": "3", "tool_call_id": "c1"},
    {"role": "assistant", "content": "3"},
]
REPLY = {"id": 1, "answer": "3", "messages": TRANSCRIPT, "tokens": 30}
MAP = {key: f"{{{{ reply.{key} }}}}" for key in ("messages", "tokens")}
MAP["output"] = "{{ reply.answer }}"
OWN = f"""
    def add(a: int, b: int) -> int:
        "Add."
        return a + b

    def agent():
        return {REPLY!r}
"""
EXTERNAL = [(ToolCall, Exchange), (Exchange, None)]
LOOP = [(ModelCall, None), (ToolCall, None), (ModelCall, None)]
KINDS = {  # by key: the agent, and each of its spans with the kind of its parent
    "prompt": ({"prompt": "ask", "tools": ["add"]}, LOOP),
    "steps": (
        {"steps": [{"name": "solve", "agent": "solver", "retry": {"attempts": 2}}]},
        [*((kind, Attempt) for kind, _ in LOOP), (Attempt, Step), (Step, None)],
    ),
    "conversation": (
        {"conversation": {"agent": "talker", "turns": ["{{ scenario.question }}"]}},
        [*((kind, Step) for kind, _ in LOOP), (Step, None)],
    ),
    "python": ({"python": "own:agent", "map": MAP}, EXTERNAL),
    "command": (
        {"command": [sys.executable, "-c", f"print({json.dumps(REPLY)!r})"], "map": MAP},
        EXTERNAL,
    ),
    "http": ({"http": {"url": "${SERVICE}"}, "map": MAP}, EXTERNAL),
    "recorded": ({"recorded": "log.jsonl", "map": MAP}, EXTERNAL),
    "run": ({"run": {"id": "earlier", "agent": "solver"}}, LOOP),
}


def answer(request):
    if "messages" not in request:
        return Raw(200, REPLY)
    return "3" if request["messages"][-1]["role"] == "tool" else calling(("add", {"a": 1, "b": 2}))


def write_spec(project, agent, name="spec.yaml", compared="main"):
    called = {"tool_calls": "{{ tool_calls }}", "tool": "add", "arguments": {"a": 1}}
    project.spec(
        name=name,
        prompts={"ask": "{{ scenario.question }}"},
        tools={"add": {"python": "own:add"}},
        agents={"main": agent, "solver": KINDS["prompt"][0], "talker": {"tools": ["add"]}},
        scenarios=[{"id": 1, "question": "1 + 2?"}],
        metrics={"added": {"use": "tool_called", "with": called}},
        compare={"agents": [compared]},
    )


def test_every_kind_is_tried_here(project):
    write_spec(project, KINDS["prompt"][0])
    project.cli("validate", "spec.yaml")
    assert AGENT_BUILDERS.keys() == KINDS.keys()


@pytest.mark.parametrize("kind", KINDS)
def test_the_trace_that_an_agent_gives(project, provider, monkeypatch, kind):
    (agent, shape), provider.answer = KINDS[kind], answer
    monkeypatch.setenv("SERVICE", provider.url)
    project.write("own.py", OWN)
    project.write("log.jsonl", json.dumps(REPLY))
    if kind == "run":
        write_spec(project, KINDS["prompt"][0], "earlier.yaml", "solver")
        project.run(spec="earlier.yaml")
    made, store = [], Run.store
    monkeypatch.setattr(Run, "store", lambda run, trace: (made.append(trace), store(run, trace)))
    write_spec(project, agent)
    report = project.run()
    scenarios = {"1": {"id": 1, "question": "1 + 2?"}}
    with Store().reader() as db:
        (trace,) = read_traces(db, report["run_id"], scenarios)

    assert made == ([] if kind == "run" else [trace])
    assert (trace.status, trace.output, trace.usage.tokens) == ("ok", "3", 30)
    kinds = {span.id: type(span.data) for span in trace.spans} | {None: None}
    assert len(kinds) == len(trace.spans) + 1
    assert [(type(span.data), kinds[span.parent_id]) for span in trace.spans] == shape
    (call,) = (span.data for span in trace.tool_calls)
    assert (call.tool, call.arguments, call.result) == ("add", {"a": 1, "b": 2}, 3)
    assert report["agents"]["main"]["metrics"]["added"]["mean"] == 1
    if kind == "steps":
        assert trace.observed == {"tool_calls"}
        return
    assert trace.observed == {"tool_calls", "messages"}
    asked, asks, result, last = trace.history
    assert (asked.text, result.text, last.text) == ("1 + 2?", "3", "3")
    assert asks.tool_calls[0].id == result.tool_call_id == call.tool_call_id
