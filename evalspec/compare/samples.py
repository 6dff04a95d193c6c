"""Reduces scores to samples in SQL, so that Python's share does not grow with the run.

Repeats are averaged within a scenario, then scenarios within a cluster. Every sample is taken
twice: with failed trials as `on_failure` scored them, and over finished trials only.
"""

from typing import Any

from evalspec.compare.scoring import Scoring
from evalspec.stats.intervals import MAX_LOST_SHARE, Sample
from evalspec.store.queries import PLAN_ORDER, fetch
from evalspec.store.schema import Connection
from evalspec.values import Row

WHOLE = ("", "")
"""The slice, as field and value, that holds every scenario."""

UNOBSERVED = "if(status = 'not_applicable', (detail->>'unknown') is not null, false)"
"""A score that needed tool calls, messages or tokens which could not be seen."""

# With so many groups, `if` is quicker than `filter`.
_PER_SCENARIO = f"""
    select metric, $prefix || agent as agent, scenario_id,
      avg(value) as x, avg(if(status = 'ok', value, null)) as finished, max(abs(value)) as scale,
      count(*)::int as trials, count(value)::int as scored,
      count(if(status = 'error', 1, null))::int as errors,
      count(if(status = 'failed', 1, null))::int as failed,
      count(if(status = 'not_applicable', 1, null))::int as not_applicable,
      count(if(status = 'failed' and value is null, 1, null))::int as skipped,
      count(if({UNOBSERVED}, 1, null))::int as unobserved
    from score_history where scoring_id = $scoring group by all
"""
# Where no finished trial could be scored, the failed ones alone would make the mean.
_ONLY_FAILURES = """
    update per_scenario set x = null, scored = 0, skipped = failed from (
      select metric, agent from per_scenario group by all
      having sum(unobserved) > 0 and count(finished) = 0
    ) as unseen where per_scenario.metric = unseen.metric and per_scenario.agent = unseen.agent
"""
CUT_SHORT = """
    with stopped as (
      select coalesce(reason, 'the run ended before') as why from runs where run_id = $run
    )
    select scenario_id from trials, stopped
    where run_id = $run and status = 'error' and contains(reason, why)
    union select scenario_id from score_history, stopped
    where scoring_id = $scoring and status = 'error' and contains(detail->>'error', why)
"""
"""The scenarios that lack a trial or a score because the run was stopped."""

_OUT_OF_TURN = f"""
    with places as (
      select unit, {PLAN_ORDER} as place
      from trials join scenario_groups using (scenario_id) where run_id = $run group by unit
    ), placed as (select scenario_id, place from scenario_groups join places using (unit))
    delete from per_scenario where metric = $metric and x is not null and scenario_id in (
      select scenario_id from placed
      where place >= (select min(place) from placed where scenario_id in ({CUT_SHORT}))
    )
"""
_GROUPS = """
    create or replace temp table scenario_groups as
    select scenario_id, field,
      if(field = '', '', coalesce(nullif(json_extract_string(data, pointer), ''), 'none')) as slice,
      coalesce(
        'c' || nullif(json_extract_string(data, $cluster::varchar), ''), 's' || scenario_id
      ) as unit
    from (
      select scenario_id, if($needs_data, data, null) as data from scored_scenarios
      where scoring_id = $scoring and run_id = $run
    ), (select unnest($fields) as field, unnest($pointers) as pointer)
"""
_SAMPLE = "[count({x}), avg({x}), var_pop({x}), min({x}), max({x}), max(scale)]"
_SAMPLES = f"{_SAMPLE.format(x='x')} as counted, {_SAMPLE.format(x='finished')} as finished"
_UNITS = "avg(x) as x, avg(finished) as finished, max(scale) as scale"
_ITEMISED = "metric = $itemised::varchar and field = ''"
_SIDES = ("mean", "baseline_mean", "mean_finished", "baseline_mean_finished")
"""Each side's mean over the pairs alone, so that the two differ by the paired difference."""


def _sums(*columns: str) -> str:
    return ", ".join(f"coalesce(sum({column}), 0)::bigint as {column}" for column in columns)


def pointer_to(field: str) -> str:
    """The JSON pointer to a scenario's field."""
    return "/" + field.replace("~", "~0").replace("/", "~1")


def gather(db: Connection, scoring: Scoring, earlier: Scoring | None = None) -> None:
    """Make the temporary tables. An earlier scoring's agents are named with a leading `-`."""
    db.execute("drop table if exists per_scenario")
    create = f"create temp table per_scenario as {_PER_SCENARIO}"
    db.execute(create, {"scoring": scoring.scoring_id, "prefix": ""})
    if earlier:
        insert = f"insert into per_scenario {_PER_SCENARIO}"
        db.execute(insert, {"scoring": earlier.scoring_id, "prefix": "-"})
    if db.execute("from per_scenario where unobserved > 0 limit 1").fetchall():
        db.execute(_ONLY_FAILURES)
    group(db, scoring)


