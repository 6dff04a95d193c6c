"""Which scenarios a run takes and in what order: all of them, or only until there is a verdict."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from evalspec import plan
from evalspec.compare.stopping import EarlyStopping, decisive_pairs, shuffled_units
from evalspec.metrics.scorer import Scored
from evalspec.report.figures import number
from evalspec.runner.run import Run
from evalspec.store.traces import plan_row
from evalspec.trace import Trace, Trial
from evalspec.values import Row

DIFFERENCES_SHOWN = 3


class Schedule:
    """Every scenario, in the order of its file."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def begin(self) -> None:
        self._write(self.scenarios())

    def scenarios(self) -> Iterator[list[Trial]]:
        return plan.scenarios(self.run.spec, self.run.id)

    async def admits(self, trials: list[Trial]) -> bool:
        """Wait for this scenario's turn. It never comes if the run stops first."""
        return True

    def record(self, traces: list[Trace], scores: dict[str, list[Scored]]) -> None:
        """Take note of one scenario's scores."""

    def _write(self, scenarios: Iterable[list[Trial]]) -> None:
        """From here on, each of their trials is an `error` unless it finishes."""
        journal = self.run.journal
        pending = filter(None, scenarios)
        while batch := list(islice(pending, 100)):
            trials = [trial for group in batch for trial in group]
            journal.extend("scenarios", (_scenario_row(group[0]) for group in batch))
            journal.extend("plan", map(plan_row, trials))
            self.run.earlier.store(trials, journal)


def _scenario_row(trial: Trial) -> Row:
    return {"run_id": trial.run_id, "scenario_id": trial.scenario_id, "data": trial.scenario}


class UntilDecided(Schedule):
    """Scenarios in a random order, as `compare/stopping.py` admits them. No others are stored."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        spec, self._metric = run.spec, run.spec.compare.primary or ""
        self._sizes = {t[0].scenario_id: len(t) for t in plan.scenarios(spec, run.id) if t}
        units = shuffled_units({key: spec.scenarios.rows[key] for key in self._sizes}, spec.compare)
        rule, each = run.prepared.scorers[self._metric].rule, max(self._sizes.values())
        self._stopping = EarlyStopping(units, rule, decisive_pairs(spec, rule), spec.gates, each)
        self._places = {key: place for place, key in enumerate(self._stopping.order)}
        self._unwritten, self._written = self.scenarios(), 0
        self._moved = asyncio.Event()

    def begin(self) -> None:
        def was_begun(trials: list[Trial]) -> bool:
            live = (t for t in trials if not self.run.spec.agents[t.agent].is_recorded)
            return any(map(self.run.earlier.has, live))

        self.run.urgent.add(self._metric)
        self.run.progress.remark = self._differences
        # Those of a resumed run are written at once, so that a kill cannot lose them.
        self._stopping.admit(sum(1 for _ in takewhile(was_begun, self.scenarios())))
        self._write_admitted()

    def scenarios(self) -> Iterator[list[Trial]]:
        ordered = plan.scenarios(self.run.spec, self.run.id, self._stopping.order)
        return takewhile(lambda _: not self._stopping.is_over, ordered)

    async def admits(self, trials: list[Trial]) -> bool:
        while self._places[trials[0].scenario_id] >= self._stopping.admitted:
            if self._stopping.is_over:
                return False
            await self._moved.wait()
        return True

    def record(self, traces: list[Trace], scores: dict[str, list[Scored]]) -> None:
        agents, stopping = (trace.trial.label for trace in traces), self._stopping
        stopping.record(traces[0].trial.scenario_id, zip(agents, scores[self._metric], strict=True))
        if stopping.is_over and stopping.admitted < len(stopping.order):
            taken = [self._sizes[key] for key in stopping.order[: stopping.admitted]]
            share = {"scenarios": len(taken), "of": len(self._sizes)}
            self.run.row |= {"planned": sum(taken), "stopped_early": share}
        if stopping.is_over or stopping.admitted > self._written:
            self._write_admitted()
            self._moved.set()
            self._moved.clear()

    def _write_admitted(self) -> None:
        self._write(islice(self._unwritten, self._stopping.admitted - self._written))
        self._written = self._stopping.admitted

    def _differences(self) -> str:
        seen = islice(self._stopping.differences.items(), DIFFERENCES_SHOWN)
        return ", ".join(f"{agent} {number(gap, signed=True)}" for agent, gap in seen)


def schedule_of(run: Run) -> Schedule:
    return UntilDecided(run) if run.spec.compare.stop_early else Schedule(run)
