"""Who said what in a trial, for `evalspec show`, the saved report and the viewer."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evalspec.messages import Image, Message, ToolRequest
from evalspec.report.tree import Node
from evalspec.trace import Attempt, ModelCall, ToolCall
from evalspec.values import json_or_text, to_json


@dataclass
class ToolUse:
    tool: str
    arguments: Any
    id: str | None = None
    result: Any = None
    told: str | None = None  # what the model saw, where that is not the whole result
    status: str = "unanswered"  # or ok, or error
    images: list[str] = field(default_factory=list)
    key: str | None = None  # of its node in the tree
    turns: list["Turn"] = field(default_factory=list)  # of an agent that serves as the tool


@dataclass
class Turn:
    role: str  # that of its message; a step's output is an assistant's
    speaker: str
    content: Any = None
    stage: str = ""  # the steps and rounds that it is in
    status: str = "ok"  # or rejected, failed or error
    problems: list[Any] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reasoning: str | None = None
    images: list[str] = field(default_factory=list)
    calls: list[ToolUse] = field(default_factory=list)
    prompt: list["Turn"] = field(default_factory=list)  # what a step or a tool's agent was sent
    key: str | None = None

    def walk(self) -> Iterator["Turn"]:
        yield self
        for call in self.calls:
            for turn in call.turns:
                yield from turn.walk()


@dataclass(frozen=True)
class _Place:
    speaker: str
    tool_agents: Mapping[str, str]
    headings: tuple[str, ...] = ()
    seated: bool = False  # within an item of `each`, whose key names the speaker
    outermost: bool = True

    def inside(self, node: Node) -> "_Place":
        place = replace(self, outermost=False)
        if node.kind == "item":
            return replace(place, speaker=node.speaker or node.title, seated=True)
        if node.kind == "attempt":
            return place
        speaker = self.speaker if self.seated else node.agent or node.title
        if node.kind == "round" and not node.agent:
            speaker = self.speaker
        return replace(place, speaker=speaker, headings=(*self.headings, node.title))

    def turn(self, content: Any = None, **rest: Any) -> Turn:
        return Turn("assistant", self.speaker, content, " · ".join(self.headings), **rest)


def conversation(
    root: Node, agent: str, messages: list[Message], output: Any, tool_agents: Mapping[str, str]
) -> list[Turn]:
    """From the trial's `messages` if it has them, and otherwise from its spans."""
    place = _Place(agent, tool_agents)
    if messages:
        return _transcript(messages, [*_outside_tools(root)], place)
    turns = _inside(root, place)
    if turns and output is not None and _is_external(root):
        turns.append(place.turn(output))
    return turns


def _is_external(node: Node) -> bool:
    return any(child.kind == "exchange" for child in node.children)


