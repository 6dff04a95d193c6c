"""A conversation between an agent and a user, who is simulated by another agent or scripted."""

from typing import Any, Self, cast

from evalspec import trace
from evalspec.agents.base import AgentKind, History
from evalspec.context import Context
from evalspec.errors import SpecError, TrialError, TrialFailed
from evalspec.messages import Message, read_messages, without_bookkeeping
from evalspec.spec.declarations import Block, Spec, Step
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.scopes import extended, render, scopes_before_run
from evalspec.spec.templates import RenderError, Scope, Snippet, Template
from evalspec.values import json_or_text, shorten, to_text, truth

GREETING = "Hello. How can I help you?"  # since many providers need a user turn first
_STEP = "conversation"
_MOST_TURNS = 10_000
_NEVER_BEGAN = "`until` holds of the user's first message, so the agent never replied"


class Conversation(AgentKind, frozen=True, kw_only=True):
    key = "conversation"
    reply_names = ("message", "messages")

    agent: str
    user: str | None
    turns: Template | None
    until: Template | None
    max_replies: int

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        given = node["conversation"]
        user = names.refer("agents", given["user"]) if "user" in given else None
        agent, turns = names.refer("agents", given["agent"]), names.condition(given["turns"])
        most = given.get("max_replies", 20 if user else _MOST_TURNS)
        return cls(
            **declared(node),
            agent=agent,
            user=user,
            turns=turns,
            until=names.condition(given["until"]),
            max_replies=most,
            block=_as_steps(given, agent, user, turns, most),
        )

    @property
    def reads_reply(self) -> list[Template]:
        return [self.until] if self.until else []

    def check(self, spec: Spec) -> None:
        if not self.turns or "input" in self.turns.names:
            return
        for scenario_id, scope in scopes_before_run(spec, self.turns):
            try:
                _script(self.turns.render(scope))
            except RenderError:
                continue  # a field that is missing is reported with the other templates'
            except ValueError as fault:
                message = f"agents.{self.name}: `turns` {fault} (in scenario {scenario_id})"
                raise SpecError.at(self.turns.where, message) from None

    async def run(self, context: Context, input: Any) -> Any:
        outer, context = context, context.within(_STEP, step=_STEP, attempt=1, turn=1)
        step = trace.Step(_STEP, agent=self.agent, attempts=1)
        span, ours = context.span(step), History()
        try:
            await self._talk(context.inside(span), {**context.scope, "input": input}, ours, step)
            step.status, step.reason = "ok", None
        except (TrialFailed, TrialError) as fault:
            is_own = isinstance(fault, TrialFailed) and span.purpose == "agent"
            step.status, step.reason = "failed" if is_own else "error", str(fault)
            raise
        finally:
            context.record(span)
            outer.set_outcome(messages=ours.messages, steps={_STEP: step.output})
        return step.output

    async def _talk(self, context: Context, scope: Scope, ours: History, step: trace.Step) -> None:
        theirs, script = History([Message.of("user", GREETING)], is_opening=True), []
        if self.turns:
            try:
                script = _script(render(self.turns, scope))
            except ValueError as fault:
                raise TrialError(f"{self.turns.where}: `turns` {fault}") from None
        for number in range(min(len(script) or _MOST_TURNS, self.max_replies)):
            message = script[number] if script else await self._user_says(context, theirs)
            ours.messages.append(message)
            if self.until:
                said = ours.input if "messages" in self.until.names else {"message": message.text}
                seen = extended(scope, True, **said)
                if truth(render(self.until, seen)):
                    if not number:
                        raise TrialError(_NEVER_BEGAN)
                    step.converged = True
                    return
            step.output = await _reply(self.agent, context.within("agent"), ours)
            theirs.add("user", step.output)
        step.converged = ours.replies == len(script)

    async def _user_says(self, context: Context, theirs: History) -> Message:
        assert self.user is not None
        try:
            said = await _reply(self.user, context.within("user", purpose="environment"), theirs)
        except TrialFailed as failure:
            raise TrialError(f"the simulated user failed: {failure}") from None
        return History.message("user", said)


async def _reply(name: str, context: Context, history: History) -> Any:
    output = await cast(AgentKind, context.resources.agents[name]).reply(context, history)
    history.replies += 1
    return output


def _script(given: Any) -> list[Message]:
    """The ValueError says what was needed."""
    turns = json_or_text(given) if isinstance(given, str) else given  # a CSV cell holds JSON
    if isinstance(turns, list) and turns and None not in turns:
        wire = [t if isinstance(t, dict) else {"role": "user", "content": t} for t in turns]
        if all(turn.get("role") == "user" for turn in wire):
            return without_bookkeeping(read_messages(wire))
    raise ValueError(f"needs a list of the user's messages, not {shorten(to_text(given), 80)}")


def _as_steps(node: Node, agent: str, user: str | None, turns: Template | None, most: int) -> Block:
    """The same flow of data and calls, which is what `validate`, `plan` and the audit read."""
    where = node.where

    def side(name: str, does: str, heard: str, **more: Any) -> Step:
        given = dict.fromkeys(("message", "messages"), Snippet(f"{{{{ {heard} }}}}", where))
        return Step(
            name=name, where=where, does=does, input=Template(given, where), converses=True, **more
        )

    until = Template(True, where) if "until" in node else None  # only that there is one
    if user is None:
        last = Template(Snippet(f"{{{{ steps.{_STEP}[-1] }}}}", where), where)
        return Block((side(_STEP, agent, "item", each=turns, until=until, max_items=most),), last)
    turn = side("user", user, "previous", environment=True), side("agent", agent, "previous")
    rounds = Template(most, where)
    step = Step(name=_STEP, where=where, does=Block(turn, None), rounds=rounds, until=until)
    return Block((step,), None)
