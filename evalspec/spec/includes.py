"""A spec file and those it includes, merged into one set of declarations."""

from collections import defaultdict
from difflib import get_close_matches
from os.path import realpath
from pathlib import Path

from msgspec import Struct, field

from evalspec.errors import Problem, SpecError
from evalspec.spec.documents import Node, Place, parse_leniently, read_text
from evalspec.spec.models import expand_numbers
from evalspec.spec.structure import mistakes, spec_schema

MAX_INCLUDED_FILES = 100
NAMED = (
    "vars", "matrix", "models", "prompts", "schemas", "tools", "sources", "agents", "metrics",
    "allow", "data", "environments",
)  # fmt: skip
LISTED = ("plugins", "gates")


class Merged(Struct):
    """Declarations with a sound structure. Those without one are only `broken` names."""

    named: dict[str, dict[str, Node]] = field(default_factory=lambda: defaultdict(dict))
    listed: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    single: dict[str, Node] = field(default_factory=dict)
    headings: dict[str, Node] = field(default_factory=dict)
    broken: set[Place] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)  # sections of which some part could not be read

    def complain(self, node: Node, message: str) -> None:
        self.problems.append(Problem(node.where, message))

    def one(self, key: str) -> Node:
        return self.single.get(key, Node(None, ""))

    def may_declare(self, section: str, name: str) -> bool:
        """Whether the name is declared, or may be in a part that is already reported."""
        known = name in self.named[section] or (section, name) in self.broken
        return known or section in self.lost

    def damaged(self, *sections: str) -> bool:
        return any(name in self.lost for name in sections) or any(
            path[0] in sections for path in self.broken
        )


def merge(path: Path) -> Merged:
    merged = Merged()
    _add(merged, path, ())
    return merged


def _add(merged: Merged, path: Path, outer: tuple[Path, ...]) -> None:
    document, slips = parse_leniently(read_text(path), str(path))
    chain = (*outer, Path(realpath(path)))
    merged.files.add(chain[-1])
    expand_numbers(document["models"])
    broken = _check(merged, document, slips)
    for key, section in document.items():
        merged.headings.setdefault(key, section)
        if (key,) in broken or (outer and key in ("name", "description")):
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


def _check(merged: Merged, document: Node, slips: list[tuple[Place, Problem]]) -> set[Place]:
    """Report what is wrong with the document's structure, and give the declarations it spoils."""
    spoilt = {place for place, _ in slips}
    found = [
        (node.path, Problem(node.where, message))
        for node, message in mistakes(document)
        if node.path not in spoilt
    ]
    merged.problems += [problem for _, problem in slips + found]
    broken = {
        place[: 2 if place and place[0] in NAMED + LISTED else 1] for place, _ in slips + found
    }
    sections = list(spec_schema()["properties"])
    for place in broken:
        meant = get_close_matches(str(place[0])[:100].lower(), sections, 1) if place else []
        if not place or (len(place) == 1 and meant == ["include"]):
            merged.lost.update(sections)
        elif len(place) == 1:
            merged.lost.update(meant)
    merged.broken |= broken - {()}
    return broken


def _declare(merged: Merged, declared: dict[str, Node], name: str, node: Node) -> None:
    if name in declared:
        merged.complain(node, f"{node.name} is already declared at {declared[name].where}")
    declared.setdefault(name, node)


def _include(merged: Merged, name: Node, chain: tuple[Path, ...]) -> None:
    path = name.folder / name.value
    real = path if "\0" in name.value else Path(realpath(path))
    try:
        if real in chain:
            merged.complain(name, f'including "{name.value}" makes a cycle')
        elif real not in merged.files:
            if len(merged.files) > MAX_INCLUDED_FILES:
                message = f"a spec may include at most {MAX_INCLUDED_FILES} files"
                raise SpecError.at(name.where, message)
            _add(merged, path, chain)
    except SpecError as error:
        merged.problems += error.named_at(name.where).problems
        merged.lost.update(spec_schema()["properties"])
