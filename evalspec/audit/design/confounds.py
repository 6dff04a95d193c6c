"""Comparisons in which more than one thing changes, and judges of their own model."""

from collections.abc import Iterator
from typing import Any

from evalspec.audit.evidence import Before
from evalspec.plugins import Finding, finding
from evalspec.providers.catalogue import model_id
from evalspec.spec import declarations as d
from evalspec.spec.references import reachable, tools_of
from evalspec.values import digest, listed, to_json


@finding("confounded", stage="before", rank=60)
def confounded(evidence: Before) -> Iterator[Finding]:
    spec, baseline = evidence.spec, evidence.spec.compare.baseline
    alike: dict[str, list[str]] = {}
    for agent in spec.compare.agents:
        found = (_differences(spec, agent, baseline, cell) for cell in spec.cells)
        differing: list[str] = next(filter(None, found), [])
        # One difference alone is the experiment.
        if differing and _design(spec, agent) != _design(spec, baseline):
            differing.append("its prompts or steps")
        if len(differing) > 1:
            alike.setdefault(listed(differing), []).append(agent)
    for what, agents in alike.items():
        yield Finding(
            f"{listed(agents)} differ{'s' if len(agents) == 1 else ''} from {baseline} in {what}. "
            "More than one thing changes at once, so a gain cannot be put down to any one. Give "
            "both the same, or put it in `matrix`.",
            agent=agents[0] if len(agents) == 1 else None,
        )


@finding("confounded", stage="before", rank=60, explains=["one-sided"])
def another_environment(evidence: Before) -> Iterator[Finding]:
    """A simulated user is part of the test, which must be the same for all."""
    spec, baseline = evidence.spec, evidence.spec.compare.baseline
    theirs = _environment(spec, baseline)
    for agent in spec.compare.agents:
        ours = _environment(spec, agent)
        if ours and theirs and {*ours.values()} != {*theirs.values()}:
            yield Finding(
                f"{agent} meets another simulated user or environment than {baseline} does: "
                f"{listed(ours)} against {listed(theirs)}. An easier one passes for a better "
                "agent. Give both the same.",
                agent=agent,
            )


def _environment(spec: d.Spec, name: str) -> dict[str, str]:
    """The agents that play this one's world, each with a digest of how it is set up."""
    own = {agent.name for agent in reachable(spec, [name], environment=False)}
    return {
        agent.name: digest([_design(spec, agent.name), sorted(models_of(spec, agent.name))])
        for agent in reachable(spec, [name])
        if agent.name not in own
    }


def models_of(spec: d.Spec, agent: str) -> set[str]:
    return {model for cell in spec.cells for model in _setup(spec, agent, cell)["model"]}


def _differences(spec: d.Spec, agent: str, baseline: str, cell: d.Cell) -> list[str]:
    ours, theirs = _setup(spec, agent, cell), _setup(spec, baseline, cell)
    return [
        f"{key} ({listed(sorted(ours[key])) or 'none'} against "
        f"{listed(sorted(theirs[key])) or 'none'})"
        for key in ours
        if ours[key] != theirs[key] and ours["model"] and theirs["model"]
    ]


@finding("confounded", stage="before", rank=60)
def judge_of_its_own_model(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    used = {agent: models_of(spec, agent) for agent in spec.compare.agents}
    alike: dict[tuple[str, str, bool], list[str]] = {}
    for metric in spec.metrics.values():
        if metric.judge:
            judge = model_id(spec.models[metric.judge.model])
            if graded := [agent for agent in used if metric.covers(agent) and judge in used[agent]]:
                key = (judge, listed(graded), metric.judge.labels is not None)
                alike.setdefault(key, []).append(metric.name)
    for (judge, agents, checked), names in alike.items():
        cure = "see how well this one agrees with its `labels`" if checked else "give it `labels`"
        yield Finding(
            f"The judge of {listed(names)} is {judge}, the model behind {agents}. Models favour "
            "their own writing and miss their own mistakes. Name another in `judge.model`, or "
            f"{cure}.",
            metric=names[0],
            also=tuple(names[1:]),
            severity="note" if checked else "warning",
        )


def _setup(spec: d.Spec, name: str, cell: d.Cell) -> dict[str, set[str]]:
    models: set[str] = set()
    parameters: set[str] = set()
    tools: set[str] = set()
    for agent in reachable(spec, [name], environment=False):
        if agent.model:
            model = spec.model_of(agent, cell.values)
            params = model.params | spec.document["agents"][agent.name].get("params", {})
            models.add(model_id(model))
            parameters |= {f"{k}={to_json(v)}" for k, v in params.items() if k != "seed"}
        tools |= set(tools_of(agent, environment=False))
    tools = {tool for tool in tools if not spec.tools[tool.partition(".")[0]].agent}
    tools -= {tool for tool in tools if "." in tool and tool.partition(".")[0] in tools}
    return {"model": models, "parameters": parameters, "tools": tools}


def _design(spec: d.Spec, name: str) -> str:
    """Equal for agents that are built alike, whatever they and their parts are called."""
    varied = ("model", "params", "tools", "max_turns", "description")
    inner = [agent.name for agent in reachable(spec, [name]) if agent.name != name]

    def shape(value: Any) -> Any:
        if isinstance(value, list):
            return [shape(item) for item in value]
        if not isinstance(value, dict):
            return value
        parts = {key: shape(item) for key, item in sorted(value.items())}
        named = (key for key in ("agent", "user") if value.get(key) in inner)
        return parts | {key: _design(spec, value[key]) for key in named}

    declared = spec.document["agents"][name]
    return digest(shape({key: value for key, value in declared.items() if key not in varied}))
