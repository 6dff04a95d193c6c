"""A Jinja environment in which nothing missing passes for a value."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from evalspec.spec import filters
from evalspec.spec.seeded import SEEDED
from evalspec.spec.variables import expand
from evalspec.values import digest

MAX_REPEATED = 1_000_000
GUARDS = ("default", "d", "defined", "undefined")
_DATA = (dict, list, str, int, float, type(None))
_LAZY = ("map", "select", "reject", "selectattr", "rejectattr", "unique", "batch", "slice", "items")
_PICKING = ("first", "last", "min", "max")
_TEXTUAL = (
    "upper", "lower", "title", "capitalize", "trim", "replace", "indent", "truncate", "center",
    "wordcount", "wordwrap", "striptags", "escape", "e", "forceescape", "safe",
)  # fmt: skip


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "%"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, _DATA):
            return filters.field(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, _DATA):
            return filters.field(obj, argument)
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            return _format(left, right) if isinstance(left, str) else left % right
        if operator == "**":
            size = left.bit_length() * right if isinstance(left, int) else 0
        else:
            sequence, times = (right, left) if isinstance(left, int) else (left, right)
            size = len(sequence) * times if isinstance(sequence, str | list | tuple) else 0
        if size > MAX_REPEATED:
            raise ValueError(f"`{operator}` would pass the size limit of {MAX_REPEATED:,}")
        return super().call_binop(context, operator, left, right)


def _printed(value: Any) -> Any:
    """An argument of `%` or `format`, which would otherwise be shown as Python spells it."""
    if isinstance(value, tuple):
        return tuple(map(_printed, value))
    return value if type(value) in (int, float) else filters.text(value)


def _format(form: str, values: Any) -> str:
    by_name = isinstance(values, dict) and "%(" in form
    return form % ({k: _printed(v) for k, v in values.items()} if by_name else _printed(values))


def _maybe(holder: Any, name: Any) -> Any:
    if isinstance(holder, dict) and isinstance(name, str):  # spares the search for a spelling
        return holder[name] if name in holder else StrictUndefined(name=name)
    try:
        return SANDBOX.getitem(holder, name)
    except LookupError as error:
        return StrictUndefined(str(error))


def _maybe_path(holder: Any, path: Any) -> Any:
    for name in str(path).split("."):
        if not isinstance(holder, Undefined):
            holder = _maybe(holder, int(name) if name.isdecimal() else name)
    return holder


def _known(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def _method(holder: Any, name: str) -> Any:
    method = ImmutableSandboxedEnvironment.getattr(SANDBOX, holder, name)
    if isinstance(holder, str) and name == "format":
        return lambda *args, **named: method(
            *_printed(args), **{key: _printed(value) for key, value in named.items()}
        )
    return method


def fence(value: Any) -> str:
    """Graded text between marks that it cannot forge, since they hold its own hash."""
    body = filters.text(value)
    mark = f"data-{digest(body)[:8]}"
    return f"<{mark}>\n{body}\n</{mark}>"


def _subject(function: Callable[..., Any]) -> int:
    """Where a filter's input is among its arguments: Jinja gives some their context first."""
    return int(hasattr(function, "jinja_pass_arg"))


def _on_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """The filter, given data as JSON rather than as Python spells it."""
    at = _subject(function)

    @wraps(function)
    def on_text(*args: Any, **options: Any) -> Any:
        return function(*args[:at], filters.text(args[at]), *args[at + 1 :], **options)

    return on_text


def _eager(name: str, lazy: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja's generators print as addresses and are always true, so these give lists."""

    @wraps(lazy)
    def eager(*args: Any, **options: Any) -> list[Any]:
        value = args[_subject(lazy)]
        if not isinstance(value, Iterable):  # Jinja takes `none` for an empty list
            raise ValueError(f"`{name}` expected a list, not {filters.text(value)}")
        if name == "map" and options.keys() == {"attribute", "default"}:
            found = (_maybe_path(item, options["attribute"]) for item in value)
            return [filters.STRICTER["default"](part, options["default"]) for part in found]
        if name.endswith("attr") and args[3:4] in (("defined",), ("undefined",)):
            keep = (name == "selectattr") == (args[3] == "undefined")
            return [x for x in value if isinstance(_maybe_path(x, args[2]), Undefined) == keep]
        return list(lazy(*args, **options))

    return eager


SANDBOX = _Sandbox(undefined=StrictUndefined, finalize=filters.text, optimized=False)
SANDBOX.filters |= {name: _eager(name, SANDBOX.filters[name]) for name in _LAZY}
SANDBOX.filters |= {name: _on_text(SANDBOX.filters[name]) for name in _TEXTUAL}
SANDBOX.filters |= filters.ADDED | filters.STRICTER | SEEDED
SANDBOX.filters |= {"_maybe": _maybe, "_known": _known, "_method": _method}
SANDBOX.filters |= {"_fence": fence, "_expand": expand}
SANDBOX.filters["reverse"] = lambda value: value[::-1] if isinstance(value, str) else [*value][::-1]
SANDBOX.filters["format"] = lambda form, *args, **named: _format(form, named or args)
del SANDBOX.filters["random"], SANDBOX.globals["lipsum"]  # scores must be repeatable


def through(name: str, node: nodes.Expr, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(args), [], None, None, lineno=node.lineno)


class Rewriter(NodeTransformer):
    """Tells the sandbox what only the syntax shows: which reads are guarded or are calls."""

    def __init__(self, expands: bool) -> None:
        self.expands = expands

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        return through("_known", node) if node.ctx == "load" else node

    def visit_Filter(self, node: nodes.Filter | nodes.Test) -> nodes.Node:
        self.generic_visit(node)
        read = node.node
        if node.name in _PICKING and read is not None:  # of an empty list, these give Undefined
            return through("_known", node)
        if node.name not in GUARDS:
            return node
        if isinstance(read, nodes.Filter) and read.name == "_known":
            node.node = read.node
        elif isinstance(read, nodes.Getattr):
            node.node = through("_maybe", read.node, nodes.Const(read.attr))
        elif isinstance(read, nodes.Getitem) and not isinstance(read.arg, nodes.Slice):
            node.node = through("_maybe", read.node, read.arg)
        return node

    visit_Test = visit_Filter

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node.node, nodes.Getattr):
            node.node = through("_method", node.node.node, nodes.Const(node.node.attr))
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        node.nodes = [through("string", self.visit(part)) for part in node.nodes]
        return node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        # Only the author's own text is expanded, and what it gives is never a template.
        if self.expands and "${" in node.data:
            return through("_expand", nodes.Const(node.data, lineno=node.lineno))
        return node
