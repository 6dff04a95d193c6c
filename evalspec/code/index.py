"""Every symbol of a source, with lookups that follow imports and inheritance as Python would."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from threading import Lock

from evalspec.code import standard
from evalspec.code.files import Stamp, stamp
from evalspec.code.symbols import Symbol, parse_file
from evalspec.stats.groups import grouped

KIND_ORDER = ("class", "function", "module", "attribute", "variable", "parameter", "import")
SUPPORTING = re.compile(r"(^|/)(tests?|examples?|docs?|benchmarks?|scripts)/|(^|/)(test_|conftest)")

# The lookups under way, so that circular imports and bases end.
Trail = frozenset[tuple[Symbol, str]]

_building = Lock()


def index_of(root: Path) -> "Index":
    """Built once per source, and again only if a file changes."""
    files = stamp(root)
    with _building:
        return _cached(root, files)


@lru_cache(maxsize=32)
def _cached(root: Path, files: Stamp) -> "Index":
    return Index(root, [file for file, _, _ in files])


def file_order(file: str) -> tuple[bool, str]:
    """The project's own code comes before its tests and examples."""
    return bool(SUPPORTING.search(file)), file


def symbol_order(symbol: Symbol) -> tuple[bool, bool, int, str, int]:
    is_supporting, file = file_order(symbol.file)
    return symbol.is_minor, is_supporting, KIND_ORDER.index(symbol.kind), file, symbol.line


