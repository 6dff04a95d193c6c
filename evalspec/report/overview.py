"""What overview.html shows of a run, in the viewer and in the saved report."""

from operator import itemgetter
from typing import Any

from evalspec.metrics.rules import Rule
from evalspec.report import charts
from evalspec.report.changes import change_tables
from evalspec.report.model import Report
from evalspec.report.selection import Listing, Selection
from evalspec.report.standings import Standings, standings
from evalspec.report.tables import further_tables
from evalspec.report.tradeoff import tradeoffs
from evalspec.store.schema import Connection
from evalspec.values import Row

DISAGREEMENTS_SHOWN = 5
SLICES_SHOWN = 40
MOVED_SHOWN = 20


def overview(db: Connection, report: Report) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "report": report,
        "agents": list(report.results.agents),
        "changes": list(change_tables(report.diff, MOVED_SHOWN)),
    }
    if not report.scoring or not report.primary:
        return shown | {"primary": None}
    slices, rule = report.results.slices[:SLICES_SHOWN], report.rules[report.primary]
    board = standings(report)
    by_slice = (own for part in slices for own in part.agents.values())
    return shown | {
        "primary": rule,
        "standings": board,
        "score_axis": charts.metric_axis(rule, (row.summary for row in board.rows), steps=2),
        "charts": tradeoffs(board),
        "forests": charts.forests(report),
        "spreads": charts.spreads(db, report, report.scoring.scoring_id),
        "slices": slices,
        "slice_axis": charts.metric_axis(rule, (own.get(rule.name) for own in by_slice)),
        "disagreements": _disagreements(db, report, rule, board),
        "further": further_tables(report),
    }


def _disagreements(db: Connection, report: Report, rule: Rule, board: Standings) -> list[Row]:
    """Each has its agents `ranked`, with the leaderboard's order among equal means."""
    listing = Listing(db, report, Selection(metric=rule.name))
    rows = [row for row in listing.scenarios(DISAGREEMENTS_SHOWN).rows if row["gap"]]
    for row in rows:
        cells = (row["agents"].get(standing.name) for standing in board.rows)
        scored = [cell for cell in cells if cell and cell["mean"] is not None]
        row["ranked"] = sorted(scored, key=itemgetter("mean"), reverse=rule.better != "lower")
    return rows
