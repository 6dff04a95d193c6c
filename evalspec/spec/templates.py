"""Compiled templates: a `Snippet` is one Jinja text, a `Template` a YAML value that holds them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from evalspec.errors import Location, Problem, SpecError, describe, suggest
from evalspec.spec.filters import plain
from evalspec.spec.sandbox import SANDBOX, Rewriter

MAX_INCLUDES = 100
MAX_RENDERED = 50_000_000

Scope = Mapping[str, Any]
FindInclude = Callable[[str, Location], tuple[str, Location]]


class TemplateFault(Exception):
    """A template that could not be rendered from this data."""

    def __init__(self, message: str, names: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.names = names


@dataclass(frozen=True)
class Snippet:
    source: str
    where: Location
    as_text: bool = False
    expands: bool = False
    fenced: frozenset[str] = frozenset()
    includes: dict[str, tuple[str, Location]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = (self.source, self.where, self.as_text, self.expands, self.fenced, self.includes)
        return Snippet, parts

    def check(self, find: FindInclude) -> None:
        """Gather what it includes and compile it, or raise a SpecError."""
        try:
            tree = _Includer(self.includes, self.where, find).visit(SANDBOX.parse(self.source))
            if problems := list(self._unknown_names(tree)):
                raise SpecError(problems)
            _ = self._compiled
        except jinja2.TemplateSyntaxError as error:
            raise SpecError.at(self.line(error.lineno), f"bad template: {error.message}") from None
        except (RecursionError, SyntaxError, MemoryError):
            raise SpecError.at(self.where, "the template is nested too deeply") from None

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
        """A line of a template file, or the spec's line for a template written in place."""
        return self.where if self.where.line else Location(self.where.file, number or 0)

    def _parse(self) -> nodes.Template:
        tree = SANDBOX.parse(self.source)
        _Includer(self.includes, self.where, None).visit(tree)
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
        if expression := self.expression(tree):
            tree.body = [nodes.Assign(nodes.Name("value_", "store"), expression, lineno=1)]
        Rewriter(self.expands, self.fenced).visit(tree)
        return SANDBOX.from_string(tree.set_environment(SANDBOX)), expression is not None  # type: ignore[arg-type]

    def render(self, scope: Scope) -> Any:
        template, typed = self._compiled
        context = template.new_context({**SANDBOX.globals, **scope}, shared=True)
        try:
            parts, size = [], 0
            for part in template.root_render_func(context):
                parts.append(part)
                if (size := size + len(part)) > MAX_RENDERED:
                    raise ValueError(f"the text passes the limit of {MAX_RENDERED:,} characters")
            return plain(context.vars["value_"]) if typed else "".join(parts)
        except (LookupError, ValueError, jinja2.TemplateError) as error:
            raise TemplateFault(f"{self.where}: {error}", self.names) from error
        except Exception as error:
            raise TemplateFault(f"{self.where}: {describe(error)}", self.names) from error


class _Includer(NodeTransformer):
    """Puts included text in place, so that analysis and fencing see a single tree."""

    def __init__(
        self, found: dict[str, tuple[str, Location]], where: Location, find: FindInclude | None
    ) -> None:
        self.found, self.find, self.stack, self.count = found, find, [where], 0

    def visit_Include(self, node: nodes.Include) -> nodes.Node:
        self.count += 1
        if not isinstance(node.template, nodes.Const):
            raise SpecError.at(self.stack[-1], "`include` takes a prompt or file name in quotes")
        key = f"{node.template.value}@{self.count}"
        if self.find:
            self.found[key] = self.find(str(node.template.value), self.stack[-1])
        source, where = self.found[key]
        if self.count > MAX_INCLUDES or len(self.stack) > 20:
            message = f"includes itself, or more than {MAX_INCLUDES} others"
            raise SpecError.at(self.stack[0], f"the template {message}")
        self.stack.append(where)
        body = self.visit(SANDBOX.parse(source)).body
        self.stack.pop()
        return nodes.Scope(body).set_lineno(node.lineno, override=True)


@dataclass(frozen=True)
class Template:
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
