"""Scenarios as a scoring saw them, and which of their fields are asked and which expected."""

import re

from evalspec.compare.scoring import Scoring
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, to_text

SCENARIOS = """
    select scenario_id, coalesce(changed.data, scenarios.data) as data from scenarios
    left join (from scenario_changes where scoring_id = $scoring) as changed
      using (run_id, scenario_id)
    where run_id = $run
"""
"""Unlike the view `scored_scenarios`, it also has those of a run that is not scored yet."""

_FIELDS = """
    select inputs, expected_fields from scoring_log join runs using (run_id)
    where scoring_id = $scoring
"""


def scenario_data(
    db: Connection, run_id: str, scoring: Scoring | None, ids: list[str]
) -> dict[str, Row]:
    """By id."""
    query = f"{SCENARIOS} and scenario_id in (select unnest($ids::varchar[]))"
    rows = fetch(db, query, run=run_id, scoring=scoring and scoring.scoring_id, ids=ids)
    return {row["scenario_id"]: row["data"] for row in rows}


def add_scenarios(db: Connection, scoring: Scoring, metric: str | None, rows: list[Row]) -> None:
    """Give each row its scenario's fields: those `asked`, and those `expected` by this metric."""
    (fields,) = fetch(db, _FIELDS, scoring=scoring.scoring_id)
    own = every = fields["expected_fields"]
    if (rule := scoring.rules.get(metric or "")) and rule.kind != "imported":
        written = to_text(rule.definition)
        own = [name for name in every if re.search(rf"\b{re.escape(name)}\b", written)]
    data = scenario_data(db, scoring.run_id, scoring, [row["scenario_id"] for row in rows])
    for row in rows:
        scenario = data.get(row["scenario_id"], {})
        asked = [name for name in scenario if name != "id" and name not in every]
        asked = [name for name in scenario if name in (fields["inputs"] or ())] or asked
        row["asked"] = {name: scenario[name] for name in asked if name != "id"}
        row["expected"] = {name: scenario[name] for name in own if name in scenario}
