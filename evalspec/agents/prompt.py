"""A prompt agent: one call, or a ReAct loop, then repairs until the output fits its schema."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from evalspec.agents.base import AgentKind, gravest
from evalspec.context import Context
from evalspec.errors import TrialError, TrialFailed, suggest
from evalspec.messages import Message, Text, ToolRequest, read_messages
from evalspec.providers.chat import FAILURES
from evalspec.providers.wire import schema_format, schema_instruction
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.scopes import render
from evalspec.spec.templates import Scope, Template
from evalspec.tools.definitions import ToolDefinition, provider_name
from evalspec.trace import ModelCall, ToolCall
from evalspec.values import shorten


@dataclass(frozen=True, kw_only=True)
class PromptAgent(AgentKind, key="prompt"):
    params: Template = field()
    prompt: Template | None
    system: Template | None
    messages: Template | None
    repairs: int

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        names.params(node["params"], templated=True)
        prompt, system = (
            names.prompt(node[k]) if k in node else None for k in ("prompt", "system")
        )
        return cls(
            **declared(node),
            prompt=prompt,
            system=system,
            messages=names.optional(node["messages"]),
            model=names.model_choice(node["model"]),
            params=names.template(node["params"], {}),
            output=names.schema(node["output"]),
            repairs=node.get("repairs", 2),
            tools=tuple(map(names.tool, node["tools"])),
            max_turns=node.get("max_turns", 25),
        )

    @property
    def prompts(self) -> list[Template]:
        return [template for template in (self.prompt, self.system) if template]

    @property
    def sends(self) -> list[Template]:
        return [*self.prompts, *filter(None, [self.messages]), self.params]

    @property
    def most_calls(self) -> int:
        return (self.max_turns if self.tools else 1) + (self.repairs if self.output else 0)

    async def run(self, context: Context, input: Any) -> Any:
        chat = _Chat(context, self, {**context.scope, "input": input})
        reply = await chat.use_tools() if self.tools else await chat.answer()
        if self.output is None:
            return reply.text
        for repairs_left in range(self.repairs, -1, -1):
            try:
                return self.output.read(reply.text)
            except ValueError as error:
                fault = str(error)
            if repairs_left:
                said = replace(reply, parts=(Text(reply.text or "(nothing)"),), tool_calls=())
                advice = f"That is not valid: {fault}. Reply with the corrected JSON alone."
                chat.messages += [said, Message.of("user", advice)]
                reply = await chat.answer()
        raise TrialFailed(f'the output does not fit schema "{self.output.name}": {fault}')


class _Chat:
    def __init__(self, context: Context, agent: PromptAgent, scope: Scope) -> None:
        self.context = context
        self.agent = agent
        self.turn = 0
        self.model = context.resources.spec.model_of(agent, context.trial.matrix)
        params = self.model.params | render(agent.params, scope)
        self.options = {key: value for key, value in params.items() if value is not None}
        self.messages: list[Message] = []
        if agent.system:
            self.messages.append(Message.of("system", render(agent.system, scope)))
        if agent.messages:
            try:
                self.messages += read_messages(render(agent.messages, scope) or [])
            except ValueError as fault:
                raise TrialError(f"{agent.messages.where}: `messages` {fault}") from None
        if agent.prompt:
            self.messages.append(Message.of("user", render(agent.prompt, scope)))
        if not self.messages:
            raise TrialError(f"{agent.where}: `messages` is empty, and there is no `prompt`")

    async def answer(self) -> Message:
        if self.agent.output is None:
            return await self._ask()
        done_with_tools = {"tool_choice": "none"} if "tools" in self.options else {}
        wanted = schema_format(provider_name(self.agent.output.name), self.agent.output.schema)
        return await self._ask(response_format=wanted, **done_with_tools)

    async def _ask(self, **extra: Any) -> Message:
        self.turn += 1
        context = self.context if self.turn == 1 else self.context.moved(turn=self.turn)
        span = await context.generate(self.model.name, self.messages[:], self.options | extra)
        assert isinstance(span.data, ModelCall)
        if span.data.finish_reason in FAILURES:
            raise TrialFailed(FAILURES[span.data.finish_reason])
        return span.data.reply

    def _instruct(self, text: str) -> None:
        """Add to the system prompt."""
        if (first := self.messages[0]).role == "system":
            self.messages[0] = replace(first, parts=(*first.parts, Text(f"\n\n{text}")))
        else:
            self.messages.insert(0, Message.of("system", text))

    async def use_tools(self) -> Message:
        listed = self.context.resources.toolbox.definitions(self.agent.tools)
        if tools := {tool.spoken_name: tool for tool in listed}:
            self.options["tools"] = [tool.to_wire() for tool in tools.values()]
        for advice in dict.fromkeys(tool.instructions for tool in listed if tool.instructions):
            self._instruct(advice)
        if self.agent.output:  # as `response_format` it would leave no room for tool calls
            self._instruct(schema_instruction(self.agent.output.schema))
        while (reply := await self._ask()).tool_calls:
            if self.turn >= self.agent.max_turns:
                raise TrialFailed(f"still calling tools after {self.turn} turns (`max_turns`)")
            if self.options.get("tool_choice") != "auto":  # a forced call could never end
                self.options.pop("tool_choice", None)
            calls = reply.tool_calls
            results = await self.context.moved(turn=self.turn).in_parallel(
                [partial(_call_tool, tools, call, n) for n, call in enumerate(calls, 1)]
            )
            if fault := gravest(results):
                raise fault
            self.messages.append(replace(reply, tool_calls=tuple(map(_replayable, calls))))
            for call, result in zip(calls, results, strict=True):
                self.messages.append(Message.of("tool", str(result), tool_call_id=call.id))
        return reply


async def _call_tool(
    tools: dict[str, ToolDefinition], call: ToolRequest, number: int, context: Context
) -> str:
    """What the model is told. Its own mistakes are told to it too, and the loop goes on."""
    context, arguments = context.moved(sample=number), call.parsed
    if call.name not in tools:
        mistake = f'There is no tool "{call.name}". {suggest(call.name, tools)}'
    elif not isinstance(arguments, dict):
        mistake = f"The arguments must be a JSON object, not: {shorten(arguments, 200)}"
    else:
        result = await context.call_tool(tools[call.name], arguments, call.id)
        return f"Error: {result.text}" if result.is_error else result.text
    refused = ToolCall(call.name, arguments, mistake, None, True, context.at.turn, call.id)
    context.record(context.span(refused))
    return f"Error: {mistake}"


def _replayable(call: ToolRequest) -> ToolRequest:
    """Providers refuse a history that holds arguments which are not a JSON object."""
    return call if isinstance(call.parsed, dict) else replace(call, arguments="{}")
