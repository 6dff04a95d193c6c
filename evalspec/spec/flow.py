"""How data moves through a spec: what each agent is given and gives, and what metrics read."""

from dataclasses import dataclass, field, replace

from evalspec.errors import Problem, SpecError
from evalspec.spec import declarations as d
from evalspec.spec.inference import Inference, Misread, Shapes
from evalspec.spec.references import choices, reachable
from evalspec.spec.shapes import (
    ANY,
    FREE_TEXT,
    NUMBER,
    Shape,
    list_of,
    merge,
    of_schema,
    of_value,
)
from evalspec.spec.sql_paths import json_reads
from evalspec.spec.templates import Template

_MAX_VISITS = 100_000
_TEXT = Shape("text", origins=frozenset([FREE_TEXT]), label="text")
_OUTSIDE = Shape(origins=frozenset([FREE_TEXT]))


def _record(label: str, *names: str) -> Shape:
    return Shape("object", dict.fromkeys(names, ANY), label=label)


@dataclass(frozen=True)
class AgentFlow:
    output: Shape
    steps: Shape
    reached: frozenset[str]  # scenario fields that the agent itself gets
    read: frozenset[str]  # those, and the ones that its environment gets


@dataclass(frozen=True)
class MetricFlow:
    read: frozenset[str]
    expected: frozenset[str]
    reads_free_text: bool
    boolean: bool
    lacking: dict[str, Misread]  # agents without a field that the others have


@dataclass
class Flow:
    agents: dict[str, AgentFlow] = field(default_factory=dict)
    metrics: dict[str, MetricFlow] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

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
        return Flow(own.agents, metrics, self.problems + own.problems)


def trace_flow(spec: d.Spec) -> Flow:
    flow, common = Flow(), _common_scope(spec)
    used = {agent.name for agent in reachable(spec, spec.compare.agents)}
    for name, agent in spec.agents.items():
        compared = name in spec.compare.agents
        if compared or name not in used:
            tracer = _Tracer(spec, common, agent)
            given = Shape("object", label=f'the input of "{name}", run on its own,', lenient=True)
            output, steps = tracer.agent(name, given if compared else ANY)
            flow.problems += tracer.problems
            if compared:
                reached, read = tracer.reached - {FREE_TEXT}, tracer.read - {FREE_TEXT}
                flow.agents[name] = AgentFlow(output, steps, frozenset(reached), frozenset(read))
    for metric in spec.metrics.values():
        flow.metrics[metric.name] = _trace_metric(spec, metric, common, flow)
    for source in spec.sources.values():
        inference = Inference()
        inference.shape(source.origin, {key: common[key] for key in ("scenario", "vars")})
        flow.problems += [_problem(f"sources.{source.name}", m) for m in inference.misreads]
    return flow


def _common_scope(spec: d.Spec) -> dict[str, Shape]:
    fields = {name: Shape(origins=frozenset([name])) for name in spec.scenarios.fields}
    scope = {
        "scenario": Shape("object", fields, label="the scenarios' data") if fields else ANY,
        "vars": of_value(spec.vars, "vars"),
    }
    folders = {name: Inference().shape(s.origin, scope).taint for name, s in spec.sources.items()}
    sources = {name: Shape("text", origins=origins) for name, origins in folders.items()}
    return scope | {"sources": Shape("object", sources, label="sources")}


def _problem(owner: str, misread: Misread, code: str = "spec-error") -> Problem:
    return Problem(misread.where, f"{owner} reads {misread.read}, {misread.why}", code)


