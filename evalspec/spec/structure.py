"""Checks a document against the spec's JSON Schema, and words what is wrong."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, reduce
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from evalspec.errors import suggest
from evalspec.spec.documents import Node, read_yaml
from evalspec.spec.variables import unset_variables
from evalspec.values import shorten, to_json, to_text

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "null",
}
_BOUNDS = {
    "minimum": "be at least {:,}",
    "maximum": "be at most {:,}",
    "exclusiveMinimum": "be more than {:,}",
    "minItems": "have at least {} elements",
    "maxItems": "have at most {} elements",
}
# Plain JSON Schema takes 2.0 for an integer, which `range` does not.
_WHOLE = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, x: type(x) is int)


@cache
def spec_schema() -> dict[str, Any]:
    return dict(read_yaml(Path(__file__).with_name("schema.yaml")).value)


def _distinct(_: Any, __: Any, items: Any, ___: Any) -> Iterator[ValidationError]:
    """`uniqueItems` in linear time, and as results name them: 1 and "1" are the same."""
    if isinstance(items, list):
        for text, times in Counter(map(to_text, items)).items():
            if times > 1:
                yield ValidationError(f"lists {shorten(text, 40)} twice")


@cache
def _validator() -> Any:
    rules = {"uniqueItems": _distinct}
    return validators.extend(Draft202012Validator, rules, type_checker=_WHOLE)(spec_schema())  # type: ignore[no-untyped-call]


def mistakes(document: Node) -> Iterator[tuple[Node, str]]:
    """Each part of the document that breaks the schema, with a message."""
    errors = list(_validator().iter_errors(document.value))
    # A wrong type or a misspelt key also sets off the rules on which keys go together.
    explained = {tuple(e.path) for e in errors if e.validator in ("type", "additionalProperties")}
    for error in errors:
        node = reduce(Node.__getitem__, error.path, document)
        if error.validator == "additionalProperties":
            known = error.schema["properties"]
            for key in node.value.keys() - known.keys():
                yield node[key], f'{node.name} has no key "{key}". {suggest(key, known)}'
        elif error.validator == "type" or node.path not in explained:
            yield node, f"{node.name} {_wording(error)}"


def _wording(error: ValidationError) -> str:
    rule: Any = error.validator_value
    given = shorten(to_json(error.instance), 40)
    match error.validator:
        case "type":
            kinds = [rule] if isinstance(rule, str) else rule
            wanted = " or ".join(_TYPES[kind] for kind in kinds)
            if error.instance is None:
                return f"is empty; it must be {wanted}"
            if error.path and error.path[-1] == "api_key":
                return "must be text; put it in quotes"
            if error.path and error.path[0] == "models" and (unset := unset_variables(given)):
                return f"must be {wanted}; set {unset[0]}, or give it a default with `:-`"
            quotable = "string" in kinds and isinstance(error.instance, int | float)
            return f"must be {wanted}, not {given}{'; put it in quotes' if quotable else ''}"
        case "uniqueItems":
            return error.message
        case "minItems" | "minLength" | "minProperties" if rule == 1:
            return "cannot be empty"
        case kind if kind in _BOUNDS:
            return f"must {_BOUNDS[kind].format(rule)}, not {given}"
        case "enum":
            return f"cannot be {given}. {suggest(str(error.instance), rule)}"
        case "pattern":
            return f"must be {error.schema['title']}, not {given}"  # type: ignore[index]
        case "oneOf" | "anyOf":
            keys = ", ".join(option.get("title") or option["required"][0] for option in rule)
            if "dependentSchemas" in list(error.schema_path)[-3:]:
                return f'has "{error.schema_path[-2]}", which goes only with one of: {keys}'
            return f"needs {'exactly ' if error.validator == 'oneOf' else ''}one of: {keys}"
        case "required":
            return f"needs {' and '.join(f'`{key}`' for key in rule if key not in error.instance)}"  # type: ignore[operator]
        case "dependentRequired":
            needed, key = error.message.split("'")[1::2]
            return f'has "{key}", which needs "{needed}"'
    return f"is wrong: {shorten(error.message, 120)}"
