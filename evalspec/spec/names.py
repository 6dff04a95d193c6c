"""Turns nodes into what they name or hold: prompts, schemas, models, templates."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from evalspec.errors import Location, Problem, SpecError, suggest
from evalspec.spec.declarations import DataFile, Model, Overrides
from evalspec.spec.documents import Node, read_text, read_yaml
from evalspec.spec.includes import Merged
from evalspec.spec.outputs import OutputSchema, schema_mistakes
from evalspec.spec.templates import Snippet, Template

_PARAMS = (
    "temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens", "seed", "stop",
    "frequency_penalty", "presence_penalty", "repetition_penalty", "repeat_penalty", "logit_bias",
    "logprobs", "top_logprobs", "reasoning_effort", "thinking", "tool_choice", "min_tokens",
    "parallel_tool_calls", "response_format", "extra_body", "top_a", "reasoning",
)  # fmt: skip
_RESERVED = (
    "model",
    "messages",
    "tools",
    "stream",
    "n",
    "api_key",
    "api_base",
    "timeout",
    "extra_headers",
    "max_retries",
)


def declared(node: Node) -> dict[str, Any]:
    """The fields that every declaration has."""
    return {"name": node.path[-1], "where": node.where, "folder": node.folder.resolve()}


def data_file(node: Node) -> DataFile:
    return DataFile(node.folder / node.get("file", node.value), node.get("encoding", "utf-8"))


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
        self.models = {name: self._model(node) for name, node in merged.named["models"].items()}
        self._override_models(overrides)

    @contextmanager
    def reporting(self, node: Node) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            self.merged.problems += error.named_at(node.where).problems

    def refer(self, section: str, node: Node, name: str | None = None) -> str:
        """The name that the node gives, after checking that the section declares it."""
        name = node.value if name is None else name
        known = self.merged.named[section]
        if name not in known and (section, name) not in self.merged.broken and self.merged.whole:
            hint = suggest(name, known) if known else f"Declare it under `{section}`."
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
            return self._checked(Snippet(node.value, node.where, expands=expands))
        return node.value

    def _checked(self, snippet: Snippet) -> Snippet:
        try:
            snippet.check(self._included)
        except SpecError as error:
            self.merged.problems += error.problems
            return Snippet("{{ range }}", snippet.where)  # of unknown shape, so nothing follows
        self.snippets.append(snippet)
        return snippet

    def _included(self, name: str, by: Location) -> tuple[str, Location]:
        path = Path(by.file).parent / name
        if name not in self.texts and not path.is_file():
            raise SpecError.at(by, f'includes "{name}", which is no prompt or file')
        return self.texts.get(name) or (read_text(path), Location(str(path)))

    def _prompt(self, name: str, fenced: frozenset[str] = frozenset()) -> Template:
        source, where = self.texts[name]
        return Template(self._checked(Snippet(source, where, True, fenced=fenced)), where)

    def prompt(self, node: Node, fenced: frozenset[str] = frozenset()) -> Template:
        name = self.refer("prompts", node)
        if name not in self.prompts:
            return Template("", node.where)
        return self._prompt(name, fenced) if fenced else self.prompts[name]

    def schema(self, node: Node) -> OutputSchema | None:
        if node.value is None:
            return None
        return self.schemas.get(self.refer("schemas", node), OutputSchema(node.value, {}))

    def params(self, node: Node) -> dict[str, Any]:
        """Providers ignore a misspelt parameter, so one close to a known name is refused."""
        for name, child in node.items():
            if name in _RESERVED:
                self.complain(child, f'{node.name} cannot set "{name}": evalspec does')
            elif name not in _PARAMS and (near := get_close_matches(name.lower(), _PARAMS, 1, 0.8)):
                hint = f'Did you mean "{near[0]}"? If not, put it under `extra_body`.'
                self.complain(child, f'{node.name} has "{name}". {hint}')
        return dict(node.value or {})

    def model(self, name: str, node: Node) -> str:
        """A declared model's name; an id used in its place is declared on the spot."""
        if name not in self.models:
            if name == "default" and len(self.merged.named["models"]) == 1:
                return next(iter(self.merged.named["models"]))
            if "/" not in name:
                self.refer("models", node, name)
            self.models[name] = Model(
                name=name, where=node.where, folder=node.folder.resolve(), model=name
            )
        return name

    def _model(self, node: Node) -> Model:
        self.params(node["params"])
        settings = {"model": node.value} if isinstance(node.value, str) else node.value
        return Model(**declared(node), **settings)

    def _override_models(self, overrides: Overrides) -> None:
        place = Location("--model")
        only = next(iter(self.models)) if len(self.models) == 1 else "default"
        for given, model_id in overrides.models.items():
            name = only if given == "default" else given
            if name not in self.models and name != "default":
                hint = suggest(name, self.models)
                self.merged.problems.append(Problem(place, f'no model "{name}". {hint}'))
            new = Model(name=name, where=place, folder=Path.cwd(), model=model_id)
            old = self.models.get(name, new)
            if model_id in self.models:
                new = replace(self.models[model_id], name=name)
            elif old.model.split("/")[0] == model_id.split("/")[0] and not overrides.api_base:
                new = replace(old, model=model_id, price=None, where=place, folder=Path.cwd())
            else:  # another provider must not get this one's endpoint or key
                new = replace(new, params=old.params, api_base=overrides.api_base)
            self.models[name] = new
        if overrides.api_base and not overrides.models and only in self.models:
            self.models[only] = replace(self.models[only], api_base=overrides.api_base)
        for name, model in self.models.items() if overrides.concurrency else ():
            self.models[name] = replace(model, concurrency=overrides.concurrency or 1)


def _text(node: Node) -> tuple[str, Location]:
    if isinstance(node.value, str):
        return node.value, node.where
    path = node.folder / node.value["file"]
    return read_text(path), Location(str(path))


def _schema(name: str, node: Node) -> OutputSchema:
    if list(node.value) == ["file"]:
        schema = read_yaml(node.folder / str(node.value["file"])).value
    else:
        schema = node.value
    if not isinstance(schema, dict):
        raise SpecError.at(node.where, f"{node.name} must be a mapping")
    if faults := list(schema_mistakes(schema)):
        raise SpecError(Problem(node.where, f"{node.name} {fault}") for fault in faults)
    return OutputSchema(name, schema)
