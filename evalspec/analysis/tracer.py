"""Walks an agent as a trial would, with shapes in place of values."""

from msgspec.structs import replace

from evalspec.analysis.inference import Inference, Shapes
from evalspec.analysis.shapes import (
    ANY,
    NUMBER,
    OPEN,
    UNKNOWN,
    Shape,
    list_of,
    merge,
    of_schema,
    of_value,
    record,
)
from evalspec.errors import Problem, SpecError
from evalspec.spec import declarations as d
from evalspec.spec.environments import environments_of
from evalspec.spec.references import choices
from evalspec.spec.templates import Template

_MAX_VISITS = 100_000
_TEXT = Shape("text", origins=frozenset([OPEN]), label="text")


class Tracer:
    """Keeps the misreads that it meets, and the origins of all that the agent is sent."""

    def __init__(self, spec: d.Spec, common: Shapes, root: d.Agent) -> None:
        self.spec = spec
        self.root = root
        self.scope = {
            **common,
            "matrix": merge(of_value(cell.values, "matrix") for cell in spec.cells),
            "trial": record("trial", "id", "repeat"),
        }
        self.problems: list[Problem] = []
        self.step_outputs: list[Shape] = []
        self.reached: set[str] = set()
        self.read: set[str] = set()
        self.owner = root.name
        self.environment = False
        self.visits = 0

    def shape(self, template: Template | None, scope: Shapes) -> Shape:
        inference = Inference()
        shape = inference.shape(template, scope)
        self.problems += [m.problem(f"agents.{self.owner}") for m in inference.misreads]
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
        output, steps = UNKNOWN, ANY
        if agent:
            self.templates(agent, scope)
            if agent.model:
                output, steps = _TEXT, Shape("object", label=f'agent "{name}", having no steps,')
            if agent.block:
                output, results = self.block(agent.block, scope, {})
                steps = Shape("object", results, label=f'workflow "{name}"')
                if agent is self.root:
                    self.use(output)
            if agent.output:
                output = of_schema(agent.output.schema, agent.output.name)
        self.owner = caller
        return output, steps

    def templates(self, agent: d.Agent, scope: dict[str, Shape]) -> None:
        for template in agent.sends:
            self.use(self.shape(template, scope))
        for tool in agent.tools:
            self.tool(tool, record("a tool's input", "task"))
        seen = (
            {key: scope[key] for key in ("vars", "data", "scenario")}
            if agent.is_recorded
            else scope
        )
        for template in agent.reads_reply:
            read = self.shape(template, seen | dict.fromkeys(agent.reply_names, ANY))
            self.read |= (self.use(read) if agent.is_external else read).taint

    def environments(self) -> None:
        """What their tools choose to reveal is no leak, but a file that is handed over is."""
        for environment in environments_of(self.spec, self.root.name):
            inference = Inference()
            self.read |= inference.shape(environment.settings, self.scope).taint
            owner = f"environments.{environment.name}"
            self.problems += [misread.problem(owner) for misread in inference.misreads]
            self.use(Inference().shape(environment.shown, self.scope))

    def tool(self, name: str, arguments: Shape) -> Shape:
        tool = self.spec.tools.get(name.partition(".")[0])
        if tool is None:
            return ANY
        bound = self.use(self.shape(tool.bind, self.scope))
        if tool.agent and arguments.kind == "object":
            fields = {**arguments.fields, **bound.fields}
            return self.agent(tool.agent, replace(arguments, fields=fields, lenient=True))[0]
        self.use(arguments)
        return UNKNOWN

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
        self.visits += 1
        if self.visits > _MAX_VISITS:
            raise SpecError.at(self.root.where, f"agents.{self.root.name} nests too many loops")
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
            inner |= {"item": items.member, "key": _keys(items)}
        self.use(self.shape(step.when, inner))
        self.use(self.shape(step.attempts, inner))
        if step.attempts:
            inner |= {"problems": list_of(ANY), "rejected": rejected}
        one = self.action(step, inner)
        self.step_outputs.append(one)
        self.use(self.shape(step.problems, inner | {"output": one}))
        whole = _gathered(items, one) if step.each else one
        self.use(self.shape(step.until, scope | {"output": whole}))
        return whole, one

    def action(self, step: d.Step, scope: dict[str, Shape]) -> Shape:
        given = self.shape(step.input, scope) if step.input else Shape("object")
        given = replace(given, label=f'the `with` of step "{step.name}"', lenient=True)
        if step.converses:  # it hears the message, whether or not a template reads it
            given = self.use(replace(given, label="a conversation's input"))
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


def _keys(items: Shape) -> Shape:
    return items.iterated if items.kind == "object" else Shape(origins=items.origins)


def _gathered(items: Shape, one: Shape) -> Shape:
    if items.kind == "object":
        return Shape("object", dict.fromkeys(items.fields, one), label="that `each`")
    if items.kind in ("list", "number", "none"):
        return list_of(one)
    return Shape("mapping" if items.kind == "mapping" else "any", element=one)


def _untainted(shape: Shape) -> Shape:
    if shape.taint <= {OPEN}:
        return shape
    return replace(
        shape,
        origins=shape.origins & {OPEN},
        fields={name: _untainted(part) for name, part in shape.fields.items()},
        element=shape.element and _untainted(shape.element),
    )
