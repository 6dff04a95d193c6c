"""An environment as declared. Its kind, in `evalspec.environments`, gives the keys a meaning."""

import re
from typing import Any

from evalspec.errors import SpecError
from evalspec.spec.declarations import Spec, Tool
from evalspec.spec.documents import Key, Node
from evalspec.spec.names import Names, declared
from evalspec.spec.references import reachable, tools_of
from evalspec.spec.templates import Template

_CHANGES_TABLES = re.compile(r"\b(create|drop|alter)\s", re.IGNORECASE)
_NEVER_TEMPLATES = ("description", "tools", "python", "bind")


class DeclaredEnvironment(Tool, frozen=True, kw_only=True):
    """It is among a spec's `tools`, since agents name it as they do a server."""

    node: Node
    settings: Template

    def part(self, node: Node) -> Template:
        """The template of this node, which lies within the declaration."""
        parts: Any = self.settings.parts
        keys: tuple[Key, ...] = node.path[len(self.node.path) :]
        for key in keys if node.value is not None else ():
            parts = parts[key]
        return Template(None if node.value is None else parts, node.where)

    @property
    def shown(self) -> Template:
        """What an agent can read as it is, with no tool of the spec's in between."""
        return self.part(self.node["sandbox"]["files"])

    @property
    def state_keys(self) -> list[str] | None:
        """None if only running it can tell."""
        statements = (tool.get("sql") for _, tool in self.node["tools"].items())
        if "python" in self.node or any(map(_CHANGES_TABLES.search, statements)):
            return None
        return [*self.node.get("tables", {}), *self.node.get("state", {})]


def mistake(node: Node, message: str) -> SpecError:
    return SpecError.at(node.where, f"{node.name}: {message}")


def build_environment(names: Names, node: Node) -> DeclaredEnvironment:
    if node.path[-1] in names.merged.named["tools"]:
        names.complain(node, f"{node.name}: a tool has this name too; rename one of them")
    if "." in str(node.path[-1]):
        names.complain(node, f"{node.name}: a name has no dot, which picks one of its tools")
    for _, table in node["tables"].items():
        if "file" in table and "values" in table:
            names.complain(table, f"{table.name} takes `file` or `values`, not both")
    parts = {k: names.template(v).parts for k, v in node.items() if k not in _NEVER_TEMPLATES}
    return DeclaredEnvironment(
        **declared(node),
        mcp=None,
        python=None,
        agent=None,
        description=node.get("description"),
        bind=names.template(node["bind"], {}),
        reuse=False,  # its calls build its state
        timeout=node.get("timeout", 120.0),
        max_chars=node.get("max_chars", 20_000),
        node=node,
        settings=Template(parts, node.where),
    )


def declared_environments(spec: Spec) -> dict[str, DeclaredEnvironment]:
    return {n: tool for n, tool in spec.tools.items() if isinstance(tool, DeclaredEnvironment)}


def environments_named_by(spec: Spec, *agents: str) -> set[str]:
    """Those whose tools these agents, or any that they call, are given."""
    named = (name for agent in reachable(spec, agents) for name in tools_of(agent))
    return {name.partition(".")[0] for name in named} & declared_environments(spec).keys()


def environments_of(spec: Spec, agent: str) -> list[DeclaredEnvironment]:
    """Those that the agent's trials open.

    An agent with no tools leaves them all untouched, and is scored on that. An external one may
    act elsewhere, so it gets only those that are there for their state alone.
    """
    if not (every := declared_environments(spec)):
        return []
    opened, inner = environments_named_by(spec, agent), reachable(spec, [agent])
    if not opened and not any(it.is_external for it in inner):
        return list(every.values())
    if not any(it.is_recorded for it in inner):
        opened |= every.keys() - environments_named_by(spec, *spec.agents)
    return [environment for name, environment in every.items() if name in opened]
