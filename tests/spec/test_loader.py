"""Whole specs: what is reported, includes, overrides and limits."""

from pathlib import Path

import pytest

from evalspec.errors import SpecError
from evalspec.spec.declarations import Overrides
from evalspec.spec.loader import load

SOUND = """\
vars: {tone: calm}
models:
  small: {model: openai/a, api_base: "http://127.0.0.1:1/v1", api_key: k, params: {seed: 1}}
prompts:
  ask: |
    Be {{ vars.tone }}.
    {{ scenario.question }}
  relay: "{{ input.text }}"
schemas:
  label:
    type: object
    properties:
      topic: {type: string}
agents:
  solo: {prompt: ask, output: label}
  helper: {prompt: relay}
  team:
    steps:
      - {name: first, agent: helper, with: {text: "{{ scenario.question }}"}}
      - {name: last, value: {topic: "{{ steps.first }}", votes: 1}}
scenarios:
  - {id: 1, question: a, answer: b}
metrics:
  correct:
    use: exact_match
    with: {actual: "{{ output.topic }}", expected: "{{ scenario.answer }}"}
  votes: {value: "{{ output.votes }}"}
compare: {agents: [solo, team], primary: correct}
gates:
  - {metric: correct, agent: team, not_worse_by: 0.1}
"""

SLIPS = [
    ("vars:", "varz:", 1, 'Did you mean "vars"?'),
    ("{tone: calm}", "[calm]", 1, "must be a mapping"),
    ("models:", "modles:", 2, 'Did you mean "models"?'),
    ("api_key: k", "apikey: k", 3, 'Did you mean "api_key"?'),
    ("api_key: k", "api_key: $MY_KEY", 3, 'write "${MY_KEY}"'),
    ("http://127", "127", 3, "must be a URL"),
    ("seed: 1", "temprature: 1", 3, 'Did you mean "temperature"?'),
    ("seed: 1", "num_retries: 1", 3, "evalspec does"),
    ("seed: 1", "aws_secret_access_key: a", 3, "would be stored"),
    ("seed: 1", "extra_body: a", 3, "must be a mapping"),
    ("seed: 1", 'seed: "${SEED}"', 3, "not expanded in params"),
    ("seed: 1", 'seed: "{{ vars.tone }}"', 3, "an agent's `params` can"),
    ("vars.tone", "vars.tnoe", 6, 'Did you mean "tone"?'),
    ("    {{ scenario.question }}", "    {{ scenario.question | uper }}", 7, '"upper"?'),
    ("    {{ scenario.question }}", "    {% if false %}{{ senario }}{% endif %}", 7, '"scenario"?'),
    ("    {{ scenario.question }}", "    {{ senario | default('') }}", 7, '"scenario"?'),
    ("    {{ scenario.question }}", "    {% include 'relya' %}", 7, 'Did you mean "relay"?'),
    ('"{{ input.text }}"', "{{ input.text }}", 8, "must be quoted"),
    ('"{{ input.text }}"', "{file: gone.j2}", 8, "gone.j2: there is no such file"),
    ("{type: string}", "{type: strng}", 13, 'Did you mean "string"?'),
    ("prompt: ask,", "prompt: aks,", 15, 'Did you mean "ask"?'),
    ("prompt: ask,", "promt: ask,", 15, 'Did you mean "prompt"?'),
    ("output: label", "output: lable", 15, 'Did you mean "label"?'),
    ("output: label", "output: label, repairs: -1", 15, "must be at least 0, not -1"),
    ("output: label", "output: label, model: smal", 15, 'Did you mean "small"?'),
    ("output: label", 'output: label, model: "{{ x"', 15, "bad template"),
    ("{prompt: relay}", "{prompt: relay, prompt: ask}", 16, "already on line 16"),
    ("agent: helper", "agent: {{ x }}", 19, "must be quoted"),
    ("agent: helper", "agent: team", 17, "cycle: team → team"),
    ("name: first,", "name: first, eahc: 2,", 19, 'Did you mean "each"?'),
    ("name: first,", "name: first, when: vars.tone,", 19, 'write "{{ vars.tone }}"'),
    ("name: first,", "name: first, until: '{{ 1 }}',", 19, 'which needs "rounds"'),
    ("scenarios:", "senarios:", 21, 'Did you mean "scenarios"?'),
    ("  - {id: 1, question: a, answer: b}", "  gone.csv", 21, "no such file"),
    ("metrics:", "metrcs:", 23, 'Did you mean "metrics"?'),
    ("    use:", "    uses:", 25, 'Did you mean "use"?'),
    ("[solo, team]", "[solo, taem]", 28, 'Did you mean "team"?'),
    ("[solo, team]", "[solo, solo, team]", 28, "lists solo twice"),
    ("primary:", "primry:", 28, 'Did you mean "primary"?'),
    ("not_worse_by: 0.1", "min: 2, max: 1", 30, "can never pass"),
]


