"""Findings about what agents are given, read from the spec's templates."""

import re
from collections.abc import Iterator
from typing import Any

from evalspec.analysis.shapes import scenario_fields
from evalspec.audit.data import unsent_fields
from evalspec.audit.evidence import Before
from evalspec.plugins import Finding, finding
from evalspec.providers.catalogue import model_id
from evalspec.spec import declarations as d
from evalspec.spec.references import reachable, tools_of
from evalspec.values import Row, count, digest, listed, to_json

_BOOKKEEPING = re.compile(
    r"(\w+_)?(source|url|category|subject|topic|domain|split|difficulty|level|type|kind|tags?|id|idx"
    r"|index|author|date|version|license|canary|meta(data)?|notes?|comments?|dataset|rationale"
    r"|explanation)",
    re.I,
)


def live_agents(spec: d.Spec) -> list[str]:
    """The compared agents whose input this spec decides."""
    return [
        name
        for name in spec.compare.agents
        if not any(agent.is_recorded for agent in reachable(spec, [name]))
    ]


def _graded(evidence: Before) -> set[str]:
    """Scenario fields that some metric reads."""
    queries = " ".join(metric.sql or "" for metric in evidence.spec.metrics.values())
    fields = evidence.spec.scenarios.fields
    in_sql = {name for name in fields if re.search(rf"\b{re.escape(name)}\b", queries)}
    return in_sql.union(*(metric.read for metric in evidence.flow.metrics.values()))


@finding("unknown-field", stage="before", rank=0, explains=["unscored"])
def field_of_some_agents(evidence: Before) -> Iterator[Finding]:
    """A field that no agent has is a spec error; this is one that only some have."""
    for name, metric in evidence.flow.metrics.items():
        for agent, misread in metric.lacking.items():
            yield Finding(
                f"{name} reads {misread.read}, which {agent} does not have, so each of its scores "
                f"will be an error. Limit the metric with `agents`, or give {agent} that field.",
                metric=name,
                agent=agent,
            )


@finding("unread-field", stage="before", rank=56)
def unread_field(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    grouping = {spec.scenarios.id_field, spec.compare.cluster, *spec.compare.slices}
    read = evidence.flow.declared_inputs | _graded(evidence) | grouping
    unread = [name for name in spec.scenarios.fields if name not in read]
    if unread and live_agents(spec):
        yield Finding(
            f"Nothing reads the scenarios' {listed(unread)}. If that is part of the question, no "
            "agent is ever asked it; if it is an answer, nothing is checked against it. Use it "
            "in a prompt, a metric or `compare.slices`, or remove it.",
            severity="note" if all(map(_BOOKKEEPING.fullmatch, unread)) else "warning",
        )


@finding("same-input", stage="before", rank=8, explains=["suspect-expected"])
def same_input(evidence: Before) -> Iterator[Finding]:
    """Where no field tells the scenarios apart, the labels conflict, which data.py reports."""
    spec, seen = evidence.spec, set()
    answers = evidence.expected | (_graded(evidence) - evidence.flow.inputs)
    for agent in live_agents(spec):
        given = evidence.flow.agents[agent].read
        if given in seen or not (hidden := sorted(answers - given - {spec.scenarios.id_field})):
            continue
        seen.add(given)
        unsent = sorted(
            unsent_fields(evidence) | (evidence.flow.inputs - given - {spec.scenarios.id_field})
        )
        pairs = _clashes(spec.scenarios.rows, sorted(given), hidden) if unsent or not given else []
        rows = spec.scenarios.rows
        telling = [name for name in unsent if any(rows[a][name] != rows[b][name] for a, b in pairs)]
        if pairs and (telling or not given):
            clashing = list(dict.fromkeys(key for pair in pairs for key in pair))
            yield Finding(
                f"{count(len(clashing), 'scenario')} expect different things but give {agent} the "
                f"same input: {listed(clashing)}. It gets {listed(sorted(given)) or 'no field'}, "
                f"so it can only guess. Send what tells them apart "
                f"({listed(telling) or 'a field'}); "
                "if that is no part of the question, their expected values conflict.",
                agent=agent,
            )


def _clashes(rows: dict[str, Row], given: list[str], hidden: list[str]) -> list[tuple[str, str]]:
    first: dict[int, str] = {}
    pairs = []
    for key, row in rows.items():
        twin = first.setdefault(hash(to_json([row[name] for name in given])), key)
        if twin != key and any(rows[twin][name] != row[name] for name in hidden):
            pairs.append((twin, key))
    return pairs


@finding("answer-leak", stage="before", rank=4, explains=["one-sided"])
def answer_leak(evidence: Before) -> Iterator[Finding]:
    passed = {origin for metric in evidence.flow.metrics.values() for origin in metric.answers}
    leaks: dict[str, list[str]] = {}
    for agent, flow in evidence.flow.agents.items():
        declared = scenario_fields(flow.reached) & evidence.spec.scenarios.expected
        for name in declared | scenario_fields(flow.reached & passed):
            leaks.setdefault(name, []).append(agent)
    for name, agents in sorted(leaks.items()):
        yield Finding(
            f'The expected field "{name}" reaches {listed(agents)}. A score may then measure '
            "copying. Take it out of prompts, `with`, `request` and conditions; a simulated "
            "user that needs it should have `role: environment`.",
            agent=agents[0] if len(agents) == 1 else None,
        )


@finding("confounded", stage="before", rank=60)
def confounded(evidence: Before) -> Iterator[Finding]:
    spec, baseline = evidence.spec, evidence.spec.compare.baseline
    alike: dict[str, list[str]] = {}
    for agent in spec.compare.agents:
        found = (_differences(spec, agent, baseline, cell) for cell in spec.cells)
        differing: list[str] = next(filter(None, found), [])
        # One difference alone is the experiment.
        if len(differing) > (_design(spec, agent) == _design(spec, baseline)):
            alike.setdefault(listed(differing), []).append(agent)
    for what, agents in alike.items():
        yield Finding(
            f"{listed(agents)} differ{'s' if len(agents) == 1 else ''} from {baseline} in {what}. "
            "More than one thing changes at once, so a gain cannot be put down to any one. Give "
            "both the same, or put it in `matrix`.",
            agent=agents[0] if len(agents) == 1 else None,
        )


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
        yield Finding(
            f"The judge of {listed(names)} is {judge}, the model behind {agents}. Models favour "
            "their own writing and miss their own mistakes. Name another in `judge.model`, or "
            + (
                "see how well this one agrees with its `labels`."
                if checked
                else "give it `labels`."
            ),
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
        if "name" in value and value.get("agent") in inner:  # a step
            parts["agent"] = _design(spec, value["agent"])
        return parts

    declared = spec.document["agents"][name]
    return digest(shape({key: value for key, value in declared.items() if key not in varied}))
