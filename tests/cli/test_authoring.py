import json
import subprocess
import sys

from jsonschema import Draft202012Validator

from evalspec.spec.documents import read_yaml


def test_the_starter_project_runs_as_it_is_on_any_provider(project, provider):
    provider.answer = lambda request: {"topic": "food"}
    assert project.cli("init").exit_code == 0
    moved = ("--model", "openai/scripted", "--api-base", provider.url)
    report = project.run(*moved, spec="specs/quickstart.yaml")
    assert report["agents"]["one_call"]["trials"] >= 24
    assert report["agents"]["panel"]["metrics"]["correct"]["mean"] == 0.25


def test_init_gives_a_next_command_that_a_shell_can_run(project):
    assert "cd 'my evals' && evalspec run" in project.cli("init", "my evals").stdout


def test_init_keeps_the_users_files_and_wires_up_the_editor(project):
    project.cli("init", "new")
    spec = project.folder / "new/specs/quickstart.yaml"
    named = spec.read_text().splitlines()[0].partition("$schema=")[2]
    schema = json.loads((spec.parent / named).read_text())
    assert schema == json.loads(project.cli("schema").stdout)
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate(read_yaml(spec).value)

    spec.write_text("mine")
    assert "kept" in project.cli("init", "new").stdout
    assert spec.read_text() == "mine"


def test_validate_gives_its_errors_as_json_too(project):
    project.spec("agents: {a: {prompt: nope}}\nscenarios: [{q: 1}]")
    result = project.json("validate", "spec.yaml", exit_code=2)
    assert (result["valid"], result["findings"]) == (False, [])
    assert [(error["file"], error["line"]) for error in result["errors"]] == [("spec.yaml", 1)]


def test_metrics_lists_built_in_installed_and_the_specs_own_functions(project):
    project.write("mine.py", "import evalspec\n@evalspec.metric\ndef tidy(text): 'Is it tidy?'")
    project.spec(plugins=["mine.py"])
    listed = project.cli("metrics", "spec.yaml").stdout
    for expected in ("exact_match(actual, expected", "citation_grounding(", "Is it tidy?"):
        assert expected in listed


def test_help_loads_nothing_heavy():
    argv = [sys.executable, "-X", "importtime", "-m", "evalspec", "--help"]
    lines = subprocess.run(argv, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in loaded
    assert not loaded & {"duckdb", "litellm", "aiohttp", "jinja2", "jsonschema", "mcp", "yaml"}


def test_the_shell_completes_commands(project, monkeypatch):
    asked = {"COMP_WORDS": "evalspec res", "COMP_CWORD": "1", "_EVALSPEC_COMPLETE": "bash_complete"}
    for name, value in asked.items():
        monkeypatch.setenv(name, value)
    assert project.start().communicate()[0].split() == ["plain,rescore"]
