"""What earlier runs have paid for: replies to look up, and whole trials to take over."""

import json
import sqlite3
from datetime import datetime
from typing import Any

from evalspec.store.journal import Journal
from evalspec.store.loading import rows_of
from evalspec.store.schema import TABLES, TRIAL_TABLES, Connection, literal

_REPLIES = """
    select key, to_json({'response': response, 'input_tokens': input_tokens, 'run_id': run_id,
      'output_tokens': output_tokens, 'cost_usd': cost_usd, 'latency_s': latency_s})
    from call_log where run_id = $run and key is not null and (not reused or $all) and {purposes}
    union all
    select key, to_json({'result': result, 'text': text, 'is_error': is_error,
      'latency_s': latency_s})
    from tool_calls where run_id = $run and key is not null and not reused and {purposes}
"""


class Cache:
    """Replies by key, in a temporary SQLite file: quick to ask, and not held in memory."""

    def __init__(self) -> None:
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.execute("create table replies (key text primary key, reply text)")
        self._empty = True

    def add(
        self, db: Connection, spec: str, since: datetime | None, judged: str | None = None
    ) -> None:
        """The newest reply wins. For rescoring run `judged`: verdicts only, its own first."""
        runs = db.execute(
            "select run_id from runs where name = ? and started_at >= ? "
            "order by run_id is not distinct from ?, started_at",
            [spec, since or datetime.min, judged],
        ).fetchall()
        query = _REPLIES.replace("{purposes}", "purpose = 'judge'" if judged else "true")
        for (run_id,) in runs:
            db.execute(query, {"run": run_id, "all": run_id == judged})
            while batch := db.fetchmany(1000):
                self._index.executemany("insert or replace into replies values (?, ?)", batch)
                self._empty = False

    def get(self, key: str) -> dict[str, Any] | None:
        if self._empty:
            return None
        found = self._index.execute("select reply from replies where key = ?", [key]).fetchone()
        return json.loads(found[0]) if found else None

    def close(self) -> None:
        self._index.close()


def take_over(
    db: Connection,
    journal: Journal,
    run_id: str,
    agents: dict[str, str],
    *,
    only_finished: bool = False,
) -> set[str]:
    """Copy a run's trials, traces and all, to the journal's planned ones; give their new ids.

    `agents` maps each agent of the plan to its name in that run.
    """
    db.execute(
        f"""
        create or replace temp table taken as
        select old.trial_id as old_id, planned.* from {rows_of(journal.folder, "plan")} as planned
        join (select unnest($new) as agent, unnest($old) as earlier) using (agent)
        join trials as old on old.run_id = $run and old.agent = earlier
          and old.scenario_id = planned.scenario_id and old.repeat = planned.repeat
        where old.status != 'error' or not $finished
        """,
        {"new": [*agents], "old": [*agents.values()], "run": run_id, "finished": only_finished},
    )
    for table in TRIAL_TABLES:  # trials come last, so none is ever stored without its trace
        renamed = ["trial_id", "run_id", *(["agent", "variant"] if table == "trials" else [])]
        changes = [f"taken.{column} as {column}" for column in renamed]
        changes += ["true as reused"] if "reused" in TABLES[table] else []
        partial = journal.folder / "partial"
        db.execute(
            f"""
            copy (
              select old.* replace ({", ".join(changes)})
              from {table} as old join taken on old.trial_id = old_id
              where old.run_id = {literal(run_id)}
              {"and purpose != 'judge'" if table == "call_log" else ""}
            ) to {literal(partial)} (format json)
            """
        )
        partial.replace(journal.folder / f"{table}.{len(list(journal.folder.iterdir()))}.jsonl")
    return {trial_id for (trial_id,) in db.execute("select trial_id from taken").fetchall()}
