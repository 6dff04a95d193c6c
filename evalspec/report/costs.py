"""What a run cost, with its judges, and whether that is all of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from evalspec.report.figures import money
from evalspec.store.queries import COSTS, fetch
from evalspec.store.schema import Connection

_COSTS = f"""
    select purpose, cost_usd as usd, unpriced, coalesce(reused_usd, 0) as reused_usd
    from (from ({COSTS}) where run_id = $run) left join (
      select purpose, sum(cost_usd) as reused_usd from call_log
      where run_id = $run and reused group by purpose
    ) using (purpose) order by purpose
"""


@dataclass(frozen=True)
class Cost:
    usd: float | None  # of what has a price
    unpriced: int = 0  # trials, or calls of judges and the environment
    reused_usd: float = 0  # the part of it that an earlier run paid

    def __str__(self) -> str:
        if not self.unpriced:
            return money(self.usd)
        return f"≥ {money(self.usd)}" if self.usd else money(None)

    @classmethod
    def total(cls, parts: Iterable["Cost"]) -> "Cost":
        parts = list(parts)
        known = [part.usd for part in parts if part.usd is not None]
        unpriced, reused = sum(p.unpriced for p in parts), sum(p.reused_usd for p in parts)
        return cls(sum(known) if known else None, unpriced, reused)


def costs_of(db: Connection, run_id: str) -> dict[str, Cost]:
    """By purpose."""
    return {row.pop("purpose"): Cost(**row) for row in fetch(db, _COSTS, run=run_id)}
