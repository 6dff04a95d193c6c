"""How a metric's scores are to be read. Stored with each scoring, so reports need no spec."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from evalspec.plugins import Better, MetricFunction
from evalspec.spec.builders import GRADED
from evalspec.spec.data_file import DataFile
from evalspec.spec.declarations import Metric, agent_of

_KINDS = ("use", "value", "sql", "judge", "imported")


class Rule(Struct, frozen=True):
    name: str
    kind: str  # use, value, sql, judge or imported
    definition: dict[str, Any]
    better: Better
    range: tuple[float, float] | None
    margin: float | None
    agents: tuple[str, ...] | None
    reads_baseline: bool
    reads_only_trial: bool
    agreement: dict[str, Any] | None = None  # a judge's, with its labels
    labels: dict[str, Any] | None = None  # the file of those, for `evalspec label`

    @classmethod
    def of(
        cls, metric: Metric, definition: dict[str, Any], function: MetricFunction | None
    ) -> "Rule":
        implied = function.range if function else None
        if metric.judge:
            implied = (0.0, 1.0)
        measured = metric.template.names if metric.template else frozenset()
        file = metric.judge.labels if metric.judge else None
        return cls(
            name=metric.name,
            kind=next(kind for kind in _KINDS if kind in definition),
            definition=definition,
            better=metric.better or (function.better if function else "higher"),
            range=metric.range or implied,
            margin=metric.margin,
            agents=metric.agents,
            reads_baseline="baseline" in metric.names,
            reads_only_trial="trial" in measured and not measured & GRADED,
            labels=asdict(file) | {"path": str(file.path.absolute())} if file else None,
        )

    @property
    def pairwise(self) -> str | None:
        """Whom a pairwise judge sets against each other: "all", or each and the "baseline"."""
        return self.definition.get("judge", {}).get("pairwise")  # type: ignore[no-any-return]

    @property
    def labels_file(self) -> DataFile | None:
        file = DataFile(**self.labels) if self.labels else None
        return replace(file, path=Path(file.path), columns=tuple(file.columns)) if file else None

    def for_booleans(self) -> "Rule":
        return replace(self, range=self.range or (0.0, 1.0))

    @property
    def best(self) -> float | None:
        if self.range is None or self.better == "neither":
            return None
        return max(self.range) if self.better == "higher" else min(self.range)

    @property
    def worst(self) -> float | None:
        if self.range is None or self.better == "neither":
            return None
        return min(self.range) if self.better == "higher" else max(self.range)

    @property
    def on_failure(self) -> str | float:
        if "on_failure" in self.definition:
            return self.definition["on_failure"]  # type: ignore[no-any-return]
        if self.kind in ("sql", "imported") or self.reads_only_trial:
            return "score"
        return "skip" if self.worst is None else "worst"

    def covers(self, label: str) -> bool:
        return self.agents is None or label in self.agents or agent_of(label) in self.agents
