"""A prompt agent: one call, or a ReAct loop, then repairs until the output fits its schema."""

from functools import partial
from typing import Any

from evalspec.agents.frame import Frame, gravest, render
from evalspec.agents.tool_use import answer_tool_call, read_arguments
from evalspec.errors import TrialError, TrialFailed
from evalspec.providers.chat import Reply, Request
from evalspec.providers.endpoint import OVERFLOW
from evalspec.providers.wire import schema_format, schema_instruction, with_instruction
from evalspec.spec.declarations import PromptAgent
from evalspec.spec.templates import Scope, Template
from evalspec.tools.definitions import provider_name
from evalspec.values import shorten, to_text

_UNUSABLE = {
    "length": "the reply was truncated at the token limit",
    "content_filter": "the provider's content filter stopped the reply",
    "refusal": "the model refused",
    OVERFLOW: "the conversation overflowed the model's context",
}


async def converse(frame: Frame, agent: PromptAgent, scope: Scope) -> Any:
    talk = _Conversation(frame, agent, scope)
    reply = await talk.use_tools() if agent.tools else await talk.answer()
    if agent.output is None:
        return reply.content or ""
    for repairs_left in range(agent.repairs, -1, -1):
        try:
            return agent.output.read(reply.content or "")
        except ValueError as error:
            fault = str(error)
        if repairs_left:
            talk.say("assistant", reply.content or "(nothing)")
            talk.say("user", f"That is not valid: {fault}. Reply with the corrected JSON alone.")
            reply = await talk.answer()
    raise TrialFailed(f'the output does not fit schema "{agent.output.name}": {fault}')


class _Conversation:
    def __init__(self, frame: Frame, agent: PromptAgent, scope: Scope) -> None:
        self.frame = frame
        self.agent = agent
        self.turn = 0
        self.model = frame.runtime.spec.model_of(agent, frame.trial.cell)
        params = self.model.params | render(agent.params, scope)
        self.options: Request = {key: value for key, value in params.items() if value is not None}
        self.messages: list[dict[str, Any]] = []
        if agent.system:
            self.say("system", render(agent.system, scope))
        if agent.messages:
            self.messages += _earlier_turns(agent.messages, scope)
        self.say("user", render(agent.prompt, scope))

    def say(self, role: str, content: str | None, **extra: Any) -> None:
        self.messages.append({"role": role, "content": content, **extra})

    async def answer(self) -> Reply:
        if self.agent.output is None:
            return await self._ask()
        done_with_tools = {"tool_choice": "none"} if "tools" in self.options else {}
        wanted = schema_format(provider_name(self.agent.output.name), self.agent.output.schema)
        return await self._ask(response_format=wanted, **done_with_tools)

    async def _ask(self, **extra: Any) -> Reply:
        self.turn += 1
        request = {"messages": list(self.messages), **self.options, **extra}
        frame = self.frame if self.turn == 1 else self.frame.moved(turn=self.turn)
        reply = await frame.caller.chat(self.model.name, request, frame.at, frame.now)
        frame.spend(reply.latency_s)
        if reply.finish_reason in _UNUSABLE:
            raise TrialFailed(_UNUSABLE[reply.finish_reason])
        return reply

    async def use_tools(self) -> Reply:
        definitions = {
            o.spoken_name: o for o in self.frame.runtime.toolbox.definitions(self.agent.tools)
        }
        if definitions:
            self.options["tools"] = [definition.to_wire() for definition in definitions.values()]
        if self.agent.output:  # as `response_format` it would leave no room for tool calls
            instruction = schema_instruction(self.agent.output.schema)
            self.messages = with_instruction(self.messages, instruction)
        while (reply := await self._ask()).tool_calls:
            if self.turn >= self.agent.max_turns:
                raise TrialFailed(f"still calling tools after {self.turn} turns (`max_turns`)")
            if self.options.get("tool_choice") != "auto":  # a forced call could never end
                self.options.pop("tool_choice", None)
            calls = reply.tool_calls
            results = await self.frame.moved(turn=self.turn).side_by_side(
                [partial(answer_tool_call, definitions, call, n) for n, call in enumerate(calls, 1)]
            )
            if fault := gravest(results):
                raise fault
            self.say("assistant", reply.content, tool_calls=[_replayable(call) for call in calls])
            for call, result in zip(calls, results, strict=True):
                self.say("tool", str(result), tool_call_id=call["id"])
        return reply


def _replayable(call: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse a history that holds arguments which are not a JSON object."""
    if isinstance(read_arguments(call), dict):
        return call
    return call | {"function": call["function"] | {"arguments": "{}"}}


def _earlier_turns(template: Template, scope: Scope) -> list[dict[str, Any]]:
    turns = render(template, scope) or []
    wrong = [turn for turn in turns if not _is_turn(turn)] if isinstance(turns, list) else [turns]
    if wrong:
        raise TrialError(
            f"{template.where}: `messages` needs a list of {{role, content}}, each role being "
            f"system, user or assistant, not {shorten(to_text(wrong[0]), 80)}"
        )
    return [{"role": turn["role"], "content": to_text(turn["content"])} for turn in turns]


def _is_turn(turn: Any) -> bool:
    roles = ("system", "user", "assistant")
    return isinstance(turn, dict) and turn.get("role") in roles and "content" in turn
