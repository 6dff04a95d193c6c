"""An environment that is a folder and a shell, cut off from the machine."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from evalspec.environments.base import Environment, Instance, in_scenario
from evalspec.environments.isolation.base import WORK_FOLDER, Completed, Limits, Sandbox
from evalspec.environments.isolation.bubblewrap import Bubblewrap, check_bubblewrap
from evalspec.environments.isolation.container import Container, container_program, fetch_image
from evalspec.environments.isolation.files import archive, files_of
from evalspec.errors import EvalspecError, SpecError, TrialError
from evalspec.redaction import cut_out
from evalspec.spec.documents import Node
from evalspec.spec.environments import mistake
from evalspec.spec.outputs import OutputSchema
from evalspec.spec.templates import Scope
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.values import Row, shorten, to_json, to_text

_PATH = f"A file's path, absolute or from {WORK_FOLDER}."
_TOOLS = {
    "bash": (
        f"Run a shell command in {WORK_FOLDER}. Files last between calls, but variables and the "
        "working folder do not.",
        {"command": "The command."},
    ),
    "read_file": ("Read a text file.", {"path": _PATH}),
    "write_file": (
        "Write a text file, replacing what it held.",
        {"path": _PATH, "content": "The file's whole text."},
    ),
}
# An image may have no bash.
_SHELL = ["sh", "-c", 'command -v bash >/dev/null && exec bash -c "$0" || exec sh -c "$0"']
_WRITE = ["sh", "-c", 'mkdir -p -- "$(dirname -- "$0")" && cat > "$0"']
_READ = ["sh", "-c", 'head -c "$1" < "$0"']


class SandboxEnvironment(Environment):
    key = "sandbox"

    def prepare(self, scopes: Iterable[tuple[str, Scope]]) -> list[ToolDefinition]:
        self.timeout = None  # each command has its own
        self.settings = self.node["sandbox"]
        self.reading_state_changes_it = "state" in self.node
        known = ("timeout", "memory_mb", "processes", "network")
        self.limits = Limits(**{k: v.value for k, v in self.settings.items() if k in known})
        try:
            self.program = container_program() if "image" in self.settings else None
            if not self.program:
                check_bubblewrap()
        except EvalspecError as error:
            raise mistake(self.settings, str(error)) from None
        for scenario_id, scope in scopes:
            try:
                self._check(scope)
            except SpecError as error:
                varies = "scenario" in self.declared.settings.names
                raise in_scenario(scenario_id, error) if varies else error from None
        self.schemas = {name: OutputSchema(name, _schema(it)) for name, (_, it) in _TOOLS.items()}
        return [
            ToolDefinition(name, description, self.schemas[name].schema, self.declared)
            for name, (description, _) in _TOOLS.items()
        ]

    def _check(self, scope: Scope) -> None:
        for node in (self.settings["setup"], *(node for _, node in self.node["state"].items())):
            if "sources" not in self.declared.part(node).names:
                self.commands(node, scope)
        if "sources" not in self.declared.part(self.settings["files"]).names:  # not fetched yet
            files_of(self, self.settings["files"], scope)

    def fetch(self, scopes: Iterable[tuple[str, Scope]]) -> None:
        node = self.settings["image"]
        for _, scope in scopes if self.program else ():
            try:
                fetch_image(self.program, to_text(self.render(node, scope)))
            except EvalspecError as error:
                raise mistake(node, str(error)) from None

    def commands(self, node: Node, scope: Scope) -> list[list[str]]:
        """Text is for the shell. A list is a program with its arguments, or several commands."""
        given = self.render(node, scope)
        if given in (None, "", []):
            return []
        if not isinstance(given, str | list):
            raise mistake(node, f"must give a command, not {shorten(to_json(given), 60)}")
        first = given[0] if isinstance(given, list) else None
        several = isinstance(first, list) or (isinstance(first, str) and len(first.split()) > 1)
        return [
            [*map(to_text, command)] if isinstance(command, list) else [*_SHELL, to_text(command)]
            for command in (given if several else [given])
        ]

    def instance(self, scope: Scope) -> Instance:
        if not self.program:
            return _Shell(self, scope, Bubblewrap(self.limits))
        image = to_text(self.render(self.settings["image"], scope))
        return _Shell(self, scope, Container(self.limits, self.program, image))


def _schema(parameters: dict[str, str]) -> Row:
    properties = {name: {"type": "string", "description": it} for name, it in parameters.items()}
    closed = {"required": list(parameters), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


class _Shell(Instance):
    def __init__(self, environment: SandboxEnvironment, scope: Scope, sandbox: Sandbox) -> None:
        self._environment, self._scope, self._sandbox = environment, scope, sandbox
        self._max_chars = environment.declared.max_chars
        self._stack = ExitStack()

    def start(self) -> None:
        environment, settings = self._environment, self._environment.settings
        self._stack.enter_context(self._sandbox)
        if files := files_of(environment, settings["files"], self._scope):
            packed = archive(files, environment.limits.memory_mb << 20)
            _must(self._sandbox.run(["tar", "-x", "-f", "-"], packed), "copying `files`")
        for argv in environment.commands(settings["setup"], self._scope):
            _must(self._sandbox.run(argv), "`setup`")

    def call(self, tool: str, arguments: Row) -> ToolResult:
        if errors := self._environment.schemas[tool].errors(arguments):
            return ToolResult.error("; ".join(errors))
        if tool == "bash":
            return self._bash(arguments["command"])
        path, content = arguments["path"], arguments.get("content")
        if content is None:
            done = self._sandbox.run([*_READ, path, str(min(self._max_chars * 4 + 4, 999_999))])
            said = done.stdout
        else:
            done = self._sandbox.run([*_WRITE, path], content.encode())
            said = f"Wrote {len(content):,} characters to {path}."
        if done.exit_code:
            return ToolResult.error(f"{path}: {done.stderr.strip().rpartition(': ')[2]}")
        return ToolResult(said, said)

    def _bash(self, command: str) -> ToolResult:
        done = self._sandbox.run([*_SHELL, command])
        room = max(self._max_chars - 200, 2)
        stderr = _clip(done.stderr, max(room // 2, room - len(done.stdout)))
        stdout = _clip(done.stdout, room - min(len(stderr), room - 1))
        said = [stdout, stderr, f"[exit code {done.exit_code}]" if done.exit_code else ""]
        text = "\n".join(part.removesuffix("\n") for part in said if part) or "[no output]"
        value = {"exit_code": done.exit_code, "stdout": stdout, "stderr": stderr}
        return ToolResult(value, text, is_error=bool(done.stopped_by))

    def state(self) -> dict[str, Any]:
        state = {}
        for key, node in self._environment.node["state"].items():
            done = Completed(0, "", "")
            for argv in self._environment.commands(node, self._scope):
                if (done := self._sandbox.run(argv)).exit_code:
                    break
            state[key] = {"exit_code": done.exit_code, "stdout": done.stdout, "stderr": done.stderr}
        return state

    def interrupt(self) -> None:
        self._sandbox.interrupt()

    def close(self) -> None:
        self._stack.close()


def _must(done: Completed, what: str) -> None:
    if done.exit_code:
        said = shorten((done.stderr.strip() or done.stdout.strip())[-300:], 300)
        raise TrialError(f"{what} exited with {done.exit_code}{': ' if said else ''}{said}")


def _clip(text: str, most: int) -> str:
    """The start and the end, since a traceback or a summary comes last."""
    if len(text) <= most:
        return text
    start, end = most // 2, len(text) - most // 2
    return cut_out(text, start, end, f"\n[cut: {end - start:,} characters]\n")
