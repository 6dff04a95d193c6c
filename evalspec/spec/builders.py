"""Agents, tools and metrics, built from nodes whose structure is already checked."""

from collections.abc import Callable
from importlib import import_module

from evalspec.plugins import modules_of
from evalspec.spec import declarations as d
from evalspec.spec.documents import Node
from evalspec.spec.judges import GRADED as GRADED
from evalspec.spec.judges import build_judge, embedding_model
from evalspec.spec.names import Names, declared
from evalspec.spec.templates import Template

AGENT_BUILDERS: dict[str, Callable[[Names, Node], d.Agent]] = {}
"""By the key that marks each kind of agent. The kinds enter themselves as they are imported."""


def build_agent(names: Names, node: Node) -> d.Agent:
    if "prompt" in node:  # the usual kind, which is spared loading the others
        import_module("evalspec.agents.prompt")
    else:
        modules_of("evalspec.agents")
    key = next((key for key in AGENT_BUILDERS if key in node), "prompt")
    return AGENT_BUILDERS[key](names, node)


def build_block(names: Names, node: Node) -> d.Block:
    steps: dict[str, d.Step] = {}
    for child in node["steps"]:
        if child.get("name") in steps:
            names.complain(child, f'{node.name} has two steps named "{child.get("name")}"')
        steps[child.get("name")] = _step(names, child)
    return d.Block(tuple(steps.values()), names.optional(node["result"]))


def _step(names: Names, node: Node) -> d.Step:
    each, needed = node.get("each"), node.get("min_ok")
    items = len(each) if isinstance(each, list | dict) else each
    if isinstance(items, int) and isinstance(needed, int) and needed > items:
        names.complain(
            node["min_ok"], f"{node.name}: `min_ok` is {needed}, but `each` gives {items}"
        )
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
        return d.ToolUse(names.tool(node["tool"], needs_one=True))
    return build_block(names, node) if "steps" in node else names.template(node["value"])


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
        imported=node.get("imported"),
        default=node.get("default"),
        judge=build_judge(names, node) if "judge" in node else None,
        embedding_model=embedding_model(names, node),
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