@pytest.mark.parametrize(("old", "new", "line", "said"), SLIPS, ids=[slip[1] for slip in SLIPS])
def test_one_slip_gives_one_error_with_its_line_and_mend(project, old, new, line, said):
    assert SOUND.count(old) == 1
    project.write("spec.yaml", SOUND.replace(old, new))
    (error,) = project.errors().splitlines()
    assert error.startswith(f"spec.yaml:{line}: ")
    assert said in error


def test_slips_of_every_kind_are_reported_together(project):
    text = SOUND.replace("metrics:", "metrcs:").replace("prompt: ask,", "prompt: aks,")
    text = text.replace("seed: 1", "seed: 1, seed: 2").replace("steps.first", "steps.frist")
    project.write("spec.yaml", text.replace("{type: string}", "{tpye: string}"))
    lines = [int(error.split(":")[1]) for error in project.errors().splitlines()]
    assert lines == [3, 13, 15, 20, 23]


def test_a_flood_of_errors_is_cut_short(project):
    project.spec(agents={f"a{n}": {"prompt": f"p{n}"} for n in range(150)}, scenarios=[{"id": 1}])
    errors = project.errors().splitlines()
    assert (len(errors), errors[-1]) == (101, "… and 50 more")


def loaded(**overrides):
    spec, problems = load(Path("spec.yaml"), Overrides(**overrides))
    if problems:
        raise SpecError(problems)
    return spec


def test_included_files_are_merged_once_with_paths_relative_to_themselves(project):
    project.write("lib/base.yaml", "name: base\nprompts: {ask: {file: text/ask.j2}}")
    project.write("lib/text/ask.j2", "{% include 'part.j2' %}!\n")
    project.write("lib/text/part.j2", "{{ vars.word }}\n")
    project.write("lib/solo.yaml", "include: base.yaml\nagents: {solo: {prompt: ask}}")
    project.spec("include: [lib/base.yaml, lib/solo.yaml]", vars={"word": 1}, scenarios=[{}])
    spec = loaded(vars={"word": "hi"})
    assert spec.name == "spec"
    assert spec.agents["solo"].prompt.render({"vars": spec.vars}) == "hi!"


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ("\nvars: {tone: 1}", "other.yaml:1: vars.tone is already declared at spec.yaml:1"),
        ("include: spec.yaml", 'other.yaml:1: including "spec.yaml" makes a cycle'),
        ("include: gone.yaml", "other.yaml:1: gone.yaml: there is no such file"),
        ("name: x\nprompts: {p: {file: bad.j2}}", "bad.j2:2: bad template"),
        ("prompts: {p: \"{% include 'bad.j2' %}\"}", "bad.j2:2: bad template"),
        ("schemas: {s: {file: bad.yaml}}", 'bad.yaml:2: schemas.s has the unknown keyword "max"'),
    ],
)
def test_an_error_in_another_file_names_that_file(project, other, said):
    project.write("spec.yaml", SOUND + "include: other.yaml")
    project.write("other.yaml", other)
    project.write("bad.j2", "fine\n{% if %}")
    project.write("bad.yaml", "type: number\nmax: 1")
    (error,) = project.errors().splitlines()
    assert error.startswith(said)


def test_a_hundred_files_may_be_included_and_no_more(project):
    project.write("spec.yaml", SOUND + "include: 1.yaml")
    for number in range(1, 100):
        project.write(f"{number}.yaml", f"include: {number + 1}.yaml")
    project.write("100.yaml", "repeats: 7")
    assert loaded().repeats == 7
    project.write("100.yaml", "include: 101.yaml")
    assert project.errors() == "100.yaml:1: a spec may include at most 100 files\n"


def chain(length, width):
    def calling(name):
        return {"steps": [{"name": f"s{n}", "agent": name} for n in range(width)]}

    agents = {f"a{n}": calling(f"a{n + 1}") for n in range(length)}
    return agents | {f"a{length}": {"steps": [{"name": "s", "value": 1}]}}


@pytest.mark.parametrize(
    ("sections", "said"),
    [
        ({"agents": chain(20, 1)}, "more than 20 deep"),
        ({"agents": chain(15, 10)}, "more than 10,000 steps"),
        ({"matrix": {f"m{n}": list(range(10)) for n in range(30)}}, "over 1,000 cells"),
        ({"matrix": {"m": [1, "1"]}}, "lists 1 twice"),
    ],
)
def test_a_spec_that_would_explode_is_refused(project, sections, said):
    project.spec(**{"agents": chain(19, 1), "scenarios": [{}]} | sections)
    (error,) = project.errors().splitlines()
    assert said in error


