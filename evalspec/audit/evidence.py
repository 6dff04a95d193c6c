"""What a check is given, before the run and after it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from msgspec import Struct, field

from evalspec.analysis.flow import Flow
from evalspec.audit.probes import Probes
from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scorer
from evalspec.metrics.views import Views
from evalspec.spec.declarations import Spec
from evalspec.store.queries import fetch

Function = TypeVar("Function", bound=Callable[..., Any])

FLAT = ("one-sided", "ignores-scenario", "dead-slice", "underpowered")
"""Findings that follow when a metric's scores do not vary as they should."""


class Before(Struct, frozen=True):
    spec: Spec
    flow: Flow
    scorers: dict[str, Scorer]
    probes: Probes
    probed: set[str] = field(default_factory=set)
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def expected(self) -> frozenset[str]:
        """Scenario fields that hold answers."""
        return self.spec.scenarios.expected.union(*(m.expected for m in self.flow.metrics.values()))


class After(Struct, frozen=True):
    spec: Spec
    flow: Flow
    scorers: dict[str, Scorer]
    scoring: Scoring
    results: Results
    views: Views
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def rules(self) -> list[Rule]:
        """The primary metric's first."""
        primary = self.scoring.compare.primary
        return sorted(self.scoring.rules.values(), key=lambda rule: rule.name != primary)

    def query(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        """Rows from this run's tables alone, with `$name` parameters; `scores` are today's."""
        return fetch(self.views.db, sql, **parameters)


def shared(function: Function) -> Function:
    """Work that several checks need is done once for the evidence, its first argument."""

    @wraps(function)
    def once(evidence: Before | After, *arguments: Any) -> Any:
        if (key := (function, *arguments)) not in evidence.memo:
            evidence.memo[key] = function(evidence, *arguments)
        return evidence.memo[key]

    return cast(Function, once)


def some(column: str = "trial_id") -> str:
    """An SQL aggregate for the ids, the earliest trials first."""
    return f"list({column} order by lpad({column}, 20, ' '))"
