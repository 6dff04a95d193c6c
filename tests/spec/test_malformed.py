"""No spec, however malformed, gives anything but a SpecError."""

import copy
import os
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evalspec.analysis.flow import trace_flow
from evalspec.errors import SpecError
from evalspec.spec.declarations import Overrides
from evalspec.spec.documents import Node, parse_yaml
from evalspec.spec.loader import load
from evalspec.spec.scenarios import load_scenarios
from evalspec.spec.templates import RenderError, Snippet

EXAMPLES = int(os.environ.get("EVALSPEC_FUZZ_EXAMPLES", 50))

EVERY_KEY = """\
name: all
include: []
vars: {seats: {a: 1}}
matrix: {m: [small]}
models:
  small: {model: openai/a, api_base: "${URL}", api_key: k, price: {input: 1, output: 1}}
prompts: {ask: "{{ scenario.q }}", grade: "{{ output }}"}
schemas:
  s: {properties: {n: {$ref: "#/$defs/n"}}, required: [n], $defs: {n: {anyOf: [{enum: [1]}]}}}
sources: {code: {path: "{{ scenario.q }}"}}
tools:
  server: {mcp: {command: [x], env: {A: b}}, bind: {a: 1}}
  expert: {agent: solo, description: d}
agents:
  solo: {prompt: ask, system: ask, model: "{{ matrix.m }}", output: s, params: {seed: 1}}
  react: {prompt: ask, tools: [expert, server.a], messages: []}
  web: {http: {url: u, headers: {a: b}, poll: {url: u, until: "{{ reply }}"}}, map: {output: 1}}
  program: {command: [x], request: {a: 1}}
  old: {recorded: {file: r.csv}}
  past: {run: {id: r}}
  team:
    steps:
      - {name: a, agent: solo, each: "{{ vars.seats }}", min_ok: 1, rounds: 2, until: "{{ 1 }}"}
      - {name: b, agent: {switch: "{{ 1 }}", cases: {1: react}}, retry: {attempts: 2}}
      - {name: c, steps: [{name: d, tool: server.a, with: {}}], when: true, result: 1}
scenarios: [{id: 1, q: a}]
metrics:
  one: {value: "{{ output }}", range: [0, 1], agents: [solo], examples: [{expect: 1}]}
  two: {judge: {prompt: grade, params: {}, labels: l.csv}}
  three: {sql: select 1, default: 0}
compare: {agents: [solo, team], baseline: solo, primary: one, slices: [q], cluster: q}
gates: [{metric: one, agent: team, min: 0}]
limits: {tokens: 1}
plugins: [p.py]
"""
DOCUMENT = parse_yaml(EVERY_KEY, "").value
ODD = [
    None, True, 0, -1, 1.5, 10**30, "", " ", "a\0", "x" * 300, ".", "#", "solo", "team", "default",
    "{{", "{{ x }}", "{{ [] }}", "${", "spec.yaml", [], [[]], [None], [1, "a"], ["solo"], {},
    {"": 1}, {"file": ""}, {"file": 1}, {"file": "a\0"}, {"file": "spec.yaml", "encoding": "\0"},
    {"$ref": "#"},
]  # fmt: skip


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


PLACES = list(places(DOCUMENT))
KEYS = sorted({place[-1] for place in PLACES if isinstance(place[-1], str)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("malformed")


def problems_of(folder, text):
    (path := folder / "spec.yaml").write_text(text, encoding="utf-8")
    try:
        spec, problems = load(path, Overrides())
        return problems + trace_flow(spec).problems
    except SpecError as error:
        return error.problems


def test_the_spec_that_is_mutated_is_sound(folder):
    assert problems_of(folder, EVERY_KEY) == []


@settings(max_examples=EXAMPLES * 2)
@given(st.sampled_from(PLACES), st.sampled_from(ODD), st.sampled_from([None] * 200 + KEYS))
def test_any_value_in_any_place(folder, place, value, other_key):
    holder = document = copy.deepcopy(DOCUMENT)
    for key in place[:-1]:
        holder = holder[key]
    holder[other_key if other_key and isinstance(holder, dict) else place[-1]] = value
    problems = problems_of(folder, yaml.dump(document, Dumper=yaml.CSafeDumper))
    assert all(problem.where.file for problem in problems)


@settings(max_examples=EXAMPLES)
@given(st.integers(0, len(EVERY_KEY)), st.integers(0, 30), st.text("{}[]:,-&*!|>'\"#%?\n\t a1<"))
def test_any_slip_of_the_keyboard(folder, at, lost, typed):
    problems = problems_of(folder, EVERY_KEY[:at] + typed[:4] + EVERY_KEY[at + lost :])
    assert all(problem.where.line for problem in problems)


_WORDS = [
    "x", "x.a", "1", "'a'", "none", "[]", "[x, 1]", "{'a': x}", "x[1:]", "x[0]", "(x, 1)", "x.a()",
    "x | first", "x | map('int')", "x | default", "x | pluck()", "range(a=1, a=2)", "loop", "self",
]  # fmt: skip
_TAGS = [
    "{{ A }}", "{{ A is defined }}", "{{ A % B }}", "{{ A ~ B }}", "{{ (A)(*B) }}", "{{ A[B] }}",
    "{% set A = B %}", "{% for A in B %}{{ A }}{% endfor %}", "{% filter first %}{% endfilter %}",
    "{% set x | default %}{% endset %}", "{% block b %}{{ A }}{% endblock %}", "{% include A %}",
    "{% macro m(x=A) %}{{ B }}{% endmacro %}", "{% call A %}{% endcall %}", "{{ A if B }}",
]  # fmt: skip


@settings(max_examples=EXAMPLES)
@given(st.lists(st.tuples(*map(st.sampled_from, (_TAGS, _WORDS, _WORDS))), min_size=1, max_size=2))
def test_any_template(folder, parts):
    source = "".join(tag.replace("A", a).replace("B", b) for tag, a, b in parts)
    spec = {"vars": {"x": 1}, "agents": {"a": {"steps": [{"name": "s", "value": source}]}}}
    problems = problems_of(folder, yaml.safe_dump(spec | {"scenarios": [{}]}))
    assert all(problem.where.line for problem in problems)
    try:
        made = Snippet(source, Node(None, "s").where, as_text=True, fenced=frozenset("x"))
        made.check(lambda _, by: ("", by))
        assert "Undefined" not in made.render({"x": {"a": 1}})
    except (SpecError, RenderError) as refusal:
        assert str(refusal).startswith("s:1: ")


@settings(max_examples=EXAMPLES * 2)
@given(
    st.sampled_from([".csv", ".tsv", ".json", ".jsonl", ".yaml"]),
    st.lists(st.sampled_from([*'[]{},;:"\n\r\t\0 1-', "id", '"id"', "sep=", '{"a":1}', "\ufeff"])),
)
def test_any_scenario_file(folder, suffix, pieces):
    (path := Path(folder, "s" + suffix)).write_bytes("".join(pieces).encode())
    try:
        assert load_scenarios(Node(str(path), "spec.yaml"), ["a"]).rows
    except SpecError as error:
        assert str(error).startswith(str(path))