def group(db: Connection, scoring: Scoring) -> None:
    """Make the table `scenario_groups`, which has each scenario's slices and cluster."""
    fields, cluster = ["", *dict.fromkeys(scoring.compare.slices)], scoring.compare.cluster
    parameters = {
        "fields": fields,
        "pointers": [*map(pointer_to, fields)],
        "needs_data": bool(cluster or scoring.compare.slices),  # it may hold long documents
        "cluster": cluster and pointer_to(cluster),
        "run": scoring.run_id,
        "scoring": scoring.scoring_id,
    }
    db.execute(_GROUPS, parameters)


def keep_unbroken_start(db: Connection, scoring: Scoring) -> None:
    """Drop the primary's scores from the first scenario or cluster that a stopped run cut short.

    Those that finished after it are the quick ones, which are no random sample.
    """
    ids = {"run": scoring.run_id, "scoring": scoring.scoring_id}
    db.execute(_OUT_OF_TURN, ids | {"metric": scoring.compare.primary})


def _by_unit(db: Connection, table: str, columns: str) -> str:
    """A row for each slice and cluster. Without clusters there is nothing to average."""
    rows = f"{table} join scenario_groups using (scenario_id)"
    if not db.execute("from scenario_groups where unit ^@ 'c' limit 1").fetchall():
        return rows
    return f"(select field, slice, metric, unit, {_UNITS}, {columns} from {rows} group by all)"


def of_agents(db: Connection) -> list[Row]:
    """A row per slice, metric and agent."""
    sums = _sums("trials", "scored", "errors", "failed", "not_applicable", "skipped", "unobserved")
    return _samples(
        db,
        f"""
        select field, slice, metric, agent, {_SAMPLES}, {sums}
        from {_by_unit(db, "per_scenario", f"agent, {sums}")} group by all
        """,
    )


def of_pairs(
    db: Connection,
    pairs: list[tuple[str, str]],
    metric: str | None = None,
    itemised: str | None = None,
) -> list[Row]:
    """A row per slice, metric and pair: agent minus baseline.

    For the metric that is `itemised`, the rows of the whole run list every difference.
    """
    if not pairs:
        return []
    sides = ", ".join(f"avg({side}) as {side}" for side in _SIDES)
    sums = f"{_sums('paired', 'lost', 'above', 'below', 'unobserved', 'observed')}, {sides}"
    return _samples(
        db,
        f"""
        with differences as (
          select a.metric, a.agent, baseline, a.scenario_id, greatest(a.scale, b.scale) as scale,
            round(a.x - b.x, 12) as x, round(a.finished - b.finished, 12) as finished,
            if(b.x is null, null, a.x) as mean, if(a.x is null, null, b.x) as baseline_mean,
            if(b.finished is null, null, a.finished) as mean_finished,
            if(a.finished is null, null, b.finished) as baseline_mean_finished,
            (a.x - b.x is not null)::int as paired,
            ((a.x is null and a.errors > 0) or (b.x is null and b.errors > 0))::int as lost,
            (a.unobserved + b.unobserved > 0)::int as unobserved,
            (a.unobserved + b.unobserved = 0 and a.finished - b.finished is not null)::int
              as observed,
            (round(a.x - b.x, 12) > 0)::int as above, (round(a.x - b.x, 12) < 0)::int as below
          from per_scenario as a
          join (select unnest($agents) as agent, unnest($baselines) as baseline) using (agent)
          join per_scenario as b
            on b.agent = baseline and b.metric = a.metric and b.scenario_id = a.scenario_id
          where a.metric = coalesce($metric, a.metric)
        )
        select field, slice, metric, agent, baseline, {_SAMPLES}, {sums},
          count(*) filter (round(x, 12) > 0) as units_above,
          count(*) filter (round(x, 12) < 0) as units_below,
          list(x) filter ({_ITEMISED} and x is not null) as each,
          list(finished) filter ({_ITEMISED} and finished is not null) as each_finished
        from {_by_unit(db, "differences", f"agent, baseline, {sums}")} group by all
        """,
        agents=[agent for agent, _ in pairs],
        baselines=[baseline for _, baseline in pairs],
        metric=metric,
        itemised=itemised,
    )


def mostly_unobserved(unobserved: int, observed: int) -> bool:
    """Whether so much could not be seen that the rest can neither win nor lose."""
    return unobserved > MAX_LOST_SHARE * (unobserved + max(observed, 0))


def _samples(db: Connection, sql: str, **parameters: Any) -> list[Row]:
    rows = fetch(db, sql, **parameters)
    for row in rows:
        for key in ("counted", "finished"):
            n, mean, variance, least, most, scale = row[key]
            if n and abs(mean) < 1e-13 * scale:
                mean = 0.0  # gains and losses that cancel leave a rounding error
            row[key] = Sample(int(n), mean, variance, least, most, scale) if n else None
    return rows
