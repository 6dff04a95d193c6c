"""Agents, tools and metrics, built from nodes whose structure is already checked."""

from typing import Any

from evalspec.spec import declarations as d
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, data_file, declared
from evalspec.spec.templates import Template, TemplateFault
from evalspec.values import to_text

GRADED = frozenset(["output", "steps", "tool_calls", "baseline"])


def build_agent(names: Names, node: Node, scopes: list[dict[str, Any]]) -> d.Agent:
    """`scopes` holds `vars` and `matrix` for each cell of the matrix."""
    base = declared(node)
    if "prompt" in node:
        return _prompt_agent(names, node, scopes)
    if "steps" in node:
        return d.Workflow(**base, block=_block(names, node))
    if "run" in node:
        run = node["run"]
        agent = run.get("agent", base["name"])
        return d.RunAgent(**base, run=run.get("id"), agent=agent, db=run.get("db"))
    base["map"] = {key: names.template(child) for key, child in node["map"].items()}
    base["output"] = names.schema(node["output"])
    if "recorded" in node:
        return d.RecordedAgent(**base, file=data_file(node["recorded"]))
    for key in base["map"].keys() & {"scenario", "repeat"}:
        names.complain(node["map"][key], f"{node['map'][key].name} is for `recorded` agents only")
    return _live_agent(names, node, base)


def _prompt_agent(names: Names, node: Node, scopes: list[dict[str, Any]]) -> d.PromptAgent:
    model = names.template(node["model"], "default")
    if not model.snippets:
        model = Template(names.model(model.parts, node["model"]), model.where)
    elif model.parts.source == node["model"].value and not names.merged.damaged("vars", "matrix"):
        _check_model_in_each_cell(names, node, model, scopes)
    names.params(node["params"], templated=True)
    return d.PromptAgent(
        **declared(node),
        prompt=names.prompt(node["prompt"]),
        system=names.prompt(node["system"]) if "system" in node else None,
        messages=names.optional(node["messages"]),
        model=model,
        params=names.template(node["params"], {}),
        output=names.schema(node["output"]),
        repairs=node.get("repairs", 2),
        tools=tuple(_tool_name(names, tool) for tool in node["tools"]),
        max_turns=node.get("max_turns", 25),
    )


def _check_model_in_each_cell(
    names: Names, node: Node, model: Template, scopes: list[dict[str, Any]]
) -> None:
    for scope in scopes:
        try:
            names.model(to_text(model.render(scope)), node["model"])
        except TemplateFault as fault:
            reason = str(fault).removeprefix(f"{model.where}: ")
            names.complain(node["model"], f"{node.name}.model sees `matrix` and `vars`: {reason}")


def _tool_name(names: Names, node: Node, needs_one: bool = False) -> str:
    server, dot, _ = node.value.partition(".")
    tool = names.merged.named["tools"].get(names.refer("tools", node, server))
    if tool is not None and dot and "mcp" not in tool:
        names.complain(node, f'{node.name}: "{server}" is a single tool, not a server')
    if tool is not None and needs_one and not dot and "mcp" in tool:
        names.complain(node, f'{node.name}: name one tool of the server, as "{server}.TOOL"')
    return str(node.value)


def _live_agent(names: Names, node: Node, base: dict[str, Any]) -> d.LiveAgent:
    http = node["http"]
    base["request"] = names.template(node["request"], {}, expands=True)
    base["timeout"] = node.get("timeout", http.get("timeout", d.AGENT_SECONDS))
    base["concurrency"] = node.get("concurrency", d.DEFAULT_CONCURRENCY)
    if "python" in node:
        return d.PythonAgent(**base, function=node.get("python"))
    if "command" in node:
        return d.CommandAgent(**base, argv=names.template(node["command"], expands=True))
    poll = None
    if "poll" in http:
        url = names.template(http["poll"]["url"], expands=True)
        until = names.condition(http["poll"]["until"])
        assert until is not None
        poll = d.Poll(url, until, http["poll"].get("every", 1.0))
    return d.HttpAgent(
        **base,
        url=names.template(http["url"], expands=True),
        headers=names.template(http["headers"], {}, expands=True),
        retries=http.get("retries", 0),
        poll=poll,
    )


