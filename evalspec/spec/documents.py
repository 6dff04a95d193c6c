"""YAML read as people mean it, with line numbers and within limits."""

import re
from collections.abc import Iterator
from os.path import isfile
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct, field

from evalspec.errors import Location, Problem, SpecError
from evalspec.values import MAX_DEPTH

MAX_SPEC_BYTES = 20_000_000
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 20_000_000

Key = str | int
Place = tuple[Key, ...]

_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_QUOTE_IT = 'a value that starts with {{ must be quoted: "{{ … }}"'
REMOVE_FENCE = "remove the Markdown code fence (```)"
_HINTS = {
    r"[:\-\[,]\s*\{[{%]": _QUOTE_IT,
    r"[{\[].*\$\{": 'within { } or [ ], quote a variable: "${NAME}"',
    r"(?m)^```": REMOVE_FENCE,
    "\u00a0": "replace the no-break space with a plain one",
    r"\t": "indent with spaces, not tabs",
}
_LFS_POINTER = b"version https://git-lfs."
_BLOCK = -1  # in `lines`, under a `|` text: the line that its text starts on


def check_file(path: Path, limit: int) -> None:
    where = Location(str(path))
    if not isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        raise SpecError.at(where, "there is no such file")
    if path.stat().st_size > limit:
        raise SpecError.at(where, f"is over the limit of {limit // 10**6:,} MB")
    try:
        with path.open("rb") as file:
            if (start := file.read(len(_LFS_POINTER))) == _LFS_POINTER:
                raise SpecError.at(where, "is a Git LFS pointer, not the data; run `git lfs pull`")
            if start.startswith(b"\x1f\x8b") and path.suffix.lower() != ".gz":
                raise SpecError.at(where, "is gzipped; add .gz to its name")
    except OSError as error:
        raise SpecError.at(where, f"cannot be read: {error}") from None


def read_text(path: Path, limit: int = MAX_SPEC_BYTES, encoding: str = "utf-8") -> str:
    """A user's file as text, with line ends as saved."""
    check_file(path, limit)
    return decode(path.read_bytes(), str(path), encoding)


