"""What earlier runs have paid for: replies and tool results, by key."""

import json
import sqlite3
from datetime import datetime
from typing import Any

from evalspec.store.schema import Connection

_REPLIES = """
    select unnest(string_split(key, ' ')),
      to_json({'response': response, 'input_tokens': input_tokens, 'run_id': run_id,
      'output_tokens': output_tokens, 'cost_usd': cost_usd, 'latency_s': latency_s,
      'cached_tokens': cached_tokens, 'list_cost_usd': list_cost_usd})
    from call_log where run_id = $run and key is not null and (not reused or $all) and {purposes}
      -- A provider that refused a tool loop's reasoning would refuse it again.
      and not (trial_id is not null and trial_id in (
        select trial_id from trials where run_id = $run and status = 'error' and regexp_matches(
          reason, 'HTTP 400.*(thinking|reasoning_content|reasoning_details|signature)')
      ) and coalesce(json_array_length(response, 'tool_calls'), 0) > 0)
    union all
    select unnest(string_split(key, ' ')),
      to_json({'result': result, 'text': text, 'is_error': is_error,
      'latency_s': latency_s})
    from tool_calls where run_id = $run and key is not null and not reused and {purposes}
"""


class Cache:
    """Replies by key, in a temporary SQLite file: quick to ask, and not held in memory."""

    def __init__(self) -> None:
        self._index = sqlite3.connect("", check_same_thread=False)
        self._index.execute("create table replies (key text primary key, reply text)")
        self.is_empty = True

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
                self.is_empty = False

    def get(self, key: str) -> dict[str, Any] | None:
        if self.is_empty:
            return None
        found = self._index.execute("select reply from replies where key = ?", [key]).fetchone()
        return json.loads(found[0]) if found else None

    def close(self) -> None:
        self._index.close()
