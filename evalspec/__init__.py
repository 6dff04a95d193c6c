"""Does this agent beat a simpler one, at what cost, and can the number be trusted?"""

from typing import TYPE_CHECKING, Any

from evalspec.errors import EvalspecError, SpecError, TrialError
from evalspec.plugins import Effect, Finding, Score, finding, metric

if TYPE_CHECKING:
    from evalspec.api import query, rescore, run

__all__ = [
    "Effect",
    "EvalspecError",
    "Finding",
    "Score",
    "SpecError",
    "TrialError",
    "finding",
    "metric",
    "query",
    "rescore",
    "run",
]


def __getattr__(name: str) -> Any:
    """The engine loads on first use, so that `--help` and plugins start quickly."""
    if name in ("run", "rescore", "query"):
        from evalspec import api

        return getattr(api, name)
    raise AttributeError(f"module 'evalspec' has no attribute '{name}'")
