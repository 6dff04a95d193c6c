"""Follows shapes through a template's syntax tree, to find reads of fields that cannot exist."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from jinja2 import nodes

from evalspec.errors import Location, suggest
from evalspec.spec.sandbox import GUARDS, SANDBOX
from evalspec.spec.shapes import ANY, FREE_TEXT, Kind, Shape, derived, list_of, merge, of_value
from evalspec.spec.templates import Snippet, Template

Shapes = Mapping[str, Shape]

_KEEP_ELEMENTS = ("list", "select", "reject", "selectattr", "rejectattr", "sort", "unique",
                  "difference", "intersect")  # fmt: skip
_PICK_ONE = ("first", "last", "min", "max")
_GIVE: dict[str, Kind] = {
    **dict.fromkeys(("int", "float", "sum", "abs", "round", "wordcount"), "number"),
    **dict.fromkeys(("join", "string", "tojson", "lower", "upper", "trim", "replace"), "text"),
}
_KINDS = {"list": "a list", "text": "text", "number": "a number", "boolean": "true or false"}


@dataclass(frozen=True)
class Misread:
    where: Location
    read: str
    why: str
    guarded: bool = False


class Inference:
    """Infers templates' shapes, and keeps the misreads and the origins that it meets."""

    def __init__(self) -> None:
        self.misreads: list[Misread] = []
        self.touched: set[str] = set()

    def shape(self, template: Template | None, scope: Shapes) -> Shape:
        shape = self._parts(template.parts, scope) if template else ANY
        self.touched |= shape.taint
        return shape

    def _parts(self, parts: Any, scope: Shapes) -> Shape:
        if isinstance(parts, Snippet):
            return _Walk(parts, self.misreads).run(scope)
        if isinstance(parts, dict):
            return Shape("object", {key: self._parts(part, scope) for key, part in parts.items()})
        if isinstance(parts, list) and parts:
            return list_of(merge(self._parts(part, scope) for part in parts))
        return of_value(parts)


def spelled(node: nodes.Node | None) -> str:
    """A read as the user would write it."""
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.Getattr):
        return f"{spelled(node.node)}.{node.attr}"
    if isinstance(node, nodes.Getitem):
        key = node.arg.value if isinstance(node.arg, nodes.Const) else "…"
        return spelled(node.node) + (f".{key}" if str(key).isidentifier() else f"[{key}]")
    return spelled(node.node) if isinstance(node, nodes.Filter | nodes.Call) else "…"


def _literal(node: nodes.Node | None) -> Any:
    return node.value if isinstance(node, nodes.Const) else None


