"""What every model route takes, gives and raises."""

from typing import Any, Literal, Protocol

from msgspec import Struct, field

Request = dict[str, Any]
"""An OpenAI chat request without `model`: `messages`, parameters, `response_format`, `tools`."""

EMBED = "embed"
"""The option that asks for the embedding of a request's one message; see embeddings.py."""

OVERFLOW = "context_overflow"
FLAGGED = "input_flagged"
FAILURES = {
    "length": "the reply was truncated at the token limit",
    "content_filter": "the provider's content filter stopped the reply",
    "refusal": "the model refused",
    "malformed_tool_call": "the model made a tool call that the provider could not accept",
    "malformed_output": "the model wrote an output that the provider could not accept",
    FLAGGED: "the provider's content filter blocked the request",
    OVERFLOW: "the conversation overflowed the model's context",
}
"""Each `finish_reason` that makes a trial `failed`, and the reason that is given for it."""


class Reply(Struct):
    """One answer of a model. Unknown tokens and cost are None."""

    content: str | None
    finish_reason: str
    input_tokens: int | None
    output_tokens: int | None
    latency_s: float
    tool_calls: tuple[dict[str, Any], ...] = ()
    reasoning: str | None = None
    cost_usd: float | None = None
    cached_tokens: int | None = None  # of the input tokens
    provider_state: dict[str, Any] = field(default_factory=dict)  # see trace.Message
    list_cost_usd: float | None = None  # as the provider or litellm reckoned it, whatever `price`

    @property
    def reusable(self) -> bool:
        """A request that was turned away cost nothing, and contexts and filters can change."""
        return self.finish_reason not in (OVERFLOW, FLAGGED)


ErrorKind = Literal[
    "throttled",  # wait, slow down and try again
    "transient",  # try again
    "unreachable",  # try again, but not for long if the endpoint has never answered
    "rejected",  # this request will never work
    "overflow",  # the request does not fit the model's context
    "flagged",  # a content filter turned this request away
    "malformed",  # the provider threw away a tool call or an output that it could not parse
    "fatal",  # no request will work: a bad key, a spent quota, an unknown model
]


class ProviderError(Exception):
    """A request that brought no reply."""

    def __init__(
        self, kind: ErrorKind, message: str, retry_after: float | None = None, param: object = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.param = param  # of the request, if the provider blames one


class Route(Protocol):
    """One way to reach a model. It sends each request once; retries are not its job."""

    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
