"""A model that makes the tool calls which its scenario lists, turn by turn."""

import json

from tests.provider import calling


def follow_script(request):
    """The prompt lists turns, each a list of [tool, arguments]. The answer is all the results."""
    messages = request["messages"]
    script = json.loads(next(m["content"] for m in messages if m["role"] == "user"))
    turn = sum(message["role"] == "assistant" for message in messages)
    if turn < len(script):
        return calling(*script[turn])
    return [message["content"] for message in messages if message["role"] == "tool"]


def write_spec(project, tools, scripts, agent=None, agents=None, **sections):
    """A ReAct agent with these tools, and a scenario for each script."""
    project.provider.answer = follow_script
    react = {"prompt": "script", "tools": list(tools)} | (agent or {})
    project.spec(
        prompts={"script": "{{ scenario.script }}"} | sections.pop("prompts", {}),
        tools=tools,
        agents={"react": react} | (agents or {}),
        scenarios=[{"id": name, "script": script} for name, script in scripts.items()],
        metrics={"tokens": {"value": "{{ trial.tokens }}"}},
        **sections,
    )


def trials(project):
    return {row["scenario_id"]: row for row in project.sql("from trials")}


def told(trial):
    """What the model was told by its tools."""
    assert trial["status"] == "ok", trial["reason"]
    return json.loads(trial["output"])
