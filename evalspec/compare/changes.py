"""What moved between two scorings: of one run after `rescore`, or of two runs for `diff`."""

from dataclasses import dataclass
from typing import Any

from evalspec.compare import samples
from evalspec.compare.comparisons import Comparison, compare
from evalspec.compare.scoring import Scoring, scorings_of
from evalspec.errors import EvalspecError
from evalspec.store.queries import fetch, find_run
from evalspec.store.schema import Connection


@dataclass(frozen=True)
class Change:
    metric: str
    agent: str
    before: float | None
    after: float | None
    moved: int  # trials within a run, scenarios between runs
    most_moved: list[dict[str, Any]]
    comparison: Comparison | None  # after minus before, between runs


_BOOKKEEPING = ("metric", "agent", "moved", "place")
_TRIALS = """
    select metric, agent, trial_id, scenario_id, old.value as before, new.value as after,
      old.status as status_before, new.status as status_after,
      old.detail as detail_before, new.detail as detail_after
    from (from score_history where scoring_id = $old) as old
    join (from score_history where scoring_id = $new) as new
      using (metric, trial_id, agent, scenario_id)
    where old.status != new.status or round(old.value, 12) is distinct from round(new.value, 12)
"""
_SCENARIOS = """
    select new.metric, new.agent, new.scenario_id, old.x as before, new.x as after
    from per_scenario as new
    join (select unnest($agents) as agent, unnest($olds) as earlier) using (agent)
    join per_scenario as old
      on old.agent = earlier and old.metric = new.metric and old.scenario_id = new.scenario_id
    where round(old.x, 12) is distinct from round(new.x, 12)
"""


def changes(db: Connection, old: Scoring, new: Scoring, limit: int) -> list[Change]:
    """A Change per metric and agent, with at most `limit` of what moved most."""
    samples.gather(db, new, old)
    earlier = {agent: f"-{agent}" for agent in new.baselines if agent in old.baselines}
    if len(old.baselines) == len(new.baselines) == 1:  # one agent each, whatever their names
        earlier = {next(iter(new.baselines)): f"-{next(iter(old.baselines))}"}
    if not earlier:
        return []
    two_runs = old.run_id != new.run_id
    means = _by_name([row for row in samples.of_agents(db) if not row["field"]])
    pairs = samples.of_pairs(db, list(earlier.items())) if two_runs else []
    paired = _by_name([row for row in pairs if not row["field"]])
    rows = fetch(
        db,
        f"""
        select *, count(*) over (partition by metric, agent) as moved, row_number() over (
          partition by metric, agent order by abs(after - before) desc nulls last, scenario_id
        ) as place
        from ({_SCENARIOS if two_runs else _TRIALS}) qualify place <= $limit order by place
        """,
        old=old.scoring_id,
        new=new.scoring_id,
        agents=list(earlier),
        olds=list(earlier.values()),
        limit=limit,
    )
    found = []
    for metric, rule in (old.rules | new.rules).items():
        for agent, was in earlier.items():
            before, after = (means.get((metric, name), {}).get("counted") for name in (was, agent))
            own = [row for row in rows if (row["metric"], row["agent"]) == (metric, agent)]
            row, guarded = paired.get((metric, agent)), new.compare.interval == "guarded"
            if before or after or own:
                found.append(
                    Change(
                        metric,
                        agent,
                        before and before.mean,
                        after and after.mean,
                        own[0]["moved"] if own else 0,
                        [{k: v for k, v in r.items() if k not in _BOOKKEEPING} for r in own],
                        compare(row | {"baseline": old.run_id}, rule, guarded, False)
                        if row
                        else None,
                    )
                )
    return found


def between_runs(
    db: Connection, before: str, after: str, limit: int
) -> tuple[str, str, list[Change]]:
    """The ids of two runs, and what moved from the latest scoring of one to that of the other."""
    latest = []
    for wanted in (before, after):
        run_id = find_run(db, wanted)["run_id"]
        if not (scorings := scorings_of(db, run_id)):
            raise EvalspecError(f"run {run_id} is not scored yet; `evalspec rescore` scores it")
        latest.append(scorings[-1])
    old, new = latest
    if not (found := changes(db, old, new, limit)):
        raise EvalspecError(f"runs {old.run_id} and {new.run_id} have no scored agent in common")
    return old.run_id, new.run_id, found


def _by_name(rows: list[dict[str, Any]]) -> dict[tuple[str, str], dict[str, Any]]:
    return {(row["metric"], row["agent"]): row for row in rows}
