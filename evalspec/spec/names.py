"""Turns nodes into what they name or hold: prompts, schemas, models, templates."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from functools import reduce
from os.path import isfile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evalspec.errors import MAX_PROBLEMS_SHOWN, Location, Problem, SpecError, suggest
from evalspec.spec.declarations import Model, Overrides
from evalspec.spec.documents import Node, read_text, read_yaml
from evalspec.spec.includes import Merged
from evalspec.spec.models import default_name, model_mistakes, overridden, param_mistakes
from evalspec.spec.outputs import OutputSchema, located_mistakes
from evalspec.spec.templates import RenderError, Snippet, Template
from evalspec.values import to_text

_UNKNOWN = "{{ range }}"  # stands in for a broken template: nothing follows from its shape


def declared(node: Node) -> dict[str, Any]:
    """The fields that every declaration has."""
    return {"name": node.path[-1], "where": node.where, "folder": node.folder.resolve()}


class Names:
    """What cannot be resolved is reported and replaced by a blank, so that loading goes on."""

    def __init__(self, merged: Merged, overrides: Overrides) -> None:
        self.merged = merged
        self.complain = merged.complain
        self.snippets: list[Snippet] = []
        self.texts: dict[str, tuple[str, Location]] = {}
        self.schemas: dict[str, OutputSchema] = {}
        for name, node in merged.named["prompts"].items():
            with self.reporting(node):
                self.texts[name] = _text(node)
        for name, node in merged.named["schemas"].items():
            with self.reporting(node):
                self.schemas[name] = _schema(name, node)
        self.prompts = {name: self._prompt(name) for name in self.texts}
        models = {name: self._model(node) for name, node in merged.named["models"].items()}
        self.default_model = default_name(models)
        self.models = overridden(models, overrides)
        self.used_models: set[str] = set()
        self.cells: list[dict[str, Any]] = []  # `vars` and `matrix` in each cell of the matrix

    @contextmanager
    def reporting(self, node: Node) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            self.merged.problems += error.named_at(node.where).problems

    def refer(self, section: str, node: Node, name: str | None = None) -> str:
        """The name that the node gives, after checking that the section declares it."""
        name = node.value if name is None else name
        if not self.merged.may_declare(section, name):
            known = self.merged.named[section]
            hint = f"Declare it under `{section}`."
            if known and len(self.merged.problems) < MAX_PROBLEMS_SHOWN:  # each costs a search
                hint = suggest(name, known)
            self.complain(node, f'{node.name}: there is no {section[:-1]} "{name[:60]}". {hint}')
        return name

    def template(self, node: Node, default: Any = None, expands: bool = False) -> Template:
        parts = default if node.value is None else self._parts(node, expands)
        return Template(parts, node.where)

    def optional(self, node: Node) -> Template | None:
        return None if node.value is None else self.template(node)

    def condition(self, node: Node) -> Template | None:
        """A template for a truth value or a count, which plain text can never be."""
        if isinstance(node.value, str) and "{{" not in node.value and "{%" not in node.value:
            self.complain(node, f'{node.name} is plain text; write "{{{{ {node.value} }}}}"')
        return self.optional(node)

    def _parts(self, node: Node, expands: bool) -> Any:
        if isinstance(node.value, dict):
            return {key: self._parts(child, expands) for key, child in node.items()}
        if isinstance(node.value, list):
            return [self._parts(child, expands) for child in node]
        marks = ("{{", "{%", "${") if expands else ("{{", "{%")
        if isinstance(node.value, str) and any(mark in node.value for mark in marks):
            return self._checked(
                Snippet(node.value, node.where, expands=expands, block=node.is_block)
            )
        return node.value

    def _checked(self, snippet: Snippet) -> Snippet:
        snippet = replace(snippet, id_field=self.merged.one("scenarios").get("id", "id"))
        try:
            snippet.check(self._included)
        except SpecError as error:
            self.merged.problems += error.problems
            return Snippet(_UNKNOWN, snippet.where)
        self.snippets.append(snippet)
        return snippet

    def _included(self, name: str, by: Location) -> tuple[str, Location]:
        if name in self.texts:
            return self.texts[name]
        if isfile(path := Path(by.file).parent / name):  # noqa: PTH113 (Path's raises on long names)
            return read_text(path), Location(str(path))
        if self.merged.may_declare("prompts", name):
            return "", by
        hint = suggest(name, self.texts)
        raise SpecError.at(by, f'includes "{name[:60]}", which is no prompt or file. {hint}')

    def _prompt(self, name: str, fenced: frozenset[str] = frozenset()) -> Template:
        source, where = self.texts[name]
        block = self.merged.named["prompts"][name].is_block
        snippet = Snippet(source, where, as_text=True, fenced=fenced, block=block)
        return Template(self._checked(snippet), where)

    def prompt(self, node: Node, fenced: frozenset[str] = frozenset()) -> Template:
        name = self.refer("prompts", node)
        if name not in self.prompts:
            return Template("", node.where)
        return self._prompt(name, fenced) if fenced else self.prompts[name]

    def schema(self, node: Node) -> OutputSchema | None:
        if node.value is None:
            return None
        return self.schemas.get(self.refer("schemas", node), OutputSchema(node.value, {}))

    def params(self, node: Node, templated: bool = False) -> dict[str, Any]:
        for child, message in param_mistakes(node, templated):
            self.complain(child, message)
        return dict(node.value or {})

    def model(self, name: str, node: Node) -> str:
        """A declared model's name; an id used in its place is declared on the spot."""
        name = self.default_model if name == "default" else name
        self.used_models.add(name)
        if name not in self.models:
            excused = name == "default" and self.merged.damaged("models")
            if "/" not in name and not excused:
                self.refer("models", node, name)
            folder = node.folder.resolve()
            self.models[name] = Model(name=name, where=node.where, folder=folder, model=name)
        return name

    def model_choice(self, node: Node) -> Template:
        """An agent's `model`: a name, or a template that gives one in each cell of the matrix."""
        choice = self.template(node, "default")
        if not choice.snippets:
            return Template(self.model(choice.parts, node), choice.where)
        sound = choice.parts.source == node.value and not self.merged.damaged("vars", "matrix")
        for scope in self.cells if sound else ():
            try:
                self.model(to_text(choice.render(scope)), node)
            except RenderError as error:
                reason = str(error).removeprefix(f"{choice.where}: ")
                self.complain(node, f"{node.name} sees `matrix` and `vars`: {reason}")
        return choice

    def tool(self, node: Node, needs_one: bool = False) -> str:
        server, dot, _ = node.value.partition(".")
        environments = self.merged.named["environments"]
        misspelt = get_close_matches(server[:100], environments) and not self.merged.named["tools"]
        if self.merged.may_declare("environments", server) or misspelt:
            self.refer("environments", node, server)
            if needs_one and not dot:
                self.complain(node, f'{node.name}: name one of its tools, as "{server}.TOOL"')
            return str(node.value)
        tool = self.merged.named["tools"].get(self.refer("tools", node, server))
        if tool is not None and dot and "mcp" not in tool:
            self.complain(node, f'{node.name}: "{server}" is a single tool, not a server')
        if tool is not None and needs_one and not dot and "mcp" in tool:
            self.complain(node, f'{node.name}: name one tool of the server, as "{server}.TOOL"')
        return str(node.value)

    def _model(self, node: Node) -> Model:
        for child, message in model_mistakes(node):
            self.complain(child, message)
        settings = {"model": node.value} if isinstance(node.value, str) else node.value
        return Model(**declared(node), **settings)


def _text(node: Node) -> tuple[str, Location]:
    if isinstance(node.value, str):
        return node.value, node.where
    path = node.folder / node.value["file"]
    return read_text(path), Location(str(path))


def _schema(name: str, node: Node) -> OutputSchema:
    in_file = list(node.value) == ["file"]
    schema = read_yaml(node.folder / str(node.value["file"])) if in_file else node
    if not isinstance(schema.value, dict):
        raise SpecError.at(schema.where, f"{node.name} must be a mapping")
    problems = [
        Problem(reduce(Node.__getitem__, place, schema).where, f"{node.name} {mistake}")
        for place, mistake in located_mistakes(schema.value)
    ]
    if problems:
        raise SpecError(problems)
    return OutputSchema(name, schema.value)
