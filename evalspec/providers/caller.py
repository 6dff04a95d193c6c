"""What agents and judges are handed to reach a model and to leave a trace."""

from dataclasses import dataclass
from typing import Any, Protocol

from evalspec.providers.chat import Reply, Request


@dataclass(frozen=True, slots=True)
class Position:
    """Where in a trial a call is made. Equal requests at different positions stay independent."""

    path: str = ""
    step: str | None = None
    attempt: int = 1
    purpose: str = "agent"
    turn: int = 1
    sample: int = 1


class Caller(Protocol):
    """One trial's way out. Reuse, budgets and the journal are behind it."""

    async def chat(self, model: str, request: Request, at: Position, start_s: float) -> Reply: ...

    async def admit(self) -> None:
        """Raise TrialError if the run has stopped, so that nothing new is started."""

    async def recall(self, what: Any, at: Position) -> tuple[str, dict[str, Any] | None]:
        """The key for a reusable tool call, and what is stored under it."""

    def record(self, table: str, row: dict[str, Any]) -> None: ...
