"""How many scenarios a comparison with an earlier run leaves out, under `scenarios: shared`."""

from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.store.schema import Connection
from evalspec.values import count, listed


def section(db: Connection, report: Report) -> Section:
    overlap, alerts = report.run["overlap"] or {}, []
    for agent, counts in overlap.items():
        others = [
            f"{counts[how]:,} {how}" for how in ("added", "changed", "removed") if counts[how]
        ]
        if others:
            shared = count(counts["shared"], "unchanged scenario")
            alerts.append(
                f"The comparison with {agent} is on {shared}. Left out: {listed(others)}."
            )
    return Section(alerts=alerts, json={"overlap": overlap})
