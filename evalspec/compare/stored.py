"""A scoring's results as a row of the store, so that reading a large run need not work them out."""

from dataclasses import asdict, fields, replace
from functools import cache
from importlib.metadata import version
from typing import Any

from evalspec.compare.calibration import CorrectedDifference, CorrectedMean, calibrations_of
from evalspec.compare.comparisons import Comparison, Difference
from evalspec.compare.leaderboard import Frontier, Place
from evalspec.compare.rankings import Ranking
from evalspec.compare.results import Results, Slice, results_of
from evalspec.compare.scoring import Scoring
from evalspec.compare.summaries import AgentResult, Summary
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, digest

MAX_SLICE_MEANS = 2000
"""More would take more room than the scores that they come from."""


@cache
def _made_by() -> str:
    """Another version's statistics may differ, so it works them out anew."""
    kinds = (AgentResult, Summary, Comparison, Frontier, Place, Ranking)
    return digest([version("evalspec"), [field.name for kind in kinds for field in fields(kind)]])


def results_row(results: Results) -> Row:
    means = sum(len(own) for part in results.slices for own in part.agents.values())
    whole = asdict(replace(results, slices=[], calibrations={}))
    del whole["slices"], whole["calibrations"]
    return {
        "made_by": _made_by(),
        "whole": whole,
        "slices": [*map(asdict, results.slices)] if means <= MAX_SLICE_MEANS else None,
    }


def read_results(db: Connection, scoring: Scoring, sliced: bool = True) -> Results:
    """Without `sliced`, the slices may be left out."""
    slices = "slices" if sliced else "'[]'::json as slices"
    query = f"select whole, {slices} from result_cache where scoring_id = $id and made_by = $by"
    row = next(iter(fetch(db, query, id=scoring.scoring_id, by=_made_by())), None)
    if row is None or row["slices"] is None:
        return results_of(db, scoring)
    whole = row["whole"]
    return Results(
        agents={
            name: AgentResult(**agent | {"metrics": _summaries(agent["metrics"])})
            for name, agent in whole["agents"].items()
        },
        comparisons=[*map(_comparison, whole["comparisons"])],
        slices=[*map(_slice, row["slices"])],
        frontier=_optional(Frontier, whole["frontier"]),
        leaderboard=[Place(**place) for place in whole["leaderboard"]],
        rankings=[Ranking(**ranking) for ranking in whole["rankings"]],
        calibrations=calibrations_of(db, scoring),
    )


def _optional(kind: type, row: Row | None) -> Any:
    return kind(**row) if row else None


def _summaries(rows: dict[str, Row]) -> dict[str, Summary]:
    return {
        metric: Summary(**row | {"corrected": _optional(CorrectedMean, row["corrected"])})
        for metric, row in rows.items()
    }


def _comparison(row: Row) -> Comparison:
    corrected = _optional(CorrectedDifference, row["corrected"])
    nested: Row = {"finished": Difference(**row["finished"]), "corrected": corrected}
    return Comparison(**row | nested)


def _slice(row: Row) -> Slice:
    agents = {name: _summaries(metrics) for name, metrics in row["agents"].items()}
    return Slice(row["field"], row["value"], agents, [*map(_comparison, row["comparisons"])])
