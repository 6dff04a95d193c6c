"""The tools of one run: what they offer, and calling those that are not agents."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from evalspec.errors import EvalspecError, Problem, SpecError, TrialError, suggest
from evalspec.spec.declarations import Agent, PromptAgent, Spec, Tool, ToolUse, Workflow
from evalspec.spec.references import reachable, steps_of, tools_of
from evalspec.tools.functions import UserException, call_function, find_function
from evalspec.tools.offers import Offer, ToolResult, agent_offer, check_bind, python_offer
from evalspec.values import clean, to_text

if TYPE_CHECKING:
    from evalspec.tools.servers import Server


class Toolbox:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._offers: dict[str, list[Offer]] = {}
        self._servers: dict[str, Server] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    async def open(self) -> None:
        """Start the servers and check every tool's name, before anything is spent."""
        agents = reachable(self.spec, self.spec.compare.agents)
        used = {name.partition(".")[0] for agent in agents for name in tools_of(agent)}
        opened = await asyncio.gather(*(self._open(self.spec.tools[name]) for name in used))
        problems = [problem for found in opened for problem in found]
        if not problems:  # only tools that opened can say what they offer
            problems = [problem for agent in agents for problem in self._misuses(agent)]
        if problems:
            raise SpecError(problems)

    def _misuses(self, agent: Agent) -> Iterator[Problem]:
        try:
            names = [offer.spoken_name for offer in self.offers(tools_of(agent))]
        except EvalspecError as error:
            yield Problem(agent.where, f"agents.{agent.name}: {error}")
            return
        if isinstance(agent, PromptAgent) and len(set(names)) < len(names):
            twice = max(names, key=names.count)
            message = f'has two tools "{twice}". Name those that it needs as SERVER.tool'
            yield Problem(agent.where, f"agents.{agent.name} {message}")
        if not isinstance(agent, Workflow):
            return
        for step in steps_of(agent.block):
            given = step.input.parts if step.input else {}
            if isinstance(step.does, ToolUse) and isinstance(given, dict):
                for mistake in self.offer(step.does.name).mistakes(given):
                    yield Problem(step.where, f"the tool {step.does.name} {mistake}")

    async def _open(self, tool: Tool) -> list[Problem]:
        try:
            if tool.mcp:
                from evalspec.tools.servers import Server

                server = self._servers[tool.name] = Server(tool)
                offers = await server.offers()
                check_bind(tool, offers)
            elif tool.python:
                function = find_function(tool.python, tool.folder)
                offer, self._functions[tool.name] = python_offer(tool, function)
                offers = [offer]
            else:
                offers = [agent_offer(tool)]
        except (EvalspecError, TrialError) as error:
            return [Problem(tool.where, f"tools.{tool.name}: {error}")]
        self._offers[tool.name] = offers
        return []

    def offers(self, names: Iterable[str]) -> list[Offer]:
        """What these names stand for: `NAME` is all of a server, `NAME.tool` one tool."""
        chosen = []
        for name in names:
            owner, _, single = name.partition(".")
            offered = self._offers[owner]
            matching = [offer for offer in offered if single in ("", offer.name)]
            if single and not matching:
                hint = suggest(single, [offer.name for offer in offered])
                raise EvalspecError(f'the server "{owner}" has no tool "{single}". {hint}')
            chosen += matching
        return chosen

    def offer(self, name: str) -> Offer:
        return self.offers([name])[0]

    async def call(self, offer: Offer, arguments: dict[str, Any]) -> ToolResult:
        tool = offer.tool
        if tool.mcp:
            return await self._servers[tool.name].call(offer.name, arguments)
        try:
            async with asyncio.timeout(tool.timeout):
                value = clean(await call_function(self._functions[tool.name], arguments))
        except TimeoutError:
            raise TrialError(f'the tool "{tool.name}" took over {tool.timeout:g} s') from None
        except (UserException, ValueError) as error:
            return ToolResult.fault(str(error))
        return ToolResult(value, to_text(value))

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))
