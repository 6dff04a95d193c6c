"""What is known of a value before the run: its fields, and the scenario fields it comes from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from evalspec.spec.outputs import Schema, resolve

Kind = Literal["any", "object", "mapping", "list", "text", "number", "boolean", "none"]

FREE_TEXT = "<free text>"
"""The origin of text that a model writes as it likes."""

_MAX_SCHEMA_DEPTH = 12


@dataclass(frozen=True, eq=False)
class Shape:
    """An `object` has exactly these `fields`; a `mapping` has any keys, all of one `element`."""

    kind: Kind = "any"
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    element: "Shape | None" = None
    origins: frozenset[str] = frozenset()
    label: str = ""
    lenient: bool = False  # a read with a default may miss, since callers differ

    @cached_property
    def taint(self) -> frozenset[str]:
        """The origins of the value and of everything in it."""
        parts = [*self.fields.values(), *filter(None, [self.element])]
        return self.origins.union(*(part.taint for part in parts))

    @property
    def member(self) -> "Shape":
        """An element of a list, or a value of a mapping."""
        inner = merge(self.fields.values()) if self.kind == "object" else self.element
        return (inner or ANY).plus(self.origins)

    @property
    def iterated(self) -> "Shape":
        keyed = self.kind in ("object", "mapping")
        return Shape("text", origins=self.origins) if keyed else self.member

    def plus(self, origins: frozenset[str]) -> "Shape":
        return self if origins <= self.origins else replace(self, origins=self.origins | origins)


ANY = Shape()
NONE = Shape("none")
NUMBER = Shape("number")


def list_of(element: Shape, origins: frozenset[str] = frozenset()) -> Shape:
    return Shape("list", element=element, origins=origins)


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
    return replace(
        shapes[0],
        fields={n: merge(s.fields[n] for s in shapes if n in s.fields) for n in names},
        element=merge(elements) if elements else None,
        origins=frozenset().union(*(shape.origins for shape in shapes)),
    )


def of_value(value: Any, label: str = "") -> Shape:
    if isinstance(value, dict):
        fields = {key: of_value(item, f"{label}.{key}") for key, item in value.items()}
        return Shape("object", fields, label=label)
    if isinstance(value, list):
        return Shape("list", element=merge(of_value(x, label) for x in value) if value else None)
    kinds: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}
    return Shape(kinds.get(type(value), "none"), label=label)


def of_schema(root: Schema, name: str) -> Shape:
    label = f'schema "{name}"'
    known: dict[tuple[int, int], Shape] = {}

    def of(schema: Any, depth: int) -> Shape:
        if not isinstance(schema, dict) or depth > _MAX_SCHEMA_DEPTH:
            return Shape(origins=frozenset([FREE_TEXT]))
        if (id(schema), depth) not in known:
            parts = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
            parts += [resolve(schema["$ref"], root)] if "$ref" in schema else []
            shapes = [own(schema, depth + 1), *(of(part, depth + 1) for part in parts)]
            known[id(schema), depth] = merge([s for s in shapes if s.kind != "any"] or shapes)
        return known[id(schema), depth]

    def own(schema: Schema, depth: int) -> Shape:
        if "enum" in schema or "const" in schema:
            return merge(of_value(x, label) for x in schema.get("enum", [schema.get("const")]))
        stated = schema.get("type", [])
        types = ({stated} if isinstance(stated, str) else set(stated)) - {"null"}
        extra = schema.get("additionalProperties", False) or schema.get("patternProperties")
        if "properties" in schema and not extra:
            fields = dict.fromkeys(schema.get("required", ()), ANY)
            fields |= {key: of(part, depth) for key, part in schema["properties"].items()}
            return Shape("object", fields, label=label)
        if types == {"object"} and "properties" not in schema:
            return Shape("mapping", element=of(schema.get("additionalProperties"), depth))
        if types == {"array"} or "items" in schema:
            items = [*schema.get("prefixItems", ()), *filter(None, [schema.get("items")])]
            return Shape("list", element=merge(of(x, depth) for x in items or [None]), label=label)
        if types == {"string"}:
            return Shape("text", origins=frozenset([FREE_TEXT]), label=label)
        if types and (types <= {"integer", "number"} or types == {"boolean"}):
            return Shape("boolean" if "boolean" in types else "number", label=label)
        return NONE if stated == "null" else Shape(origins=frozenset([FREE_TEXT]))

    return of(root, 0)
