import pytest

from evalspec.spec.outputs import OutputSchema, schema_mistakes

LABEL = OutputSchema(
    "label", {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
)


@pytest.mark.parametrize(
    "reply",
    [
        '{"n": 1}',
        '```json\n{"n": 1}\n```',
        'Sure! Here it is: {"n": 1}. Anything else?',
        'Using {braces} and [1], first {"n": 0}, or rather:\n{"n": 1}',
        '```python\nprint({})\n```\n```\n{"n": 1}\n```',
    ],
)
def test_json_is_found_in_a_fence_or_among_sentences(reply):
    assert LABEL.read(reply) == {"n": 1}


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("I cannot say.", "not JSON"),
        ('{"n": "one"}', r"\$\.n: 'one' is not of type 'integer'"),
        ('{"n": NaN}', "not of type 'integer'"),
        ('{"outer": {"n": 1}, "cut', "not JSON"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_an_unfit_reply_is_told_what_to_mend(reply, fault):
    with pytest.raises(ValueError, match=fault):
        LABEL.read(reply)


def test_a_schema_for_text_takes_a_reply_without_quotes():
    assert OutputSchema("word", {"enum": ["yes", "no"]}).read(" yes\n") == "yes"


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"type": "strng"}, 'no type "strng". Did you mean "string"?'),
        ({"items": {"requird": []}}, 'unknown keyword "requird". Did you mean "required"?'),
        ({"pattern": "("}, "is not a 'regex'"),
        ({"pattern": "a{99999999999999999999}"}, "is not a 'regex'"),
        ({"properties": ["a"]}, "not a JSON Schema at $.properties"),
        ({"$ref": "other.json"}, "not within this schema"),
        ({"$ref": "#/required", "required": []}, "not within this schema"),
        ({"not": {"$ref": "#"}}, "leads back to itself"),
        ({"required": ["a"], "additionalProperties": False}, "which it does not allow"),
        (nested(99), "more than 30 deep"),
    ],
)
def test_what_json_schema_would_ignore_or_loop_on_is_refused(schema, said):
    (mistake,) = schema_mistakes(schema)
    assert said in mistake


def test_recursive_and_much_shared_schemas_are_accepted():
    shared = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    assert not list(schema_mistakes({"$defs": shared | {"d40": {}}}))
    assert not list(schema_mistakes({"properties": {"child": {"$ref": "#"}}}))
    assert not list(schema_mistakes(nested(30)))
    assert not list(schema_mistakes({"anyOf": [{}], "items": {"$ref": "#/anyOf/0"}}))
