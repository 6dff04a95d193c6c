"""Follows shapes through a template's syntax tree, to find reads of fields that cannot exist."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from string import digits
from typing import Any

from jinja2 import nodes
from msgspec import Struct

from evalspec.analysis.filter_shapes import attribute_of, element_of, entries, filtered
from evalspec.analysis.shapes import ANY, Shape, derived, list_of, merge, of_value
from evalspec.errors import Location, Problem, suggest
from evalspec.spec.jinja import GUARDS, SANDBOX
from evalspec.spec.templates import Snippet, Template

Shapes = Mapping[str, Shape]

_KINDS = {"list": "a list", "text": "text", "number": "a number", "boolean": "true or false"}
# A prompt that several specs share may allow for the absence of these.
_OPTIONAL = ("vars", "data", "matrix")
_SAME_FOR_ALL_CALLERS = frozenset(["scenario", "vars", "data", "matrix", "trial"])
_TYPE_TESTS = ("mapping", "string", "number", "sequence", "iterable")
_MAX_CHOICES = 200


class Misread(Struct, frozen=True):
    where: Location
    read: str
    why: str
    guarded: bool = False  # by a default, a test or a condition, so it may never raise

    def problem(self, owner: str, code: str = "spec-error") -> Problem:
        return Problem(self.where, f"{owner} reads {self.read}, {self.why}", code)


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


def _names(node: nodes.Node) -> list[nodes.Name]:
    return [part for part in (node, *node.find_all(nodes.Name)) if isinstance(part, nodes.Name)]


def _attributes(node: nodes.Node) -> list[nodes.Getattr]:
    return [n for n in (node, *node.find_all(nodes.Getattr)) if isinstance(n, nodes.Getattr)]


def _is_misspelt(name: str, known: Iterable[str]) -> bool:
    """`draft2` is no misspelling of `draft1`."""
    others = [other for other in known if other.rstrip(digits) != name.rstrip(digits)]
    return bool(get_close_matches(name, others, 1, 0.8))


class _Walk:
    def __init__(self, snippet: Snippet, misreads: list[Misread]) -> None:
        self.snippet, self.misreads = snippet, misreads
        self.printed: list[Shape] = []
        self.conditions: list[nodes.Node] = []
        tests = [*snippet.tree.find_all(nodes.Test)]
        self.typed = {spelled(test.node) for test in tests if test.name in _TYPE_TESTS}
        self.tested = {spelled(test.node) for test in tests if test.name in GUARDS}
        for compare in snippet.tree.find_all(nodes.Compare):
            if compare.ops[0].op in ("in", "notin") and (key := _literal(compare.expr)):
                self.tested.add(f"{spelled(compare.ops[0].expr)}.{key}")
        filters = snippet.tree.find_all(nodes.Filter)
        self.guarded = self.tested | {spelled(f.node) for f in filters if f.name in GUARDS}

    @contextmanager
    def provided(self, condition: nodes.Node) -> Iterator[None]:
        self.conditions.append(condition)
        yield
        self.conditions.pop()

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
                self.macro(node, scope)
            elif isinstance(node, nodes.If):
                self.printed.append(self.value(node.test, scope))
                with self.provided(node.test):
                    self.statements([*node.body, *node.elif_, *node.else_], scope)
            else:
                self.statements(node.iter_child_nodes(), scope)

    def macro(self, node: nodes.Macro | nodes.CallBlock, scope: dict[str, Shape]) -> None:
        """Its body runs when called, and so also sees what is defined after it."""
        scope[getattr(node, "name", "caller")] = ANY
        later = [
            name.name for name in self.snippet.tree.find_all(nodes.Name) if name.ctx == "store"
        ]
        later += [macro.name for macro in self.snippet.tree.find_all(nodes.Macro)]
        local = ["caller", "varargs", "kwargs", *(argument.name for argument in node.args)]
        inner = dict.fromkeys(later, ANY) | scope | dict.fromkeys(local, ANY)
        self.statements(node.iter_child_nodes(exclude=("args",)), inner)

    def loop(self, node: nodes.For, scope: dict[str, Shape]) -> None:
        items = self.value(node.iter, scope)
        self.printed.append(Shape(origins=items.origins))
        shadowed = {name.name for name in _names(node.target)}
        inner = {name: shape for name, shape in scope.items() if name not in shadowed}
        inner["loop"] = ANY
        self.bind(node.target, items.iterated, inner)
        self.statements([*filter(None, [node.test]), *node.body], inner)
        self.statements(node.else_, scope)

    def bind(self, target: nodes.Node, shape: Shape, scope: dict[str, Shape]) -> None:
        if isinstance(target, nodes.Name):
            earlier = scope.get(target.name)  # a branch may have set it otherwise
            scope[target.name] = merge(filter(None, [earlier, shape]))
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
            case nodes.Name() if node.name in self.guarded and not _is_misspelt(node.name, scope):
                return ANY  # such as `round`, in text that is also used outside rounds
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
                with self.provided(node.test):
                    either = merge(self.value(part, scope) for part in (node.expr1, node.expr2))
                return either.plus(self.value(node.test, scope).taint)
            case nodes.And() | nodes.Or():
                left = self.value(node.left, scope)
                with self.provided(node.left):
                    return merge([left, self.value(node.right, scope)])
        return self.compound(node, scope)

    def compound(self, node: nodes.Node, scope: Shapes) -> Shape:
        if isinstance(node, nodes.Dict) and all(_literal(pair.key) for pair in node.items):
            fields = {str(_literal(p.key)): self.value(p.value, scope) for p in node.items}
            return Shape("object", fields)
        parts = [self.value(child, scope) for child in node.iter_child_nodes()]
        if isinstance(node, nodes.List | nodes.Tuple):
            return Shape("list", element=merge(parts) if parts else None)
        if isinstance(node, nodes.Concat | nodes.Add):
            lists = isinstance(node, nodes.Add) and all(part.kind != "text" for part in parts)
            return merge(parts) if lists else _joined(parts)
        truth = isinstance(node, nodes.Compare | nodes.Test | nodes.Not)
        return derived("boolean" if truth else "any", parts)

    def item(self, node: nodes.Getitem, scope: Shapes) -> Shape:
        holder, key = self.value(node.node, scope), self.value(node.arg, scope)
        if isinstance(_literal(node.arg), str):
            return self.field(holder, _literal(node.arg), node, spelled(node))
        if key.choices and key.choices <= holder.fields.keys():
            picked = merge(holder.fields[name] for name in sorted(key.choices))
            return picked.plus(holder.origins | key.taint)
        return (holder if isinstance(node.arg, nodes.Slice) else holder.member).plus(key.taint)

    def field(
        self, holder: Shape, name: str, node: nodes.Node, read: str, guarded: bool = False
    ) -> Shape:
        if name in holder.fields:
            return holder.fields[name].plus(holder.origins)
        if holder.kind in ("any", "mapping", "none") or name.isdigit():
            return holder.member
        guarded = guarded or read in self.guarded
        if read.rpartition(".")[0] in self.typed and holder.kind != "object":
            return holder.member
        if holder.kind != "object":
            hint = " Give the agent an `output` schema." if holder.label == "text" else ""
            return self.misread(node, read, f"but that is {_KINDS[holder.kind]}.{hint}", guarded)
        misspelt = _is_misspelt(name, self.meant(holder, guarded))
        if self.may_lack(holder, read, guarded) and not misspelt:
            return ANY
        why = f"which {holder.label or 'that value'} does not have. {suggest(name, holder.fields)}"
        return self.misread(node, read, why, guarded)

    def may_lack(self, holder: Shape, read: str, guarded: bool) -> bool:
        """Whether the template allows for the field's absence, and others may well supply it."""
        root = read.partition(".")[0]
        if holder.lenient:
            asked = {name.name for test in self.conditions for name in _names(test)}
            return guarded or bool(asked - _SAME_FOR_ALL_CALLERS)
        return (guarded and root in _OPTIONAL) or (root == "scenario" and read in self.tested)

    def meant(self, holder: Shape, guarded: bool) -> list[str]:
        """The fields that a misspelling may stand for: not those read in their own right."""
        reads = self.snippet.tree.find_all(nodes.Getattr)
        asked = {read.attr for test in self.conditions for read in _attributes(test)}
        elsewhere = {read.attr for read in reads} - (set() if guarded else asked)
        return [name for name in holder.fields if name not in elsewhere]

    def misread(self, node: nodes.Node, read: str, why: str, guarded: bool = False) -> Shape:
        guarded = guarded or bool(self.conditions)
        self.misreads.append(Misread(self.snippet.line(node.lineno), read, why, guarded))
        return ANY

    def method(self, call: nodes.Call, method: nodes.Getattr, scope: Shapes) -> Shape:
        holder = self.value(method.node, scope)
        given = [self.value(part, scope) for part in call.iter_child_nodes(exclude=("node",))]
        if method.attr == "get" and call.args and isinstance(key := _literal(call.args[0]), str):
            found = self.field(holder, key, call, f"{spelled(method.node)}.{key}", guarded=True)
            return merge([found, *given[1:]])
        if holder.kind in ("object", "mapping") and method.attr in ("keys", "values", "items"):
            return entries(holder, method.attr)
        return derived("any", [holder, *given])

    def filter(self, node: nodes.Filter, scope: Shapes) -> Shape:
        holder = self.value(node.node, scope)
        given = [self.value(part, scope) for part in node.iter_child_nodes(exclude=("node",))]
        path, guarded = attribute_of(node)
        if path is None:
            return filtered(node.name, holder, None, given)
        part = element_of(node.name, holder)
        for name in [path] if path in part.fields else path.split("."):
            part = self.field(part, name, node, f"{spelled(node.node)}[…].{path}", guarded)
        return filtered(node.name, holder, part, given)


def _joined(parts: list[Shape]) -> Shape:
    """Text put together, which may be a key such as `'question_' ~ matrix.language`."""
    choices = {""}
    for part in parts:
        choices = {start + end for start in choices for end in part.choices}
        choices = choices if len(choices) <= _MAX_CHOICES else set()
    return Shape("text", origins=derived("text", parts).origins, choices=frozenset(choices))