def _trace_metric(spec: d.Spec, metric: d.Metric, common: Shapes, flow: Flow) -> MetricFlow:
    unknown = AgentFlow(ANY, ANY, frozenset(), frozenset())
    baseline = flow.agents.get(spec.compare.baseline, unknown)
    scope = {
        **common,
        "tool_calls": list_of(_record("a call", "tool", "arguments", "result", "is_error", "path")),
        "trial": _record("trial", "tokens", "cost_usd", "latency_s"),
        "baseline": Shape(
            "object", {"output": baseline.output, "steps": baseline.steps}, label="baseline"
        ),
    }
    exempt = spec.compare.baseline if "baseline" in metric.names else None
    scored = {n: a for n, a in flow.agents.items() if metric.covers(n) and n != exempt}
    misreads: dict[str, dict[str, Misread]] = {}
    touched: set[str] = set()
    results = []
    for name, agent in (scored or {"": unknown}).items():
        inference, view = Inference(), scope | {"output": agent.output, "steps": agent.steps}
        shapes = [inference.shape(template, view) for template in metric.templates]
        results += shapes[:1] if metric.template else []
        inference.shape(metric.reference, common)
        inference.shape(json_reads(metric.sql or "", metric.where), view)
        misreads[name] = {misread.read: misread for misread in inference.misreads}
        touched |= inference.touched
    lacking = {}
    for name, found in misreads.items():
        for read, misread in found.items():
            if all(read in others for others in misreads.values()):
                if name == next(iter(misreads)):
                    flow.problems.append(
                        _problem(f"metrics.{metric.name}", misread, "unknown-field")
                    )
            elif not misread.guarded and not metric.when:
                lacking[name] = misread
    expected = [shape.fields["expected"] for shape in results if "expected" in shape.fields]
    return MetricFlow(
        read=frozenset(touched - {FREE_TEXT}),
        expected=merge(expected).taint - {FREE_TEXT},
        reads_free_text=FREE_TEXT in touched,
        boolean=bool(results) and all(shape.kind == "boolean" for shape in results),
        lacking=lacking,
    )


