"""What happened in one trial. Agents and importers make traces; scorers and reports read them.

A trace holds its spans in one flat list, and each span names the one that it ran inside.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from evalspec.values import Row, json_or_text, to_text

Status = Literal["ok", "failed", "error"]
"""`failed` is the agent's own doing and counts against it. An `error` is left out and run again."""

OBSERVABLE = frozenset(["messages", "tool_calls"])


@dataclass(frozen=True, slots=True)
class Trial:
    """One try of one agent at one scenario."""

    id: str
    agent: str
    scenario_id: str
    scenario: Row
    repeat: int = 1
    variant: str | None = None  # its cell of the matrix, such as "model=a"
    matrix: Row = field(default_factory=dict)  # that cell's values

    @property
    def label(self) -> str:
        """The agent's name in results."""
        return f"{self.agent}[{self.variant}]" if self.variant else self.agent

    @property
    def run_id(self) -> str:
        return self.id.rpartition("-")[0]


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    provider_state: Row = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Image:
    url: str  # often a data: URL
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class ToolRequest:
    """A tool call as a model asks for it."""

    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON
    provider_state: Row = field(default_factory=dict)

    @property
    def parsed(self) -> Any:
        """The arguments as a mapping, or their text if they are not one."""
        arguments = json_or_text(self.arguments)
        return arguments if isinstance(arguments, dict) else self.arguments

    @classmethod
    def from_wire(cls, call: Row) -> "ToolRequest":
        function, rest = call["function"], _without(call, "id", "type", "function")
        arguments = to_text(function.get("arguments") or "{}")
        return cls(str(call.get("id") or ""), str(function["name"]), arguments, rest)

    def to_wire(self) -> Row:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function, **self.provider_state}


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a conversation. On the wire and in the store it has OpenAI's shape."""

    role: str
    parts: tuple[Text | Image, ...] = ()
    tool_calls: tuple[ToolRequest, ...] = ()
    tool_call_id: str | None = None
    provider_state: Row = field(default_factory=dict)  # such as signed reasoning; sent back as is

    @classmethod
    def of(cls, role: str, text: str | None, **rest: Any) -> "Message":
        return cls(role, () if text is None else (Text(text),), **rest)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @classmethod
    def from_wire(cls, message: Row) -> "Message":
        """Raises LookupError, TypeError or AttributeError for what is no message."""
        return cls(
            message["role"],
            _parts(message.get("content")),
            tuple(map(ToolRequest.from_wire, message.get("tool_calls") or ())),
            message.get("tool_call_id"),
            _without(message, "role", "content", "tool_calls", "tool_call_id"),
        )

    def to_wire(self) -> Row:
        message: Row = {"role": self.role, "content": self.text if self.parts else None}
        if any(isinstance(part, Image) or part.provider_state for part in self.parts):
            message["content"] = [*map(_wire_part, self.parts)]
        if self.tool_calls:
            message["tool_calls"] = [call.to_wire() for call in self.tool_calls]
        if self.tool_call_id is not None:
            message["tool_call_id"] = self.tool_call_id
        return message | self.provider_state


def _parts(content: Any) -> tuple[Text | Image, ...]:
    """Content that is no list of text and image parts is data, and becomes its JSON."""
    if content is None:
        return ()
    if not (isinstance(content, list) and content and all(map(_is_part, content))):
        return (Text(to_text(content)),)
    return tuple(map(_part, content))


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("text", "image_url")


def _part(part: Row) -> Text | Image:
    if part["type"] == "text":
        return Text(to_text(part["text"]), _without(part, "type", "text"))
    image = part["image_url"]
    return Image(image) if isinstance(image, str) else Image(image["url"], image.get("detail"))


def _wire_part(part: Text | Image) -> Row:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **part.provider_state}
    detail = {"detail": part.detail} if part.detail else {}
    return {"type": "image_url", "image_url": {"url": part.url, **detail}}


def _without(row: Row, *keys: str) -> Row:
    return {key: value for key, value in row.items() if key not in keys}


