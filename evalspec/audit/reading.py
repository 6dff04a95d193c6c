"""What a metric compares: where it finds the answer in a trial, and what it expects."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from jinja2 import nodes
from msgspec import Struct
from msgspec.structs import asdict

from evalspec.analysis.flow import Flow
from evalspec.patterns import Regex
from evalspec.spec.builders import GRADED
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.templates import RenderError, Scope, Snippet, Template

Path = tuple[Any, ...]

ANSWER_NAME = Regex(r"answer|expect|gold|target|label|reference|truth|correct|solution", re.I)
QUESTION_NAME = Regex(r"question|query|prompt|input|instruction|problem|request|task", re.I)
PASSAGE_NAME = Regex(
    r"context|passage|doc|article|text|source|story|content|paragraph|table|transcript|evidence"
    r"|chunk|retriev|history|page|snippet|excerpt|body|schema|code|fact|memor|premise|record",
    re.I,
)
_WORK = GRADED - {"baseline"} | {"state", "messages"}


class _Side(Snippet, frozen=True):
    """One side of the comparison in a snippet."""

    comparison: int = 0
    left: bool = True

    def _parse(self) -> nodes.Template:
        found = list(super()._parse().find_all(nodes.Compare))[self.comparison]
        side = found.expr if self.left else found.ops[0].expr
        return nodes.Template([nodes.Output([side], lineno=1)], lineno=1)


class Reading(Struct, frozen=True, dict=True):
    spec: Spec
    flow: Flow
    metric: Metric

    @cached_property
    def slots(self) -> list[Path]:
        """The parts of a trial that it reads, such as `("output", "answer")`."""
        return list(dict.fromkeys(paths_in(self._scoring, _WORK))) or [("output",)]

    @property
    def _scoring(self) -> list[Template]:
        return [t for t in self.metric.templates if t is not self.metric.when]

    @cached_property
    def expected_paths(self) -> list[Path]:
        """The parts of a scenario that it checks against."""
        declared, side = self.spec.scenarios.expected, self._sides[1]
        if self.metric.imported:
            return [("scenario", name) for name in sorted(declared)]
        scoring = [side] if side else self._scoring
        read = [path for path in dict.fromkeys(paths_in(scoring, {"scenario"})) if path[1:]]
        if side and len(read) == 1:
            return read
        hidden = [path for path in read if path[1] in declared or not self._is_input(path[1])]
        named = [p for p in hidden if p[1] in declared or ANSWER_NAME.search(str(p[-1]))]
        return named or hidden

    def _is_input(self, name: str) -> bool:
        if name in self.flow.inputs or name == self.spec.scenarios.id_field:
            return True
        looks_so = QUESTION_NAME.search(name) or PASSAGE_NAME.search(name)
        return bool(not self.flow.inputs and looks_so and not ANSWER_NAME.search(name))

    @cached_property
    def fields(self) -> set[str]:
        return {path[1] for path in self.expected_paths}

    @cached_property
    def asked(self) -> list[str]:
        """The fields of a scenario that agents were given, or may have been."""
        scenarios = self.spec.scenarios
        given = given_fields(self.spec, self.flow) - self.fields - {scenarios.id_field}
        return [name for name in scenarios.fields if name in given]

    @cached_property
    def arguments(self) -> tuple[str | None, str | None]:
        """The names of the function's arguments that take the answer and the expected value."""
        if not (self.metric.use and self.metric.template):
            return None, None
        parts, where = self.metric.template.parts, self.metric.where
        given = {name: Template(part, where) for name, part in parts.items()}
        graded = [name for name, part in given.items() if part.names & _WORK]
        wanted = [
            name
            for name, part in given.items()
            if "scenario" in part.names and not part.names & GRADED
            if name == "expected" or not all(self._is_input(p[1]) for p in _fields(part))
        ]
        wanted = [name for name in wanted if ANSWER_NAME.search(name)] or wanted
        return _only(graded), "expected" if "expected" in wanted else _only(wanted)

    @cached_property
    def _sides(self) -> tuple[Template | None, Template | None]:
        template, where = self.metric.template, self.metric.where
        if template and self.metric.use:
            answer, wanted = (
                name and Template(template.parts[name], where) for name in self.arguments
            )
            return answer or None, wanted or None
        whole = template.parts if template else None
        if isinstance(whole, Snippet) and len(pairs := list(_compared(whole))) == 1:
            return Template(pairs[0][0], where), Template(pairs[0][1], where)
        return None, None

    @property
    def has_expected(self) -> bool:
        return bool(self._sides[1]) or len(self.expected_paths) == 1

    @cached_property
    def expects_a_field(self) -> bool:
        """Whether the expected value is a part of the scenario just as it stands."""
        side = self._sides[1]
        if side is None or not isinstance(side.parts, Snippet):
            return side is None and self.has_expected
        whole = side.parts.expression(side.parts.tree)
        return whole is not None and [_chain(whole)] == self.expected_paths

    @cached_property
    def only_compares(self) -> bool:
        """Whether nothing but the answer and the expected value goes into the score."""
        template = self.metric.template
        if template and isinstance(whole := template.parts, Snippet):
            top = whole.expression(whole.tree)
            return isinstance(top, nodes.Compare) and top.ops[0].op == "eq" and all(self._sides)
        read = set(_fields(template)) if template else set()
        return len(self.slots) == 1 and self.has_expected and len(read) <= 1

    def expected(self, view: Scope) -> Any:
        if side := self._sides[1]:
            return _rendered(side, view)
        return at(view, self.expected_paths[0]) if self.has_expected else None

    def expects_one(self, view: Scope) -> bool:
        """Whether the scenario holds a single value, whatever the metric wraps it in."""
        values = [at(view, path) for path in self.expected_paths]
        return len(values) == 1 and isinstance(values[0], str | int | float)

    def answer(self, view: Scope) -> Any:
        """After the metric's own extraction, where that can be seen."""
        side = self._sides[0]
        return _rendered(side, view) if side else at(view, self.slots[0])

    @cached_property
    def source(self) -> str:
        return " ".join(part.source for t in self.metric.templates for part in t.snippets)

    @cached_property
    def measures_size(self) -> bool:
        return bool(re.search(r"\b(length|wordcount)\b", self.source))


