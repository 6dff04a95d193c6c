"""What moved between two scorings: of one run after `rescore`, or of two runs for `diff`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from evalspec.compare import samples
from evalspec.compare.comparisons import Comparison, compare
from evalspec.compare.scoring import Scoring, require_scorings
from evalspec.errors import EvalspecError
from evalspec.store.queries import fetch, find_run
from evalspec.store.schema import Connection
from evalspec.values import count


@dataclass(frozen=True)
class Change:
    metric: str
    agent: str
    before: float | None
    after: float | None
    moved: int  # trials within a run, scenarios between runs
    most_moved: list[dict[str, Any]]
    comparison: Comparison | None  # after minus before, between runs


ByName = dict[tuple[str, str], dict[str, Any]]
"""A row for each metric and agent."""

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
    join (select unnest($agents) as agent, unnest($namesakes) as earlier) using (agent)
    join per_scenario as old
      on old.agent = earlier and old.metric = new.metric and old.scenario_id = new.scenario_id
    where round(old.x, 12) is distinct from round(new.x, 12)
"""
_OVERLAP = """
    select count(*) filter (old.data is null or new.data is null) as alone,
      count(*) filter (old.data::varchar != new.data::varchar) as changed
    from (from scored_scenarios where scoring_id = $old) as old
    full join (from scored_scenarios where scoring_id = $new) as new using (scenario_id)
"""


@dataclass(frozen=True)
class Diff:
    before: str  # a run's id
    after: str
    changes: list[Change]
    notes: list[str]  # what else differs, and so may be the cause


def changes(db: Connection, old: Scoring, new: Scoring, limit: int) -> list[Change]:
    """A Change per metric and agent, with at most `limit` of what moved most."""
    if not (earlier := {agent: f"-{was}" for agent, was in _matched(old, new).items()}):
        return []
    means, paired = _samples(db, old, new, earlier)
    moved = _most_moved(db, old, new, earlier, limit)
    found = []
    settings = replace(new.compare, stop_early=old.compare.stop_early or new.compare.stop_early)
    for (metric, rule), (agent, was) in product((old.rules | new.rules).items(), earlier.items()):
        sides = (means.get((metric, name), {}).get("counted") for name in (was, agent))
        before, after = (sample.mean if sample else None for sample in sides)
        rows, comparison = moved.get((metric, agent), []), None
        if row := paired.get((metric, agent)):
            primary = metric == new.compare.primary
            comparison = compare(row | {"baseline": old.run_id}, rule, settings, primary)
            if comparison.n:
                before, after = comparison.baseline_mean, comparison.mean
        if before is not None or after is not None or rows:
            shown = [{k: v for k, v in row.items() if k not in _BOOKKEEPING} for row in rows]
            total = rows[0]["moved"] if rows else 0
            found.append(Change(metric, agent, before, after, total, shown, comparison))
    return found


def _samples(
    db: Connection, old: Scoring, new: Scoring, earlier: dict[str, str]
) -> tuple[ByName, ByName]:
    """Each side's own sample and, between two runs, their paired differences."""
    if old.run_id != new.run_id:
        samples.gather(db, new, old)
        pairs = samples.of_pairs(db, [*earlier.items()], itemised=new.sequential or old.sequential)
        return _by_name(samples.of_agents(db)), _by_name(pairs)
    means: ByName = {}
    for scoring, mark in ((old, "-"), (new, "")):  # one at a time halves the memory
        samples.gather(db, scoring)
        means |= _by_name([row | {"agent": mark + row["agent"]} for row in samples.of_agents(db)])
    return means, {}


def _matched(old: Scoring, new: Scoring) -> dict[str, str]:
    """Each agent's name in the old scoring. With one agent in each, names do not matter."""
    if len(old.baselines) == len(new.baselines) == 1:
        return dict(zip(new.baselines, old.baselines, strict=True))
    return {agent: agent for agent in new.baselines if agent in old.baselines}


def _most_moved(
    db: Connection, old: Scoring, new: Scoring, earlier: dict[str, str], limit: int
) -> dict[tuple[str, str], list[dict[str, Any]]]:
    rows = fetch(
        db,
        f"""
        select *, count(*) over (partition by metric, agent) as moved, row_number() over (
          partition by metric, agent order by abs(after - before) desc nulls last, scenario_id
        ) as place
        from ({_TRIALS if old.run_id == new.run_id else _SCENARIOS})
        qualify place <= $limit order by place
        """,
        old=old.scoring_id,
        new=new.scoring_id,
        agents=list(earlier),
        namesakes=list(earlier.values()),
        limit=limit,
    )
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["metric"], row["agent"]].append(row)
    return grouped


def between_runs(db: Connection, before: str, after: str, limit: int) -> Diff:
    """What moved from the latest scoring of one run to that of another."""
    old = require_scorings(db, find_run(db, before)["run_id"])[-1]
    new = require_scorings(db, find_run(db, after)["run_id"])[-1]
    if old.run_id == new.run_id:
        raise EvalspecError(f"both are run {new.run_id}. `evalspec runs` lists the ids of others")
    if not (found := changes(db, old, new, limit)):
        raise EvalspecError(f"runs {old.run_id} and {new.run_id} have no scored agent in common")
    return Diff(old.run_id, new.run_id, found, list(_notes(db, old, new)))


def _notes(db: Connection, old: Scoring, new: Scoring) -> Iterator[str]:
    for name, rule in new.rules.items():
        if name in old.rules and old.rules[name].definition != rule.definition:
            yield (
                f"{name} is defined differently in the two runs. To compare like with like, "
                f"`evalspec rescore SPEC --run {old.run_id}`."
            )
    (row,) = fetch(db, _OVERLAP, old=old.scoring_id, new=new.scoring_id)
    if row["alone"]:
        yield f"Left out: {count(row['alone'], 'scenario')} that only one run has."
    if row["changed"]:
        yield f"The data of {count(row['changed'], 'scenario')} changed between the runs."
    matched = _matched(old, new)
    if alone := sorted({*old.baselines, *new.baselines} - {*matched, *matched.values()}):
        yield f"Left out, being in one run only: {', '.join(alone)}."


def _by_name(rows: list[dict[str, Any]]) -> ByName:
    return {(row["metric"], row["agent"]): row for row in rows if not row["field"]}
