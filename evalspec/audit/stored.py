"""Findings as rows of the store, and back."""

from collections.abc import Iterable

from evalspec.plugins import Correction, Effect, Finding
from evalspec.store.journal import Journal
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row

_FINDINGS = """
    select message, metric, agent, trials, severity, also, code, allowed, effect, scenarios
    from finding_history where scoring_id = $scoring order by rank
"""
_UNKNOWN = Correction(None)


def write_findings(journal: Journal, ids: Row, findings: Iterable[Finding], first: int = 1) -> None:
    """`ids` holds the `scoring_id` and the `run_id`."""
    for rank, found in enumerate(findings, first):
        journal.append("finding_history", {**ids, "rank": rank, **found.to_dict()})
        corrections = ((t, found.corrections.get(t, _UNKNOWN)) for t in dict.fromkeys(found.trials))
        rows = (
            {**ids, "rank": rank, "trial_id": trial, "corrected": c.score, "output": c.output}
            for trial, c in corrections
        )
        journal.extend("finding_trials", rows)


def read_findings(db: Connection, scoring_id: str) -> list[Finding]:
    found = []
    for row in fetch(db, _FINDINGS, scoring=scoring_id):
        row.update({key: tuple(row[key] or ()) for key in ("trials", "also", "scenarios")})
        row["effect"] = row["effect"] and Effect(**row["effect"])
        found.append(Finding(**row))
    return sorted(found, key=lambda item: item.severity != "warning")  # some may be added later