def given_fields(spec: Spec, flow: Flow) -> frozenset[str]:
    """Recorded agents may have been given any, but for their results, which may share the file."""
    maps = (part for agent in spec.agents.values() for part in getattr(agent, "map", {}).values())
    results = {path[1] for path in paths_in(maps, {"reply"}) if path[1:]}
    return flow.inputs or frozenset(spec.scenarios.fields) - results


def readings_of(spec: Spec, flow: Flow) -> list[Reading]:
    """The primary metric's first."""
    metrics = sorted(spec.metrics.values(), key=lambda metric: metric.name != spec.compare.primary)
    return [Reading(spec, flow, metric) for metric in metrics if metric.name in flow.metrics]


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _rendered(template: Template, view: Scope) -> Any:
    try:
        return template.render(view)
    except RenderError:
        return None


def _compared(whole: Snippet) -> Iterator[tuple[Snippet, Snippet]]:
    """The sides, answer first, of each test of a trial against its scenario."""
    has_statements = whole.tree.find(nodes.Assign) or whole.tree.find(nodes.For)
    if has_statements and whole.expression(whole.tree) is None:
        return
    own = asdict(whole)
    for number, test in enumerate(whole.tree.find_all(nodes.Compare)):
        if test.ops[0].op in ("eq", "in"):
            sides = [_Side(**own, comparison=number, left=left) for left in (True, False)]
            for answer, wanted in (sides, sides[::-1]):
                if answer.names & _WORK and "scenario" in wanted.names and not wanted.names & _WORK:
                    yield answer, wanted


def _fields(template: Template) -> list[Path]:
    return [path for path in paths_in([template], {"scenario"}) if path[1:]]


def paths_in(templates: Iterable[Template], roots: Iterable[str]) -> Iterator[Path]:
    for snippet in (snippet for template in templates for snippet in template.snippets):
        yield from (path for path in _chains(snippet.tree) if path[0] in roots)


def _chains(node: nodes.Node) -> Iterator[Path]:
    """Each longest run of a name and constant keys."""
    if path := _chain(node):
        yield path
        return
    for child in node.iter_child_nodes():
        method = isinstance(node, nodes.Call) and child is node.node
        yield from _chains(child.node if method and isinstance(child, nodes.Getattr) else child)


def _chain(node: nodes.Node) -> Path | None:
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getattr):
        return (*start, node.attr) if (start := _chain(node.node)) else None
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        start = _chain(node.node) if isinstance(node.arg.value, str) else None
        return (*start, node.arg.value) if start else None
    return None


def at(holder: Any, path: Path) -> Any:
    for key in path:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder


def put(holder: Any, path: Path, value: Any) -> Any:
    """A copy with the value at the path."""
    if not path:
        return value
    whole = holder if isinstance(holder, dict) else {}
    return {**whole, path[0]: put(whole.get(path[0]), path[1:], value)}
