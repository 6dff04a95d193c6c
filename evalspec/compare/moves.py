"""Which scores moved between two scorings: trials within a run, and scenarios between runs.

A repeat that has an error on either side is left out on both, so an error never reads as a move.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from evalspec.compare.scoring import Scoring
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row

KINDS = {
    "worse": "direction = 'worse'",
    "better": "direction = 'better'",
    "changed": "direction = 'changed'",  # in no known direction, or scored on one side only
    "errors": "errors_before + errors_after > 0",
}
MOVED = "direction is not null"

_SIDE = """
    select metric, name as agent, scenario_id, repeat, trial_id, value, status {more}
    from score_history join (select unnest($agents) as name, unnest(${side}_names) as agent)
      using (agent)
    where scoring_id = ${side} and list_contains($metrics, metric)
"""
_PAIRS = f"""
    select metric, agent, scenario_id, repeat, old.value as before, new.value as after,
      old.status as status_before, new.status as status_after,
      coalesce('error' in (old.status, new.status), false) as lost
    from ({_SIDE.format(side="old", more="")}) as old
    full join ({_SIDE.format(side="new", more="")}) as new
      using (metric, agent, scenario_id, repeat)
"""
_TRIALS = f"""
    select metric, agent, scenario_id, repeat,
      if(lost, null, before) as before, if(lost, null, after) as after,
      status_before != status_after as restated,
      (status_before = 'error')::int as errors_before, (status_after = 'error')::int as errors_after
    from ({_PAIRS}) where status_before is not null and status_after is not null
"""
_SCENARIOS = f"""
    select metric, agent, scenario_id, null::int as repeat,
      avg(if(lost, null, before)) as before, avg(if(lost, null, after)) as after, false as restated,
      count(nullif(status_before = 'error', false)) as errors_before,
      count(nullif(status_after = 'error', false)) as errors_after
    from ({_PAIRS}) group by all having count(status_before) > 0 and count(status_after) > 0
"""
_MOVES = """
    create {how} moves as from (
      select * exclude (restated), round(after - before, 12) as change, case
        when change is null and errors_before + errors_after > 0 then null
        when change != 0 and not list_contains($neither::varchar[], metric)
          then if((change > 0) = list_contains($lower::varchar[], metric), 'worse', 'better')
        when change != 0 or restated or (before is null) != (after is null) then 'changed'
      end as direction from ({units})
    ) where direction is not null or errors_before + errors_after > 0
"""
_COUNTS = f"""
    select metric, agent, sum(errors_before)::int as errors_before,
      sum(errors_after)::int as errors_after,
      {", ".join(f"count(*) filter ({test}) as {kind}" for kind, test in KINDS.items())}
    from moves group by all
"""
_LARGEST = "abs(change) desc nulls last, scenario_id, repeat"
_OF_EACH = f"""
    select metric, agent, scenario_id, repeat, before, after, direction from moves where {{test}}
    qualify row_number() over (partition by metric, agent order by {_LARGEST}) <= $limit
    order by {_LARGEST}
"""
_PAGE = f"""
    select metric, agent, scenario_id, repeat, before, after, direction from moves
    where {{test}} and list_contains($metrics, metric) and list_contains($agents, agent)
    order by {_LARGEST}, agent limit $limit offset $offset
"""
_WITHOUT_ERRORS = f"""
    update per_scenario set x = kept.x, finished = kept.finished from (
      select metric, agent, scenario_id, avg({{side}}) filter (not lost) as x,
        avg({{side}}) filter (not lost and status_{{side}} = 'ok') as finished
      from ({_PAIRS}) group by all having bool_or(lost)
    ) as kept join (select unnest($agents) as agent, unnest($held) as held) using (agent)
    where per_scenario.metric = kept.metric and per_scenario.agent = held
      and per_scenario.scenario_id = kept.scenario_id and per_scenario.x is not null
