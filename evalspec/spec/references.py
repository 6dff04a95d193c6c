"""Which agents call which, and the limits on how they nest."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from evalspec.errors import SpecError
from evalspec.spec import declarations as d

MAX_AGENT_DEPTH = 20
MAX_EXPANDED_STEPS = 10_000


def steps_of(owner: d.Agent | d.Block, environment: bool = True) -> Iterator[d.Step]:
    """Every step, nested ones too; those of the environment only if asked."""
    for step in owner.steps:
        if environment or not step.environment:
            yield step
            if isinstance(step.does, d.Block):
                yield from steps_of(step.does, environment)


def choices(step: d.Step) -> list[str]:
    """The agents that a step may hand over to."""
    if isinstance(step.does, d.Switch):
        return list(dict.fromkeys(filter(None, [*step.does.cases.values(), step.does.default])))
    return [step.does] if isinstance(step.does, str) else []


def tools_of(agent: d.Agent, environment: bool = True) -> list[str]:
    """The tools that an agent itself names, as `NAME` or `NAME.tool`."""
    steps = steps_of(agent, environment)
    return [*agent.tools, *(step.does.name for step in steps if isinstance(step.does, d.ToolUse))]


def callees(agent: d.Agent, tools: Mapping[str, d.Tool], environment: bool = True) -> list[str]:
    steps = steps_of(agent, environment)
    used = (tools.get(name.partition(".")[0]) for name in tools_of(agent))
    as_tools = [tool.agent for tool in used if tool and tool.agent]
    return [name for step in steps for name in choices(step)] + as_tools


def reachable(spec: d.Spec, roots: Iterable[str], environment: bool = True) -> list[d.Agent]:
    """These agents and all that they may call."""
    found: dict[str, d.Agent] = {}
    pending = list(roots)
    while pending:
        name = pending.pop(0)
        if name in spec.agents and name not in found:
            found[name] = spec.agents[name]
            pending += callees(found[name], spec.tools, environment)
    return list(found.values())


def models_of(spec: d.Spec, roots: Iterable[str]) -> list[d.Model]:
    prompted = [agent for agent in reachable(spec, roots) if agent.model]
    models = (spec.model_of(agent, cell.values) for agent in prompted for cell in spec.cells)
    return list({model.name: model for model in models}.values())


def check_nesting(agents: Mapping[str, d.Agent], tools: Mapping[str, d.Tool]) -> None:
    graph = {name: [c for c in callees(a, tools) if c in agents] for name, a in agents.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"agents call one another in a cycle: {' → '.join(cycle)}"
        raise SpecError.at(agents[cycle[0]].where, message) from None
    depth: dict[str, int] = {}
    size: dict[str, int] = {}
    for name in order:
        agent = agents[name]
        depth[name] = _height(agent) + max((depth[callee] for callee in graph[name]), default=0)
        steps = sum(1 for _ in steps_of(agent))
        size[name] = steps + sum(size[callee] for callee in graph[name]) + len(tools_of(agent))
        if depth[name] > MAX_AGENT_DEPTH:
            message = f"agents.{name} nests agents and steps more than {MAX_AGENT_DEPTH} deep"
            raise SpecError.at(agent.where, message)
        if size[name] > MAX_EXPANDED_STEPS:
            message = f"agents.{name} expands to more than {MAX_EXPANDED_STEPS:,} steps and tools"
            raise SpecError.at(agent.where, message)


def _height(owner: d.Agent | d.Block) -> int:
    return 1 + max((_height(s.does) for s in owner.steps if isinstance(s.does, d.Block)), default=0)
