"""What one Python file defines, imports and uses, read from its syntax tree."""

import ast
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Kind = Literal["module", "class", "function", "attribute", "variable", "parameter", "import"]
Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(eq=False)
class Symbol:
    """`target` is the dotted name that an import or an alias stands for."""

    name: str
    kind: Kind
    file: str
    line: int
    end: int
    parent: "Symbol | None" = None
    members: dict[str, list["Symbol"]] = field(default_factory=dict)
    bases: list[str] = field(default_factory=list)
    target: str = ""

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def qualified(self) -> str:
        """The name within its module, or a module's own name."""
        inner = self.parent and self.parent.kind != "module"
        return f"{self.parent.qualified}.{self.name}" if self.parent and inner else self.name

    @property
    def is_minor(self) -> bool:
        """An import, or a name that is local to a function."""
        is_local = self.kind in ("variable", "parameter") and self.is_in("function")
        return is_local or self.kind == "import"

    def is_in(self, kind: Kind) -> bool:
        return self.parent is not None and self.parent.kind == kind


@dataclass
class ParsedFile:
    module: Symbol
    symbols: list[Symbol] = field(default_factory=list)
    stars: list[str] = field(default_factory=list)
    exported: list[str] | None = None
    uses: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    # The first line of each `receiver.attribute`, which shows that a dependency's member exists.
    accesses: dict[tuple[str, str], int] = field(default_factory=dict)
    readable: bool = True


def parse_file(root: Path, file: str, name: str) -> ParsedFile:
    """A file that this Python cannot parse is a module with no members."""
    parsed = ParsedFile(Symbol(name, "module", file, 1, 1))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse((root / file).read_bytes())
        _Reader(parsed).visit(tree)
    except (SyntaxError, ValueError, RecursionError, OSError):
        parsed.readable = False
    return parsed