def _block(names: Names, node: Node) -> d.Block:
    steps: dict[str, d.Step] = {}
    for child in node["steps"]:
        if child.get("name") in steps:
            names.complain(child, f'{node.name} has two steps named "{child.get("name")}"')
        steps[child.get("name")] = _step(names, child)
    return d.Block(tuple(steps.values()), names.optional(node["result"]))


def _step(names: Names, node: Node) -> d.Step:
    return d.Step(
        name=node.get("name"),
        where=node.where,
        does=_action(names, node),
        input=names.condition(node["with"]),
        when=names.condition(node["when"]),
        each=names.condition(node["each"]),
        min_ok=names.condition(node["min_ok"]),
        rounds=names.condition(node["rounds"]),
        until=names.condition(node["until"]),
        attempts=names.condition(node["retry"]["attempts"]),
        problems=names.condition(node["retry"]["problems"]),
        environment=node.get("role") == "environment",
    )


def _action(names: Names, node: Node) -> str | d.Switch | d.ToolUse | Template | d.Block:
    agent = node["agent"]
    if "switch" in agent:
        cases = {value: names.refer("agents", name) for value, name in agent["cases"].items()}
        default = names.refer("agents", agent["default"]) if "default" in agent else None
        return d.Switch(names.template(agent["switch"]), cases, default)
    if "agent" in node:
        return names.refer("agents", agent)
    if "tool" in node:
        return d.ToolUse(_tool_name(names, node["tool"], needs_one=True))
    return _block(names, node) if "steps" in node else names.template(node["value"])


def build_tool(names: Names, node: Node) -> d.Tool:
    return d.Tool(
        **declared(node),
        mcp=node.get("mcp"),
        python=node.get("python"),
        agent=names.refer("agents", node["agent"]) if "agent" in node else None,
        description=node.get("description"),
        bind=names.template(node["bind"], {}),
        reuse=node.get("reuse", False),
        timeout=node.get("timeout", 120.0),
        max_chars=node.get("max_chars", 20_000),
    )


def build_source(names: Names, node: Node) -> d.Source:
    return d.Source(**declared(node), origin=names.template(node))


def build_metric(names: Names, node: Node) -> d.Metric:
    bounds = node.get("range")
    if bounds and bounds[0] >= bounds[1]:
        names.complain(node["range"], f"{node.name}.range must be [low, high], the lower first")
        bounds = None
    agents = tuple(names.refer("agents", agent) for agent in node["agents"])
    template = names.template(node["with"], {}) if "use" in node else names.condition(node["value"])
    return d.Metric(
        **declared(node),
        use=node.get("use"),
        template=template,
        sql=node.get("sql"),
        default=node.get("default"),
        judge=_judge(names, node["judge"]) if "judge" in node else None,
        better=node.get("better"),
        range=(bounds[0], bounds[1]) if bounds else None,
        on_failure=node.get("on_failure"),
        when=names.condition(node["when"]),
        agents=agents or None,
        margin=node.get("margin"),
        reference=names.optional(node["reference"]),
        examples=tuple(d.Example(e.value, e.get("expect"), e.where) for e in node["examples"]),
        allow=node.get("allow", {}),
    )


def _judge(names: Names, node: Node) -> d.Judge:
    return d.Judge(
        prompt=names.prompt(node["prompt"], fenced=GRADED),
        model=names.model(node.get("model", "default"), node["model"]),
        params=names.params(node["params"]),
        samples=node.get("samples", 1),
        labels=data_file(node["labels"]) if "labels" in node else None,
    )
