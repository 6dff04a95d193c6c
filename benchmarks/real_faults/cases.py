"""Runs one spec of a case through the command line, in this process, against a loopback server."""

import contextlib
import json
import runpy
import tempfile
from functools import cache
from pathlib import Path

import yaml
from click.testing import CliRunner

from benchmarks.real_faults import provider as scripts
from evalspec.cli import main
from tests.provider import Provider, completion

HERE = Path(__file__).resolve().parent
CASES = sorted((HERE / "reports").glob("[0-9]*/"), key=lambda path: int(path.name.split("-")[0]))


@cache
def _server():
    return Provider()


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.about = json.loads((folder / "case.json").read_text(encoding="utf-8"))

    def _model(self):
        """A case that is being drafted may bring a provider.py of its own."""
        if "script" not in self.about:
            return runpy.run_path(str(self.folder / "provider.py"))["answer"]
        path = HERE / "worlds" / f"{self.about.get('world')}.json"
        world = json.loads(path.read_text(encoding="utf-8")) if "world" in self.about else []
        return lambda body: getattr(scripts, self.about["script"])(scripts.Call(body, world))

    def _serve(self):
        model = self._model()

        def answer(request):
            reply = model(dict(request))
            reply = {"content": reply} if isinstance(reply, str) else dict(reply)
            finish = reply.pop("finish_reason", "tool_calls" if reply.get("tool_calls") else "stop")
            usage = (
                len(json.dumps(request["messages"])) // 4,
                len(reply.get("content") or "") // 4 + 1,
            )
            whole = completion("", finish, usage=usage)
            whole.body["choices"][0]["message"] = {"role": "assistant", **reply}
            return whole

        _server().answer = answer
        _server().requests.clear()
        return _server().url

    def findings(self, twin):
        """Those of `run` or, where there is a judge, of `audit --judge` after it."""
        spec = yaml.safe_load((self.folder / f"{twin}.yaml").read_text(encoding="utf-8"))
        flags = self.folder / f"{twin}.args"
        run, env = (
            ["run", f"{twin}.yaml", *(flags.read_text().split() if flags.exists() else [])],
            {},
        )
        if spec.get("models"):
            env = {"BASE": self._serve(), "OPENAI_API_KEY": "none"}
            names = (
                "openai/m" if name == "default" else f"{name}=openai/{name}"
                for name in spec["models"]
            )
            run += ["--api-base", env["BASE"], *(f"--model={name}" for name in names)]
        judged = any("judge" in metric for metric in spec["metrics"].values())
        found = []
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(self.folder):
            for command in [run, ["audit", "--judge"]][: 1 + judged]:
                argv = [*command, "--db", f"{scratch}/e.duckdb", "--format", "json"]
                done = CliRunner().invoke(main, argv, env=env, catch_exceptions=False)
                if done.stdout.strip():
                    found = json.loads(done.stdout)["findings"]
                elif command is run:
                    return [{"code": "refused", "severity": "warning", "message": done.stderr}]
        return found
