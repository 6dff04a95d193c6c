"""What every model route takes, gives and raises."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Request = dict[str, Any]
"""An OpenAI chat request without `model`: `messages`, parameters, `response_format`, `tools`."""


@dataclass(frozen=True)
class Reply:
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


ErrorKind = Literal[
    "throttled",  # wait, slow down and try again
    "transient",  # try again
    "unreachable",  # try again, but not for long if the endpoint has never answered
    "rejected",  # this request will never work
    "overflow",  # the request does not fit the model's context
    "fatal",  # no request will work: a bad key, a spent quota, an unknown model
]


class ProviderError(Exception):
    """A request that brought no reply."""

    def __init__(self, kind: ErrorKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Route(Protocol):
    """One way to reach a model. It sends each request once; retries are not its job."""

    async def send(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...
