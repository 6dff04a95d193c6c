import json
import subprocess
import sys
from textwrap import dedent

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import settings

import evalspec
from evalspec.cli import main
from tests.provider import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


class Project:
    """A user's folder, which is the working directory, and the commands run in it."""

    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def spec(self, text="", name="spec.yaml", **sections):
        """Write YAML text as it is, then the sections; `models` defaults to the provider."""
        text = dedent(text).strip("\n")
        if "\nmodels:" not in f"\n{text}":
            sections.setdefault("models", {"default": self.provider.model()})
        rest = yaml.safe_dump(sections, sort_keys=False) if sections else ""
        return self.write(name, f"{text}\n{rest}")

    def cli(self, *arguments, input=None):
        """In this process. The result has `exit_code`, `stdout` and `stderr`."""
        return CliRunner().invoke(main, [*map(str, arguments)], input, catch_exceptions=False)

    def json(self, *arguments, exit_code=0):
        result = self.cli(*arguments, "--format", "json")
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    def run(self, *flags, spec="spec.yaml", exit_code=0):
        """The JSON report."""
        return self.json("run", spec, *flags, exit_code=exit_code)

    def errors(self, spec="spec.yaml"):
        """What `validate` says of a spec that it refuses."""
        result = self.cli("validate", spec)
        assert result.exit_code == 2, result.output
        return result.stderr

    def sql(self, query):
        return evalspec.query(query)

    def start(self, *arguments, **options):
        """As a real process, with its output piped."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        argv = [sys.executable, "-m", "evalspec", *map(str, arguments)]
        return subprocess.Popen(argv, cwd=self.folder, **pipes | options)


@pytest.fixture
def project(tmp_path, provider, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("EVALSPEC_DB", "OPENAI_API_KEY", "OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    return Project(tmp_path, provider)