class Index:
    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self.root = root
        self.files = sorted(files, key=file_order)
        self.packages = {
            PurePosixPath(file).parent for file in files if Path(file).name == "__init__.py"
        }
        self.parsed = {
            file: parse_file(root, file, self._module_name(file))
            for file in self.files
            if file.endswith((".py", ".pyi"))
        }
        symbols = [symbol for parsed in self.parsed.values() for symbol in parsed.symbols]
        self.imported = {each.target.partition(".")[0] for each in symbols if each.kind == "import"}
        self.named = grouped((symbol.name, symbol) for symbol in symbols)
        for namesakes in self.named.values():
            namesakes.sort(key=symbol_order)
        # Under every ending of the path: `core`, `click.core` and `src.click.core`.
        self.modules: dict[str, list[Symbol]] = {}
        for file, parsed in self.parsed.items():
            parts = self._parts(file)
            for start in range(len(parts)):
                self.modules.setdefault(".".join(parts[start:]), []).append(parsed.module)
        self._add_namespace_packages()

    def _parts(self, file: str) -> list[str]:
        own = [self.root.name] if PurePosixPath() in self.packages else []
        parts = [*own, *PurePosixPath(file).with_suffix("").parts]
        return parts[:-1] if parts[-1] == "__init__" else parts

    def _module_name(self, file: str) -> str:
        """From the outermost package, as folders within one need no `__init__.py`."""
        folders = list(reversed(PurePosixPath(file).parents))
        outermost = next((folder for folder in folders if folder in self.packages), None)
        if outermost is None:
            return ".".join(self._parts(file.removeprefix("src/")))
        return ".".join(self._parts(file)[max(len(outermost.parts) - 1, 0) :])

    def _add_namespace_packages(self) -> None:
        for file, parsed in self.parsed.items():
            name = parsed.module.name
            for folder in PurePosixPath(file).parents[: name.count(".")]:
                name = name.rpartition(".")[0]
                self.modules.setdefault(name, [Symbol(name, "module", f"{folder}/", 1, 1)])

    def starting_points(self, name: str) -> list[Symbol]:
        """What the first part of a dotted name may mean: a module, or a name that one defines."""
        named = self.named.get(name, [])
        defined = [each for each in named if each.kind == "class" or each.is_in("module")]
        return sorted([*self.modules.get(name, []), *defined], key=symbol_order)

    def lookup(self, parts: Sequence[str]) -> list[Symbol]:
        """The symbols that a dotted name reaches, each part a member of the one before."""
        found = self.starting_points(parts[0])
        for part in parts[1:]:
            found = [each for owner in self.origins(found) for each in self.members(owner, part)]
        return list(dict.fromkeys(found))

    def members(self, owner: Symbol, name: str, trail: Trail = frozenset()) -> list[Symbol]:
        if (owner, name) in trail:
            return []
        trail |= {(owner, name)}
        if owner.kind == "class":
            ancestors = (each for each in self.lineage(owner) if isinstance(each, Symbol))
            return next((each.members[name] for each in ancestors if name in each.members), [])
        found = list(owner.members.get(name, []))
        if owner.kind == "module":
            found += self._modules_named(f"{owner.name}.{name}")
            found = found or self._starred(owner, name, trail)
        return found

    def origins(self, symbols: Iterable[Symbol], trail: Trail = frozenset()) -> list[Symbol]:
        """Where imports and aliases lead, each once. One that leads outside the source stays."""
        found = [origin for symbol in symbols for origin in self._origins_of(symbol, trail)]
        return list(dict.fromkeys(found))

    def _origins_of(self, symbol: Symbol, trail: Trail) -> list[Symbol]:
        if not symbol.target or (symbol, "") in trail:
            return [symbol]
        trail |= {(symbol, "")}
        head, *rest = symbol.target.split(".")
        if symbol.kind == "import":
            start = self._modules_named(head)
        else:
            start = self.members(self.parsed[symbol.file].module, head, trail)
        return self._follow(start, rest, trail) or [symbol]

    def lineage(self, symbol: Symbol) -> Iterator[Symbol | str]:
        """A class and then its ancestors. One from outside the source is its dotted name."""
        pending: list[Symbol | str] = [symbol]
        seen: set[Symbol | str] = set()
        while pending:
            current = pending.pop(0)
            if current not in seen:
                seen.add(current)
                yield current
                if isinstance(current, Symbol):
                    pending[:0] = [b for base in current.bases for b in self._base(current, base)]

    def _base(self, symbol: Symbol, base: str) -> list[Symbol | str]:
        head, *rest = base.split(".")
        scope, start = symbol.parent, list[Symbol]()
        while scope and not start:
            start = [each for each in self.members(scope, head) if each is not symbol]
            scope = scope.parent
        # Only plain names are followed, since a member of a class would need this lineage.
        start = self.origins(start)
        inner = [each for each in start if not rest or each.kind == "module"]
        if classes := [s for s in self._follow(inner, rest, frozenset()) if s.kind == "class"]:
            return list(classes)
        return [".".join([each.target or head, *rest]) for each in start] or [base]

    def _follow(self, found: list[Symbol], parts: Sequence[str], trail: Trail) -> list[Symbol]:
        found = self.origins(found, trail)
        if not parts:
            return found
        members = [
            member
            for each in found
            for member in (
                self.members(each, parts[0], trail)
                if each.kind == "module"
                else each.members.get(parts[0], [])
            )
            if (member, "") not in trail
        ]
        return self._follow(members, parts[1:], trail)

    def _modules_named(self, name: str) -> list[Symbol]:
        """What `import name` finds. `import json` is not the source's `flask.json`."""
        candidates = self.modules.get(name, [])
        if exact := [each for each in candidates if each.name == name]:
            return exact
        if standard.is_module(name.partition(".")[0]):
            return []
        # A script imports its neighbours by their bare names.
        return [each for each in candidates if PurePosixPath(each.file).parent not in self.packages]

    def _starred(self, module: Symbol, name: str, trail: Trail) -> list[Symbol]:
        if module.file not in self.parsed:
            return []
        for star in self.parsed[module.file].stars:
            for other in self._modules_named(star):
                exported = self.parsed[other.file].exported if other.file in self.parsed else []
                offered = not name.startswith("_") if exported is None else name in exported
                if offered and (found := self.members(other, name, trail)):
                    return found
        return []
