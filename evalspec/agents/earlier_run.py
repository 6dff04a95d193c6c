"""An agent whose trials are those of an earlier run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self

from msgspec import field
from msgspec.structs import replace

from evalspec.agents.external import Outcome
from evalspec.agents.recorded import Outcomes, ReplayedAgent
from evalspec.errors import EvalspecError, suggest
from evalspec.spec.declarations import Spec
from evalspec.spec.documents import Node
from evalspec.spec.names import Names, declared
from evalspec.spec.references import callees
from evalspec.spec.variables import expand, unset_variables
from evalspec.store.database import Store
from evalspec.store.overlap import Overlap, overlap_with
from evalspec.store.queries import changed_inputs, fetch, find_run, stream
from evalspec.store.schema import Connection
from evalspec.store.traces import read_traces
from evalspec.trace import Trace
from evalspec.values import Row

_NAMED = """
    select run_id, stopped_early is not null as stopped from runs
    where $name in (name, 'latest') and planned > 0
    order by stopped, status != 'complete', started_at desc limit 1
"""
_TRIALS = """
    select scenario_id, repeat, status, reason, output, coalesce(step_results, '{}') as steps,
      tokens, cost_usd, latency_s
    from trials where run_id = $run and agent = $agent
"""


class RunAgent(ReplayedAgent, frozen=True, kw_only=True):
    key = "run"
    run_id: str  # or a spec's name, until it is loaded
    agent: str
    db: str | None
    shared: bool  # whether it has trials only for the scenarios that are unchanged
    same: Overlap = field(default_factory=Overlap)
    store: Store | None = None
    labels: dict[str, str] = field(default_factory=dict)  # for each label now, that in the run

    @classmethod
    def build(cls, names: Names, node: Node) -> Self:
        run, named = node["run"], declared(node)
        agent, shared = run.get("agent", named["name"]), run.get("scenarios") == "shared"
        return cls(**named, run_id=run.get("id"), agent=agent, db=run.get("db"), shared=shared)

    def loaded(self, spec: Spec, store: Store, to_run: bool) -> Self:
        if not to_run and unset_variables([self.run_id, self.agent, self.db]):
            return self
        store = Store(self.folder / expand(self.db)) if self.db else store
        outcomes: Outcomes = defaultdict(dict)
        with store.reader() as db:
            if not fetch(db, "select run_id from runs limit 1"):
                raise EvalspecError(f"there are no runs in {store.path}; run the baseline first")
            run = self._find(db)
            run_id, same = run["run_id"], self._same_scenarios(spec, db, run)
            labels = self._labels(spec, db, run_id)
            for row in stream(db, _TRIALS, run=run_id, agent=next(iter(labels.values()))):
                key, repeat = row.pop("scenario_id"), row.pop("repeat")
                if key in same.ids:
                    outcomes[same.ids[key]][repeat] = Outcome(**row)
        if not outcomes:
            raise EvalspecError(f"run {run_id} has none of these scenarios")
        found = replace(self, run_id=run_id, store=store, labels=labels, same=same)
        return replace(found, outcomes=dict(outcomes))

    def repeats_of(self, scenario_id: str, repeats: int) -> Iterable[int]:
        if self.shared and self.store and scenario_id not in self.outcomes:
            return []
        return super().repeats_of(scenario_id, repeats)

    @property
    def overlap(self) -> dict[str, int] | None:
        return self.same.counts if self.shared and self.store else None

    def earlier_traces(self, spec: Spec) -> Iterator[tuple[str, Trace]]:
        assert self.store is not None
        with self.store.reader() as db:
            for now, then in self.labels.items():
                for trace in read_traces(db, self.run_id, {}, where="t.agent = $agent", agent=then):
                    if (key := self.same.ids.get(trace.trial.scenario_id)) is not None:
                        yield now, replace(trace, trial=replace(trace.trial, scenario_id=key))

    def _find(self, db: Connection) -> Row:
        """A name stands for the latest complete run, less those that stopped early."""
        wanted = expand(self.run_id)
        named = fetch(db, _NAMED, name=wanted)
        if named and named[0]["stopped"]:
            raise EvalspecError(
                f'every run of "{wanted}" stopped early, so it lacks scenarios. Run it with '
                "--no-stop-early, or give a run's id with `scenarios: shared`"
            )
        return find_run(db, named[0]["run_id"] if named else wanted)

    def _same_scenarios(self, spec: Spec, db: Connection, run: Row) -> Overlap:
        run_id, rows = run["run_id"], spec.scenarios.rows
        if self.shared:
            return overlap_with(db, run_id, run["inputs"], rows, spec.scenarios.left_out)
        if changed := changed_inputs(db, run_id, run["inputs"], rows):
            key, name = next(iter(changed.items()))
            raise EvalspecError(
                f'run {run_id} was given another "{name}" for scenario "{key}" '
                f"({len(changed)} differ), so its trials are no baseline for these scenarios. "
                "To compare on the rest, add `scenarios: shared` under `run`"
            )
        return Overlap({key: key for key in rows})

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