def decode(data: bytes, file: str, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise SpecError.at(
            Location(file, error.object.count(b"\n", 0, error.start) + 1),
            f"is not {encoding} text. Save it as UTF-8; a data file can instead name its "
            "`encoding`, such as cp1252 or utf-16",
        ) from None
    except (LookupError, ValueError) as error:
        raise SpecError.at(Location(file), f"cannot be read: {error}") from None


class Node(Struct, frozen=True):
    """A value of a document that knows where it stands."""

    value: Any
    file: str
    lines: dict[Place, int] = field(default_factory=dict)
    path: Place = ()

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
    def is_block(self) -> bool:
        """Whether this is text written after `|`, so that its lines are those of the file."""
        return (*self.path, _BLOCK) in self.lines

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
    document, slips = parse_leniently(text, file)
    if slips:
        raise SpecError(problem for _, problem in slips)
    return document


def parse_leniently(text: str, file: str) -> tuple[Node, list[tuple[Place, Problem]]]:
    """The document, and the slips that could be read past, such as a key given twice."""
    try:
        reader = _Reader(text, file)
        return Node(reader.document(), file, reader.lines), reader.slips
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except (yaml.YAMLError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        where = Location(file, text.count("\n", 0, found.start()) + 1 if found else 0)
        message = f"not valid YAML: remove the character {ascii(found[0]) if found else ''}"
        raise SpecError.at(where, message) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> SpecError:
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    if "nesting depth" in str(error.problem):  # libyaml may look ahead to its own limit
        return SpecError.at(Location(file, marks[0] + 1), f"nested more than {MAX_DEPTH} deep")
    source = text.split("\n")
    if "mapping values" in str(error.problem):  # the line before may have been read as text
        marks.append(max(marks[0] - 1, 0))
    suspects = "\n".join(source[line][:1000] for line in marks if line < len(source))
    hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, suspects)]
    if "mapping values" in str(error.problem):
        hints.append('quote text that holds ": ", or fix the indentation')
    if "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
        hints.insert(0, "put text with backslashes in single quotes")
    if len(set(marks)) > 1:
        hints.append(f"the cause may be on line {marks[1] + 1}")
    where = Location(file, marks[0] + 1 if marks else 0)
    return SpecError.at(where, "; ".join([f"not valid YAML: {error.problem}", *hints[:1]]))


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
        self.lines: dict[Place, int] = {}
        self.slips: list[tuple[Place, Problem]] = []
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.values = self.characters = self.deepest = 0
        self.aliased_values = self.aliased_characters = 0

    def refuse(self, event: Any, message: str) -> SpecError:
        return SpecError.at(Location(self.file, _line(event)), message)

    def slip(self, event: Any, path: Place, message: str) -> None:
        self.slips.append((path, Problem(Location(self.file, _line(event)), message)))

    def document(self) -> Any:
        value = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                found = self.value(event, ())
                if value is not None and found is not None:
                    raise self.refuse(event, "a second document starts here; remove the `---`")
                value = found if value is None else value
        return value

    def value(self, event: Any, path: Place) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, len(path))
        if len(path) > MAX_DEPTH:
            raise self.refuse(event, f"nested more than {MAX_DEPTH} deep")
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self.refuse(event, f"YAML tags ({event.tag}) are not supported; quote the text")
        values, characters = self.values, self.characters  # the counts before this value
        outer, self.deepest = self.deepest, len(path)
        self.values += 1
        if isinstance(event, yaml.ScalarEvent):
            self.characters += len(event.value)
            value = event.value if event.style or event.tag else scalar(event.value)
            if event.style == "|":
                self.lines[*path, _BLOCK] = _line(event) + 1
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(path)
        else:
            value = self.mapping(path)
        if event.anchor:
            size = (self.values - values, self.characters - characters)
            self.anchors[event.anchor] = (value, *size, self.deepest - len(path))
        self.deepest = max(outer, self.deepest)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            message = "names no finished anchor above it; quote text that starts with *"
            raise self.refuse(event, f"*{event.anchor} {message}")
        value, values, characters, height = self.anchors[event.anchor]
        self.values += values
        self.characters += characters
        self.aliased_values += values
        self.aliased_characters += characters
        self.deepest = max(self.deepest, depth + height)
        if self.aliased_values > MAX_ALIASED_VALUES:
            raise self.refuse(event, f"aliases repeat more than {MAX_ALIASED_VALUES:,} values")
        if self.aliased_characters > MAX_ALIASED_CHARACTERS:
            message = f"aliases repeat more than {MAX_ALIASED_CHARACTERS:,} characters"
            raise self.refuse(event, message)
        if self.deepest > MAX_DEPTH:
            raise self.refuse(event, f"nested more than {MAX_DEPTH} deep")
        return value

    def sequence(self, path: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            here = (*path, len(items))
            self.lines[here] = _line(event)
            items.append(self.value(event, here))
        return items

    def mapping(self, path: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                braces = isinstance(key, yaml.MappingStartEvent)
                self.slip(key, path, _QUOTE_IT if braces else "a key must be text")
                self.skip(key, path)
                self.skip(next(self.events), path)
                continue
            here = (*path, key.value)
            if key.value in own:
                first = self.lines[here]
                self.slip(key, here, f'"{key.value}" is already on line {first}; remove one')
                self.skip(next(self.events), path)
                continue
            self.lines[here] = _line(key)
            self.characters += len(key.value)
            value = self.value(next(self.events), here)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.refuse(key, "<< merges mappings only")
                merged |= {name: item for name, item in source.items() if name not in merged}
        return merged | own

    def skip(self, event: Any, path: Place) -> None:
        """Read a value for its anchors alone."""
        reported = len(self.slips)
        self.value(event, (*path, ""))
        del self.slips[reported:]
