"""What was changed between two scorings: prompts, models, agents, metrics and data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalspec.compare.scoring import Scoring
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, count, to_json

_SECTIONS = {
    "prompts": "prompt",
    "models": "model",
    "agents": "agent",
    "tools": "tool",
    "environments": "environment",
    "schemas": "schema",
    "vars": "variable",
    "matrix": "matrix",
    "repeats": "repeats",
    "limits": "limit",
    "data": "data",
}
_ORDER = ["prompt", "model", "metric", "data", *_SECTIONS.values(), "source", "commit"]
_RUN = """
    select spec, agents_hash, tools_hash, git_commit,
      (select list(distinct model order by model) from call_log
       where run_id = $run and purpose != 'judge') as called,
      (select json_group_object(name, hash[:12]) from sources where run_id = $run) as sources
    from runs where run_id = $run
"""
_JUDGES = """
    select metric, string_agg(distinct model, ', ' order by model) as models from scoring_calls
    where scoring_id = $scoring group by metric
"""
_SIDES = """
    (from scored_scenarios where scoring_id = $old and run_id = $before) as old
    full join (from scored_scenarios where scoring_id = $new and run_id = $after) as new
      using (scenario_id)
"""
_OVERLAP = f"""
    select count(*) filter (old.data is null) as added,
      count(*) filter (new.data is null) as removed,
      count(*) filter (old.data::varchar != new.data::varchar) as changed
    from {_SIDES}
"""
_FIELDS = f"""
    select field, count(*) as scenarios, min(scenario_id) as first,
      arg_min_null(before, scenario_id) as before, arg_min_null(after, scenario_id) as after
    from (
      select scenario_id, field, '/' || replace(replace(field, '~', '~0'), '/', '~1') as pointer,
        json_extract(was, pointer) as before, json_extract(now, pointer) as after
      from (
        select scenario_id, old.data as was, new.data as now,
          unnest(list_distinct(json_keys(old.data) || json_keys(new.data))) as field
        from {_SIDES} where old.data::varchar != new.data::varchar
      )
    ) where before::varchar is distinct from after::varchar group by field order by field
"""


@dataclass(frozen=True)
class Edit:
    kind: str  # prompt, model, agent, tool, metric, data and so on
    name: str  # such as "default.params.temperature"
    what: str  # "changed", "added" or "removed", and for data, in which scenarios
    before: Any = None
    after: Any = None


@dataclass(frozen=True)
class Overlap:
    """Numbers of scenarios."""

    added: int = 0
    removed: int = 0
    changed: int = 0


def _ids(old: Scoring, new: Scoring) -> Row:
    return {"old": old.scoring_id, "new": new.scoring_id, "before": old.run_id, "after": new.run_id}


def overlap_of(db: Connection, old: Scoring, new: Scoring) -> Overlap:
    rescored = "from scenario_changes where scoring_id in ($old, $new) limit 1"
    if old.run_id == new.run_id and not fetch(db, rescored, **_ids(old, new)):
        return Overlap()
    return Overlap(**fetch(db, _OVERLAP, **_ids(old, new))[0])


def edits_between(db: Connection, old: Scoring, new: Scoring, overlap: Overlap) -> list[Edit]:
    edits = [*_metrics(db, old, new), *_data(db, old, new, overlap)]
    if old.run_id != new.run_id:
        edits += _runs(db, old, new)
    return sorted(edits, key=lambda edit: _ORDER.index(edit.kind))


def _differences(kind: str, name: str, before: Any, after: Any) -> Iterator[Edit]:
    """Down to the keys that differ."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in after | before:
            inner = f"{name}.{key}".removeprefix(".")
            yield from _differences(kind, inner, before.get(key), after.get(key))
    elif _are_steps(before) and _are_steps(after):
        yield from _differences(kind, name, *({s["name"]: s for s in x} for x in (before, after)))
        was, now = ([step["name"] for step in steps] for steps in (before, after))
        if sorted(was) == sorted(now):
            yield from _differences(kind, name, was, now)
    else:
        what = "added" if before is None else "removed" if after is None else "changed"
        yield Edit(kind, name, what, before, after)


