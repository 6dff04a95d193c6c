"""Agents whose trials already exist: in a file of results, or in an earlier run."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from evalspec.agents.replies import Misfit, Outcome, read_reply
from evalspec.errors import EvalspecError, Location, Problem, SpecError, suggest
from evalspec.spec.declarations import RecordedAgent, RunAgent, Spec
from evalspec.spec.loader import spellings
from evalspec.spec.references import callees
from evalspec.spec.rows import missing_header, read_rows
from evalspec.spec.scenarios import scenario_id
from evalspec.spec.templates import TemplateFault
from evalspec.spec.variables import expand
from evalspec.store.database import Store
from evalspec.store.queries import changed_inputs, fetch, find_run, stream
from evalspec.store.schema import Connection
from evalspec.values import to_number

Outcomes = dict[str, dict[int, Outcome]]
"""By scenario id, then by repeat."""


@dataclass(frozen=True)
class Recording:
    outcomes: Outcomes
    unmatched: list[str] = field(default_factory=list)  # ids that no scenario has
    store: Store | None = None
    run_id: str = ""
    agents: list[str] = field(default_factory=list)  # its name in that run, for each cell


def read_recorded(spec: Spec, agent: RecordedAgent) -> Recording:
    outcomes: Outcomes = defaultdict(dict)
    unmatched = []
    templates = [*agent.map.values(), *(t for m in spec.metrics.values() for t in m.templates)]
    snippets = [snippet for template in templates for snippet in template.snippets]
    names = {"id", *spellings(snippets, "reply"), *spellings(snippets, "output")}
    rows = list(read_rows(agent.file, names))
    blank = dict.fromkeys(name for _, row in rows for name in row)  # as in scenario files
    for number, (line, row) in enumerate(rows, 1):
        scope = {"reply": blank | row, "vars": spec.vars}
        try:
            key = _scenario_of(spec, agent, scope, number)
            if key not in spec.scenarios.rows:
                unmatched.append(key)
                continue
            scope["scenario"] = spec.scenarios.rows[key]
            repeat = _repeat_of(agent, scope) if "repeat" in agent.map else len(outcomes[key]) + 1
            if repeat in outcomes[key]:
                raise ValueError(f'scenario "{key}" already has a row for repeat {repeat}')
            outcomes[key][repeat] = read_reply(agent, scope)
        except (Misfit, TemplateFault, ValueError) as fault:
            problem = Problem(Location(str(agent.file), line), f"agents.{agent.name}: {fault}")
            raise SpecError([problem, *missing_header(agent.file, blank, names)]) from None
    if not outcomes:
        seen = f'its first is for "{unmatched[0]}"' if unmatched else "it is empty"
        message = f"no row of {agent.file} is for one of the scenarios; {seen}"
        raise SpecError.at(agent.where, f"agents.{agent.name}: {message}")
    return Recording(dict(outcomes), unmatched)


def _repeat_of(agent: RecordedAgent, scope: dict[str, Any]) -> int:
    number = to_number(agent.map["repeat"].render(scope))
    if not number.is_integer() or not 0 <= number < 2**31:
        raise ValueError(f"map.repeat: {number:g} is not a whole number from 0")
    return int(number)


def _scenario_of(spec: Spec, agent: RecordedAgent, scope: dict[str, Any], number: int) -> str:
    if "scenario" in agent.map:
        return scenario_id(agent.map["scenario"].render(scope))
    for name in ("id", spec.scenarios.id_field):
        if scope["reply"].get(name) is not None:
            return scenario_id(scope["reply"][name])
    if agent.file.has_rows_of(spec.scenarios.source):
        return str(number)
    raise ValueError('this row has no "id"; say which field names its scenario in `map.scenario`')


def read_earlier_run(spec: Spec, agent: RunAgent, own_store: Store) -> Recording:
    try:
        store = Store(agent.folder / expand(agent.db)) if agent.db else own_store
        with store.reader() as db:
            if not fetch(db, "select run_id from runs limit 1"):
                raise EvalspecError(f"there are no runs in {store.path}; run the baseline first")
            return _earlier(spec, db, store, agent)
    except EvalspecError as error:
        raise SpecError.at(agent.where, f"agents.{agent.name}: {error}") from None


def _earlier(spec: Spec, db: Connection, store: Store, agent: RunAgent) -> Recording:
    wanted = expand(agent.run)
    complete = "select run_id from runs where $w in (name, 'latest') and status = 'complete'"
    latest = fetch(db, f"{complete} order by started_at desc limit 1", w=wanted)
    run = find_run(db, latest[0]["run_id"] if latest else wanted)
    run_id = run["run_id"]
    names = _names_in_run(spec, db, run_id, agent)
    if changed := changed_inputs(db, run_id, run["inputs"], spec.scenarios.rows):
        key, changed_field = next(iter(changed.items()))
        raise EvalspecError(
            f'run {run_id} was given another "{changed_field}" for scenario "{key}" '
            f"({len(changed)} differ), so its trials are no baseline for these scenarios"
        )
    outcomes: Outcomes = defaultdict(dict)
    for row in stream(db, _TRIALS, run=run_id, agent=names[0]):
        key, repeat = row.pop("scenario_id"), row.pop("repeat")
        outcomes[key][repeat] = Outcome(**row)
    if not outcomes.keys() & spec.scenarios.rows.keys():
        raise EvalspecError(f"run {run_id} has none of these scenarios")
    return Recording(dict(outcomes), [], store, run_id, names)


def _names_in_run(spec: Spec, db: Connection, run_id: str, agent: RunAgent) -> list[str]:
    """For each cell of the matrix, the earlier run's agent: the one named, or its same cell."""
    name = expand(agent.agent)
    rows = fetch(db, "select distinct agent from trials where run_id = $run", run=run_id)
    known = {row["agent"] for row in rows}
    if name in known:
        return [name] * len(spec.cells)
    labels = [cell.label(name) for cell in spec.cells]
    # A step looks its result up by scenario alone, so it cannot follow the cells.
    is_step = any(agent.name in callees(other, spec.tools) for other in spec.agents.values())
    if is_step or not known.issuperset(labels):
        raise EvalspecError(f'run {run_id} has no agent "{name}". {suggest(name, known)}')
    return labels


_TRIALS = """
    select scenario_id, repeat, status, reason, output, coalesce(step_results, '{}') as steps,
      tokens, cost_usd, latency_s
    from trials where run_id = $run and agent = $agent
"""
