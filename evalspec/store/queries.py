"""Reading rows, runs and trials from any connection that has the store's tables."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalspec.errors import EvalspecError
from evalspec.redaction import redact
from evalspec.store.schema import Connection
from evalspec.values import Row

# Trials that spent no tokens cost 0, which must not pass for the cost of an unpriced model.
TOTAL_COST = """
    if(count(cost_usd) filter (tokens is distinct from 0) > 0 or count(cost_usd) = count(*),
       sum(cost_usd), null)
"""
COSTS = f"""
    select run_id, purpose, sum(cost_usd) as cost_usd, sum(unpriced)::bigint as unpriced from (
      select run_id, 'agent' as purpose, {TOTAL_COST} as cost_usd,
        count(*) filter (status != 'error' and cost_usd is null) as unpriced
      from trials group by run_id
      union all select run_id, purpose, cost_usd, (cost_usd is null)::int from call_log
      where purpose != 'agent'
      union all select run_id, purpose, cost_usd, (cost_usd is null)::int from exchanges
      where purpose != 'agent'
      union all select run_id, purpose, cost_usd, (cost_usd is null)::int
      from (from call_log semi join (from runs where status = 'running') using (run_id))
      anti join trials using (run_id, trial_id) where purpose = 'agent'
    ) group by all
"""
"""By run and purpose, with the calls of trials that are under way."""
PLAN_ORDER = "min(split_part(trial_id, '-', 2)::bigint)"
"""Sorts groups of trials as the run planned them."""


def fetch(db: Connection, sql: str, **parameters: Any) -> list[Row]:
    return list(stream(db, sql, **parameters))


def stream(db: Connection, sql: str, **parameters: Any) -> Iterator[Row]:
    """Rows with their JSON parsed. Finish with them before the next query on `db`."""
    used = set(re.findall(r"\$(\w+)", sql))  # DuckDB refuses a parameter that the query lacks
    db.execute(sql, {name: value for name, value in parameters.items() if name in used})
    names = column_names(db)
    as_json = [n for n, c in zip(names, db.description, strict=True) if str(c[1]) == "JSON"]
    while batch := db.fetchmany(100):
        for values in batch:
            row = dict(zip(names, values, strict=True))
            for name in as_json:
                if row[name]:
                    row[name] = json.loads(row[name])
            yield row


def column_names(db: Connection) -> list[str]:
    """Those of the last result, with repeated ones numbered."""
    names = [column[0] for column in db.description]
    seen = (names[:index].count(name) for index, name in enumerate(names))
    return [f"{name}_{n}" if n else name for name, n in zip(names, seen, strict=True)]


def find_run(db: Connection, wanted: str | None = None, unstarted: bool = False) -> Row:
    """The run with this id or start of an id, the latest with this name or tag, or the latest.

    `unstarted` admits those that have planned no trial yet, or were stopped before they did.
    """
    query = "select run_id, name, tags from runs where planned > 0 or $all order by started_at desc"
    runs = fetch(db, query, all=unstarted)
    if not runs:
        raise EvalspecError("there are no runs here yet. Run a spec, or name the store with --db")
    if wanted not in (None, "latest"):
        named = [run for run in runs if wanted in (run["run_id"], run["name"])]
        named += [run for run in runs if wanted in (run["tags"] or ())]
        runs = named[:1] or [run for run in runs if run["run_id"].startswith(wanted)]
        if len(runs) != 1:
            why = "several runs start with" if runs else "no run has the id, name or tag"
            raise EvalspecError(f'{why} "{wanted}". `evalspec runs` lists them')
    return fetch(db, "from runs where run_id = $run", run=runs[0]["run_id"])[0]


def list_runs(db: Connection) -> list[Row]:
    return fetch(
        db,
        f"""
        select run_id, name, runs.status, date_trunc('second', started_at) as started_at,
          count(trial_id) as trials, count(*) filter (trials.status = 'failed') as failed,
          count(*) filter (trials.status = 'error') as errors,
          sum(tokens)::bigint as tokens, {TOTAL_COST} as cost_usd,
          coalesce(any_value(tags), '[]') as tags, any_value(total) as total_cost_usd,
          coalesce(any_value(unpriced), 0) as unpriced
        from runs left join trials using (run_id) left join (
          select run_id, sum(cost_usd) as total, sum(unpriced)::bigint as unpriced
          from ({COSTS}) group by run_id
        ) using (run_id)
        group by run_id, name, runs.status, started_at order by runs.started_at desc
        """,
    )


def changed_inputs(
    db: Connection, run_id: str, fields: list[str], scenarios: dict[str, Row]
) -> dict[str, str]:
    """For each scenario of the run that now differs in one of these fields, that field."""
    changed = {}
    for row in stream(db, "select scenario_id, data from scenarios where run_id = $r", r=run_id):
        now = scenarios.get(row["scenario_id"]) or row["data"]
        for field in fields:
            if now.get(field) != (was := row["data"].get(field)) and redact(now.get(field)) != was:
                changed[row["scenario_id"]] = field
    return changed
