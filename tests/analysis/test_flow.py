"""A false spec error blocks a user entirely, and a missed one costs a run."""

import pytest
import yaml

from evalspec.analysis.flow import trace_flow
from evalspec.spec.declarations import Overrides
from evalspec.spec.loader import load

SPEC = """
vars:
  seats: {growth: upside, risk: downside}
  weights: {high: 3, low: 1}
  field: question
  shots: [{q: one, a: two}]
  empty: []
matrix: {language: [en, fr]}
models: {default: openai/x}
scenarios:
  - {question: q, text_en: a, text_fr: b, answer: A, choices: [x, y], label: 0, items: [1],
     task: {ask: q, gold: g}}
schemas:
  report:
    type: object
    properties:
      summary: {type: string}
      items: {type: array, items: {type: integer}}
      meta: {type: object, additionalProperties: {type: number}}
      open: {type: object, properties: {a: {type: string}}, additionalProperties: {}}
      maybe: {anyOf: [{type: "null"}, {type: object, properties: {note: {type: string}}}]}
      either: {anyOf: [{type: string}, {type: object, properties: {text: {type: string}}}]}
      findings:
        type: array
        items:
          type: object
          properties:
            domain: {enum: [growth, risk]}
            severity: {type: integer}
            tags: {type: array, items: {type: string}}
            place: {type: object, properties: {file: {type: string}}}
      action:
        type: object
        oneOf:
          - {properties: {kind: {const: say}, text: {type: string}}}
          - {properties: {kind: {const: call}, tool: {type: string}}}
      verdict:
        properties: {ok: {type: boolean}}
        if: {properties: {ok: {const: false}}}
        then: {properties: {reason: {type: string}}}
      both: {allOf: [{$ref: "#/$defs/node"}, {properties: {extra: {type: string}}}]}
      tree: {$ref: "#/$defs/node"}
      formula: {$ref: "#/$defs/formula"}
    $defs:
      node:
        type: object
        properties: {name: {type: string}, children: {type: array, items: {$ref: "#/$defs/node"}}}
      formula:
        anyOf:
          - {properties: {left: {$ref: "#/$defs/formula"}, right: {$ref: "#/$defs/formula"}}}
          - {properties: {left: {$ref: "#/$defs/formula"}, power: {$ref: "#/$defs/formula"}}}
          - {properties: {value: {type: number}}}
prompts:
  plain: "{{ scenario.question }}"
  shared: "{{ input.topic }}"
  misspelt: "{{ input.topik }}"
agents:
  writer: {prompt: tried, output: report}
  drafter: {prompt: plain, output: report}
  team:
    steps:
      - {name: opening, agent: drafter, each: "{{ vars.seats }}"}
      - {name: votes, agent: drafter, each: 3, rounds: 2}
      - name: final
        agent: writer
        with: {topic: x, mode: merge, draft1: "{{ steps.votes[0] }}", all: "{{ steps.opening }}"}
compare: {agents: [team]}
"""


@pytest.fixture
def flow_of(tmp_path):
    def traced(prompt="{{ scenario.question }}", **sections):
        document = yaml.safe_load(SPEC) | sections
        document["prompts"]["tried"] = prompt
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        spec, problems = load(tmp_path / "spec.yaml", Overrides())
        assert not problems
        return trace_flow(spec)

    return traced


def refused(flow_of, key, texts):
    """Each text that is refused as a metric, with the message."""
    flow = flow_of(metrics={f"m{n}_": {key: text} for n, text in enumerate(texts)})
    return {
        text: problem.message
        for n, text in enumerate(texts)
        for problem in flow.problems
        if f"m{n}_" in problem.message
    }


