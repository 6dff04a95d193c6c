import pickle
import re

import pytest

from evalspec.errors import Location, SpecError
from evalspec.spec import filters
from evalspec.spec.templates import RenderError, Snippet

SCOPE = {
    "x": {"items": [1, 2], "none": None, "flag": True, "text": "<é's>", "b": 1, "a": 2},
    "bare": {"k": 1},
    "rows": [{"n": 1, "tag": "a", "in": {"k": 5}}, {"n": 2, "tag": "b"}],
    "votes": {"p": {"v": "b"}, "q": None, "r": {"v": "a"}},
    "output": ["GRADED", "GRADED"],
}


def snippet(source, **options):
    made = Snippet(source, Location("s.yaml", 3), **options)
    made.check(lambda name, _: ("{% include 'self' %}", Location("self.j2")))
    return made


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("x.items", [1, 2]),
        ("bare.items() | list", [["k", 1]]),
        ("bare | items | length", 1),
        ("rows | map(attribute='n')", [1, 2]),
        ("'y' if rows | selectattr('n', 'gt', 5) else 'n'", "n"),
        ("rows | selectattr('in.k', 'defined') | pluck('n')", [1]),
        ("rows | map(attribute='in.k', default=0)", [5, 0]),
        ("x.none | default('d')", "d"),
        ("x.absent | default('d')", "d"),
        ("x.absent is defined", False),
        ("x.items[1:] | default([])", [2]),
        ("[] | first | default(7)", 7),
        ("'a' if false", ""),
        ("'abc' | int(-1)", -1),
        ("'-12345678901234567891' | int", -12345678901234567891),
        ("' 1.5 ' | float", 1.5),
        ("7 % 4", 3),
        ("bare | reverse", ["k"]),
        ("[3, 1, 3, 2] | difference([2])", [3, 1]),
        ("bare | difference([])", ["k"]),
        ("[3, 1, 3] | intersect([1, 3])", [3, 1]),
        ("[bare, 1] | union([2, bare])", [{"k": 1}, 1, 2]),
        ("[[1, [2]], none, 'ab'] | flatten", [1, 2, "ab"]),
        ("votes | pluck('v')", {"p": "b", "q": None, "r": "a"}),
        ("votes | pluck('v') | majority", "b"),
        ("[none, none, bare, 1, bare] | majority", {"k": 1}),
        ("[none] | majority", None),
        ("rows | key_by('tag') | pluck('n')", {"a": 1, "b": 2}),
        ("'[1, null]' | from_json", [1, None]),
        ("'a1 b22' | regex_findall('([a-z])([0-9]+)')", [["a", "1"], ["b", "22"]]),
    ],
)
def test_a_lone_expression_keeps_its_type(expression, value):
    assert snippet(f"{{{{ {expression} }}}}\n").render(SCOPE) == value


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ x.none }} {{ x.flag }} {{ bare }}", 'null true {"k": 1}'),
        ("{{ x.items }}", "[1, 2]"),
        ("{{ 'a' ~ bare ~ x.none }}", 'a{"k": 1}null'),
        ("{{ [bare, true] | join(' ') }}", '{"k": 1} true'),
        ("{{ bare | trim }} {{ bare | replace('k', 'j') }}", '{"k": 1} {"j": 1}'),
        ("{{ '%s %.1f' % (bare, 2) }} {{ '%s' | format(none) }}", '{"k": 1} 2.0 null'),
        ("{{ '{} {b}'.format(bare, b=true) }} {{ '%(k)d' % bare }}", '{"k": 1} true 1'),
        ("{{ {'b': x.text, 'a': 1} | tojson }}", '{"b": "<é\'s>", "a": 1}'),
        ("{% for r in rows %}{{ loop.index }}{{ loop.previtem is defined }}{% endfor %}",
         "1false2true"),
        ("{% macro m(a=1) %}{{ a }}{{ caller() }}{% endmacro %}{% call m() %}c{% endcall %}", "1c"),
    ],
)  # fmt: skip
def test_data_is_printed_as_json_never_as_python(source, text):
    assert snippet(source, as_text=True).render(SCOPE) == text


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("typo", "'typo' is undefined"),
        ("x.txet", 'Did you mean "text"'),
        ("bare['items']", 'no field "items"'),
        ("bare.keys", 'no field "keys"'),
        ("rows | map(attribute='typo') | length", 'no field "typo"'),
        ("rows | selectattr('typo', 'none')", 'no field "typo"'),
        ("[typo] | length", "undefined"),
        ("{'a': typo}", "undefined"),
        ("typo | pprint", "undefined"),
        ("typo is none", "undefined"),
        ("typo is string", "undefined"),
        ("typo in []", "undefined"),
        ("typo | items", "undefined"),
        ("typo.a | default(1)", "undefined"),
        ("[] | first is none", "empty"),
        ("x.none | select | length", "expected a list, not null"),
        ("x.items[2]", "no element 2 among 2"),
        ("'abc' | int", '"abc" is not a number'),
        ("'nan' | float", "not a number"),
        ("'1,5' | float", "decimal point"),
        ("'abc' | difference([])", "expected a list"),
        ("[bare, bare] | key_by('k')", "would lose one"),
        ("x.items.append(3)", "unsafe"),
        ("x.text.__class__", "has no field"),
        ("'a' * 10**7", "size limit"),
        ("9 ** (9 ** 9)", "size limit"),
        ("range(10**6)", "too big"),
    ],
)
def test_nothing_missing_or_unbounded_passes_for_a_value(expression, reason):
    with pytest.raises(RenderError, match=rf"^s\.yaml:3: .*{re.escape(reason)}"):
        snippet(f"{{{{ {expression} }}}}").render(SCOPE)
    assert SCOPE["x"]["items"] == [1, 2]


