"""What a run cost, with its judges, and whether that is all of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from evalspec.report.figures import money
from evalspec.store.queries import COSTS, fetch
from evalspec.store.schema import Connection


@dataclass(frozen=True)
class Cost:
    usd: float | None  # of what has a price
    unpriced: int = 0  # trials, or calls of judges and the environment

    def __str__(self) -> str:
        if not self.unpriced:
            return money(self.usd)
        return f"≥ {money(self.usd)}" if self.usd else money(None)

    @classmethod
    def total(cls, parts: Iterable["Cost"]) -> "Cost":
        parts = list(parts)
        known = [part.usd for part in parts if part.usd is not None]
        return cls(sum(known) if known else None, sum(part.unpriced for part in parts))


def costs_of(db: Connection, run_id: str) -> dict[str, Cost]:
    """By purpose. Reused replies count, at their price."""
    rows = fetch(db, f"from ({COSTS}) where run_id = $run order by purpose", run=run_id)
    return {row["purpose"]: Cost(row["cost_usd"], row["unpriced"]) for row in rows}