VALID_METRICS = """
{{ output.items | length + scenario.items | length }}
{{ output.summary.strip().lower().split()[0].startswith('a') }}
{{ output.summary[:10] | length }}{{ output.summary[0] }}{{ output.findings[-1].domain }}
{{ output.findings[1:] | map(attribute='place.file') | unique | list | length }}
{{ output.findings | sum(attribute='tags', start=[]) | length }}
{{ (output.findings | sort(attribute='severity,domain') | reverse | first).place.file }}
{{ (output.findings | max(attribute='severity')).domain }}{{ output.findings.0.domain }}
{% for domain, group in output.findings | groupby('domain') %}{{ group[0].severity }}{% endfor %}
{% for g in output.findings | groupby('domain') %}{{ g.grouper }}{{ g.list | length }}{% endfor %}
{% for row in output.findings | batch(2) %}{{ row[0].domain }}{% endfor %}
{{ (output.findings | key_by('domain')).risk.severity }}
{{ output.findings | pluck('tags') | flatten | map('lower') | select('in', vars.seats) | join }}
{{ output.findings | selectattr('place', 'defined') | pluck('place') | pluck('file') }}
{{ output.meta.anything + output.meta['a b'] + output.meta.get('x', 0) }}{{ output.open.other }}
{% for key, n in output.meta.items() %}{{ key.upper() }}{{ n * 2 }}{% endfor %}
{{ output.maybe.note if output.maybe else '' }}{{ (output.maybe or {'other': 1}).other }}
{{ (output.maybe | default({'fallback': 1})).fallback }}
{{ output.either.text if output.either is mapping else output.either }}
{{ output.summary.text if output.summary is mapping else output.summary }}
{{ output.action.text if output.action.kind == 'say' else output.action.tool }}
{{ output.verdict.ok or output.verdict.reason }}{{ output.both.name }}{{ output.both.extra }}
{{ output.tree.children[0].children[0].children[0].children[0].children[0].children[0].name }}
{% for node in [output.tree] recursive %}{{ node.name }}{{ loop(node.children) }}{% endfor %}
{{ output.formula.left.right.power.left.value }}{{ output.formula[vars.field] }}
{% macro a(n) %}{{ b(n) }}{{ late }}{% endmacro %}{% macro b(n) %}{{ n.x }}{% endmacro %}{% set late = 1 %}
{% macro m() %}{{ caller(output) }}{% endmacro %}{% call(o) m() %}{{ o.summary }}{% endcall %}
{% set ns = namespace(n=0) %}{% for f in output.findings %}{% set ns.n = ns.n + 1 %}{% endfor %}{{ ns.n }}
{% set x = output.summary %}{% set x = output.tree %}{{ x.name }}
{% if output.summary %}{% set x = output.tree %}{% else %}{% set x = output.verdict %}{% endif %}{{ x.ok }}
{% set a, b = output.tree, output.verdict %}{{ a.name }}{{ b.ok }}
{% set a, b = output.summary.split(':') %}{% set t | trim %}{{ a }}{% endset %}{{ t }}
{% with top = output.findings | first %}{{ top.domain }}{% endwith %}
{% filter upper %}{{ output.summary }}{% endfilter %}{% raw %}{{ nothing.here }}{% endraw %}
{% for name, part in [('a', output.tree), ('b', output.both)] %}{{ part.name }}{% endfor %}
{% for f in output.findings if f.severity > 1 %}{{ loop.index }}{{ loop.previtem.domain }}{% endfor %}
{{ vars.weights[output.summary] }}{{ vars.weights.get('medium', 2) }}{{ vars.empty[0].x }}
{{ {'a': 1, output.summary: 2}.b }}{{ dict(a=output).a.summary }}{{ {1: 'x'}[1] }}{{ range(3)[0] }}
{{ (output.summary | from_json).answer }}{{ (output.summary | regex_findall('(a)(b)'))[0][1] }}
{{ (output.findings + steps.opening.risk.findings)[0].domain }}{{ '%s' % output.summary }}
{% for seat, said in steps.opening.items() %}{{ vars.seats[seat] }}{{ said.summary }}{% endfor %}
{% for seat in steps.opening %}{{ steps.opening[seat].findings[0].domain }}{% endfor %}
{% for seat, said in steps.opening | dictsort %}{{ said.summary }}{% endfor %}
{{ steps.opening.values() | select | map(attribute='findings') | flatten | pluck('domain') }}
{{ (steps.opening | pluck('tree')).risk.name }}{{ (steps.votes | majority).summary }}
{{ tool_calls | selectattr('tool', 'eq', 'x') | pluck('arguments') | pluck('query') }}
{{ scenario.task.ask }}{{ scenario.task.only_in_later_rows }}{{ scenario.choices[scenario.label] }}
{{ scenario.hint if scenario.hint is defined else trial.tokens }}
""".strip().splitlines()  # noqa: E501