def test_rendered_text_is_limited():
    with pytest.raises(RenderError, match="50,000,000 characters"):
        snippet("{% for _ in range(99999) %}{{ 'a' * 999999 }}{% endfor %}").render({})


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{% if false %}{{ x | plcuk }}{% endif %}", 'no filter "plcuk". Did you mean "pluck"?'),
        ("{{ x is nubmer }}", 'no test "nubmer". Did you mean "number"?'),
        ("{{ x | random }}", 'no filter "random"'),
        ("{{ x ", "bad template"),
        ("{{ " + "9" * 5000 + " }}", "bad template"),
        ("{{ " + "(" * 5000 + " }}", "nested too deeply"),
        ("{% extends 'a' %}", "`include` only"),
        ("{% include x %}", "name in quotes"),
        ("{% include 'self' %}", "includes itself"),
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_template_is_refused_before_it_runs(source, reason):
    with pytest.raises(SpecError, match=rf"^s\.yaml:3: .*{re.escape(reason)}"):
        snippet(source)


def test_only_the_authors_text_is_expanded_and_what_it_gives_is_no_template(monkeypatch):
    monkeypatch.setenv("GIVEN", "{{ 7*7 }}")
    made = snippet("${GIVEN} ${ABSENT_VARIABLE:-b} {{ text }}", expands=True)
    assert made.render({"text": "${GIVEN}"}) == "{{ 7*7 }} b ${GIVEN}"
    assert snippet("${GIVEN} {{ 1 }}").render({}) == "${GIVEN} 1"


@pytest.mark.parametrize(
    "source",
    [
        "{{ output }}",
        "{% set a = output %}{% with b = a %}{{ b }}{% endwith %}",
        "{% for a in output %}{{ a }}{{ loop.previtem | default }}{% endfor %}",
        "{% macro m(a) %}{{ caller(a) }}{% endmacro %}{% call(b) m(output) %}{{ b }}{% endcall %}",
        "{% filter replace('X', output[0]) %}X{% endfilter %}",
        "{% set o = output %}{% set a | replace('X', o[0]) %}X{% endset %}{{ a }}",
        "{% set n = namespace(a=1) %}{% for i in [0, 1] %}{{ n.a }}{% set n.a = output %}"
        "{% endfor %}",
    ],
)
def test_graded_text_is_fenced_however_a_judges_prompt_prints_it(source):
    made = snippet(f"Grade {{{{ bare.k }}}}: {source}", as_text=True, fenced=frozenset(["output"]))
    text = pickle.loads(pickle.dumps(made)).render(SCOPE)
    outside = re.sub(r"<(data-\w+)>.*?</\1>", "", text, flags=re.DOTALL)
    assert "GRADED" in text
    assert outside.strip() == "Grade 1:"


def test_set_filters_find_a_number_among_a_mappings_keys():
    keyed = filters.key_by([{"i": 1}, {"i": 2}], "i")
    assert filters.difference([1, 2, 3], keyed) == [3]
    assert filters.intersect(keyed, [2]) == ["2"]
    assert len(filters.union(keyed, [2, 3])) == 3
    assert filters.difference([1], ["1"]) == [1]
