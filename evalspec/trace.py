"""What happened in one trial. Agents and importers make traces; scorers and reports read them.

A trace holds its spans in one flat list, and each span names the one that it ran inside.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, field

from evalspec.messages import Image as Image
from evalspec.messages import Message as Message
from evalspec.messages import Text as Text
from evalspec.messages import ToolRequest as ToolRequest
from evalspec.values import Row, json_or_text

Status = Literal["ok", "failed", "error"]
"""`failed` is the agent's own doing, and by default gets each metric's worst score.

An `error`, such as an outage, is left out of the means. The next run of the spec tries it again.
"""

OBSERVABLE = frozenset(["messages", "tool_calls"])


class Trial(Struct):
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


class Usage(Struct, frozen=True):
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


class ModelCall(Struct):
    model: str
    messages: list[Message]  # only those that it adds to its thread, so a long loop stays linear
    reply: Message
    finish_reason: str = "stop"
    reasoning: str | None = None
    options: Row = field(default_factory=dict)  # the request less its messages
    thread: str = ""  # names the conversation; its turns' `messages`, joined, are the whole request
    turn: int = 1
    step: str | None = None
    attempt: int = 1
    sample: int = 1
    reused: bool = False
    key: str | None = None  # under which the cache finds it
    list_cost_usd: float | None = None  # as the provider reckons it, whatever the spec's `price`


class ToolCall(Struct):
    tool: str
    arguments: Any
    result: Any = None
    text: str | None = None  # what the model was told, where that differs from the result
    is_error: bool = False
    turn: int = 1
    tool_call_id: str | None = None
    reused: bool = False
    key: str | None = None
    number: int | None = None  # orders the calls that start together


class Step(Struct):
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


class Attempt(Struct):
    """One try at a step that has `retry`."""

    name: str
    step_path: str
    attempt: int
    input: Any = None
    output: Any = None
    problems: list[Any] | None = None
    reason: str | None = None
    kept: bool = False


class Exchange(Struct):
    """One request to an external agent, or one look at a recorded result."""

    agent: str
    request: Any = None
    reply: Any = None
    first_token_s: float | None = None  # of a streamed reply


SpanData = ModelCall | ToolCall | Step | Attempt | Exchange


class Position(Struct, frozen=True):
    """Where in a trial something happens. Equal requests at two positions are two calls."""

    path: str = ""  # the step's address, such as "review@2[legal]/draft"
    step: str | None = None
    attempt: int = 1
    purpose: str = "agent"  # or environment, or judge
    turn: int = 1
    sample: int = 1  # tells apart calls in one turn: a judge's samples, or a model's tool calls
    parent_id: str | None = None
    in_tool: bool = False  # within an agent that is used as a tool


class Span(Struct):
    id: str  # unique within its trace
    parent_id: str | None
    data: SpanData
    path: str = ""
    purpose: str = "agent"
    start_s: float | None = None  # on the trial's critical path, so without queueing
    latency_s: float | None = None
    usage: Usage | None = None  # only model calls and exchanges have any

    @classmethod
    def begin(cls, data: SpanData, at: Position, start_s: float | None) -> "Span":
        """Its id follows from its position, so a trial that starts over gives the same ids."""
        place = f"{at.parent_id} {type(data).__name__} {at.turn} {at.sample} {at.path}"
        name = hashlib.blake2b(place.encode(errors="replace"), digest_size=6).hexdigest()
        return cls(name, at.parent_id, data, at.path, at.purpose, start_s)


class Trace(Struct):
    trial: Trial
    status: Status = "ok"
    reason: str | None = None
    output: Any = None
    steps: Row = field(default_factory=dict)  # the results of its steps, by name
    messages: list[Message] | None = None  # None where its model calls hold them; see `history`
    spans: list[Span] = field(default_factory=list)  # in the order that they ended
    state: Row = field(default_factory=dict)  # of each environment at the end
    initial_state: Row = field(default_factory=dict)  # and before the agent began
    observed: frozenset[str] = OBSERVABLE  # what is missing here is unknown, not empty
    redacted: frozenset[str] = frozenset()  # if read from the store, columns that lost a secret
    usage: Usage = Usage()  # the agent's own
    latency_s: float | None = None

    @property
    def tool_calls(self) -> list[Span]:
        """The agent's own, in the order that they started."""
        calls = [
            (span.start_s or 0, span.data.number or 0, seq, span)
            for seq, span in enumerate(self.spans)
            if isinstance(span.data, ToolCall) and span.purpose == "agent"
        ]
        return [span for *_, span in sorted(calls)]

    @property
    def history(self) -> list[Message]:
        """The agent's conversation, from its first message to its last reply."""
        if self.messages is not None:
            return self.messages
        outermost = (s.data for s in self.spans if s.purpose == "agent" and not s.path)
        calls = [data for data in outermost if isinstance(data, ModelCall)]
        return [m for call in calls for m in call.messages] + [call.reply for call in calls[-1:]]


def tool_calls_in(messages: list[Message]) -> list[ToolCall]:
    """The calls that a transcript asks for, each with the result that follows it."""
    calls: list[ToolCall] = []
    waiting: list[ToolCall] = []
    turn = 0
    for message in messages:
        if message.role == "assistant":
            turn += 1
            waiting = [
                ToolCall(asked.name, asked.parsed, turn=turn, tool_call_id=asked.id or None)
                for asked in message.tool_calls
            ]
            calls += waiting
        elif message.role == "tool" and waiting:
            answered = (n for n, c in enumerate(waiting) if c.tool_call_id == message.tool_call_id)
            call = waiting.pop(next(answered, 0))
            call.result = json_or_text(message.text)
            call.is_error = bool(message.provider_state.get("is_error"))
    return calls
