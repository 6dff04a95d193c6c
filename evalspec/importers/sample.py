"""What an importer yields: samples, the tool's own figures, and caveats about the log."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeGuard, get_args

from evalspec.plugins import Better, Score
from evalspec.trace import Message, ModelCall, Span, Status, Trace, Trial, Usage
from evalspec.values import Row, clean, to_number

_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


@dataclass(slots=True, kw_only=True)
class Sample:
    """A trace that does not know its trial yet, with its scenario and the tool's scores."""

    agent: str
    id: Any = None  # of its scenario; by default made from the input
    input: Any = None
    expected: Any = None
    output: Any = None
    scores: dict[str, Score | float | None] = field(default_factory=dict)
    task: str | None = None
    repeat: int | None = None
    fields: Row = field(default_factory=dict)  # the rest of its scenario
    settings: Row = field(default_factory=dict)  # what may tell apart two agents of one name
    status: Status = "ok"
    reason: str | None = None
    messages: list[Message] | None = None
    spans: list[Span] = field(default_factory=list)
    observed: frozenset[str] = frozenset()
    usage: Usage = field(default_factory=Usage)
    latency_s: float | None = None
    identity: Any = None  # equal for samples that may be paired; by default input and expected
    key: Any = None  # equal for copies of one sample, as in a log and its retry
    source: str = ""  # its file

    def clean(self) -> None:
        """Make plain data of what an importer gave, or raise ValueError."""
        if self.status not in get_args(Status):
            raise ValueError(f"a sample's status is ok, failed or error, not {self.status!r}")
        for name in ("id", "input", "expected", "output", "fields"):
            setattr(self, name, clean(getattr(self, name)))
        for span in self.spans:
            if isinstance(span.data, ModelCall):
                span.data.options = clean(span.data.options)
        self.agent, self.task = clean(str(self.agent)), self.task and clean(str(self.task))

    @property
    def values(self) -> dict[str, float | None]:
        given = {n: s.value if isinstance(s, Score) else s for n, s in self.scores.items()}
        return {name: value if is_number(value) else None for name, value in given.items()}

    def trace(self, trial: Trial) -> Trace:
        """The scores travel in `steps`, where a rescoring and a recorded agent have them too."""
        details = {n: s.detail for n, s in self.scores.items() if isinstance(s, Score) and s.detail}
        steps = {"scores": self.values, "details": details}
        return Trace(
            trial,
            status=self.status,
            reason=self.reason,
            output=self.output,
            steps={name: part for name, part in steps.items() if part},
            messages=self.messages,
            spans=self.spans,
            observed=self.observed | ({"messages"} if self.messages else set()),
            usage=self.usage,
            latency_s=self.latency_s,
        )


@dataclass(frozen=True, kw_only=True)
class Figure:
    """What the tool itself reports for one file's samples of an agent and a task."""

    agent: str
    metric: str
    value: float | None
    task: str | None = None
    settings: Row = field(default_factory=dict)
    why: str = ""  # what would explain a mean that differs from it
    better: Better = "higher"
    source: str = ""


@dataclass(frozen=True)
class Caveat:
    """What a reader of the report must know about a log."""

    text: str
    task: str | None = None


Entry = Sample | Figure | Caveat


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e100


def number_in(score: Any) -> float | None:
    """A score that may be written as text."""
    if isinstance(score, str):
        with suppress(ValueError):
            return to_number(_WORDS.get(score.lower(), score))
    return float(score) if is_number(score) else None


def amount(value: Any) -> Any:
    """Tokens, dollars or seconds; None for anything that is not such an amount."""
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    return value if is_number(value) and not isinstance(value, bool) and 0 <= value < 1e12 else None