class _Tracer:
    """Walks one compared agent as a trial would, with shapes in place of values."""

    def __init__(self, spec: d.Spec, common: Shapes, root: d.Agent) -> None:
        self.spec, self.root = spec, root
        self.scope = {
            **common,
            "matrix": merge(of_value(cell.values, "matrix") for cell in spec.cells),
            "trial": _record("trial", "id", "repeat"),
        }
        self.problems: list[Problem] = []
        self.reached: set[str] = set()
        self.read: set[str] = set()
        self.owner, self.environment, self.visits = root.name, False, 0

    def shape(self, template: Template | None, scope: Shapes) -> Shape:
        inference = Inference()
        shape = inference.shape(template, scope)
        self.problems += [_problem(f"agents.{self.owner}", m) for m in inference.misreads]
        return shape

    def use(self, shape: Shape) -> Shape:
        """Note that this value is sent somewhere, or steers the trial."""
        self.read |= shape.taint
        if not self.environment:
            self.reached |= shape.taint
        return shape

    def agent(self, name: str, given: Shape) -> tuple[Shape, Shape]:
        agent, caller = self.spec.agents.get(name), self.owner
        scope, self.owner = self.scope | {"input": given}, name
        output, steps = _OUTSIDE, ANY
        if isinstance(agent, d.Workflow):
            output, results = self.block(agent.block, scope, {})
            steps = Shape("object", results, label=f'workflow "{name}"')
            if agent is self.root:
                self.use(output)
        elif isinstance(agent, d.PromptAgent):
            for template in (agent.prompt, agent.system, agent.messages, agent.params):
                self.use(self.shape(template, scope))
            for tool in agent.tools:
                self.tool(tool, _record("a tool's input", "task"))
            output, steps = _TEXT, Shape("object", label=f'agent "{name}", having no steps,')
        elif isinstance(agent, d.MappedAgent):
            self.outside(agent, scope)
        if isinstance(agent, d.PromptAgent | d.MappedAgent) and agent.output:
            output = of_schema(agent.output.schema, agent.output.name)
        self.owner = caller
        return output, steps

    def outside(self, agent: d.MappedAgent, scope: dict[str, Shape]) -> None:
        replied = scope | {"reply": ANY}
        for key in ("request", "argv", "url", "headers"):
            self.use(self.shape(getattr(agent, key, None), scope))
        if isinstance(agent, d.HttpAgent) and agent.poll:
            self.use(self.shape(agent.poll.url, replied))
            self.shape(agent.poll.until, replied)
        if isinstance(agent, d.RecordedAgent):
            replied = {key: replied[key] for key in ("reply", "vars", "scenario")}
        for template in agent.map.values():
            self.use(self.shape(template, replied))

    def tool(self, name: str, arguments: Shape) -> Shape:
        tool = self.spec.tools.get(name.partition(".")[0])
        if tool is None:
            return ANY
        bound = self.use(self.shape(tool.bind, self.scope))
        if tool.agent and arguments.kind == "object":
            fields = {**arguments.fields, **bound.fields}
            return self.agent(tool.agent, replace(arguments, fields=fields, lenient=True))[0]
        self.use(arguments)
        return _OUTSIDE

    def block(
        self, block: d.Block, scope: dict[str, Shape], outer: Shapes
    ) -> tuple[Shape, dict[str, Shape]]:
        results: dict[str, Shape] = {}
        last: list[Shape] = []

        def visible() -> dict[str, Shape]:
            return scope | {"steps": Shape("object", {**outer, **results}, label="the run so far")}

        for step in block.steps:
            around, self.environment = self.environment, self.environment or step.environment
            results[step.name] = self.step(step, visible())
            self.environment = around
            last = [*last, results[step.name]] if step.when else [results[step.name]]
        return self.shape(block.result, visible()) if block.result else merge(last), results

    def step(self, step: d.Step, scope: dict[str, Shape]) -> Shape:
        if (visits := self.visits + 1) > _MAX_VISITS:
            raise SpecError.at(self.root.where, f"agents.{self.root.name} nests too many loops")
        self.visits = visits
        self.use(self.shape(step.rounds, scope))
        whole, one = self.round(step, scope, ANY, ANY)
        if step.rounds or step.attempts:  # again, now that the shape of a result is known
            whole, one = self.round(step, scope, whole, one)
        return whole

    def round(
        self, step: d.Step, scope: dict[str, Shape], previous: Shape, rejected: Shape
    ) -> tuple[Shape, Shape]:
        if step.rounds:
            scope = scope | {"round": NUMBER, "previous": previous, "history": list_of(previous)}
        items, inner = self.shape(step.each, scope), dict(scope)
        self.use(self.shape(step.min_ok, scope))
        if step.each:
            self.use(Shape(origins=items.origins))
            inner |= {"item": items.member, "key": Shape(origins=items.origins)}
        self.use(self.shape(step.when, inner))
        self.use(self.shape(step.attempts, inner))
        if step.attempts:
            inner |= {"problems": list_of(ANY), "rejected": rejected}
        one = self.action(step, inner)
        self.use(self.shape(step.problems, inner | {"output": one}))
        whole = _gathered(items, one) if step.each else one
        self.use(self.shape(step.until, scope | {"output": whole}))
        return whole, one

    def action(self, step: d.Step, scope: dict[str, Shape]) -> Shape:
        given = self.shape(step.input, scope) if step.input else Shape("object")
        given = replace(given, label=f'the `with` of step "{step.name}"', lenient=True)
        if isinstance(step.does, Template):
            result = self.shape(step.does, scope)
        elif isinstance(step.does, d.ToolUse):
            result = self.tool(step.does.name, given)
        elif isinstance(step.does, d.Block):
            inner = scope | {"input": given} if step.input else scope
            result = self.block(step.does, inner, scope["steps"].fields)[0]
        else:
            if isinstance(step.does, d.Switch):
                self.use(self.shape(step.does.on, scope))
            result = merge(self.agent(name, given)[0] for name in choices(step))
        if not step.environment:
            return result
        self.use(result)
        return _untainted(result)  # what the world chooses to reveal is no leak


def _gathered(items: Shape, one: Shape) -> Shape:
    if items.kind == "object":
        return Shape("object", dict.fromkeys(items.fields, one), label="that `each`")
    if items.kind in ("list", "number", "none"):
        return list_of(one)
    return Shape("mapping" if items.kind == "mapping" else "any", element=one)


def _untainted(shape: Shape) -> Shape:
    if shape.taint <= {FREE_TEXT}:
        return shape
    return replace(
        shape,
        origins=shape.origins & {FREE_TEXT},
        fields={name: _untainted(part) for name, part in shape.fields.items()},
        element=shape.element and _untainted(shape.element),
    )
