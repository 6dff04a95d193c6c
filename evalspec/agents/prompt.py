"""A prompt agent: one call, or a ReAct loop, then repairs until the output fits its schema."""

from functools import partial
from typing import Any, Self

from msgspec import field
from msgspec.structs import replace

from evalspec.agents.base import AgentKind, History, gravest
from evalspec.context import Context
from evalspec.errors import SpecError, TrialError, TrialFailed, suggest
from evalspec.messages import Image, Message, Text, ToolRequest, read_messages, without_bookkeeping
from evalspec.providers.chat import FAILURES
from evalspec.providers.wire import schema_format, schema_instruction
from evalspec.spec.attachments import attached_images, check_attachments
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.references import choices, reachable, steps_of
from evalspec.spec.scopes import blame, render
from evalspec.spec.templates import RenderError, Scope, Template
from evalspec.tools.definitions import ToolDefinition, provider_name
from evalspec.trace import ModelCall, ToolCall
from evalspec.values import shorten


class PromptAgent(AgentKind, frozen=True, kw_only=True):
    key = "prompt"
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
            attach=names.optional(node["attach"]),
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
        return [*self.prompts, *filter(None, [self.messages, self.attach]), self.params]

    @property
    def most_calls(self) -> int:
        return (self.max_turns if self.tools else 1) + (self.repairs if self.output else 0)

    def check(self, spec: Spec) -> None:
        if not (self.prompt or self.messages) and _is_called_alone(spec, self.name):
            message = "needs a `prompt` or `messages`, unless it is only used in a conversation"
            raise SpecError.at(self.where, f"agents.{self.name} {message}")
        check_attachments(spec, self.attach, self.folder)

    async def run(self, context: Context, input: Any) -> Any:
        scope = {**context.scope, "input": input}
        chat = _Chat(context, self, scope)
        chat.messages += self._earlier(scope)
        if asked := self._asked(context, scope):
            chat.messages.append(Message("user", asked))
        if not chat.messages:
            raise TrialError(f"{self.where}: `messages` is empty, and there is no `prompt`")
        return await chat.output()

    async def reply(self, context: Context, history: History) -> Any:
        """A prompt that reads `input` stands for each message. Any other opens the conversation."""
        is_first, wraps = history.kept is None, bool(self.prompt and "input" in self.prompt.names)
        if not (is_first or wraps):
            return await history.kept.output()
        scope = {**context.scope, "input": history.input}
        heard, asked = history.messages[-1], self._asked(context, scope, attach=is_first)
        if wraps or (self.prompt and history.is_opening):
            parts = (*asked, *(part for part in heard.parts if isinstance(part, Image)))
        else:
            parts = (*asked, Text("\n\n"), *heard.parts) if self.prompt else (*heard.parts, *asked)
        history.messages[-1] = replace(heard, parts=parts)
        if is_first:
            chat = history.kept = _Chat(context, self, scope)
            if self.messages and "input" not in self.messages.names:  # the history is kept anyway
                chat.messages += self._earlier(scope)
            history.messages = chat.messages = chat.messages + history.messages
        return await history.kept.output()

    def _earlier(self, scope: Scope) -> list[Message]:
        if self.messages is None:
            return []
        try:
            return without_bookkeeping(read_messages(render(self.messages, scope) or []))
        except ValueError as fault:
            raise TrialError(f"{self.messages.where}: `messages` {fault}") from None

    def _asked(
        self, context: Context, scope: Scope, attach: bool = True
    ) -> tuple[Text | Image, ...]:
        """The prompt, and then the images."""
        text = [Text(render(self.prompt, scope))] if self.prompt else []
        try:
            given = self.attach if attach else None
            return (*text, *attached_images(context.resources.spec, given, self.folder, scope))
        except RenderError as fault:
            raise blame(fault.names, scope)(str(fault)) from None


