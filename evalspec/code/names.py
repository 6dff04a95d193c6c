"""Decide whether a cited name exists in a source."""

from collections.abc import Sequence
from typing import NamedTuple

from evalspec.code import standard
from evalspec.code.index import Index, file_order
from evalspec.code.symbols import Symbol


class Verdict(NamedTuple):
    """`found` is None for what is no citation of this source, such as a standard name."""

    found: bool | None
    where: str | None = None
    why: str = ""


FOREIGN = Verdict(None)
# These are written as bases, but make a subclass of something else.
STANDS_FOR = {"NamedTuple": "tuple", "TypedDict": "dict"}


def best(verdicts: Sequence[Verdict]) -> Verdict:
    """Among the readings of one name, the first that exists, else one that cannot be faulted."""
    return min(verdicts, key=lambda verdict: (True, None, False).index(verdict.found))


def refused(why: str) -> Verdict:
    return Verdict(False, None, why)


def check_name(index: Index, parts: Sequence[str]) -> Verdict:
    if len(parts) == 1:
        return _bare(index, parts[0])
    head, rest = parts[0], parts[1:]
    if head in ("self", "cls", "super"):
        return _attributes(index, head, rest)
    origins = index.origins(index.starting_points(head))
    owners = [each for each in origins if each.kind in ("module", "class")]
    verdicts = [check_members(index, owner, rest) for owner in owners]
    if standard.exists(".".join(parts)):
        return best([*verdicts, FOREIGN])
    if not owners:
        return _unowned(index, head, rest)
    if _is_variable(index, head):
        modules = [owner for owner in owners if owner.kind == "module"]
        verdicts += [_instance(index, module, head, rest) for module in modules]
    return best(verdicts)


def check_members(index: Index, owner: Symbol, parts: Sequence[str]) -> Verdict:
    """Follow `parts` down from a symbol."""
    if not parts:
        return _found(owner)
    if owner.kind == "import":
        return FOREIGN
    name, rest = parts[0], parts[1:]
    if members := index.members(owner, name):
        return best([check_members(index, origin, rest) for origin in index.origins(members)])
    if owner.kind == "class":
        return _inherited_from_outside(index, owner, name)
    if owner.kind == "module":
        if owner.file in index.parsed and not index.parsed[owner.file].readable:
            return FOREIGN
        return refused(f"module {owner.name} has no {name}")
    # A variable's value or a call's result, whose type is unknown.
    return _attributes(index, owner.name, parts, _found(owner))


def _bare(index: Index, name: str) -> Verdict:
    symbols = index.named.get(name, [])
    major = [s for s in index.starting_points(name) if s.kind in ("class", "function")]
    if standard.is_builtin(name) and not major:
        return FOREIGN
    defined = [each for each in symbols if not each.is_minor]
    defined.sort(key=lambda each: (file_order(each.file)[0], not each.is_in("module")))
    if major or (defined and name not in index.modules):
        return _found((major or defined)[0])
    if name in index.modules:
        return _found(index.modules[name][0])
    if imports := index.origins(each for each in symbols if each.kind == "import"):
        return best([_found(each) for each in imports])
    if symbols:
        return _found(symbols[0])
    if standard.is_module(name) or standard.is_familiar(name) or name in index.imported:
        return FOREIGN
    if where := _first_use(index, name):
        return _used_only(index, name, where)
    return refused("no such name in the source's code")


def _used_only(index: Index, name: str, where: str) -> Verdict:
    """A name that the code uses but does not define belongs to a library."""
    receivers = {
        r for file in index.parsed.values() for r, member in file.accesses if member == name
    }
    if any(standard.is_module(receiver) for receiver in receivers):
        return FOREIGN
    return Verdict(True, where, "used here, though defined outside the source")


