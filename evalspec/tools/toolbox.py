"""The tools of one run: what they provide, and calling those that are not agents."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from evalspec.errors import EvalspecError, Problem, SpecError, TrialError, suggest
from evalspec.spec.declarations import Agent, Spec, Tool, ToolUse
from evalspec.spec.environments import environments_named_by
from evalspec.spec.references import reachable, steps_of, tools_of
from evalspec.tools.definitions import (
    ToolDefinition,
    ToolResult,
    agent_definition,
    check_bind,
    python_definition,
)
from evalspec.tools.functions import UserException, call_function, find_function
from evalspec.values import clean, digest, to_text

if TYPE_CHECKING:
    from evalspec.tools.servers import Server


class Toolbox:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._definitions: dict[str, list[ToolDefinition]] = {
            name: environment.definitions for name, environment in spec.environments.items()
        }
        self._servers: dict[str, Server] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    async def open(self) -> None:
        """Start the servers and check every tool's name, before anything is spent."""
        agents = reachable(self.spec, self.spec.compare.agents)
        used = {name.partition(".")[0] for agent in agents for name in tools_of(agent)}
        used -= self._definitions.keys()
        opened = await asyncio.gather(*(self._open(self.spec.tools[name]) for name in used))
        problems = [problem for found in opened for problem in found]
        if not problems:  # only tools that opened can say what they provide
            problems = [problem for agent in agents for problem in self._misuses(agent)]
        if problems:
            raise SpecError(problems)

    def environment_misuses(self) -> list[Problem]:
        """Of the agents that have no other tools, for which nothing has to be started."""
        return [
            problem
            for agent in reachable(self.spec, self.spec.compare.agents)
            if {name.partition(".")[0] for name in tools_of(agent)} <= self._definitions.keys()
            for problem in self._misuses(agent)
        ]

    def changes_state(self, definition: ToolDefinition) -> bool:
        """Whether it is an environment's tool, or an agent that has one."""
        tool = definition.tool
        named = tool.agent and environments_named_by(self.spec, tool.agent)
        return bool(named) or tool.name in self.spec.environments

    def _misuses(self, agent: Agent) -> Iterator[Problem]:
        try:
            names = [definition.spoken_name for definition in self.definitions(tools_of(agent))]
        except EvalspecError as error:
            yield Problem(agent.where, f"agents.{agent.name}: {error}")
            return
        if agent.tools and len(set(names)) < len(names):
            twice = max(names, key=names.count)
            message = f'has two tools "{twice}". Name those that it needs as SERVER.tool'
            yield Problem(agent.where, f"agents.{agent.name} {message}")
        for step in steps_of(agent):
            given = step.input.parts if step.input else {}
            if isinstance(step.does, ToolUse) and isinstance(given, dict):
                for mistake in self.definition(step.does.name).mistakes(given):
                    yield Problem(step.where, f"the tool {step.does.name} {mistake}")

    async def _open(self, tool: Tool) -> list[Problem]:
        try:
            if tool.mcp:
                from evalspec.tools.servers import Server

                server = self._servers[tool.name] = Server(tool)
                definitions = await server.definitions()
                check_bind(tool, definitions)
            elif tool.python:
                function = find_function(tool.python, tool.folder)
                definition, self._functions[tool.name] = python_definition(tool, function)
                definitions = [definition]
            else:
                definitions = [agent_definition(tool)]
        except (EvalspecError, TrialError) as error:
            return [Problem(tool.where, f"tools.{tool.name}: {error}")]
        self._definitions[tool.name] = definitions
        return []

    def fingerprint(self) -> str:
        """Of all that models are told about the tools, and of the environments' files."""
        opened = [tool for name in sorted(self._definitions) for tool in self._definitions[name]]
        files = [it.fingerprint() for _, it in sorted(self.spec.environments.items())]
        return digest([[tool.to_wire(), tool.instructions] for tool in opened] + files)

    def definitions(self, names: Iterable[str]) -> list[ToolDefinition]:
        """What these names stand for: `NAME` is all of a server, `NAME.tool` one tool."""
        chosen = []
        for name in names:
            owner, _, single = name.partition(".")
            defined = self._definitions[owner]
            matching = [definition for definition in defined if single in ("", definition.name)]
            if single and not matching:
                hint = suggest(single, [definition.name for definition in defined])
                kind = "environment" if owner in self.spec.environments else "server"
                raise EvalspecError(f'the {kind} "{owner}" has no tool "{single}". {hint}')
            chosen += matching
        return chosen

    def definition(self, name: str) -> ToolDefinition:
        return self.definitions([name])[0]

    async def call(self, definition: ToolDefinition, arguments: dict[str, Any]) -> ToolResult:
        tool = definition.tool
        if tool.mcp:
            return await self._servers[tool.name].call(definition.name, arguments)
        try:
            async with asyncio.timeout(tool.timeout):
                value = clean(await call_function(self._functions[tool.name], arguments))
        except TimeoutError:
            raise TrialError(f'the tool "{tool.name}" took over {tool.timeout:g} s') from None
        except (UserException, ValueError) as error:
            return ToolResult.error(str(error))
        return ToolResult(value, to_text(value))

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))
