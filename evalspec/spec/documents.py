"""YAML read as people mean it, with line numbers and within limits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from evalspec.errors import Location, SpecError
from evalspec.values import MAX_DEPTH

MAX_SPEC_BYTES = 20_000_000
MAX_ALIASED = 10_000_000  # values plus characters that aliases may repeat

Key = str | int

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_QUOTE_IT = 'a value that starts with {{ must be quoted: "{{ … }}"'


def read_text(path: Path, limit: int = MAX_SPEC_BYTES, encoding: str = "utf-8") -> str:
    """A user's file as text, with line ends as saved."""
    try:
        if not path.is_file():
            raise SpecError.at(Location(str(path)), "there is no such file")
        if path.stat().st_size > limit:
            raise SpecError.at(Location(str(path)), f"is over the limit of {limit // 10**6} MB")
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        where = Location(str(path), error.object.count(b"\n", 0, error.start) + 1)
        raise SpecError.at(
            where,
            f"is not {encoding} text. Save it as UTF-8; a data file can instead name its "
            "`encoding`, such as cp1252 or utf-16",
        ) from None
    except (OSError, LookupError, UnicodeError) as error:
        raise SpecError.at(Location(str(path)), f"cannot be read: {error}") from None


@dataclass(frozen=True)
class Node:
    """A value of a document that knows where it stands."""

    value: Any
    file: str
    lines: dict[tuple[Key, ...], int] = field(default_factory=dict, repr=False)
    path: tuple[Key, ...] = ()

    def __getitem__(self, key: Key) -> "Node":
        """The child; a key that is absent gives a node of None."""
        holder = self.value
        present = isinstance(holder, list if isinstance(key, int) else dict)
        value = (holder[key] if isinstance(key, int) else holder.get(key)) if present else None
        return Node(value, self.file, self.lines, (*self.path, key))

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __iter__(self) -> Iterator["Node"]:
        """A list's elements; a lone value counts as a list of one."""
        if isinstance(self.value, list):
            yield from (self[index] for index in range(len(self.value)))
        elif self.value is not None:
            yield self

    def items(self) -> list[tuple[str, "Node"]]:
        return [(key, self[key]) for key in self.value] if isinstance(self.value, dict) else []

    def get(self, key: str, default: Any = None) -> Any:
        value = self[key].value
        return default if value is None else value

    @property
    def where(self) -> Location:
        path = self.path
        while path and path not in self.lines:
            path = path[:-1]
        return Location(self.file, self.lines.get(path, 1))

    @property
    def name(self) -> str:
        parts = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        return "".join(parts).removeprefix(".") or "the spec"

    @property
    def folder(self) -> Path:
        return Path(self.file).parent


def read_yaml(path: Path) -> Node:
    return parse_yaml(read_text(path), str(path))


def parse_yaml(text: str, file: str) -> Node:
    reader = _Reader(text, file)
    try:
        return Node(reader.document(), file, reader.lines)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        source = text.split("\n")
        suspects = " ".join(source[line] for line in marks if line < len(source))
        hint = ""
        if re.search(r"[:\-\[,]\s*\{[{%]", suspects):
            hint = f"; {_QUOTE_IT}"
        elif "\t" in suspects:
            hint = "; indent with spaces, not tabs"
        elif "mapping values" in str(error.problem):
            hint = '; quote text that holds ": "'
        where = Location(file, marks[0] + 1 if marks else 0)
        raise SpecError.at(where, f"not valid YAML: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise SpecError.at(Location(file), f"not valid YAML: {error}".split("\n")[0]) from None


def scalar(text: str) -> Any:
    """An unquoted scalar. Unlike in YAML 1.1, `no`, `010`, `1:30` and dates stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Reader:
    """Builds values from parser events, so that limits apply before anything is expanded."""

    def __init__(self, text: str, file: str) -> None:
        self.events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.file = file
        self.lines: dict[tuple[Key, ...], int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.size = self.aliased = self.deepest = 0

    def refuse(self, event: Any, message: str) -> SpecError:
        return SpecError.at(Location(self.file, _line(event)), message)

    def document(self) -> Any:
        value = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                found = self.value(event, ())
                if value is not None and found is not None:
                    raise self.refuse(event, "a second document starts here; remove the `---`")
                value = found if value is None else value
        return value

    def value(self, event: Any, path: tuple[Key, ...]) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, len(path))
        if len(path) > MAX_DEPTH:
            raise self.refuse(event, f"nested more than {MAX_DEPTH} deep")
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.refuse(event, f"YAML tags ({event.tag}) are not supported; quote the text")
        start, outer, self.deepest = self.size, self.deepest, len(path)
        self.size += 1
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value)
            value = event.value if event.style or event.tag else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(path)
        else:
            value = self.mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - start, self.deepest - len(path))
        self.deepest = max(outer, self.deepest)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self.refuse(event, f"*{event.anchor} names no finished anchor above it")
        value, size, height = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        self.deepest = max(self.deepest, depth + height)
        if self.aliased > MAX_ALIASED:
            raise self.refuse(event, f"aliases expand past the limit of {MAX_ALIASED:,} values")
        if self.deepest > MAX_DEPTH:
            raise self.refuse(event, f"nested more than {MAX_DEPTH} deep")
        return value

    def sequence(self, path: tuple[Key, ...]) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            here = (*path, len(items))
            self.lines[here] = _line(event)
            items.append(self.value(event, here))
        return items

    def mapping(self, path: tuple[Key, ...]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refuse(key, _QUOTE_IT)
            here = (*path, key.value)
            if key.value in own:
                first = self.lines[here]
                raise self.refuse(key, f'"{key.value}" is already on line {first}; remove one')
            self.lines[here] = _line(key)
            value = self.value(next(self.events), here)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.refuse(key, "<< merges mappings only")
                merged = source | merged
        return merged | own
