"""How data moves through a spec: what each agent is given and gives, and what metrics read."""

from collections.abc import Iterator
from typing import Any

from jinja2 import nodes
from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.analysis.inference import Inference, Misread, Shapes
from evalspec.analysis.shapes import (
    ANY,
    OPEN,
    PART,
    UNKNOWN,
    Shape,
    list_of,
    merge,
    of_value,
    record,
    scenario_fields,
)
from evalspec.analysis.sql_paths import json_reads
from evalspec.analysis.tracer import Tracer
from evalspec.errors import Problem
from evalspec.spec import declarations as d
from evalspec.spec.environments import declared_environments
from evalspec.spec.references import reachable
from evalspec.spec.templates import Snippet


class AgentFlow(Struct, frozen=True):
    output: Shape = ANY
    steps: Shape = ANY
    step_output: Shape = ANY  # of whichever step
    reached: frozenset[str] = frozenset()  # the origins of what the agent itself gets
    read: frozenset[str] = frozenset()  # the scenario fields that it or its environment gets


class MetricFlow(Struct, frozen=True):
    read: frozenset[str]  # scenario fields
    compared: frozenset[str]  # those that bear on the score, and not just on `when`
    answers: frozenset[str]  # the origins of its `expected` argument, less the question's
    reads_open_values: bool
    boolean: bool
    lacking: dict[str, Misread]  # agents without a field that the others have

    @property
    def expected(self) -> frozenset[str]:
        return scenario_fields(self.answers)


class Flow(Struct):
    agents: dict[str, AgentFlow] = field(default_factory=dict)
    metrics: dict[str, MetricFlow] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    declared_inputs: frozenset[str] = frozenset()  # read by any agent, compared or not

    @property
    def inputs(self) -> frozenset[str]:
        return frozenset().union(*(agent.read for agent in self.agents.values()))

    def narrowed(self, spec: d.Spec) -> "Flow":
        """For a run of other agents than the spec compares. Its metrics are no less sound."""
        own = trace_flow(replace(spec, metrics={}))
        metrics = {
            name: replace(m, lacking={a: why for a, why in m.lacking.items() if a in own.agents})
            for name, m in self.metrics.items()
        }
        return replace(own, metrics=metrics, problems=self.problems + own.problems)


def trace_flow(spec: d.Spec) -> Flow:
    flow, common = Flow(), _common_scope(spec)
    used = {agent.name for agent in reachable(spec, spec.compare.agents)}
    for name in spec.agents:
        if name in spec.compare.agents or name not in used:
            _trace_agent(spec, name, common, flow)
    for metric in spec.metrics.values():
        flow.metrics[metric.name] = _trace_metric(spec, metric, common, flow)
    for source in spec.sources.values():
        inference = Inference()
        inference.shape(source.origin, {key: common[key] for key in ("scenario", "vars")})
        flow.problems += [m.problem(f"sources.{source.name}") for m in inference.misreads]
    flow.problems += spec.scenarios.hints if flow.problems else ()
    return flow


def _common_scope(spec: d.Spec) -> dict[str, Shape]:
    first = next(iter(spec.scenarios.rows.values()), {})
    fields = {name: _scenario_field(name, first.get(name)) for name in spec.scenarios.fields}
    scope = {
        "scenario": Shape("object", fields, label="the scenarios' data") if fields else ANY,
        "vars": of_value(spec.vars, "vars"),
        "data": Shape("object", {k: _rows(k, rows) for k, rows in spec.data.items()}, label="data"),
    }
    folders = {name: Inference().shape(s.origin, scope).taint for name, s in spec.sources.items()}
    sources = {name: Shape("text", origins=origins) for name, origins in folders.items()}
    return scope | {"sources": Shape("object", sources, label="sources")}


def _rows(name: str, rows: list[dict[str, Any]]) -> Shape:
    return list_of(record(f"data.{name}", *rows[0])) if rows else ANY


def _scenario_field(name: str, example: Any) -> Shape:
    """One mapping may hold both question and answer, so its keys are told apart."""
    whole = Shape(origins=frozenset([name]))
    if not isinstance(example, dict):
        return whole
    parts = {key: Shape(origins=frozenset([f"{name}{PART}{key}"])) for key in example}
    return Shape("any", parts, element=whole)


