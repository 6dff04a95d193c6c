"""Stored trials as metrics see them."""

from collections.abc import Iterator
from typing import Any

from evalspec.metrics.scorer import view_of
from evalspec.spec.declarations import Spec
from evalspec.spec.templates import Scope
from evalspec.store.queries import stream
from evalspec.store.schema import Connection, second_connection
from evalspec.tools.folders import Folders

IDENTITY = ("trial_id", "run_id", "agent", "scenario_id", "repeat")

# Only what some metric reads is fetched: a column, and the join that it needs.
_PARTS = {
    "output": ("t.output", ""),
    "steps": ("coalesce(t.step_results, '{}') as steps", ""),
    "baseline": (
        "if(b.trial_id is null, null, "
        "json_object('output', b.output, 'steps', coalesce(b.step_results, '{}'))) as baseline",
        "left join trials as b on b.status = 'ok' and b.agent != t.agent"
        " and b.agent = $baseline || coalesce('[' || t.variant || ']', '')"
        " and b.scenario_id = t.scenario_id and b.repeat = t.repeat",
    ),
    "tool_calls": (
        "coalesce(used.calls, '[]') as tool_calls",
        """left join (
          select trial_id, to_json(list({'tool': tool, 'arguments': arguments, 'result': result,
            'is_error': is_error, 'path': path} order by start_s, seq)) as calls
          from tool_calls where purpose = 'agent' group by trial_id
        ) as used on used.trial_id = t.trial_id""",
    ),
}


class Views:
    """Over a connection that holds one run. `scenarios` are those to score against."""

    def __init__(
        self, db: Connection, spec: Spec, scenarios: dict[str, dict[str, Any]], folders: Folders
    ) -> None:
        self.db = db
        self.spec = spec
        self.scenarios = scenarios
        self.folders = folders
        self._names = {"output"}.union(*(metric.names for metric in spec.metrics.values()))

    def where(self, condition: str) -> Iterator[tuple[dict[str, Any], Scope]]:
        """Each trial that meets the SQL condition on `t`: its identity and status, and its view."""
        parts = {name: part for name, part in _PARTS.items() if name in self._names}
        columns = [f"t.{c}" for c in (*IDENTITY, "status", "tokens", "cost_usd", "latency_s")]
        columns += [column for column, _ in parts.values()]
        joins = " ".join(join for _, join in parts.values())
        query = f"select {', '.join(columns)} from trials as t {joins} where {condition}"
        with second_connection(self.db) as cursor:
            for row in stream(cursor, query, baseline=self.spec.compare.baseline):
                seen = {name: row.pop(name) for name in parts}
                seen["trial"] = {key: row.pop(key) for key in ("tokens", "cost_usd", "latency_s")}
                scenario = self.scenarios[row["scenario_id"]]
                yield row, view_of(self.spec, scenario, self.sources(scenario), **seen)

    def sources(self, scenario: dict[str, Any]) -> dict[str, str]:
        return self.folders.of(scenario) if "sources" in self._names else {}
