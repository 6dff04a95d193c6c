"""What a check is given, before the run and after it."""

from dataclasses import dataclass, field
from typing import Any

from evalspec.analysis.flow import Flow
from evalspec.audit.probes import Probes
from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scorer
from evalspec.metrics.views import Views
from evalspec.spec.declarations import Spec
from evalspec.store.queries import fetch

FLAT = ("one-sided", "ignores-scenario", "dead-slice", "underpowered")
"""Findings that follow when a metric's scores do not vary as they should."""


@dataclass(frozen=True)
class Before:
    spec: Spec
    flow: Flow
    scorers: dict[str, Scorer]
    probes: Probes
    probed: set[str] = field(default_factory=set)

    @property
    def expected(self) -> frozenset[str]:
        """Scenario fields that hold answers."""
        return self.spec.scenarios.expected.union(*(m.expected for m in self.flow.metrics.values()))


@dataclass(frozen=True)
class After:
    spec: Spec
    flow: Flow
    scorers: dict[str, Scorer]
    scoring: Scoring
    results: Results
    views: Views

    @property
    def rules(self) -> list[Rule]:
        """The primary metric's first."""
        primary = self.scoring.compare.primary
        return sorted(self.scoring.rules.values(), key=lambda rule: rule.name != primary)

    def query(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        """Rows from this run's tables alone, with `$name` parameters; `scores` are today's."""
        return fetch(self.views.db, sql, **parameters)


def some(column: str = "trial_id") -> str:
    """An SQL aggregate for the ids, the earliest trials first."""
    return f"list({column} order by lpad({column}, 20, ' '))"