@dataclass(frozen=True, slots=True)
class Usage:
    """None is unknown, which is not 0."""

    tokens: int | None = None
    cost_usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None  # of the input tokens

    @classmethod
    def of_call(
        cls, sent: int | None, back: int | None, cost_usd: float | None, cached: int | None = None
    ) -> "Usage":
        return cls(_total([sent, back]), cost_usd, sent, back, cached)

    @classmethod
    def total(cls, parts: list["Usage"]) -> "Usage":
        return cls(_total([p.tokens for p in parts]), _total([p.cost_usd for p in parts]))


def _total(parts: Iterable[Any]) -> Any:
    """A sum with an unknown part is unknown."""
    return None if None in parts else sum(parts)


@dataclass(slots=True)
class ModelCall:
    model: str
    messages: list[Message]  # only those that it adds to its thread, so a long loop stays linear
    reply: Message
    finish_reason: str = "stop"
    reasoning: str | None = None
    options: Row = field(default_factory=dict)  # the request less its messages
    thread: str = ""  # the conversation; each later turn's messages begin with this reply
    turn: int = 1
    step: str | None = None
    attempt: int = 1
    sample: int = 1
    reused: bool = False
    key: str | None = None  # under which the cache finds it


@dataclass(slots=True)
class ToolCall:
    tool: str
    arguments: Any
    result: Any = None
    text: str | None = None  # what the model was told, where that differs from the result
    is_error: bool = False
    turn: int = 1
    tool_call_id: str | None = None
    reused: bool = False
    key: str | None = None


@dataclass(slots=True)
class Step:
    """One item of one round of a workflow's step."""

    name: str
    item: str | None = None
    round: int | None = None
    agent: str | None = None
    status: str = "error"  # or ok, skipped or failed
    reason: str | None = "interrupted"
    input: Any = None
    output: Any = None
    attempts: int = 0
    converged: bool | None = None
    problems: list[Any] | None = None


@dataclass(slots=True)
class Attempt:
    """One try at a step that has `retry`."""

    name: str
    step_path: str
    attempt: int
    input: Any = None
    output: Any = None
    problems: list[Any] | None = None
    reason: str | None = None
    kept: bool = False


@dataclass(slots=True)
class Exchange:
    """One request to an external agent, or one look at a recorded result."""

    agent: str
    request: Any = None
    reply: Any = None


SpanData = ModelCall | ToolCall | Step | Attempt | Exchange


@dataclass(slots=True)
class Span:
    id: str  # unique within its trace
    parent_id: str | None
    data: SpanData
    path: str = ""  # the address of the step that it belongs to
    purpose: str = "agent"  # or environment, or judge
    start_s: float | None = None  # on the trial's critical path, so without queueing
    latency_s: float | None = None
    usage: Usage | None = None  # only model calls and exchanges have any


@dataclass(frozen=True, slots=True)
class Trace:
    trial: Trial
    status: Status = "ok"
    reason: str | None = None
    output: Any = None
    steps: Row = field(default_factory=dict)  # the results of its steps, by name
    messages: list[Message] | None = None  # None where its model calls hold them; see `history`
    spans: list[Span] = field(default_factory=list)  # in the order that they ended
    state: Row = field(default_factory=dict)  # of each environment at the end
    observed: frozenset[str] = OBSERVABLE  # what is missing here is unknown, not empty
    usage: Usage = Usage()  # the agent's own
    latency_s: float | None = None

    @property
    def tool_calls(self) -> list[Span]:
        """The agent's own, in the order that they started."""
        calls = (s for s in self.spans if isinstance(s.data, ToolCall) and s.purpose == "agent")
        return sorted(calls, key=lambda span: span.start_s or 0)

    @property
    def history(self) -> list[Message]:
        """The agent's conversation, from its first message to its last reply."""
        if self.messages is not None:
            return self.messages
        outermost = (s.data for s in self.spans if s.purpose == "agent" and not s.path)
        calls = [data for data in outermost if isinstance(data, ModelCall)]
        return [m for call in calls for m in call.messages] + [call.reply for call in calls[-1:]]
