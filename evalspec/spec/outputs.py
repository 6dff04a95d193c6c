"""Output schemas: checked when declared, then used to read and validate replies."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry

from evalspec.errors import suggest
from evalspec.values import clean, shorten

Schema = dict[str, Any]

_ANNOTATIONS = {
    "$schema", "$id", "$defs", "$comment", "$anchor", "definitions", "title", "description",
    "default", "examples", "then", "else", "minContains", "maxContains", "deprecated",
}  # fmt: skip
_ONE = ("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else")
_FENCED = re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL)
_MAX_STARTS = 200


@dataclass(frozen=True)
class OutputSchema:
    name: str
    schema: Schema

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputSchema, (self.name, self.schema)

    @cached_property
    def _validator(self) -> Draft202012Validator:
        # An empty registry, so that no `$ref` is ever fetched.
        return Draft202012Validator(self.schema, registry=Registry())

    def faults(self, value: Any) -> list[str]:
        errors = islice(self._validator.iter_errors(value), 5)
        return [f"{error.json_path}: {shorten(error.message, 200)}" for error in errors]

    def read(self, reply: str) -> Any:
        """The JSON in a reply, fenced or among sentences; a ValueError says what to mend."""
        first: list[str] = []
        for candidate in _candidates(reply):
            if not (faults := self.faults(candidate)):
                return candidate
            first = first or faults
        if not self.faults(reply.strip()):  # a schema for text, answered without quotes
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
        target = target.get(key) if isinstance(target, dict) else None
    return target


def schema_mistakes(root: Schema) -> Iterator[str]:
    """What is wrong with a schema, including what JSON Schema would silently ignore."""
    meta = Draft202012Validator(
        Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER
    )
    if error := best_match(meta.iter_errors(root)):
        yield f"is not a JSON Schema at {error.json_path}: {shorten(error.message, 160)}"
        return
    keywords = {*Draft202012Validator.VALIDATORS, *_ANNOTATIONS}
    for schema in _subschemas(root):
        for key in sorted(schema.keys() - keywords):
            if not key.startswith("x-") and key not in ("readOnly", "writeOnly", "discriminator"):
                yield f'has the unknown keyword "{key}". {suggest(key, keywords)}'
        if "$ref" in schema and resolve(schema["$ref"], root) is None:
            yield f'refers to "{schema["$ref"]}", which is not within this schema'
        if _loops(schema, root, ()):
            yield "has a `$ref` that leads back to itself"
            return
        declared = schema.get("properties", {})
        for name in schema.get("required", ()) if declared else ():
            if name not in declared and schema.get("additionalProperties") is False:
                yield f'requires "{name}", which it does not allow. {suggest(name, declared)}'


def _loops(schema: Any, root: Schema, seen: tuple[int, ...]) -> bool:
    if not isinstance(schema, dict):
        return False
    if id(schema) in seen:
        return True
    options = [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]
    options += [resolve(schema["$ref"], root)] if "$ref" in schema else []
    return any(_loops(option, root, (*seen, id(schema))) for option in options)


def _subschemas(schema: Any) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        parts = [schema.get(key) for key in _ONE]
        for key in ("properties", "patternProperties", "$defs", "definitions"):
            parts += schema.get(key, {}).values()
        for key in ("allOf", "anyOf", "oneOf", "prefixItems"):
            parts += schema.get(key, ())
        for part in parts:
            yield from _subschemas(part)