"""
_AMONG = "scenario_id in (select unnest($ids::varchar[]))"


@dataclass(frozen=True)
class Moves:
    """It keeps them in a temporary table, so one connection compares one pair at a time."""

    db: Connection
    old: Scoring
    new: Scoring
    agents: dict[str, str]  # each one's name in the old scoring, by its name in the new
    metrics: list[str]

    def _fetch(self, sql: str, **more: Any) -> list[Row]:
        ids = {"old": self.old.scoring_id, "new": self.new.scoring_id, "metrics": self.metrics}
        names = {"agents": [*self.agents], "new_names": [*self.agents]}
        return fetch(self.db, sql, old_names=[*self.agents.values()], **ids, **names, **more)

    def _make(self, how: str) -> None:
        units = _TRIALS if self.old.run_id == self.new.run_id else _SCENARIOS
        rules = self.new.rules.values()
        self._fetch(
            _MOVES.format(how=how, units=units),
            lower=[rule.name for rule in rules if rule.better == "lower"],
            neither=[rule.name for rule in rules if rule.better == "neither"],
        )

    def find(self) -> dict[tuple[str, str], Row]:
        """By metric and agent, how many there are of each kind, and how many trials had errors."""
        self._make("or replace temp table")
        return {(row.pop("metric"), row.pop("agent")): row for row in self._fetch(_COUNTS)}

    def leave_out_errors(self, side: str, held: list[str]) -> None:
        """From the samples of that side, whose agents `samples.gather` holds under these names."""
        self._fetch(_WITHOUT_ERRORS.format(side=side), held=held)

    def largest(self, test: str, limit: int) -> list[Row]:
        """After `find`, so many for each metric and agent."""
        return self._fetch(_OF_EACH.format(test=test), limit=limit)

    def page(self, kind: str, limit: int, offset: int) -> list[Row]:
        self._make("temp table if not exists")
        return self._fetch(_PAGE.format(test=KINDS[kind]), limit=limit, offset=offset)

    def explain(self, rows: list[Row], errors: bool = False) -> None:
        """Give each row the two trials that show its move best, or else its errors."""
        if not rows:
            return
        ids, scores = [*{row["scenario_id"] for row in rows}], defaultdict(list)
        for side in ("old", "new"):
            query = f"{_SIDE.format(side=side, more=', detail')} and {_AMONG} order by repeat"
            for score in self._fetch(query, ids=ids):
                scores[side, score["metric"], score["agent"], score["scenario_id"]].append(score)
        for row in rows:
            key, repeat = (row["metric"], row["agent"], row["scenario_id"]), row.pop("repeat")
            old, new = (
                [score for score in scores[side, *key] if repeat in (None, score["repeat"])]
                for side in ("old", "new")
            )
            shown = _telling(old, new, row, errors)
            for side, score in zip(("before", "after"), shown, strict=True):
                row |= {f"{name}_{side}": score[name] for name in ("status", "detail", "repeat")}
                row |= {side: score["value"]} if errors else {}
            row |= {"trial_before": shown[0]["trial_id"], "trial_id": shown[1]["trial_id"]}
            row["repeats"] = max(len(old), len(new))

    def add_outputs(self, rows: list[Row]) -> None:
        """To rows that are explained."""
        ids = [row[key] for row in rows for key in ("trial_before", "trial_id")]
        query = """
            select trial_id, status, output, reason from trials
            where run_id in ($before, $after) and trial_id in (select unnest($ids))
        """
        runs = {"before": self.old.run_id, "after": self.new.run_id}
        found = fetch(self.db, query, ids=ids, **runs) if ids else []
        trials = {trial["trial_id"]: trial for trial in found}
        for row in rows:
            for side, key in (("before", "trial_before"), ("after", "trial_id")):
                trial, error = trials[row[key]], None
                if row[f"status_{side}"] == "error":
                    own = trial["status"] == "error"
                    error = trial["reason"] if own else (row[f"detail_{side}"] or {}).get("error")
                row |= {f"{name}_{side}": trial[name] for name in ("output", "reason")}
                row[f"error_{side}"] = error


def _telling(old: list[Row], new: list[Row], row: Row, errors: bool) -> tuple[Row, Row]:
    """Of each side's repeats, the one that is furthest from the other side."""
    lost = {score["repeat"] for score in old + new if score["status"] == "error"}
    sign = 1 if (row["after"] or 0) > (row["before"] or 0) else -1

    def rank(score: Row, toward: int) -> tuple[bool, bool, float]:
        if errors:
            return score["repeat"] == min(lost), False, 0
        value = score["value"]
        return score["repeat"] not in lost, value is not None, toward * (value or 0)

    return max(old, key=lambda s: rank(s, -sign)), max(new, key=lambda s: rank(s, sign))