def _unowned(index: Index, head: str, rest: Sequence[str]) -> Verdict:
    """The first part is no class or module of the source."""
    symbols = index.named.get(head, [])
    imports = [each for each in symbols if each.kind == "import" and _is_outside(index, each)]
    if not _is_variable(index, head):
        if imports or head in index.imported or standard.is_module(head):
            return FOREIGN
        if standard.is_familiar(head) and head[0].isupper():
            return FOREIGN
        if head.lstrip("_")[:1].isupper() and not symbols:
            return refused(f"no class {head} in the source")
    elif any(standard.exists(".".join([each.target, *rest])) for each in imports):
        return FOREIGN
    return _attributes(index, head, rest)


def _instance(index: Index, module: Symbol, head: str, rest: Sequence[str]) -> Verdict:
    """`app.route`, where `app` is both a module and a usual name for an object of its classes."""
    classes = [s for symbols in module.members.values() for s in symbols if s.kind == "class"]
    holders = (s.parent for s in index.named.get(rest[0], []) if s.parent and s.is_in("class"))
    subclasses = [each for each in holders if set(classes).intersection(index.lineage(each))]
    verdicts = [check_members(index, each, rest) for each in [*classes, *subclasses]]
    if _first_access(index, head, rest[0]):
        verdicts.append(_attributes(index, head, rest))
    return best([*verdicts, refused(f"{head} has no {rest[0]}")])


def _attributes(
    index: Index, receiver: str, parts: Sequence[str], verdict: Verdict = FOREIGN
) -> Verdict:
    """The receiver's type is unknown, so each part need only be an attribute of something."""
    for name in parts:
        symbols = index.named.get(name, [])
        if verdict.found and standard.is_common_member(name):
            continue
        if members := [each for each in symbols if each.kind == "attribute" or each.is_in("class")]:
            # `ctx.params` is likelier to be Context's than Command's, and `self.x` anyone's.
            likely = (m for m in members if m.parent and _abbreviates(receiver, m.parent.name))
            verdict = _found(next(likely, members[0]))
        elif standard.is_common_member(name):
            if verdict is FOREIGN and receiver in ("self", "cls") and not name.startswith("__"):
                return refused(f"no class in the source has an attribute {name}")
        elif where := _first_access(index, receiver, name):
            verdict = Verdict(True, where, "used here, though defined outside the source")
        else:
            return refused(f"no class in the source has an attribute {name}")
        receiver = name
    return verdict


def _inherited_from_outside(index: Index, owner: Symbol, name: str) -> Verdict:
    bases = (each for each in index.lineage(owner) if isinstance(each, str))
    outside = [STANDS_FOR.get(base.rpartition(".")[2], base) for base in bases]
    for base in [*outside, "object"]:
        if standard.exists(f"{base}.{name}"):
            return Verdict(True, owner.where, f"inherited from {base}")
    # A dependency's class cannot be read, so a name that the source uses may well be its member.
    if any(not standard.exists(base) for base in outside) and _first_use(index, name):
        return FOREIGN
    return refused(f"class {owner.name} has no {name}")


def _found(symbol: Symbol) -> Verdict:
    if symbol.kind == "import":
        head = symbol.target.partition(".")[0]
        if standard.is_module(head) or head == symbol.target:
            return FOREIGN
        return Verdict(True, symbol.where, f"imported from {symbol.target.rpartition('.')[0]}")
    kind = "method" if symbol.kind == "function" and symbol.is_in("class") else symbol.kind
    return Verdict(True, symbol.where, f"{kind} {symbol.qualified}")


def _is_variable(index: Index, name: str) -> bool:
    kinds = ("variable", "parameter", "attribute")
    return any(each.kind in kinds for each in index.named.get(name, []))


def _is_outside(index: Index, symbol: Symbol) -> bool:
    return all(origin.kind == "import" for origin in index.origins([symbol]))


def _abbreviates(short: str, name: str) -> bool:
    letters = iter(name.lower())
    return all(letter in letters for letter in short.lower().replace("_", ""))


def _first_use(index: Index, name: str) -> str | None:
    files = index.parsed.items()
    return next((f"{file}:{min(p.uses[name])}" for file, p in files if name in p.uses), None)


def _first_access(index: Index, receiver: str, name: str) -> str | None:
    key, files = (receiver, name), index.parsed.items()
    return next((f"{file}:{p.accesses[key]}" for file, p in files if key in p.accesses), None)