def dotted(node: ast.AST) -> str:
    """`a.b` for the expression `a.b` or `a.b[T]`; empty for anything else."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, attribute) if owner := dotted(value):
            return f"{owner}.{attribute}"
        case ast.Subscript(value):
            return dotted(value)
    return ""


def _strings(node: ast.AST) -> list[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


class _Reader(ast.NodeVisitor):
    def __init__(self, parsed: ParsedFile) -> None:
        self.parsed = parsed
        self.scope = parsed.module
        self.receivers: dict[str, Symbol] = {}
        self.globals: set[str] = set()
        self.typing_only = False

    def define(self, name: str, kind: Kind, node: ast.AST, owner: Symbol | None) -> Symbol:
        line = getattr(node, "lineno", 1)
        end = getattr(node, "end_lineno", line)
        symbol = Symbol(name, kind, self.parsed.module.file, line, end, owner)
        if owner:
            owner.members.setdefault(name, []).append(symbol)
        self.parsed.symbols.append(symbol)
        return symbol

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        symbol = self.define(node.name, "class", node, self.scope)
        symbol.bases = [name for base in node.bases if (name := dotted(base))]
        outer, self.scope = self.scope, symbol
        self.generic_visit(node)
        self.scope = outer

    def visit_FunctionDef(self, node: Function) -> None:
        outer = self.scope, self.receivers, self.globals
        decorators = {dotted(each).rpartition(".")[2] for each in node.decorator_list}
        first = [*node.args.posonlyargs, *node.args.args][:1]
        if self.scope.kind == "class" and first and "staticmethod" not in decorators:
            self.receivers = {**self.receivers, first[0].arg: self.scope}
        # An overload is only a signature; the definition that follows is the one to show.
        owner = self.scope
        if "overload" in decorators and not owner.file.endswith(".pyi"):
            self.scope = Symbol(node.name, "function", owner.file, node.lineno, node.lineno, owner)
        else:
            self.scope = self.define(node.name, "function", node, owner)
        self.globals = set()
        self.generic_visit(node)
        self.scope, self.receivers, self.globals = outer

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.visit_FunctionDef(node)

    def visit_arg(self, node: ast.arg) -> None:
        if self.scope.kind == "function":
            self.define(node.arg, "parameter", node, self.scope)
        self.generic_visit(node)

    def visit_Global(self, node: ast.Global) -> None:
        self.globals.update(node.names)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self.parsed.uses[node.id].add(node.lineno)
            return
        owner = self.parsed.module if node.id in self.globals else self.scope
        self.define(node.id, "attribute" if owner.kind == "class" else "variable", node, owner)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        receiver = dotted(node.value)
        self.parsed.uses[node.attr].add(node.end_lineno or node.lineno)
        self.parsed.accesses.setdefault((receiver.rpartition(".")[2], node.attr), node.lineno)
        if isinstance(node.ctx, ast.Store):
            self.define(node.attr, "attribute", node, self.owner_named(receiver))
        self.visit(node.value)

    def owner_named(self, receiver: str) -> Symbol | None:
        classes = (s for s in self.parsed.module.members.get(receiver, []) if s.kind == "class")
        if owner := self.receivers.get(receiver) or next(classes, None):
            return owner
        # `__new__` and alternative constructors make their own `self`.
        return next(reversed(self.receivers.values()), None) if receiver == "self" else None

    def visit_Assign(self, node: ast.Assign) -> None:
        self.generic_visit(node)
        for target in node.targets:
            self.assigned(target, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.AugAssign) -> None:
        self.generic_visit(node)
        if node.value:
            self.assigned(node.target, node.value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit_AnnAssign(node)

    def assigned(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Name) or target.id not in self.scope.members:
            return
        symbol = self.scope.members[target.id][-1]
        symbol.end = value.end_lineno or symbol.end
        if target.id == "__all__":
            self.parsed.exported = [*(self.parsed.exported or []), *_strings(value)]
        elif target.id == "__slots__":
            for name in _strings(value):
                self.define(name, "attribute", value, self.scope)
        elif self.scope.kind == "module" and isinstance(value, ast.Name | ast.Attribute):
            symbol.target = dotted(value)
        elif isinstance(value, ast.Call) and dotted(value.func).lower().endswith("namedtuple"):
            symbol.kind, symbol.bases = "class", ["tuple"]
            fields = " ".join(text for each in value.args[1:2] for text in _strings(each))
            for name in fields.replace(",", " ").split():
                self.define(name, "attribute", value, symbol)

    def visit_Call(self, node: ast.Call) -> None:
        match dotted(node.func), node.args:
            case "setattr" | "object.__setattr__", [owner, ast.Constant(str(name)), _]:
                if known := self.owner_named(dotted(owner)):
                    self.define(name, "attribute", node, known)
        self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> None:
        if node.arg:
            self.parsed.uses[node.arg].add(node.lineno)
        self.visit(node.value)

    def visit_Compare(self, node: ast.Compare) -> None:
        # A module's `__getattr__` offers the names that it tests for, usually deprecated ones.
        if self.scope.name == "__getattr__" and self.scope.is_in("module"):
            for name in _strings(node):
                self.define(name, "variable", node, self.parsed.module)
        self.generic_visit(node)

    def visit_If(self, node: ast.If) -> None:
        outer = self.typing_only
        self.visit(node.test)
        self.typing_only = outer or dotted(node.test).endswith("TYPE_CHECKING")
        for statement in node.body:
            self.visit(statement)
        self.typing_only = outer
        for statement in node.orelse:
            self.visit(statement)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self.imported(alias.asname or top, alias.name if alias.asname else top, alias)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        parts = self.parsed.module.name.split(".")
        kept = len(parts) - node.level + self.is_package
        base = parts[: max(kept, 0)] if node.level else []
        base += [node.module] if node.module else []
        for alias in node.names:
            if alias.name == "*":
                self.parsed.stars.append(".".join(base))
            else:
                self.imported(alias.asname or alias.name, ".".join([*base, alias.name]), alias)

    @property
    def is_package(self) -> bool:
        return Path(self.parsed.module.file).stem == "__init__"

    def imported(self, name: str, target: str, node: ast.alias) -> None:
        # An import for annotations offers nothing, except in a package that exports lazily.
        owner = None if self.typing_only and not self.is_package else self.scope
        self.define(name, "import", node, owner).target = target
        self.parsed.uses[target.rpartition(".")[2]].add(node.lineno)
