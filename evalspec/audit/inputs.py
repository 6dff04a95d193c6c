"""Findings about what agents are given, read from the spec's templates."""

import re
from collections.abc import Iterator
from typing import Any

from evalspec.audit.evidence import Before, listed
from evalspec.models.catalogue import model_id
from evalspec.plugins import Finding, finding
from evalspec.spec import declarations as d
from evalspec.spec.references import reachable
from evalspec.values import count, digest, to_json


def _live(spec: d.Spec) -> list[str]:
    """The compared agents whose input this spec decides."""
    stored = (d.RecordedAgent, d.RunAgent)
    return [
        name
        for name in spec.compare.agents
        if not any(isinstance(agent, stored) for agent in reachable(spec, [name]))
    ]


def _graded(evidence: Before) -> set[str]:
    """Scenario fields that some metric reads."""
    queries = " ".join(metric.sql or "" for metric in evidence.spec.metrics.values())
    fields = evidence.spec.scenarios.fields
    in_sql = {name for name in fields if re.search(rf"\b{re.escape(name)}\b", queries)}
    return in_sql.union(*(metric.read for metric in evidence.flow.metrics.values()))


@finding("unknown-field", stage="before")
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


@finding("unread-field", stage="before")
def unread_field(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    grouping = {spec.scenarios.id_field, spec.compare.cluster, *spec.compare.slices}
    read = evidence.flow.inputs | _graded(evidence) | grouping
    unread = [name for name in spec.scenarios.fields if name not in read]
    if unread and _live(spec):
        yield Finding(
            f"Nothing reads the scenarios' {listed(unread)}. If that is part of the question, no "
            "agent is ever asked it; if it is an answer, nothing is checked against it. Use it "
            "in a prompt, a metric or `compare.slices`, or remove it."
        )


@finding("same-input", stage="before")
def same_input(evidence: Before) -> Iterator[Finding]:
    spec, seen = evidence.spec, set()
    answers = evidence.expected | (_graded(evidence) - evidence.flow.inputs)
    for agent in _live(spec):
        given = evidence.flow.agents[agent].read
        if given in seen or not (hidden := sorted(answers - given - {spec.scenarios.id_field})):
            continue
        seen.add(given)
        if clashing := _clashes(spec.scenarios.rows, sorted(given), hidden):
            yield Finding(
                f"{count(len(clashing), 'scenario')} expect different things but give {agent} the "
                f"same input: {listed(clashing)}. It gets {listed(sorted(given)) or 'no field'}, "
                "so it can only guess. Send the field that tells them apart.",
                agent=agent,
            )


def _clashes(rows: dict[str, dict[str, Any]], given: list[str], hidden: list[str]) -> list[str]:
    first: dict[int, str] = {}
    clashing: dict[str, None] = {}
    for key, row in rows.items():
        twin = first.setdefault(hash(to_json([row[name] for name in given])), key)
        if twin != key and any(rows[twin][name] != row[name] for name in hidden):
            clashing |= {twin: None, key: None}
    return list(clashing)


@finding("answer-leak", stage="before")
def answer_leak(evidence: Before) -> Iterator[Finding]:
    for name in sorted(evidence.expected):
        if agents := [a for a, flow in evidence.flow.agents.items() if name in flow.reached]:
            yield Finding(
                f'The expected field "{name}" reaches {listed(agents)}. A score may then measure '
                "copying. Take it out of prompts, `with`, `request` and conditions; a simulated "
                "user that needs it should have `role: environment`.",
                agent=agents[0] if len(agents) == 1 else None,
            )


@finding("confounded", stage="before")
def confounded(evidence: Before) -> Iterator[Finding]:
    spec, cell = evidence.spec, evidence.spec.cells[0]
    baseline, theirs = spec.compare.baseline, _setup(spec, spec.compare.baseline, cell)
    for agent in spec.compare.agents:
        ours = _setup(spec, agent, cell)
        differing = [key for key in ours if ours[key] != theirs[key]]
        if not differing or not ours["model"] or not theirs["model"]:
            continue
        key = differing[0]
        sides = " against ".join(listed(sorted(side[key])) or "none" for side in (ours, theirs))
        deliberate = len(differing) == 1 and _design(spec, agent) == _design(spec, baseline)
        advice = (
            "That is their only difference, so it is what the verdict measures."
            if deliberate
            else "A gain may come from that rather than from the design. Give both the same, "
            "or put it in `matrix`."
        )
        message = f"{agent} and {baseline} differ in {listed(differing)} ({sides}). {advice}"
        yield Finding(message, agent=agent, severity="note" if deliberate else "warning")


@finding("confounded", stage="before")
def judge_of_its_own_model(evidence: Before) -> Iterator[Finding]:
    spec = evidence.spec
    for metric in spec.metrics.values():
        judge = model_id(spec.models[metric.judge.model]) if metric.judge else None
        graded = [
            agent
            for agent in spec.compare.agents
            if judge and metric.covers(agent)
            if any(judge in _setup(spec, agent, cell)["model"] for cell in spec.cells)
        ]
        if graded:
            yield Finding(
                f"The judge of {metric.name} is {judge}, the model behind {listed(graded)}. Models "
                "favour their own writing and miss their own mistakes. Name another in "
                "`judge.model`, or check this one with `labels`.",
                metric=metric.name,
            )


def _setup(spec: d.Spec, name: str, cell: d.Cell) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {"model": set(), "parameters": set(), "tools": set()}
    for agent in reachable(spec, [name], environment=False):
        if isinstance(agent, d.PromptAgent):
            model = spec.model_of(agent, cell)
            params = model.params | spec.document["agents"][agent.name].get("params", {})
            found["model"].add(model_id(model))
            found["parameters"] |= {f"{key}={to_json(value)}" for key, value in params.items()}
            tools = [t for t in agent.tools if not spec.tools[t.partition(".")[0]].agent]
            found["tools"] |= set(tools)
    found["tools"] -= {t for t in found["tools"] if "." in t and t.split(".")[0] in found["tools"]}
    return found


def _design(spec: d.Spec, name: str) -> str:
    declared = spec.document["agents"][name]
    varied = ("model", "params", "tools", "max_turns", "description")
    return digest(sorted((key, value) for key, value in declared.items() if key not in varied))
