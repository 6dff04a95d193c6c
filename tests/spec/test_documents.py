import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from evalspec.errors import SpecError
from evalspec.spec.documents import MAX_SPEC_BYTES, parse_yaml, read_yaml


def refusal(text):
    with pytest.raises(SpecError) as caught:
        parse_yaml(text, "s.yaml")
    return str(caught.value)


@pytest.mark.parametrize(
    "word", ["no", "on", "Yes", "010", "007", "1:30", "2026-01-05", "2024-13-45", "=", "1_000"]
)
def test_what_yaml_1_1_would_convert_stays_text_as_key_and_value(word):
    assert parse_yaml(f"{word}: {word}", "s.yaml").value == {word: word}


def test_numbers_booleans_and_null_are_read_as_in_json():
    read = parse_yaml("[1e-1, -3, 0.5, true, False, null, ~, '1', !!str 2]", "s.yaml").value
    assert read == [0.1, -3, 0.5, True, False, None, None, "1", "2"]
    assert [type(value) for value in read[:2]] == [float, int]


def test_merged_keys_give_way_to_own_keys_and_to_earlier_merges():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}"
    assert parse_yaml(text, "s.yaml").value["c"] == {"x": 3, "y": 1, "z": 2}


_LEAVES = st.none() | st.booleans() | st.integers() | st.text()


@given(st.recursive(_LEAVES, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8))
def test_quoted_data_is_read_back_unchanged(value):
    class Quoting(yaml.SafeDumper):
        def ignore_aliases(self, _):
            return True

    Quoting.add_representer(str, lambda d, s: d.represent_scalar("tag:yaml.org,2002:str", s, '"'))
    assert parse_yaml(yaml.dump([value], Dumper=Quoting), "s.yaml").value == [value]


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("a: 1\nb: 2\na: 3", 3, '"a" is already on line 1; remove one'),
        ("a: 1\nb: {{ x }}", 2, "must be quoted"),
        ("a: 1\nb: {{ x }} and more", 2, "must be quoted"),
        ("a: 1\nb: {{ x | f('a') }}", 2, "must be quoted"),
        ("a: 1\nb: {key: ${KEY}}", 2, 'quote a variable: "${NAME}"'),
        ("a:\n\tb: 1", 2, "spaces, not tabs"),
        ("a: 1\nb: Note: this", 2, 'quote text that holds ": "'),
        ("a:\u00a01\nb: 2", 2, "no-break space"),
        ('a: 1\nb: "\\d+"', 2, "single quotes"),
        ("```yaml\na: 1\n```", 1, "code fence"),
        ("a: 1\nb: \x1b[0m", 2, "remove the character '\\x1b'"),
        ("a: 1\nb: \udcff", 2, "remove the character"),
        ("a: 1\n---\nb: 2", 3, "second document"),
        ("a: !!python/object:os.system x", 1, "tags"),
        ("a: &a [*a]", 1, "no finished anchor"),
        ("a: {<<: 3}", 1, "mappings only"),
        ("a: 'open\nb: 1\n", 3, "the cause may be on line 1"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_the_mend(text, line, advice):
    message = refusal(text)
    assert message.startswith(f"s.yaml:{line}: ")
    assert advice in message
    assert "\n" not in message


def laughs(leaf, levels):
    lines = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, levels + 1)]
    return "\n".join([f"l0: &l0 {leaf}", *lines])


def test_aliases_cannot_multiply_values_or_text_without_limit():
    assert len(parse_yaml(laughs("x", 5), "s.yaml").value["l5"]) == 10
    assert "aliases repeat more than 1,000,000 values" in refusal(laughs("x", 50))
    assert "more than 20,000,000 characters" in refusal(laughs("x" * 100_000, 3))
    assert "more than 20,000,000 characters" in refusal(laughs(f"{{? {'x' * 100_000} : 1}}", 3))


def test_nesting_is_limited_whether_written_out_or_aliased():
    assert parse_yaml("[" * 100 + "]" * 100, "s.yaml").value
    assert "nested more than 100 deep" in refusal("[" * 1_000_000)
    chain = "".join(f"l{n + 1}: &l{n + 1} [*l{n}]\n" for n in range(200))
    assert "nested more than 100 deep" in refusal("l0: &l0 x\n" + chain)


def test_a_file_over_the_size_limit_is_not_read(tmp_path):
    with (path := tmp_path / "s.yaml").open("wb") as file:
        file.truncate(MAX_SPEC_BYTES + 1)
    with pytest.raises(SpecError, match="over the limit of 20 MB"):
        read_yaml(path)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (path := tmp_path / "s.yaml").write_bytes("\ufeffa: |\r\n  é\r\n  b\r\nc: 1\r\n".encode())
    document = read_yaml(path)
    assert (document.value, document["c"].where.line) == ({"a": "é\nb\n", "c": 1}, 4)