def _outside_tools(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        if child.kind != "tool":
            yield from _outside_tools(child)


def _transcript(messages: list[Message], nodes: list[Node], place: _Place) -> list[Turn]:
    """Each message is joined to the model call that wrote it, where the trace has one."""
    writers: dict[tuple[str, str, int], deque[Node]] = defaultdict(deque)
    for node in nodes:
        if isinstance(call := node.data, ModelCall):
            role = "assistant" if node.purpose == "agent" else "user"
            writers[role, call.reply.text, len(call.reply.tool_calls)].append(node)
    chat = _Chat(nodes, place)
    for message in messages:
        alike = writers[message.role, message.text, len(message.tool_calls)]
        chat.add(message, alike.popleft() if alike else None)
    return chat.turns


def _inside(holder: Node, place: _Place) -> list[Turn]:
    chat = _Chat(holder.children, place)
    for node in holder.children:
        if isinstance(node.data, ModelCall):
            chat.add_call(node.data, node)
        elif node.kind == "tool":
            chat.add_unasked(node)
        elif node.kind == "exchange":
            chat.turns += _inside(node, place)
        elif node.status != "skipped":
            chat.turns += _step(node, place.inside(node))
    return chat.turns


def _step(node: Node, place: _Place) -> list[Turn]:
    turns, reason = _inside(node, place), node.parts.get("reason")
    only_gave = not node.children or _is_external(node)  # a value, or an external agent
    if only_gave or not turns:
        turns.append(place.turn(node.parts.get("output"), key=node.key))
    last = turns[-1]
    if isinstance(attempt := node.data, Attempt):
        for turn in turns:
            turn.notes.append(node.title)
            turn.status = turn.status if attempt.kept or turn.status != "ok" else "rejected"
        last.problems += attempt.problems or ()
        last.notes += ["kept despite its problems"] * bool(attempt.kept and attempt.problems)
    if reason and not any(turn.status in ("failed", "error") for turn in turns):
        last.status = node.status
        last.problems.append(reason)
    return turns


class _Chat:
    """Messages in, turns out. A tool's result goes with the request for it."""

    def __init__(self, nodes: Iterable[Node], place: _Place) -> None:
        self.place = place
        self.turns: list[Turn] = []
        self._waiting: list[ToolUse] = []
        self._heard: str | None = None  # from a simulated user, whose own turn has it
        self._used: set[str] = set()
        self._tools: dict[str, deque[Node]] = defaultdict(deque)  # ids can repeat, or be missing
        for node in nodes:
            if isinstance(call := node.data, ToolCall):
                self._tools[call.tool_call_id or to_json([call.tool, call.arguments])].append(node)

    def add_call(self, call: ModelCall, node: Node) -> None:
        if call.step == "conversation" and node.purpose == "environment":
            self.add(Message.of("user", call.reply.text), node)
            self._heard = call.reply.text
            return
        start = len(self.turns)
        for number, message in enumerate(call.messages):
            if message.role == "assistant" and call.turn > 1 and not number:
                continue  # the reply before, sent back
            if message.role == "user" and message.text == self._heard:
                continue
            self.add(message)
            if message.role == "assistant":
                self.turns[-1].notes.append("given in the prompt")
        self.add(call.reply, node)
        if call.turn == 1 and not self.place.outermost:
            self.turns[-1].prompt = self.turns[start:-1]
            del self.turns[start:-1]

    def add(self, message: Message, node: Node | None = None) -> None:
        images = [part.url for part in message.parts if isinstance(part, Image)]
        if message.role == "tool" and self._waiting:
            self._answer(message, images)
            return
        turn = self.place.turn(_content(message.text), images=images)
        turn.reasoning = message.provider_state.get("reasoning_content")
        if message.role == "assistant":
            turn.calls = [*map(self._asked, message.tool_calls)]
            self._waiting = turn.calls[:]
        else:
            turn.role = turn.speaker = message.role
        if node and isinstance(call := node.data, ModelCall):
            turn.key, turn.reasoning = node.key, call.reasoning or turn.reasoning
            turn.notes += [note for note in node.notes if note.startswith("ended by")]
            if node.purpose == "environment":
                turn.notes.append("simulated" if turn.role == "user" else "environment")
        self.turns.append(turn)

    def add_unasked(self, node: Node) -> None:
        """A call that no stored message asks for, such as a step's or an external agent's."""
        if node.key not in self._used:
            if not self.turns or self.turns[-1].role != "assistant":
                self.turns.append(self.place.turn())
            self.turns[-1].calls.append(self._made(node))

    def _asked(self, request: ToolRequest) -> ToolUse:
        alike = self._tools[request.id] or self._tools[to_json([request.name, request.parsed])]
        made = self._made(alike.popleft()) if alike else ToolUse(request.name, request.parsed)
        return replace(made, id=request.id or None)

    def _made(self, node: Node) -> ToolUse:
        call = node.data
        assert isinstance(call, ToolCall)
        self._used.add(node.key)
        agents = self.place.tool_agents
        turns = _inside(node, _Place(agents.get(call.tool, call.tool), agents, outermost=False))
        given = (call.tool, call.arguments, call.tool_call_id, call.result, call.text)
        return ToolUse(*given, status=node.status, key=node.key, turns=turns)

    def _answer(self, message: Message, images: list[str]) -> None:
        named = (n for n, use in enumerate(self._waiting) if use.id == message.tool_call_id)
        use = self._waiting.pop(next(named, 0))
        use.images = images
        if use.result is None:
            use.result = json_or_text(message.text)
        if use.status == "unanswered":
            use.status = "error" if message.provider_state.get("is_error") else "ok"


def _content(text: str) -> Any:
    """A reply that is a JSON object is shown by its fields."""
    data = json_or_text(text) if text.startswith("{") else None
    return data if isinstance(data, dict) else text or None
