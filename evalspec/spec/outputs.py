"""Output schemas: checked when declared, then used to read and validate replies."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from msgspec import Struct
from referencing import Registry

from evalspec.errors import suggest
from evalspec.spec.documents import Place
from evalspec.values import clean, shorten, to_json

Schema = dict[str, Any]

_ANNOTATIONS = {
    "$schema", "$id", "$defs", "$comment", "$anchor", "definitions", "title", "description",
    "default", "examples", "then", "else", "minContains", "maxContains", "deprecated",
    "readOnly", "writeOnly", "discriminator", "contentMediaType", "contentEncoding",
}  # fmt: skip
_KEYWORDS = {*Draft202012Validator.VALIDATORS, *_ANNOTATIONS} - {"$dynamicRef"}
# Keywords that hold schemas: for the same value, and for its parts or for reference.
_SAME = ("not", "if", "then", "else", "allOf", "anyOf", "oneOf", "dependentSchemas")
_INNER = (
    "items", "prefixItems", "contains", "unevaluatedItems", "properties", "patternProperties",
    "additionalProperties", "unevaluatedProperties", "propertyNames", "$defs", "definitions",
)  # fmt: skip
_BY_NAME = ("dependentSchemas", "properties", "patternProperties", "$defs", "definitions")
_FENCED = re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL)
_MAX_STARTS = 200
MAX_SCHEMA_DEPTH = 30

_PATTERNS = FormatChecker(())
_PATTERNS.checks("regex", (re.error, OverflowError, RecursionError))(
    lambda pattern: not isinstance(pattern, str) or bool(re.compile(pattern))
)


class OutputSchema(Struct, frozen=True, dict=True):
    name: str
    schema: Schema

    @cached_property
    def _validator(self) -> Draft202012Validator:
        # An empty registry, so that no `$ref` is ever fetched.
        return Draft202012Validator(self.schema, registry=Registry())

    def errors(self, value: Any) -> list[str]:
        try:
            errors = list(islice(self._validator.iter_errors(value), 5))
        except RecursionError:
            return ["$: nested too deeply to check"]
        return [f"{error.json_path}: {shorten(error.message, 200)}" for error in errors]

    def read(self, reply: str) -> Any:
        """The JSON in a reply, fenced or among sentences; a ValueError says what to fix."""
        first: list[str] = []
        for candidate in _candidates(reply):
            if not (errors := self.errors(candidate)):
                return candidate
            first = first or errors
        if not self.errors(reply.strip()):  # a schema for text, answered without quotes
            return reply.strip()
        raise ValueError("; ".join(first) or "the reply is not JSON")


def _candidates(reply: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    for text in (reply, *reversed(_FENCED.findall(reply))):
        try:
            yield clean(decoder.decode(text))
        except (ValueError, RecursionError):
            continue
    found, end = [], 0
    for opening in islice(re.finditer(r"[{\[]", reply), _MAX_STARTS):
        if opening.start() >= end:
            try:
                value, end = decoder.raw_decode(reply, opening.start())
                found.append(clean(value))
            except json.JSONDecodeError as error:
                end = error.pos  # what lies inside broken JSON is not the answer
            except (ValueError, RecursionError):
                break
    yield from reversed(found)  # a model that thinks aloud gives its answer last


def resolve(reference: str, root: Schema) -> Any:
    """What a `$ref` within the schema points to, or None."""
    target: Any = root if reference == "#" or reference.startswith("#/") else None
    for part in reference.split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(key) if isinstance(target, dict) else None
    return target


def schema_mistakes(root: Schema) -> Iterator[str]:
    return (mistake for _, mistake in located_mistakes(root))


def located_mistakes(root: Schema) -> Iterator[tuple[Place, str]]:
    """What is wrong with a schema, including what JSON Schema would silently ignore."""
    schemas = list(_subschemas(root, (), 0))
    if deep := [place for place, _, depth in schemas if depth > MAX_SCHEMA_DEPTH]:
        yield deep[0], f"nests schemas more than {MAX_SCHEMA_DEPTH} deep"
        return
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=_PATTERNS)
    if errors := [_plainest(error) for error in meta.iter_errors(root)]:
        for error in errors:
            reason = shorten(error.message, 160)
            if error.validator == "enum" and isinstance(error.validator_value, list):
                hint = suggest(str(error.instance), error.validator_value)
                reason = f"there is no type {shorten(to_json(error.instance), 40)}. {hint}"
            yield tuple(error.absolute_path), f"is not a JSON Schema at {error.json_path}: {reason}"
        return
    known = {id(True), id(False), *(id(schema) for _, schema, _ in schemas)}
    for place, schema, _ in schemas:
        for key, mistake in _ignored(schema, root, known):
            yield (*place, key), mistake
    if _loops([schema for _, schema, _ in schemas], root):
        yield (), "has a `$ref` that leads back to itself"


def _plainest(error: ValidationError) -> ValidationError:
    """Of the ways in which a keyword fails, the one that names its choices."""
    return next((inner for inner in error.context if inner.validator == "enum"), error)


def _ignored(schema: Schema, root: Schema, known: set[int]) -> Iterator[tuple[str, str]]:
    for key in schema.keys() - _KEYWORDS:
        if not key.startswith("x-"):
            yield key, f'has the unknown keyword "{key}". {suggest(key, _KEYWORDS)}'
    if "$ref" in schema and id(resolve(schema["$ref"], root)) not in known:
        yield "$ref", f'refers to "{schema["$ref"]}", which is not within this schema'
    if "$id" in schema and schema is not root:
        yield "$id", "has an inner `$id`; refer to its parts as `#/$defs/NAME`"
    declared = schema.get("properties", {})
    if schema.get("additionalProperties") is False and "patternProperties" not in schema:
        for name in schema.get("required", ()):
            if name not in declared:
                hint = suggest(name, declared)
                yield "required", f'requires "{name}", which it does not allow. {hint}'


def _loops(schemas: list[Schema], root: Schema) -> bool:
    """Whether checking one value could go on for ever, without descending into it."""
    graph = {
        id(schema): [id(part) for _, part in _parts(schema, _SAME)]
        + ([id(resolve(schema["$ref"], root))] if "$ref" in schema else [])
        for schema in schemas
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def _parts(schema: Schema, keywords: tuple[str, ...]) -> Iterator[tuple[Place, Any]]:
    for key in keywords:
        held = schema.get(key)
        if isinstance(held, list):
            yield from (((key, index), part) for index, part in enumerate(held))
        elif isinstance(held, dict) and key in _BY_NAME:
            yield from (((key, name), part) for name, part in held.items())
        elif isinstance(held, dict):
            yield (key,), held


def _subschemas(schema: Any, place: Place, depth: int) -> Iterator[tuple[Place, Schema, int]]:
    if isinstance(schema, dict):
        yield place, schema, depth
        for step, part in _parts(schema, _SAME + _INNER):
            yield from _subschemas(part, place + step, depth + 1)