def _trace_agent(spec: d.Spec, name: str, common: Shapes, flow: Flow) -> None:
    tracer, compared = Tracer(spec, common, spec.agents[name]), name in spec.compare.agents
    given = Shape("object", label=f'the input of "{name}", run on its own,', lenient=True)
    output, steps = tracer.agent(name, given if compared else ANY)
    tracer.environments()
    flow.problems += tracer.problems
    read = scenario_fields(tracer.read)
    flow.declared_inputs |= read
    if compared:
        keyed = [s for s in tracer.step_outputs if s.kind not in ("text", "number", "boolean")]
        step_output = replace(
            merge(keyed or [Shape(steps.kind)]), label=f"the output of {name}'s steps"
        )
        reached = frozenset(tracer.reached - {OPEN})
        flow.agents[name] = AgentFlow(output, steps, step_output, reached, read)


def _trace_metric(spec: d.Spec, metric: d.Metric, common: Shapes, flow: Flow) -> MetricFlow:
    baseline = flow.agents.get(spec.compare.baseline, AgentFlow())
    theirs = {"output": baseline.output, "steps": baseline.steps}
    scope = {
        **common,
        "tool_calls": list_of(record("a call", "tool", "arguments", "result", "is_error", "path")),
        "messages": list_of(record("a message", "role", "content", "tool_calls", "tool_call_id")),
        "trial": record("trial", "tokens", "cost_usd", "latency_s"),
        "baseline": Shape("object", theirs, label="baseline"),
        **_state(spec),
    }
    exempt = spec.compare.baseline if "baseline" in metric.names else None
    scored = {n: a for n, a in flow.agents.items() if metric.covers(n) and n != exempt}
    paths = json_reads(metric.sql, metric.where) if metric.sql else None
    misreads: dict[str, dict[str, Misread]] = {}
    touched: set[str] = set()
    results: list[Shape] = []
    arguments: list[Shape] = []  # of a judge
    for name, agent in (scored or {"": AgentFlow()}).items():
        inference, view = Inference(), scope | {"output": agent.output, "steps": agent.steps}
        if metric.judge and metric.judge.arguments:
            arguments.append(inference.shape(metric.judge.arguments, view))
            view |= arguments[-1].fields
        shapes = [inference.shape(template, view) for template in metric.templates]
        results += shapes[:1] if metric.template else []
        inference.shape(metric.reference, common)
        inference.shape(paths, view | {"step_output": agent.step_output})
        misreads[name] = {misread.read: misread for misread in inference.misreads}
        touched |= inference.touched
    everywhere = set.intersection(*map(set, misreads.values()))
    for read, misread in next(iter(misreads.values())).items():
        if read in everywhere:
            flow.problems.append(misread.problem(f"metrics.{metric.name}", "unknown-field"))
    return MetricFlow(
        read=scenario_fields(touched),
        compared=scenario_fields(merge(results).taint),
        answers=_answers(metric, results or arguments, flow),
        reads_open_values=OPEN in touched,
        boolean=bool(results) and all(shape.kind == "boolean" for shape in results),
        lacking={} if metric.when else dict(_lacking(misreads, everywhere)),
    )


def _state(spec: d.Spec) -> Shapes:
    states = {
        name: UNKNOWN
        if (keys := environment.state_keys) is None
        else Shape("object", dict.fromkeys(keys, UNKNOWN), label=f'environment "{name}"')
        for name, environment in declared_environments(spec).items()
    }
    return {"state": Shape("object", states, label="state")} if states else {}


def _lacking(
    misreads: dict[str, dict[str, Misread]], everywhere: set[str]
) -> Iterator[tuple[str, Misread]]:
    for agent, found in misreads.items():
        yield from ((agent, m) for m in found.values() if not (m.guarded or m.read in everywhere))


def _answers(metric: d.Metric, results: list[Shape], flow: Flow) -> frozenset[str]:
    """An answer worked out from the question, as in `choices[label]`, does not make it secret."""
    taken = metric.judge.arguments if metric.judge else metric.template if metric.use else None
    if not (taken and "expected" in taken.parts):
        return frozenset()
    given = frozenset().union(*(agent.reached for agent in flow.agents.values()))
    return _secret(taken.parts["expected"], merge(it.fields["expected"] for it in results), given)


def _secret(declared: Any, shape: Shape, given: frozenset[str]) -> frozenset[str]:
    if isinstance(declared, dict) and declared.keys() <= shape.fields.keys():  # several answers
        parts = (_secret(part, shape.fields[key], given) for key, part in declared.items())
        return frozenset().union(*parts)
    origins = shape.taint - {OPEN}
    fields = scenario_fields(origins)
    read = declared.expression(declared.tree) if isinstance(declared, Snippet) else None
    if len(fields) == 1 and isinstance(read, nodes.Getattr | nodes.Getitem):
        return origins
    return origins - given if len(fields) > 1 or given <= origins else origins
