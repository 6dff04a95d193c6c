"""What one scoring of a run was: its metrics' rules, and who is compared with whom."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from evalspec.errors import EvalspecError
from evalspec.metrics.rules import Rule
from evalspec.spec.declarations import Compare, Gate
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection


def utc_now() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat()


class Scoring(Struct, frozen=True):
    scoring_id: str
    run_id: str
    rules: dict[str, Rule]
    compare: Compare
    baselines: dict[str, str]  # for every agent, by its label, the baseline of its matrix cell
    gates: tuple[Gate, ...] = ()
    not_probed: list[str] = field(default_factory=list)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(agent, base) for agent, base in self.baselines.items() if agent != base]

    @property
    def sequential(self) -> str | None:
        """The metric whose differences get a confidence sequence, if the run could stop early."""
        return self.compare.primary if self.compare.stop_early else None

    def row(self, expected_fields: list[str]) -> dict[str, Any]:
        rules = {n: asdict(r) | {"on_failure": r.on_failure} for n, r in self.rules.items()}
        return {
            "scoring_id": self.scoring_id,
            "run_id": self.run_id,
            "scored_at": utc_now(),
            "metrics": rules,
            "compare": asdict(self.compare) | {"baselines": self.baselines},
            "gates": [asdict(gate) for gate in self.gates],
            "expected_fields": expected_fields,
            "not_probed": self.not_probed,
        }


def scorings_of(db: Connection, run_id: str) -> list[Scoring]:
    """Oldest first."""
    rows = fetch(db, "from scoring_log where run_id = $run order by scored_at", run=run_id)
    return [_scoring(row) for row in rows]


def _scoring(row: dict[str, Any]) -> Scoring:
    def frozen(fields: dict[str, Any], without: str) -> dict[str, Any]:
        kept = {key: value for key, value in fields.items() if key != without}
        return {k: tuple(v) if isinstance(v, list) else v for k, v in kept.items()}

    return Scoring(
        scoring_id=row["scoring_id"],
        run_id=row["run_id"],
        rules={name: Rule(**frozen(rule, "on_failure")) for name, rule in row["metrics"].items()},
        compare=Compare(**frozen(row["compare"], "baselines")),
        baselines=row["compare"]["baselines"],
        gates=tuple(Gate(**gate) for gate in row["gates"]),
        not_probed=row["not_probed"],
    )


def require_scorings(db: Connection, run_id: str) -> list[Scoring]:
    """As `scorings_of`, for where having none is the user's to fix."""
    if not (scorings := scorings_of(db, run_id)):
        raise EvalspecError(f"run {run_id} is not scored yet; `evalspec rescore` scores it")
    return scorings