@pytest.mark.parametrize(
    ("overrides", "wanted"),
    [
        ({"models": {"default": "openai/b"}}, ("openai/b", "http://127.0.0.1:1/v1", "k")),
        ({"models": {"small": "groq/b"}}, ("groq/b", None, None)),
        ({"api_base": "http://127.0.0.1:2"}, ("openai/a", "http://127.0.0.1:2", "k")),
        (
            {"models": {"default": "openai/b"}, "api_base": "http://127.0.0.1:2"},
            ("openai/b", "http://127.0.0.1:2", None),
        ),
    ],
)
def test_a_replaced_model_keeps_its_params_and_gives_no_other_its_key(project, overrides, wanted):
    project.write("spec.yaml", SOUND)
    (model,) = loaded(**overrides).models.values()
    assert (model.model, model.api_base, model.api_key) == wanted
    assert model.params == {"seed": 1}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--model", "openai/b"], '--model: nothing uses a model "default"'),
        (["--model", "smal=openai/b"], 'Did you mean "small"?'),
        (["--model", "small="], "--model: the model id is empty"),
        (["--api-base", "http://127.0.0.1:2"], '--api-base: nothing uses a model "default"'),
        (["--model", "small=openai/b", "--api-base", "localhost:2"], "must be a URL"),
        (["--model", "small=local/./b", "--api-base", "http://127.0.0.1:2"], "runs in process"),
        (["--var", "tnoe=1"], '--var: the spec has no var "tnoe". Did you mean "tone"?'),
        (["--agent", "sloo"], 'Did you mean "solo"?'),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(project, flags, said):
    text = SOUND.replace("models:", "models:\n  big: openai/big")
    project.write("spec.yaml", text.replace("{prompt:", "{model: small, prompt:"))
    result = project.cli("plan", "spec.yaml", *flags)
    assert result.exit_code == 2
    assert said in result.stderr


def test_options_and_the_matrix_reach_the_request(project, provider):
    project.spec(
        """
        vars: {a: 1, b: 1, c: 1}
        matrix: {heat: [0, 1e-1]}
        prompts: {ask: "{{ vars }}"}
        agents: {solo: {prompt: ask, params: {temperature: "{{ matrix.heat }}"}}}
        scenarios: [{id: 1}]
        """,
        models={},
    )
    variables = ["--var", "a=010", "--var", "b=[1, no]", "--var", "c=x=2"]
    project.run("--model", "openai/other", "--api-base", provider.url, *variables)
    assert sorted((r["temperature"], r["model"], r.prompt) for r in provider.requests) == [
        (heat, "other", '{"a": "010", "b": [1, "no"], "c": "x=2"}') for heat in (0, 0.1)
    ]


def test_variables_are_needed_only_to_run_and_are_stored_unexpanded(project, provider, monkeypatch):
    model = {"model": "openai/${SPEC_NAME:-usual}", "api_base": "${SPEC_URL}"}
    project.spec(
        prompts={"ask": "${SPEC_URL}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{}],
        models={"default": model},
    )
    assert project.cli("validate", "spec.yaml").exit_code == 0
    refused = project.cli("run", "spec.yaml")
    assert refused.exit_code == 2
    assert "environment variable SPEC_URL" in refused.stderr
    monkeypatch.setenv("SPEC_URL", provider.url)
    project.run()
    assert [(r["model"], r.prompt) for r in provider.requests] == [("usual", "${SPEC_URL}")]
    (run,) = project.sql("select spec from runs")
    assert run["spec"]["models"]["default"].items() >= model.items()


def test_concurrency_is_set_for_declared_models_and_bare_ids_alike(project):
    project.write("spec.yaml", SOUND.replace("{prompt: relay}", "{prompt: relay, model: groq/b}"))
    assert [model.concurrency for model in loaded(concurrency=3).models.values()] == [3, 3]


def test_a_models_numbers_may_come_from_variables_and_are_checked(project, monkeypatch):
    model = {"model": "openai/m", "timeout": "${WAIT_S:-30}", "concurrency": "${AT_ONCE}"}
    shared = {"prompts": {"p": "hi"}, "agents": {"a": {"prompt": "p"}}, "scenarios": [{"id": 1}]}
    project.spec(models={"default": model}, **shared)
    assert "set AT_ONCE, or give it a default" in project.errors()
    monkeypatch.setenv("AT_ONCE", "0")
    assert "concurrency must be at least 1" in project.errors()
    monkeypatch.setenv("AT_ONCE", "3")
    spec, problems = load(Path("spec.yaml"), Overrides())
    assert not problems
    assert (spec.models["default"].timeout, spec.models["default"].concurrency) == (30, 3)
