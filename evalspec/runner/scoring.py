"""One scoring of a run: each scenario's scores as its trials finish, and the rest at the end."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from msgspec.structs import replace

from evalspec.audit.stored import write_findings
from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring
from evalspec.compare.stored import results_row
from evalspec.metrics.redacted import unless_redacted, will_be_redacted
from evalspec.metrics.scorer import Scored, Scorer, failure
from evalspec.plugins import Finding
from evalspec.runner.run import Run
from evalspec.runner.scheduling import interruptible
from evalspec.spec.declarations import Compare
from evalspec.store.loading import SCORED_MARK, load, load_tables
from evalspec.store.queries import PLAN_ORDER, fetch
from evalspec.store.schema import Connection
from evalspec.trace import Trace
from evalspec.values import Row

# A metric that holds the event loop up would add its time to the latency of calls in flight. So
# one that takes longer than this waits for the end of the run.
_SECONDS_TO_START = 0.2
_SECONDS_A_TRIAL = 0.002
_ROWS_A_WRITE = 200  # a kill loses nothing by this, as a scoring counts only when it is whole


class Scores:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.scorers = dict(run.prepared.scorers)
        self.context = replace(run.scorer_context, may_call=run.calls.may_call, record=self._record)
        self.ids = {"scoring_id": self.context.scoring_id, "run_id": run.id}
        self._postponed = {name for name, s in self.scorers.items() if s.needs_whole_run}
        self._waiting: dict[str, list[str]] = defaultdict(list)  # by scenario, those postponed
        self._overtime: dict[str, float] = defaultdict(float)
        self._kinds: dict[str, set[bool]] = defaultdict(set)  # whether its scores were booleans
        self._failed: list[Row] = []  # their value depends on that
        self._unwritten: list[Row] = []

    async def add(self, traces: list[Trace]) -> dict[str, list[Scored]]:
        """Score one scenario's traces, and store the scores. Gives them by metric."""
        later = [name for name in self.scorers if name in self._postponed]
        if later and will_be_redacted(traces):  # they are whole only now
            later = [name for name in later if self.scorers[name].needs_whole_run]
        if later:
            self._waiting[traces[0].trial.scenario_id] += later
        return await self._score(traces, [name for name in self.scorers if name not in later])

    async def _score(self, traces: list[Trace], names: list[str]) -> dict[str, list[Scored]]:
        scores, waiting = {}, []
        for name in names:
            if self.scorers[name].waits:
                waiting.append(name)
            else:
                scores[name] = await self._score_timed(traces, name)
        if waiting:
            pending = (self.scorers[name].score(traces, self.context) for name in waiting)
            scores.update(zip(waiting, await asyncio.gather(*pending), strict=True))
        for name in names:
            scores[name] = unless_redacted(self.scorers[name], traces, scores[name])
            self._unwritten += self._rows(self.scorers[name], traces, scores[name])
        if len(self._unwritten) >= _ROWS_A_WRITE:
            self.run.calls.write("score_history", self._unwritten)
            self._unwritten = []
        return scores

    async def _score_timed(self, traces: list[Trace], name: str) -> list[Scored]:
        started = time.perf_counter()
        scores = await interruptible(self.scorers[name].score(traces, self.context))
        overtime = time.perf_counter() - started - _SECONDS_A_TRIAL * len(traces)
        self._overtime[name] = max(self._overtime[name] + overtime, 0)
        if self._overtime[name] > _SECONDS_TO_START and name not in self.run.urgent:
            self._postponed.add(name)
        return scores

    def _rows(self, scorer: Scorer, traces: list[Trace], scores: list[Scored]) -> Iterable[Row]:
        name = scorer.metric.name
        for trace, scored in zip(traces, scores, strict=True):
            trial = trace.trial
            row: Row = {"trial_id": trial.id, "agent": trial.label, "repeat": trial.repeat}
            row.update(self.ids, scenario_id=trial.scenario_id, metric=name, **_columns(scored))
            if scored.status == "ok":
                self._kinds[name].add(scored.boolean)
            if scorer.rule.range is None and scored == failure(scorer.rule):
                self._failed.append(row)
            else:
                yield row

    async def finish(self) -> Scoring:
        """Give the scores that had to wait, and load the run with its scores into its tables."""
        run = self.run
        rules = {name: await scorer.finish(self.context) for name, scorer in self.scorers.items()}
        if run.calls.write_error:
            raise run.calls.write_error
        changes = ({**self.ids, "scenario_id": k, "data": v} for k, v in run.changed.items())
        run.journal.extend("scenario_changes", changes)
        load(run.db, run.journal.folder)
        self._load("scenario_changes")
        if run.row:
            run.update(reason=run.cancellation.reason)
        for name in self._postponed:
            self.scorers[name] = self.scorers[name].read_run(run.db, self.context)
        for traces in run.views.traces() if self._waiting else ():
            await self._score(traces, self._waiting.pop(traces[0].trial.scenario_id, []))
        for name, kinds in self._kinds.items():
            if kinds == {True}:  # so it has a range, and a worst score for failed trials
                rules[name] = rules[name].for_booleans()
                self.scorers[name] = replace(self.scorers[name], rule=rules[name])
        failed = (row | _columns(failure(rules[row["metric"]])) for row in self._failed)
        run.journal.extend("score_history", chain(self._unwritten, failed))
        if run.calls.write_error:
            raise run.calls.write_error
        compare = run.spec.compare
        scoring = Scoring(
            **self.ids,
            rules=rules,
            compare=compare,
            baselines=_baselines(run.db, compare),
            gates=run.spec.gates,
            not_probed=run.early.not_probed,
        )
        run.journal.append("scoring_log", scoring.row(run.prepared.expected_fields))
        self._load(
            "score_history", "match_history", "label_history", "scoring_calls", "scoring_log"
        )
        return scoring

    def commit(self, results: Results, findings: list[Finding]) -> None:
        """Store the results and the findings. Only now does the scoring count, never in part."""
        self.run.journal.append("result_cache", self.ids | results_row(results))
        write_findings(self.run.journal, self.ids, findings)
        self.run.journal.append(SCORED_MARK, self.ids)
        self._load("finding_history", "result_cache")

    def _record(self, table: str, rows: list[Row]) -> None:
        self.run.calls.write(table, [row | self.ids for row in rows])

    def _load(self, *tables: str) -> None:
        load_tables(self.run.db, self.run.journal.folder, tables)


def _columns(scored: Scored) -> Row:
    return {"status": scored.status, "value": scored.value, "detail": scored.detail}


def _baselines(db: Connection, compare: Compare) -> dict[str, str]:
    """From the run's own agents, since the spec may have changed since."""
    rows = fetch(db, f"select agent, variant from trials group by all order by {PLAN_ORDER}")
    cells: dict[str, list[str]] = {}
    for row in rows:
        cells.setdefault(f"[{row['variant']}]" if row["variant"] else "", []).append(row["agent"])
    baselines: dict[str, str] = {}
    for suffix, agents in cells.items():
        first = compare.baseline + suffix if compare.baseline + suffix in agents else agents[0]
        baselines |= dict.fromkeys([first, *agents], first)
    return baselines