MISSPELT_METRICS = {
    "{{ output.sumary }}": "summary",
    "{{ output.sumary | default('') }}": "summary",
    "{{ output.get('sumary', '') }}": "summary",
    "{{ output['sumary'] is defined }}": "summary",
    "{{ output.findings | selectattr('severty', 'gt', 1) | list }}": "severity",
    "{{ output.findings | map(attribute='place.fil') }}": "file",
    "{{ output.findings | rejectattr('tags') | sum(attribute='severty') }}": "severity",
    "{{ (output.findings | reverse | first).domian }}": "domain",
    "{% for f in output.findings %}{% if f.tags %}{{ f.domian }}{% endif %}{% endfor %}": "domain",
    "{% set top = output.findings[0] %}{{ top.domian }}": "domain",
    "{% macro m() %}{{ output.sumary }}{% endmacro %}{{ m() }}": "summary",
    "{{ output.action.tol }}": "tool",
    "{{ output.maybe.nte }}": "note",
    "{{ output.tree.children[0].children[0].nme }}": "name",
    "{{ steps.opning }}": "opening",
    "{{ steps.opening.rsk }}": "risk",
    "{{ steps.votes | pluck('sumary') }}": "summary",
    "{% for _, said in steps.opening.items() %}{{ said.sumary }}{% endfor %}": "summary",
    "{{ scenario.anwser | default('') }}": "answer",
    "{{ scenario.anwser is defined }}": "answer",
    "{{ vars.wieghts | default({}) }}": "weights",
    "{{ ouput | default('') }}": "output",
    "{{ trial.token }}": "tokens",
}


def test_valid_metrics_are_accepted(flow_of):
    assert refused(flow_of, "value", VALID_METRICS) == {}


def test_a_misspelt_field_in_a_metric_gets_its_spelling(flow_of):
    said = refused(flow_of, "value", list(MISSPELT_METRICS))
    assert {t: m.split('"')[-2] for t, m in said.items()} == MISSPELT_METRICS


VALID_QUERIES = [
    "select output->>'summary', output->'findings'->0->>'domain', output.tree.name from trials",
    "select output->>'$.findings[*].place.file', output->>'/findings/0/domain' from trials",
    "select output->>'$.findings[#-1].domain', output->>'$..nme', output->>'$.*' from trials",
    """select output->>'$."summary"', output->>'$.meta.x', output->>'$' from trials""",
    "select json_extract(reply, '$.output.other') from exchanges -- output->>'nope'",
    "select output->>'x' from (select response as output from calls)",
    "with trials as (select response as output from calls) select output->>'x' from trials",
    "select s.output->>'summary' from steps s join trials t using (trial_id)",
    "select list_transform([1], x -> x + 1), data->>'$.task.other' from scenarios",
    "select step_results->'opening'->'risk'->>'summary' from trials",
    "select json_extract(output->>'summary', '$.x'), output->>'summary'->>'y' from trials",
    f"select {' + '.join(['1'] * 600)} from trials",
    "not even sql",
]
MISSPELT_QUERIES = {
    "select output->>'sumary' from trials": "summary",
    "select t.output->'tree'->>'nme' from trials t join steps using (trial_id)": "name",
    "select json_array_length(output, '$.findngs') from trials": "findings",
    "select json_extract_string(output, '$.findings[*].domian') from trials": "domain",
    "with a as (select output.sumary from trials) from a": "summary",
    "select step_results->>'$.opning' from trials": "opening",
    "select output->>'sumary' from steps where name = 'final'": "summary",
    "select data->>'anwser' from trials join scenarios using (scenario_id)": "answer",
}


