"""A spec file and those it includes, merged into one set of declarations."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from evalspec.errors import Problem, SpecError
from evalspec.spec.documents import Key, Node, read_yaml
from evalspec.spec.structure import mistakes, spec_schema

MAX_INCLUDED_FILES = 100
NAMED = (
    "vars", "matrix", "models", "prompts", "schemas", "tools", "sources", "agents", "metrics",
    "allow",
)  # fmt: skip
LISTED = ("plugins", "gates")


@dataclass
class Merged:
    """Declarations with a sound structure. Those without one are only `broken` names."""

    named: dict[str, dict[str, Node]] = field(default_factory=lambda: defaultdict(dict))
    listed: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    single: dict[str, Node] = field(default_factory=dict)
    headings: dict[str, Node] = field(default_factory=dict)
    broken: set[tuple[Key, ...]] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    whole: bool = True  # false once a section or file is lost, so that any name may have been in it

    def complain(self, node: Node, message: str) -> None:
        self.problems.append(Problem(node.where, message))

    def one(self, key: str) -> Node:
        return self.single.get(key, Node(None, ""))


def merge(path: Path) -> Merged:
    merged = Merged()
    _add(merged, read_yaml(path), (path.resolve(),))
    return merged


def _add(merged: Merged, document: Node, chain: tuple[Path, ...]) -> None:
    merged.files.add(chain[-1])
    broken: set[tuple[Key, ...]] = set()
    for node, message in mistakes(document):
        merged.complain(node, message)
        broken.add(node.path[: 2 if node.path[:1] and node.path[0] in NAMED + LISTED else 1])
    merged.broken |= broken
    for path in broken:
        if len(path) < 2 and (not path or path[0] in NAMED or path[0] not in _known_keys()):
            merged.whole = False
    for key, section in document.items():
        merged.headings.setdefault(key, section)
        if (key,) in broken or (len(chain) > 1 and key in ("name", "description")):
            continue
        if key == "include":
            for name in section:
                _include(merged, name, chain)
        elif key in LISTED:
            merged.listed[key] += [node for node in section if node.path not in broken]
        elif key in NAMED:
            for label, node in section.items():
                if node.path not in broken:
                    _declare(merged, merged.named[key], label, node)
        else:
            _declare(merged, merged.single, key, section)


def _known_keys() -> list[str]:
    return list(spec_schema()["properties"])


def _declare(merged: Merged, declared: dict[str, Node], name: str, node: Node) -> None:
    if name in declared:
        merged.complain(node, f"{node.name} is already declared at {declared[name].where}")
    declared.setdefault(name, node)


def _include(merged: Merged, name: Node, chain: tuple[Path, ...]) -> None:
    path = name.folder / name.value
    if path.resolve() in chain:
        merged.complain(name, f'including "{name.value}" makes a cycle')
    elif len(merged.files) >= MAX_INCLUDED_FILES:
        merged.complain(name, f"a spec may include at most {MAX_INCLUDED_FILES} files")
    elif path.resolve() not in merged.files:
        try:
            _add(merged, read_yaml(path), (*chain, path.resolve()))
        except SpecError as error:
            merged.problems += error.named_at(name.where).problems
            merged.whole = False