def _is_called_alone(spec: Spec, name: str) -> bool:
    steps = (s for agent in reachable(spec, spec.compare.agents) for s in steps_of(agent))
    as_step = any(name in choices(step) for step in steps if not step.converses)
    return as_step or name in {*spec.compare.agents, *(tool.agent for tool in spec.tools.values())}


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
        self.tools: dict[str, ToolDefinition] = {}

    async def output(self) -> Any:
        """Go on until the model has answered. Its answer is then the last of the messages."""
        agent = self.agent
        reply = await self.use_tools() if agent.tools else await self.answer()
        for repairs_left in range(agent.repairs, -1, -1):
            text = reply.text
            said = Text(text or "(nothing)")
            self.messages.append(Message(reply.role, (said,), provider_state=reply.provider_state))
            if agent.output is None:
                return text
            try:
                return agent.output.read(text)
            except ValueError as error:
                fault = str(error)
            if repairs_left:
                advice = f"That is not valid: {fault}. Reply with the corrected JSON alone."
                self.messages.append(Message.of("user", advice))
                reply = await self.answer()
        assert agent.output is not None
        raise TrialFailed(f'the output does not fit schema "{agent.output.name}": {fault}')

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
            self.messages.append(span.data.reply)  # a conversation's record ends with it
            raise TrialFailed(FAILURES[span.data.finish_reason])
        return span.data.reply

    def _instruct(self, text: str) -> None:
        """Add to the system prompt."""
        if (first := self.messages[0]).role == "system":
            self.messages[0] = replace(first, parts=(*first.parts, Text(f"\n\n{text}")))
        else:
            self.messages.insert(0, Message.of("system", text))

    def _define_tools(self) -> None:
        listed = self.context.resources.toolbox.definitions(self.agent.tools)
        self.tools = {tool.spoken_name: tool for tool in listed}
        if self.tools:
            self.options["tools"] = [tool.to_wire() for tool in self.tools.values()]
        for advice in dict.fromkeys(tool.instructions for tool in listed if tool.instructions):
            self._instruct(advice)
        if self.agent.output:  # as `response_format` it would leave no room for tool calls
            self._instruct(schema_instruction(self.agent.output.schema))

    async def use_tools(self) -> Message:
        if not (earlier := self.turn):
            self._define_tools()
        while calls := (reply := await self._ask()).tool_calls:
            self.messages.append(replace(reply, tool_calls=tuple(map(_replayable, calls))))
            if (turns := self.turn - earlier) >= self.agent.max_turns:
                raise TrialFailed(f"still calling tools after {turns} turns (`max_turns`)")
            if self.options.get("tool_choice") != "auto":  # a forced call could never end
                self.options.pop("tool_choice", None)
            results = await _call_tools(self.tools, calls, self.context.moved(turn=self.turn))
            for call, result in zip(calls, results, strict=True):
                self.messages.append(Message.of("tool", result, tool_call_id=call.id))
        return reply


async def _call_tools(
    tools: dict[str, ToolDefinition], calls: tuple[ToolRequest, ...], context: Context
) -> list[str]:
    """Side by side, but those that act on an environment one by one, in the model's order."""
    told: dict[int, str] = {}
    queues: dict[int, list[int]] = {}
    for number, call in enumerate(calls, 1):
        waits = call.name in tools and context.resources.toolbox.changes_state(tools[call.name])
        queues.setdefault(0 if waits else number, []).append(number)

    async def in_order(numbers: list[int], context: Context) -> None:
        for number in numbers:
            told[number] = await _call_tool(tools, calls[number - 1], number, context)

    if fault := gravest(await context.in_parallel([partial(in_order, q) for q in queues.values()])):
        raise fault
    return [told[number] for number in sorted(told)]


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
    refused.number = next(context.tool_numbers)
    context.record(context.span(refused))
    return f"Error: {mistake}"


def _replayable(call: ToolRequest) -> ToolRequest:
    """Providers refuse a history that holds arguments which are not a JSON object."""
    return call if isinstance(call.parsed, dict) else replace(call, arguments="{}")