class _Walk:
    def __init__(self, snippet: Snippet, misreads: list[Misread]) -> None:
        self.snippet, self.misreads = snippet, misreads
        self.printed: list[Shape] = []
        tests = snippet.tree.find_all((nodes.Filter, nodes.Test))
        self.guarded = {spelled(t.node) for t in tests if t.name in GUARDS}
        for compare in snippet.tree.find_all(nodes.Compare):
            if compare.ops[0].op in ("in", "notin") and (key := _literal(compare.expr)):
                self.guarded.add(f"{spelled(compare.ops[0].expr)}.{key}")

    def run(self, given: Shapes) -> Shape:
        scope = {**dict.fromkeys(SANDBOX.globals, ANY), **given}
        if expression := self.snippet.expression(self.snippet.tree):
            return self.value(expression, scope)
        self.statements(self.snippet.tree.body, scope)
        return derived("text", self.printed)

    def statements(self, body: Iterable[nodes.Node], scope: dict[str, Shape]) -> None:
        for node in body:
            if isinstance(node, nodes.Expr):
                self.printed.append(self.value(node, scope))
            elif isinstance(node, nodes.For):
                self.loop(node, scope)
            elif isinstance(node, nodes.Assign):
                self.bind(node.target, self.value(node.node, scope), scope)
            elif isinstance(node, nodes.AssignBlock):
                self.statements(node.body, scope)
                self.bind(node.target, ANY, scope)
            elif isinstance(node, nodes.With):
                inner = dict(scope)
                for target, value in zip(node.targets, node.values, strict=True):
                    self.bind(target, self.value(value, scope), inner)
                self.statements(node.body, inner)
            elif isinstance(node, nodes.Macro | nodes.CallBlock):
                scope[getattr(node, "name", "caller")] = ANY
                local = ["caller", "varargs", "kwargs", *(argument.name for argument in node.args)]
                parts = node.iter_child_nodes(exclude=("args",))
                self.statements(parts, scope | dict.fromkeys(local, ANY))
            else:
                self.statements(node.iter_child_nodes(), scope)

    def loop(self, node: nodes.For, scope: dict[str, Shape]) -> None:
        items = self.value(node.iter, scope)
        self.printed.append(Shape(origins=items.origins))
        inner = scope | {"loop": ANY}
        self.bind(node.target, items.iterated, inner)
        self.statements([*filter(None, [node.test]), *node.body], inner)
        self.statements(node.else_, scope)

    def bind(self, target: nodes.Node, shape: Shape, scope: dict[str, Shape]) -> None:
        if isinstance(target, nodes.Name):
            earlier = scope.get(target.name)  # a branch may have set it otherwise
            same = earlier is None or earlier.kind == shape.kind
            scope[target.name] = (
                merge(filter(None, [earlier, shape]))
                if same
                else derived("any", [shape, earlier or ANY])
            )
        elif isinstance(target, nodes.Tuple):
            for index, part in enumerate(target.items):
                self.bind(part, shape.fields.get(str(index), derived("any", [shape])), scope)
        else:
            self.printed.append(shape)

    def value(self, node: nodes.Node | None, scope: Shapes) -> Shape:
        match node:
            case None:
                return ANY
            case nodes.Name() if node.name in scope:
                return scope[node.name]
            case nodes.Name():
                hint = suggest(node.name, scope.keys() - SANDBOX.globals.keys())
                return self.misread(node, node.name, f"which does not exist here. {hint}")
            case nodes.Const():
                return of_value(node.value)
            case nodes.Getattr():
                return self.field(self.value(node.node, scope), node.attr, node, spelled(node))
            case nodes.Getitem():
                return self.item(node, scope)
            case nodes.Filter():
                return self.filter(node, scope)
            case nodes.Call() if isinstance(node.node, nodes.Getattr):
                return self.method(node, node.node, scope)
            case nodes.CondExpr():
                either = merge(self.value(part, scope) for part in (node.expr1, node.expr2))
                return either.plus(self.value(node.test, scope).taint)
        return self.compound(node, scope)

    def compound(self, node: nodes.Node, scope: Shapes) -> Shape:
        if isinstance(node, nodes.Dict) and all(_literal(pair.key) for pair in node.items):
            fields = {str(_literal(p.key)): self.value(p.value, scope) for p in node.items}
            return Shape("object", fields)
        parts = [self.value(child, scope) for child in node.iter_child_nodes()]
        if isinstance(node, nodes.List):
            return Shape("list", element=merge(parts) if parts else None)
        if isinstance(node, nodes.And | nodes.Or | nodes.Add):
            return merge(parts)
        truth = isinstance(node, nodes.Compare | nodes.Test | nodes.Not)
        return derived("boolean" if truth else "any", parts)

    def item(self, node: nodes.Getitem, scope: Shapes) -> Shape:
        holder, key = self.value(node.node, scope), self.value(node.arg, scope)
        if isinstance(_literal(node.arg), str):
            return self.field(holder, _literal(node.arg), node, spelled(node))
        return (holder if isinstance(node.arg, nodes.Slice) else holder.member).plus(key.taint)

    def field(
        self, holder: Shape, name: str, node: nodes.Node, read: str, guarded: bool = False
    ) -> Shape:
        if name in holder.fields:
            return holder.fields[name].plus(holder.origins)
        if holder.kind in ("any", "mapping", "none") or name.isdigit():
            return holder.member
        guarded = guarded or read in self.guarded
        if holder.kind != "object":
            hint = " Give the agent an `output` schema." if holder.label == "text" else ""
            return self.misread(node, read, f"but that is {_KINDS[holder.kind]}.{hint}", guarded)
        unread = [other for other in holder.fields if other not in self.snippet.source]
        if guarded and holder.lenient and not get_close_matches(name, unread, 1, 0.85):
            return ANY
        why = f"which {holder.label or 'that value'} does not have. {suggest(name, holder.fields)}"
        return self.misread(node, read, why, guarded)

    def misread(self, node: nodes.Node, read: str, why: str, guarded: bool = False) -> Shape:
        self.misreads.append(Misread(self.snippet.line(node.lineno), read, why, guarded))
        return ANY

    def method(self, call: nodes.Call, method: nodes.Getattr, scope: Shapes) -> Shape:
        holder = self.value(method.node, scope)
        given = [self.value(part, scope) for part in call.iter_child_nodes(exclude=("node",))]
        if method.attr == "get" and call.args and isinstance(key := _literal(call.args[0]), str):
            found = self.field(holder, key, call, f"{spelled(method.node)}.{key}", guarded=True)
            return found.plus(derived("any", given).origins)
        if holder.kind in ("object", "mapping") and method.attr in ("keys", "values", "items"):
            return _entries(holder, method.attr)
        return derived("any", [holder, *given])

    def filter(self, node: nodes.Filter, scope: Shapes) -> Shape:
        holder, name = self.value(node.node, scope), node.name
        given = [self.value(part, scope) for part in node.iter_child_nodes(exclude=("node",))]
        extra = derived("any", given).origins
        each = holder.member if name in ("pluck", "key_by") else holder.iterated
        part = self.attribute(node, each)
        if name in ("default", "d"):
            return holder.plus(extra)
        if name in _KEEP_ELEMENTS or (name == "map" and part):
            element = part if part and name == "map" else each
            return list_of(element, holder.origins | extra | (part.taint if part else frozenset()))
        if name == "pluck" and part:
            if holder.kind == "object":
                return replace(holder, fields=dict.fromkeys(holder.fields, part))
            return replace(holder, element=part) if holder.element else part
        if name == "key_by":
            return Shape("mapping", element=each, origins=(part or ANY).taint)
        if name in _PICK_ONE or name == "majority":
            return (holder.member if name == "majority" else each).plus(extra)
        if name in ("length", "count") and holder.kind in ("list", "mapping", "object"):
            return Shape("number", origins=holder.origins | (holder.taint - {FREE_TEXT}))
        if name in ("items", "dictsort"):
            return _entries(holder, "items")
        if name == "flatten":
            return list_of(_innermost(holder.member))
        if name == "union" and given:
            return list_of(merge([each, given[0].iterated]))
        return derived(_GIVE.get(name, "any"), [part or holder, *given])

    def attribute(self, node: nodes.Filter, element: Shape) -> Shape | None:
        """The field that the filter reads of each element, if it names one."""
        options = {str(keyword.key): keyword.value for keyword in node.kwargs}
        positional = node.name in ("pluck", "key_by", "selectattr", "rejectattr", "groupby", "sum")
        path = _literal(node.args[0] if positional and node.args else options.get("attribute"))
        if not isinstance(path, str) or "," in path:
            return None
        guarded = "default" in options or any(_literal(arg) in GUARDS for arg in node.args[1:2])
        for name in [path] if path in element.fields else path.split("."):
            element = self.field(element, name, node, f"{spelled(node.node)}[…].{path}", guarded)
        return element


def _entries(holder: Shape, which: str) -> Shape:
    pair = Shape("any", {"0": holder.iterated, "1": holder.member}, element=holder.member)
    return list_of({"keys": holder.iterated, "values": holder.member, "items": pair}[which])


def _innermost(shape: Shape) -> Shape:
    return _innermost(shape.member) if shape.kind == "list" else shape
