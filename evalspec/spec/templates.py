"""Compiled templates: a `Snippet` is one Jinja text, a `Template` a YAML value that holds them."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer
from msgspec import Struct, field

from evalspec.errors import Location, Problem, SpecError, describe, suggest
from evalspec.spec.fencing import fence_output
from evalspec.spec.filters import plain
from evalspec.spec.jinja import SANDBOX, Rewriter
from evalspec.spec.seeded import ID_FIELD

MAX_INCLUDES = 100
MAX_INCLUDE_DEPTH = 20
MAX_RENDERED = 50_000_000

_PATH = re.compile(r"\{\{ *([a-z]\w*(?:\.[A-Za-z]\w*)*) *\}\}")

Scope = Mapping[str, Any]
FindInclude = Callable[[str, Location], tuple[str, Location]]


class RenderError(Exception):
    """A template that could not be rendered from this data."""

    def __init__(self, message: str, names: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.names = names


class Snippet(Struct, frozen=True, dict=True):
    source: str
    where: Location
    as_text: bool = False
    expands: bool = False
    fenced: frozenset[str] = frozenset()
    includes: dict[str, tuple[str, Location]] = field(default_factory=dict)
    block: bool = False  # written after `|`, so that it starts on the line after `where`
    id_field: str = "id"  # of the scenario, which seeds `shuffle` and `sample`

    def check(self, find: FindInclude) -> None:
        """Gather what it includes and compile it, or raise a SpecError."""
        try:
            tree = _Includer(self, find).visit(SANDBOX.parse(self.source))
            if problems := list(self._unknown_names(tree)):
                raise SpecError(problems)
            _ = self._compiled
        except jinja2.TemplateSyntaxError as error:
            raise SpecError.at(self.line(error.lineno), f"bad template: {error.message}") from None
        except (RecursionError, MemoryError):
            raise SpecError.at(self.line(1), "the template is nested too deeply") from None
        except (SyntaxError, ValueError, AssertionError) as error:  # from Jinja's compiler
            reason = error.msg if isinstance(error, SyntaxError) else error
            raise SpecError.at(self.line(1), f"bad template: {reason}") from None

    def _unknown_names(self, tree: nodes.Template) -> Iterator[Problem]:
        for node in tree.find_all((nodes.Filter, nodes.Test)):
            kind = type(node).__name__.lower()
            known = [name for name in getattr(SANDBOX, f"{kind}s") if name[0] != "_"]
            if node.name not in known:
                message = f'there is no {kind} "{node.name}". {suggest(node.name, known)}'
                yield Problem(self.line(node.lineno), message)
        for borrow in tree.find_all((nodes.Extends, nodes.Import, nodes.FromImport)):
            yield Problem(self.line(borrow.lineno), "templates share text with `include` only")

    def line(self, number: int | None) -> Location:
        """Where this line of the template is in its file."""
        if self.where.line and not self.block:
            return self.where
        return Location(self.where.file, self.where.line + (number or 0))

    def _parse(self) -> nodes.Template:
        tree = SANDBOX.parse(self.source)
        _Includer(self, None).visit(tree)
        return tree

    @cached_property
    def tree(self) -> nodes.Template:
        return self._parse()

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(node.name for node in self.tree.find_all(nodes.Name))

    def expression(self, tree: nodes.Template) -> nodes.Expr | None:
        """The expression, if the text is exactly one `{{ … }}` and so keeps its type."""
        if self.as_text or len(tree.body) != 1 or not isinstance(tree.body[0], nodes.Output):
            return None
        parts = [
            part
            for part in tree.body[0].nodes
            if not (isinstance(part, nodes.TemplateData) and part.data.isspace())
        ]
        lone = len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData)
        return parts[0] if lone else None

    @cached_property
    def _compiled(self) -> tuple[jinja2.Template, bool]:
        tree = self._parse()
        if (expression := self.expression(tree)) is not None:
            tree.body = [nodes.Assign(nodes.Name("value_", "store"), expression, lineno=1)]
        Rewriter(self.expands).visit(tree)
        if self.fenced:
            fence_output(tree, self.fenced)
        return SANDBOX.from_string(tree.set_environment(SANDBOX)), expression is not None  # type: ignore[arg-type]

    @cached_property
    def _path(self) -> list[str]:
        """The names, if the whole text is one such as `{{ scenario.question }}`."""
        found = None if self.fenced else _PATH.fullmatch(self.source)
        return found[1].split(".") if found else []

    def render(self, scope: Scope) -> Any:
        value: Any = scope
        for name in self._path:
            value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, str):  # the commonest case, at a tenth of Jinja's cost
            return value
        template, typed = self._compiled
        names = {**SANDBOX.globals, **scope, ID_FIELD: self.id_field}
        context = template.new_context(names, shared=True)
        try:
            parts, size = [], 0
            for part in template.root_render_func(context):
                parts.append(part)
                if (size := size + len(part)) > MAX_RENDERED:
                    raise ValueError(f"the text passes the limit of {MAX_RENDERED:,} characters")
            return plain(context.vars["value_"]) if typed else "".join(parts)
        except (LookupError, ValueError, jinja2.TemplateError) as error:
            raise RenderError(f"{self.where}: {error}", self.names) from error
        except Exception as error:
            raise RenderError(f"{self.where}: {describe(error)}", self.names) from error


class _Includer(NodeTransformer):
    """Puts included text in place, so that analysis and fencing see a single tree."""

    def __init__(self, outermost: Snippet, find: FindInclude | None) -> None:
        self.found = outermost.includes
        self.find = find
        self.stack = [outermost]
        self.count = 0

    def visit_Include(self, node: nodes.Include) -> nodes.Node:
        self.count += 1
        here = self.stack[-1].line(node.lineno)
        if not isinstance(node.template, nodes.Const):
            raise SpecError.at(here, "`include` takes a prompt or file name in quotes")
        if self.count > MAX_INCLUDES or len(self.stack) > MAX_INCLUDE_DEPTH:
            limits = f"more than {MAX_INCLUDES} others, or more than {MAX_INCLUDE_DEPTH} deep"
            raise SpecError.at(self.stack[0].line(1), f"the template includes itself, {limits}")
        key = f"{node.template.value}@{self.count}"
        if self.find:
            self.found[key] = self.find(str(node.template.value), here)
        self.stack.append(included := Snippet(*self.found[key]))
        try:
            body = self.visit(SANDBOX.parse(included.source)).body
        except jinja2.TemplateSyntaxError as error:
            where = included.line(error.lineno)
            raise SpecError.at(where, f"bad template: {error.message}") from None
        self.stack.pop()
        return nodes.Scope(body).set_lineno(node.lineno, override=True)


class Template(Struct, frozen=True, dict=True):
    """A YAML value in which each text with Jinja in it is a Snippet."""

    parts: Any
    where: Location

    def render(self, scope: Scope) -> Any:
        return _render(self.parts, scope)

    @cached_property
    def snippets(self) -> tuple[Snippet, ...]:
        return tuple(_snippets(self.parts))

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(snippet.names for snippet in self.snippets))


def _render(parts: Any, scope: Scope) -> Any:
    if isinstance(parts, Snippet):
        return parts.render(scope)
    if isinstance(parts, dict):
        return {key: _render(part, scope) for key, part in parts.items()}
    if isinstance(parts, list):
        return [_render(part, scope) for part in parts]
    return parts


def _snippets(parts: Any) -> Iterator[Snippet]:
    if isinstance(parts, Snippet):
        yield parts
    elif isinstance(parts, dict | list):
        for part in parts.values() if isinstance(parts, dict) else parts:
            yield from _snippets(part)