def _are_steps(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(step, dict) and isinstance(step.get("name"), str) for step in value
    )


def _metrics(db: Connection, old: Scoring, new: Scoring) -> Iterator[Edit]:
    before, after = ({n: dict(r.definition) for n, r in side.rules.items()} for side in (old, new))
    was, now = (
        {row["metric"]: row["models"] for row in fetch(db, _JUDGES, scoring=side.scoring_id)}
        for side in (old, new)
    )
    for name in after | before:
        prompts = [side.get(name, {}).pop("prompt_text", None) for side in (before, after)]
        if all(prompts):
            yield from _differences("prompt", f"of the judge of {name}", *prompts)
        if name in was and name in now:
            yield from _differences("model", f"of the judge of {name}", was[name], now[name])
    yield from _differences("metric", "", before, after)
    yield from _differences("metric", "compare.cluster", old.compare.cluster, new.compare.cluster)


def _data(db: Connection, old: Scoring, new: Scoring, overlap: Overlap) -> Iterator[Edit]:
    for row in fetch(db, _FIELDS, **_ids(old, new)) if overlap.changed else ():
        where = f"{count(row['scenarios'], 'scenario')}, such as" if row["scenarios"] > 1 else ""
        what = f"changed in {where or 'scenario'} {row['first']}"
        yield Edit("data", row["field"], what, row["before"], row["after"])
    for what, number in (("added", overlap.added), ("removed", overlap.removed)):
        if number:
            yield Edit("data", "", f"{count(number, 'scenario')} {what}")


def _runs(db: Connection, old: Scoring, new: Scoring) -> list[Edit]:
    was, now = (fetch(db, _RUN, run=side.run_id)[0] for side in (old, new))
    before, after = _declared(was["spec"], old), _declared(now["spec"], new)
    edits = [
        edit
        for section, kind in _SECTIONS.items()
        for edit in _differences(kind, "", before[section], after[section])
    ]
    if len(old.baselines) == len(new.baselines) == 1:
        edits += _differences("agent", "", *old.baselines, *new.baselines)
    kinds = {edit.kind for edit in edits}
    # What a spec takes from elsewhere: a variable of the shell, a docstring, a file of examples.
    if was["called"] and now["called"] and not kinds & {"model", "agent", "matrix"}:
        edits += _differences("model", "", *(", ".join(run["called"]) for run in (was, now)))
    if _both_differ(was, now, "tools_hash") and not kinds & {"tool", "agent", "environment"}:
        edits.append(Edit("tool", "", "a description or its arguments changed"))
    same_agents = old.baselines.keys() == new.baselines.keys()
    if _both_differ(was, now, "agents_hash") and same_agents and not edits:
        edits.append(Edit("agent", "", "a file or an address that agents use changed"))
    edits += _differences("source", "", was["sources"] or {}, now["sources"] or {})
    if _both_differ(was, now, "git_commit"):
        edits.append(Edit("commit", "", "changed", was["git_commit"][:10], now["git_commit"][:10]))
    return edits


def _both_differ(was: Row, now: Row, column: str) -> bool:
    return bool(was[column] and now[column] and was[column] != now[column])


def _declared(spec: Row, scoring: Scoring) -> Row:
    """Without the prompts of judges, since a rescoring may have used others."""
    judges = {rule.definition.get("judge", {}).get("prompt") for rule in scoring.rules.values()}
    agents = to_json(spec.get("agents"))
    prompts = spec.get("prompts", {}).items()
    own = {name: text for name, text in prompts if name not in judges or to_json(name) in agents}
    return {section: {} for section in _SECTIONS} | {"repeats": 1} | spec | {"prompts": own}
