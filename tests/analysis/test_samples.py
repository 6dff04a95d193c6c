import random

import pytest

from evalspec.analysis.samples import Sampler
from evalspec.spec.outputs import OutputSchema

TREE = {"type": "object", "properties": {"below": {"type": "array", "items": {"$ref": "#"}}}}
SCHEMAS = [
    {"type": "integer", "exclusiveMinimum": 0, "maximum": 30, "multipleOf": 5},
    {"type": ["number", "null"], "minimum": 0.5, "maximum": 0.7},
    {"type": "string", "minLength": 3, "maxLength": 5},
    {"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": True, "minItems": 2},
    {"type": "array", "items": {"type": "integer"}, "contains": {"const": 7}},
    {"type": "array", "prefixItems": [{"type": "string"}, {"type": "boolean"}], "items": False},
    {"type": "object", "additionalProperties": {"type": "integer"}},
    {"allOf": [{"properties": {"a": {"type": "integer"}}}, {"required": ["a"]}]},
    TREE | {"required": ["below"]},
]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_samples_fit_their_schema_and_vary(schema):
    rngs = [(random.Random(seed), seed % 3 - 1) for seed in range(12)]
    values = [Sampler(rng, ["word", 7, 13], lean).sample(schema) for rng, lean in rngs]
    assert [value for value in values if OutputSchema("", schema).errors(value)] == []
    assert len(set(map(repr, values))) > 1
