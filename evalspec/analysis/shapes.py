"""What is known of a value before the run: its fields, and the scenario fields it comes from."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from evalspec.spec.outputs import Schema, resolve

Kind = Literal["any", "object", "mapping", "list", "text", "number", "boolean", "none"]

OPEN = "<open value>"
"""The origin of text or numbers that an agent chooses freely, too many to try them all."""

PART = "\0"
"""Joins a scenario field to a key within it, in an origin."""

_MAX_SCHEMA_DEPTH = 12
_FEW_NUMBERS = 20


class Shape(Struct, frozen=True, eq=False, dict=True):
    """An `object` has exactly these `fields`; a `mapping` has any keys, all of one `element`."""

    kind: Kind = "any"
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    element: "Shape | None" = None
    origins: frozenset[str] = frozenset()
    label: str = ""
    lenient: bool = False  # a read with a default may miss, since callers differ
    choices: frozenset[str] = frozenset()  # all that a text can be, where that is known

    @cached_property
    def taint(self) -> frozenset[str]:
        """The origins of the value and of everything in it."""
        parts = [*self.fields.values(), *filter(None, [self.element])]
        return self.origins.union(*(part.taint for part in parts))

    @property
    def member(self) -> "Shape":
        """An element of a list, or a value of a mapping."""
        parts = [*self.fields.values(), *filter(None, [self.element])]
        return merge(parts).plus(self.origins)

    @property
    def iterated(self) -> "Shape":
        if self.kind in ("object", "mapping"):
            return Shape("text", origins=self.origins, choices=frozenset(self.fields))
        return self.member

    def plus(self, origins: frozenset[str]) -> "Shape":
        return self if origins <= self.origins else replace(self, origins=self.origins | origins)


ANY = Shape()
NONE = Shape("none")
NUMBER = Shape("number")
UNKNOWN = Shape(origins=frozenset([OPEN]))


def scenario_fields(origins: Iterable[str]) -> frozenset[str]:
    return frozenset(origin.partition(PART)[0] for origin in origins) - {OPEN}


def list_of(element: Shape, origins: frozenset[str] = frozenset()) -> Shape:
    return Shape("list", element=element, origins=origins)


def record(label: str, *names: str) -> Shape:
    return Shape("object", dict.fromkeys(names, ANY), label=label)


def derived(kind: Kind, parts: Iterable[Shape]) -> Shape:
    return Shape(kind, origins=frozenset().union(*(part.taint for part in parts)))


def merge(options: Iterable[Shape]) -> Shape:
    """A value that is one of these. An object has the fields of any of them."""
    given = list(dict.fromkeys(options))
    shapes = [shape for shape in given if shape.kind != "none"] or given
    if len(shapes) == 1:
        return shapes[0]
    if len({shape.kind for shape in shapes}) != 1:
        return derived("any", shapes)
    names = dict.fromkeys(name for shape in shapes for name in shape.fields)
    elements = [shape.element for shape in shapes if shape.element]
    choices = [shape.choices for shape in shapes]
    return replace(
        shapes[0],
        fields={n: merge(s.fields[n] for s in shapes if n in s.fields) for n in names},
        element=merge(elements) if elements else None,
        origins=frozenset().union(*(shape.origins for shape in shapes)),
        choices=frozenset().union(*choices) if all(choices) else frozenset(),
    )


def of_value(value: Any, label: str = "") -> Shape:
    if isinstance(value, dict):
        fields = {str(key): of_value(item, f"{label}.{key}") for key, item in value.items()}
        return Shape("object", fields, label=label)
    if isinstance(value, list):
        return Shape("list", element=merge(of_value(x, label) for x in value) if value else None)
    if isinstance(value, str):
        return Shape("text", label=label, choices=frozenset([value]))
    kinds: dict[type, Kind] = {bool: "boolean", int: "number", float: "number"}
    return Shape(kinds.get(type(value), "none"), label=label)


def of_schema(root: Schema, name: str) -> Shape:
    return _SchemaReader(root, f'schema "{name}"').shape(root, 0) or UNKNOWN


class _SchemaReader:
    """Gives None for a schema that only narrows another, such as a bare `required`."""

    def __init__(self, root: Schema, label: str) -> None:
        self.root, self.label = root, label
        self.known: dict[tuple[int, int], Shape | None] = {}

    def shape(self, schema: Any, depth: int) -> Shape | None:
        if not isinstance(schema, dict) or depth > _MAX_SCHEMA_DEPTH:
            return UNKNOWN
        if (id(schema), depth) not in self.known:
            parts = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
            parts += [schema[key] for key in ("then", "else") if key in schema]
            parts += schema.get("dependentSchemas", {}).values()
            parts += [resolve(schema["$ref"], self.root)] if "$ref" in schema else []
            shapes = [found for part in parts if (found := self.shape(part, depth + 1))]
            opened = schema.get("additionalProperties", False) is not False
            if not shapes or opened or schema.keys() & {"properties", "items"}:
                shapes += filter(None, [self.own(schema, depth + 1)])
            self.known[id(schema), depth] = merge(shapes) if shapes else None
        return self.known[id(schema), depth]

    def inner(self, schema: Any, depth: int) -> Shape:
        return self.shape(schema, depth) or UNKNOWN

    def own(self, schema: Schema, depth: int) -> Shape | None:
        if "enum" in schema or "const" in schema:
            return merge(of_value(x, self.label) for x in schema.get("enum", [schema.get("const")]))
        stated = schema.get("type", [])
        types = ({stated} if isinstance(stated, str) else set(stated)) - {"null"}
        if types == {"object"} or "properties" in schema:
            return self.object(schema, depth)
        if types == {"array"} or "items" in schema:
            items = [*schema.get("prefixItems", ()), *filter(None, [schema.get("items")])]
            element = merge(self.inner(item, depth) for item in items or [True])
            return Shape("list", element=element, label=self.label)
        if types == {"string"}:
            return Shape("text", origins=UNKNOWN.origins, label=self.label)
        if types == {"boolean"}:
            return Shape("boolean", label=self.label)
        if types and types <= {"integer", "number"}:
            span = schema.get("maximum", math.inf) - schema.get("minimum", -math.inf)
            few = types == {"integer"} and span <= _FEW_NUMBERS
            return Shape("number", origins=(ANY if few else UNKNOWN).origins, label=self.label)
        if types:
            return UNKNOWN
        return NONE if stated else None

    def object(self, schema: Schema, depth: int) -> Shape:
        """Listing `properties` closes an object, unless the schema says that there are others."""
        others, patterned = schema.get("additionalProperties", False), "patternProperties" in schema
        if not schema.get("properties"):
            return Shape("mapping", element=UNKNOWN if patterned else self.inner(others, depth))
        fields = dict.fromkeys(schema.get("required", ()), UNKNOWN)
        fields |= {key: self.inner(part, depth) for key, part in schema["properties"].items()}
        if others is False and not patterned:
            return Shape("object", fields, label=self.label)
        return Shape("any", fields, element=UNKNOWN)
