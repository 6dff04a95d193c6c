"""What earlier runs have paid for: replies and tool results, by key."""

import json
import sqlite3
from datetime import datetime
from typing import Any

from evalspec.store.schema import Connection, create_views, unpacked

_FIELDS = {
    "call_log": "response input_tokens output_tokens cached_tokens list_cost_usd",
    "tool_calls": "result text is_error",
}
# A reused row is a copy, known by its key and latency. It does not make its reply any newer, but
# it keeps it: under a new key, or when the run that paid is deleted.
_REPLIES = """
    with own_runs as (
      select run_id, started_at, run_id is not distinct from $judged as own,
        [(m->>'model') for m in json_extract(spec, '$.models.*')
          if json_exists(m, '$.price')] as priced
      from runs where name = $spec and started_at >= $since
    ), refused as (  -- a provider that refused a tool loop's reasoning would refuse it again
      select trial_id, true as refused from trials semi join own_runs using (run_id)
      where status = 'error' and regexp_matches(
        reason, 'HTTP 400.*(thinking|reasoning_content|reasoning_details|signature)')
    ), chosen as (
      select key as its_key, latency_s as its_latency, arg_max(run_id, (own, started_at)) as holder,
        (bool_or(own), coalesce(max(started_at) filter (not reused), min(started_at))) as rank,
        bool_or(refused) as refused
      from packed_{table} join own_runs using (run_id) left join refused using (trial_id)
      where key is not null and (purpose = 'judge' or $judged is null)
      group by key, latency_s qualify row_number() over (partition by key order by rank desc) = 1
    )
    select key, json_object('key', key, 'run_id', run_id, 'refused', refused, {fields}) from (
      select refused, priced, {columns} from (
        from packed_{table} join own_runs using (run_id) join chosen
          on run_id = holder and key = its_key and latency_s is not distinct from its_latency
        order by rank))
"""
_ANY_LONG = """
    select 1 from (
      select run_id from packed_call_log where response_hash is not null
      union all
      select run_id from packed_tool_calls where coalesce(result_hash, text_hash) is not null
    ) semi join (from runs where name = ?) using (run_id) limit 1
"""
# Format 1 has no such column. Where its spec gave the model no price, its cost was litellm's.
_LIST_COST = """coalesce(list_cost_usd, if(
    [name for name in priced if name = model or contains(name, '$')] = [], cost_usd, null))"""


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
        wanted = {"spec": spec, "since": since or datetime.min, "judged": judged}
        if long := bool(db.execute(_ANY_LONG, [spec]).fetchall()):
            create_views(db)  # the reader may have been opened without long values
        for table, names in _FIELDS.items():
            fields = ", ".join(
                f"'{name}', {_LIST_COST if name == 'list_cost_usd' else name}"
                for name in [*names.split(), "latency_s"]
            )
            columns = unpacked(table, long)
            db.execute(_REPLIES.format(table=table, fields=fields, columns=columns), wanted)
            while batch := db.fetchmany(500):
                rows = [(key, reply) for keys, reply in batch for key in keys.split()]
                self._index.executemany("insert or replace into replies values (?, ?)", rows)
                self.is_empty = False

    def get(self, key: str) -> dict[str, Any] | None:
        if self.is_empty:
            return None
        found = self._index.execute("select reply from replies where key = ?", [key]).fetchone()
        if not found:
            return None
        row: dict[str, Any] = json.loads(found[0])
        response = row.get("response", {})  # None if a damaged journal lost it
        return None if response is None or (row["refused"] and response.get("tool_calls")) else row

    def close(self) -> None:
        self._index.close()