def test_valid_json_paths_are_accepted(flow_of):
    assert refused(flow_of, "sql", VALID_QUERIES) == {}


def test_a_misspelt_json_path_gets_its_spelling(flow_of):
    said = refused(flow_of, "sql", list(MISSPELT_QUERIES))
    assert {t: m.split('"')[-2] for t, m in said.items()} == MISSPELT_QUERIES


@pytest.mark.parametrize(
    "prompt",
    [
        "{% include 'shared' %}{{ input.draft1.summary }}{{ input.all.risk.findings }}",
        "{{ input.critique | default('') }}{{ input.get('tone') }}{{ input.draft2 | default('') }}",
        "{% if input.mode == 'revise' %}{{ input.critique }}{% else %}{{ input.all }}{% endif %}",
        "{% if input.topic is defined %}a{% elif input.topics is defined %}b{% endif %}",
        "{% set mode = input.mode %}{{ input.critique if mode == 'revise' }}",
        "{% if 'critique' in input %}{{ input.critique.text }}{% endif %}",
        "{% if round is defined %}{{ round }}{% endif %}{{ vars.tone | default('plain') }}",
        "{% for shot in vars.shots %}{{ shot.q }}{% endfor %}{{ matrix.language }}{{ trial.id }}",
    ],
)
def test_a_prompt_may_allow_for_what_only_other_callers_give(flow_of, prompt):
    assert flow_of(prompt).problems == []


@pytest.mark.parametrize(
    ("prompt", "meant"),
    [
        ("{% include 'misspelt' %}", "topic"),
        ("{{ input.topik | default('') }}", "topic"),
        ("{% if input.topic %}{{ input.topik }}{% endif %}", "topic"),
        ("{{ input.draft1.sumary }}", "summary"),
        ("{{ input.all | pluck('findings') | flatten | pluck('domian') }}", "domain"),
        ("{{ matrix.langauge }}", "language"),
    ],
)
def test_a_misspelling_is_followed_through_with_and_includes(flow_of, prompt, meant):
    (message,) = {problem.message for problem in flow_of(prompt).problems}
    assert f'Did you mean "{meant}"?' in message


@pytest.mark.parametrize(
    ("prompt", "fields"),
    [
        ("{{ scenario[vars.field] }}", set()),
        ("{{ scenario['text_' ~ matrix.language] }}", {"text_en", "text_fr"}),
        ("{% for k in ['label', 'items'] %}{{ scenario[k] }}{% endfor %}", {"label", "items"}),
        ("{% set all = scenario %}{{ all.label }}", {"label"}),
        ("{% if scenario.answer == 'A' %}Think of A.{% endif %}", {"answer"}),
        ("{% macro m(x) %}{{ x }}{% endmacro %}{{ m(scenario.answer) }}", {"answer"}),
    ],
)
def test_an_agent_gets_the_fields_that_its_templates_pick(flow_of, prompt, fields):
    assert flow_of(prompt).inputs == {"question", *fields}


@pytest.mark.parametrize(
    ("prompt", "expected", "leaks"),
    [
        ("{{ scenario.choices }}", "{{ scenario.choices[scenario.label] }}", False),
        ("{{ scenario.task.ask }}", "{{ scenario.task.gold }}", False),
        ("", "{{ scenario.question | reverse }}", False),
        ("{{ scenario.task }}", "{{ scenario.task.gold }}", True),
        ("{{ scenario | tojson }}", "{{ scenario.answer }}", True),
        ("{{ scenario.answer }}", "{{ scenario.answer.split('####')[-1] | trim }}", True),
    ],
)
def test_an_answer_is_told_from_its_question(flow_of, prompt, expected, leaks):
    given = {"actual": "{{ output.summary }}", "expected": expected}
    flow = flow_of(prompt, metrics={"right": {"use": "exact_match", "with": given}})
    assert bool(flow.metrics["right"].answers & flow.agents["team"].reached) == leaks
