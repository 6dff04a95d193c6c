"""Varied, seeded values that fit a JSON Schema, for dry runs and probes.

Libraries for this draw random text, which never equals an expected answer, and take a second to
import. This one draws from the spec's own words and goes to the extremes that metrics react to.
"""

import math
import random
from collections.abc import Iterator
from typing import Any

from evalspec.spec.outputs import OutputSchema, Schema, resolve

_MAX_DEPTH = 8
_MAX_VALUES = 2000
_MAX_ITEMS = 200
_MAX_WORDS = 20_001
_FILLERS = ("", "alpha", "beta gamma", "Some made-up text. " * 200)


def leaves(value: Any) -> Iterator[Any]:
    """A value, and every key and value within it."""
    yield value
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)


class Sampler:
    """`lean` tilts every choice: -1 to the least, 1 to the most, 0 to chance.

    A `hollow` value says as little as it may: its texts and lists are as short as allowed.
    """

    def __init__(
        self, rng: random.Random, known: list[Any], lean: int = 0, hollow: bool = False
    ) -> None:
        self.rng = rng
        self.known = known
        self.lean = lean
        self.hollow = hollow
        self.words = [x for x in known if isinstance(x, str)]
        self.numbers = [x for x in known if type(x) in (int, float)]
        self.numbers += [float(word) for word in self.words if word[:15].isdecimal()]
        self.root: Schema = {}
        self.budget = 0

    def sample(self, schema: Schema) -> Any:
        self.root, self.budget = schema, 0 if self.hollow else _MAX_VALUES
        return self._value(schema, 0)

    def _between(self, low: int, high: int) -> int:
        if self.lean and self.rng.random() < 0.9:
            return low if self.lean < 0 else high
        return self.rng.randint(low, max(low, high))

    def _beyond_a_threshold(self, usual: int, most: int) -> int:
        """When leaning to the most, a size at or past one of the spec's numbers."""
        limits = [int(n) for n in self.numbers if usual <= n < most] if self.lean > 0 else []
        return self.rng.choice([usual, *limits, *(limit + 1 for limit in limits)])

    def _value(self, declared: Any, depth: int) -> Any:
        self.budget -= 1
        schema = self._flattened(declared)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self.rng.choice(schema["enum"] or [None])
        stated = schema.get("type", _implied_type(schema))
        kind = stated if isinstance(stated, str) else self.rng.choice(stated)
        if kind in ("object", "array") and depth < 3 * _MAX_DEPTH:
            if (
                self.budget > 0
                and self.rng.random() < 0.15
                and (fitting := self._fitting(schema, kind))
            ):
                return self.rng.choice(fitting)
            return (self._object if kind == "object" else self._array)(schema, depth + 1)
        if kind in ("integer", "number"):
            return self._number(schema, whole=kind == "integer")
        if kind == "boolean":
            return bool(self._between(0, 1))
        return self._text(schema) if kind == "string" else None

    def _flattened(self, declared: Any) -> Schema:
        """The schema with `$ref`, `allOf` and one option of each choice folded in."""
        if not isinstance(declared, dict):
            return {}
        parts = list(declared.get("allOf", ()))
        parts += [self.rng.choice(declared[key]) for key in ("anyOf", "oneOf") if key in declared]
        parts += [resolve(declared["$ref"], self.root)] if "$ref" in declared else []
        own = {k: v for k, v in declared.items() if k not in ("allOf", "anyOf", "oneOf", "$ref")}
        own["musts"] = [own["contains"]] if "contains" in own else []
        for part in map(self._flattened, parts):
            ours, theirs = own.get("properties", {}), part.get("properties", {})
            joined = {key: own.get(key, []) + part.get(key, []) for key in ("required", "musts")}
            both = {k: {"allOf": [ours[k], theirs[k]]} for k in ours if k in theirs}
            own = part | own | joined
            if ours or theirs:
                own["properties"] = theirs | ours | both
        return own

    def _fitting(self, schema: Schema, kind: str) -> list[Any]:
        """Whole values of the spec, such as an expected list, that this part accepts."""
        shared = {key: self.root[key] for key in ("$defs", "definitions") if key in self.root}
        checker = OutputSchema("", shared | schema | {"type": kind})
        return [x for x in self.known if isinstance(x, dict | list) and not checker.errors(x)]

    def _object(self, schema: Schema, depth: int) -> dict[str, Any]:
        required, declared = schema.get("required", ()), schema.get("properties", {})
        roomy = depth < _MAX_DEPTH and self.budget > 0
        names = [n for n in declared if n in required or (roomy and self._between(0, 1))]
        names += [name for name in required if name not in declared]
        if not declared and roomy and schema.get("additionalProperties") is not False:
            keys = {"type": "string"} | self._flattened(schema.get("propertyNames"))
            names += [self._value(keys, depth) for _ in range(self._between(0, 8))]
        other = schema.get("additionalProperties")
        return {name: self._value(declared.get(name, other), depth) for name in names}

    def _array(self, schema: Schema, depth: int) -> list[Any]:
        least, each = schema.get("minItems", 0), schema.get("items", {})
        room = 12 if depth < _MAX_DEPTH and self.budget > 0 else 0
        room = self._beyond_a_threshold(room, _MAX_ITEMS) if room and depth <= 2 else room
        size = self._between(least, min(schema.get("maxItems", least + room), least + room))
        fixed = [*schema.get("prefixItems", ()), *({"allOf": [m, each]} for m in schema["musts"])]
        items = [self._value(part, depth) for part in fixed]
        for _ in range(0 if each is False else min(size * 8, _MAX_VALUES)):
            if len(items) < size:
                item = self._value(each, depth)
                items += [] if schema.get("uniqueItems") and item in items else [item]
        return items

    def _number(self, schema: Schema, whole: bool) -> float:
        step = schema.get("multipleOf", 1 if whole else 0.01)
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + step)
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - step)
        near = [n + nudge for n in self.numbers for nudge in (0, 0, step, -step)]
        stepped = whole or "multipleOf" in schema
        fitting = [n for n in near if low <= n <= high and not (stepped and n % step)]
        if fitting and self.rng.random() < (0.1 if self.lean else 0.5):
            number = self.rng.choice(fitting)
        else:
            low = low if math.isfinite(low) else min(-10, high - 100)
            high = high if math.isfinite(high) else max(100, low + 100)
            steps = self._between(math.ceil(low / step), math.floor(high / step))
            number = min(max(round(step * steps, 10), low), high)
        return int(number) if whole else float(number)

    def _text(self, schema: Schema) -> str:
        pool = [*self.words, *map(str, self.numbers)]
        if self.hollow:
            text = ""
        elif self.lean > 0 and self.rng.random() < 0.5:
            text = " ".join(pool)
            text += " x" * self._beyond_a_threshold(0, _MAX_WORDS if self.budget > 0 else 0)
        else:
            text = self.rng.choice(pool if pool and self.rng.random() < 0.7 else _FILLERS)
        return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]


def _implied_type(schema: dict[str, Any]) -> str:
    if "properties" in schema:
        return "object"
    return "array" if "items" in schema else "string"
