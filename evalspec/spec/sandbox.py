"""A Jinja environment in which nothing missing passes for a value."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from evalspec.spec import filters
from evalspec.spec.environment import expand
from evalspec.values import digest

MAX_REPEATED = 1_000_000
GUARDS = ("default", "d", "defined", "undefined")
_DATA = (dict, list, str, int, float, type(None))
_LAZY = ("map", "select", "reject", "selectattr", "rejectattr", "unique", "batch", "slice")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, _DATA):
            return filters.field(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, _DATA):
            return filters.field(obj, argument)
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            size = left.bit_length() * right if isinstance(left, int) else 0
        else:
            sequence, times = (right, left) if isinstance(left, int) else (left, right)
            size = len(sequence) * times if isinstance(sequence, str | list | tuple) else 0
        if size > MAX_REPEATED:
            raise ValueError(f"`{operator}` would pass the size limit of {MAX_REPEATED:,}")
        return super().call_binop(context, operator, left, right)


def _maybe(holder: Any, name: Any) -> Any:
    try:
        return SANDBOX.getitem(holder, name)
    except LookupError as error:
        return StrictUndefined(str(error))


def _method(holder: Any, name: str) -> Any:
    return ImmutableSandboxedEnvironment.getattr(SANDBOX, holder, name)


def fence(value: Any) -> str:
    """Graded text between marks that it cannot forge, since they hold its own hash."""
    body = filters.text(value)
    mark = f"data-{digest(body)[:8]}"
    return f"<{mark}>\n{body}\n</{mark}>"


def _eager(name: str, lazy: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja's generators print as addresses and are always true, so these give lists."""

    @wraps(lazy)
    def eager(*args: Any, **options: Any) -> list[Any]:
        if name == "map" and "default" in options:
            found = (_maybe(item, options["attribute"]) for item in args[1])
            return [filters.STRICTER["default"](value, options["default"]) for value in found]
        if name.endswith("attr") and args[3:4] in (("defined",), ("undefined",)):
            keep = (name == "selectattr") == (args[3] == "undefined")
            return [x for x in args[1] if isinstance(_maybe(x, args[2]), StrictUndefined) == keep]
        return list(lazy(*args, **options))

    return eager


SANDBOX = _Sandbox(undefined=StrictUndefined, finalize=filters.text, optimized=False)
SANDBOX.filters |= {name: _eager(name, SANDBOX.filters[name]) for name in (*_LAZY, "reverse")}
SANDBOX.filters |= filters.ADDED | filters.STRICTER
SANDBOX.filters |= {"_maybe": _maybe, "_method": _method, "_fence": fence, "_expand": expand}
SANDBOX.filters["reverse"] = lambda value: value[::-1]
del SANDBOX.filters["random"], SANDBOX.globals["lipsum"]  # scores must be repeatable


def _through(name: str, node: nodes.Expr, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(args), [], None, None, lineno=node.lineno)


class Rewriter(NodeTransformer):
    """Tells the sandbox what only the syntax shows: which reads are guarded or are calls."""

    def __init__(self, expands: bool, fenced: frozenset[str]) -> None:
        self.expands = expands
        self.fenced = set(fenced)

    def visit_Filter(self, node: nodes.Filter | nodes.Test) -> nodes.Node:
        self.generic_visit(node)
        read = node.node
        if node.name in GUARDS and isinstance(read, nodes.Getattr):
            node.node = _through("_maybe", read.node, nodes.Const(read.attr))
        elif node.name in GUARDS and isinstance(read, nodes.Getitem):
            node.node = _through("_maybe", read.node, read.arg)
        return node

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        return self.visit_Filter(node)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node.node, nodes.Getattr):
            node.node = _through("_method", node.node.node, nodes.Const(node.node.attr))
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        node.nodes = [_through("string", self.visit(part)) for part in node.nodes]
        return node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        # Only the author's own text is expanded, and what it gives is never a template.
        if self.expands and "${" in node.data:
            return _through("_expand", nodes.Const(node.data, lineno=node.lineno))
        return node

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self._spread(node.iter, node.target)
        return self.generic_visit(node)

    def visit_Assign(self, node: nodes.Assign) -> nodes.Node:
        self._spread(node.node, node.target)
        return self.generic_visit(node)

    def visit_With(self, node: nodes.With) -> nodes.Node:
        for value, target in zip(node.values, node.targets, strict=True):
            self._spread(value, target)
        return self.generic_visit(node)

    def visit_Macro(self, node: nodes.Macro) -> nodes.Node:
        if self.fenced:
            self.fenced.update(argument.name for argument in node.args)
        return self.generic_visit(node)

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        parts = [self.visit(part) for part in node.nodes]
        node.nodes = [_through("_fence", p) if _names(p) & self.fenced else p for p in parts]
        return node

    def _spread(self, source: nodes.Node, target: nodes.Node) -> None:
        if _names(source) & self.fenced:
            self.fenced |= _names(target)


def _names(node: nodes.Node) -> set[str]:
    named = (nodes.Name, nodes.NSRef)
    return {part.name for part in (node, *node.find_all(named)) if isinstance(part, named)}
