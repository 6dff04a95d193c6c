"""Does this agent beat a simpler one, at what cost, and can the number be trusted?"""

from typing import TYPE_CHECKING, Any

from evalspec.errors import EvalspecError, SpecError, TrialError
from evalspec.plugins import Effect, Finding, Score, finding, importer, metric

if TYPE_CHECKING:
    from evalspec.api import import_logs, query, rescore, run
    from evalspec.importers.sample import Sample

__all__ = [
    "Effect",
    "EvalspecError",
    "Finding",
    "Sample",
    "Score",
    "SpecError",
    "TrialError",
    "finding",
    "import_logs",
    "importer",
    "metric",
    "query",
    "rescore",
    "run",
]


def __getattr__(name: str) -> Any:
    """The engine loads on first use, so that `--help` and plugins start quickly."""
    if name in ("run", "rescore", "import_logs", "query"):
        from evalspec import api

        return getattr(api, name)
    if name == "Sample":
        from evalspec.importers.sample import Sample

        return Sample
    raise AttributeError(f"module 'evalspec' has no attribute '{name}'")
