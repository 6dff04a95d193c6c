"""An agent whose trials are those of an earlier run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from evalspec.agents.external import Outcome
from evalspec.agents.recorded import Outcomes, ReplayedAgent
from evalspec.errors import EvalspecError, suggest
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.references import callees
from evalspec.spec.variables import expand, unset_variables
from evalspec.store.database import Store
from evalspec.store.queries import changed_inputs, fetch, find_run, stream
from evalspec.store.schema import Connection
from evalspec.store.traces import read_traces
from evalspec.trace import Trace

_TRIALS = """
    select scenario_id, repeat, status, reason, output, coalesce(step_results, '{}') as steps,
      tokens, cost_usd, latency_s
    from trials where run_id = $run and agent = $agent
"""


@dataclass(frozen=True, kw_only=True)
class RunAgent(ReplayedAgent, key="run"):
    run_id: str  # or a spec's name, until it is loaded
    agent: str
    db: str | None
    store: Store | None = None
    labels: dict[str, str] = field(default_factory=dict)  # for each label now, that in the run

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        run, named = node["run"], declared(node)
        agent = run.get("agent", named["name"])
        return cls(**named, run_id=run.get("id"), agent=agent, db=run.get("db"))

    def loaded(self, spec: Spec, store: Store, to_run: bool) -> Self:
        if not to_run and unset_variables([self.run_id, self.agent, self.db]):
            return self
        store = Store(self.folder / expand(self.db)) if self.db else store
        outcomes: Outcomes = defaultdict(dict)
        with store.reader() as db:
            if not fetch(db, "select run_id from runs limit 1"):
                raise EvalspecError(f"there are no runs in {store.path}; run the baseline first")
            run_id = self._find(spec, db)
            labels = self._labels(spec, db, run_id)
            for row in stream(db, _TRIALS, run=run_id, agent=next(iter(labels.values()))):
                key, repeat = row.pop("scenario_id"), row.pop("repeat")
                outcomes[key][repeat] = Outcome(**row)
        if not outcomes.keys() & spec.scenarios.rows.keys():
            raise EvalspecError(f"run {run_id} has none of these scenarios")
        return replace(self, run_id=run_id, store=store, labels=labels, outcomes=dict(outcomes))

    def earlier_traces(self, spec: Spec) -> Iterator[tuple[str, Trace]]:
        assert self.store is not None
        with self.store.reader() as db:
            for now, then in self.labels.items():
                traces = read_traces(db, self.run_id, {}, where="t.agent = $agent", agent=then)
                yield from ((now, trace) for trace in traces)

    def _find(self, spec: Spec, db: Connection) -> str:
        wanted = expand(self.run_id)
        complete = "select run_id from runs where $w in (name, 'latest') and status = 'complete'"
        latest = fetch(db, f"{complete} order by started_at desc limit 1", w=wanted)
        run = find_run(db, latest[0]["run_id"] if latest else wanted)
        if changed := changed_inputs(db, run["run_id"], run["inputs"], spec.scenarios.rows):
            key, name = next(iter(changed.items()))
            raise EvalspecError(
                f'run {run["run_id"]} was given another "{name}" for scenario "{key}" '
                f"({len(changed)} differ), so its trials are no baseline for these scenarios"
            )
        return str(run["run_id"])

    def _labels(self, spec: Spec, db: Connection, run_id: str) -> dict[str, str]:
        """For each cell of the matrix, the earlier run's agent: the one named, or its same cell."""
        name = expand(self.agent)
        rows = fetch(db, "select distinct agent from trials where run_id = $run", run=run_id)
        known = {row["agent"] for row in rows}
        labels = {c.label(self.name): name if name in known else c.label(name) for c in spec.cells}
        # A step looks its result up by scenario alone, so it cannot follow the cells.
        is_step = any(self.name in callees(other, spec.tools) for other in spec.agents.values())
        if name not in known and (is_step or not known.issuperset(labels.values())):
            raise EvalspecError(f'run {run_id} has no agent "{name}". {suggest(name, known)}')
        return labels
