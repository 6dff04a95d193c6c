"""Scores the run that a workspace holds, audits it, and puts both in the journal."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evalspec.audit.auditor import audit_run
from evalspec.audit.evidence import After
from evalspec.audit.stored import write_findings
from evalspec.compare.results import Results, results_of
from evalspec.compare.scoring import Scoring
from evalspec.metrics.rules import Rule
from evalspec.metrics.scorer import Scored, Scorer, fault
from evalspec.metrics.sql import Rows, queries_of, run_queries
from evalspec.metrics.views import IDENTITY, Views
from evalspec.plugins import Score
from evalspec.runner.judging import Judging
from evalspec.runner.ledger import Ledger
from evalspec.runner.prepare import EarlyAudit, Prepared
from evalspec.spec.declarations import Compare
from evalspec.spec.templates import Scope
from evalspec.store.loading import SCORED_MARK, load_table
from evalspec.store.queries import PLAN_ORDER, fetch
from evalspec.store.schema import Connection
from evalspec.values import Row


class ScoringPass:
    def __init__(self, prepared: Prepared, ledger: Ledger, views: Views, quiet: bool) -> None:
        self.prepared = prepared
        self.ledger = ledger
        self.views = views
        self.quiet = quiet
        self.db = views.db
        self.journal = ledger.journal
        self.scorers = dict(prepared.scorers)
        self.judging = Judging(prepared, ledger)
        self.ids = {"scoring_id": f"s{secrets.token_hex(4)}", "run_id": ledger.run_id}

    async def run(self, early: EarlyAudit, changed: dict[str, Row] | None = None) -> Results:
        """`changed` holds the scenarios that differ from the run's own."""
        changes = ({**self.ids, "scenario_id": k, "data": v} for k, v in (changed or {}).items())
        self.journal.extend("scenario_changes", changes)
        self._load("scenario_changes")
        self.journal.extend("score_history", self._measured())
        rules = {name: scorer.rule for name, scorer in self.scorers.items()}
        rules |= await self.judging.score(self.views, self._keep, self.quiet)
        scoring = self._describe(rules, early.not_probed)
        self.journal.append("scoring_log", scoring.row(self.prepared.expected_fields))
        self._load("score_history", "scoring_log")
        results = results_of(self.db, scoring)
        spec, flow = self.prepared.spec, self.prepared.flow
        evidence = After(spec, flow, self.scorers, scoring, results, self.views)
        findings = await audit_run(self.prepared.checks, evidence, early.findings)
        write_findings(self.journal, self.ids, findings)
        self.journal.append(SCORED_MARK, self.ids)
        self._load("finding_history")
        return results

    def _load(self, *tables: str) -> None:
        for table in tables:
            load_table(self.db, self.journal.folder, table)

    def _row(self, trial: Row, metric: str, scored: Scored) -> Row:
        row = {key: trial[key] for key in IDENTITY}
        row.update(self.ids, metric=metric, status=scored.status, value=scored.value)
        return row if scored.detail is None else row | {"detail": scored.detail}

    def _keep(self, trial: Row, metric: str, scored: Scored) -> None:
        self.journal.append("score_history", self._row(trial, metric, scored))

    def _measured(self) -> Iterator[Row]:
        """Finished trials go first: they show which metrics are booleans, and so have a worst."""
        answers = run_queries(self.db, queries_of(self.prepared.spec), self.ids["scoring_id"])
        names = [name for name, scorer in self.scorers.items() if not scorer.metric.judge]
        if not names:
            return
        kinds: dict[str, set[bool]] = {name: set() for name in names}
        for condition in ("t.status = 'ok'", "t.status != 'ok'"):
            for trial, view in self.views.where(condition):
                for name in names:
                    scored = _score(self.scorers[name], trial, view, answers.get(name))
                    if scored.status == "ok":
                        kinds[name].add(scored.boolean)
                    yield self._row(trial, name, scored)
            for name in names:
                if kinds[name] == {True}:
                    scorer = self.scorers[name]
                    self.scorers[name] = replace(scorer, rule=scorer.rule.for_booleans())

    def _describe(self, rules: dict[str, Rule], not_probed: list[str]) -> Scoring:
        spec = self.prepared.spec
        return Scoring(
            **self.ids,
            rules=rules,
            compare=spec.compare,
            baselines=_baselines(self.db, spec.compare),
            gates=spec.gates,
            not_probed=not_probed,
        )


def _score(scorer: Scorer, trial: Row, view: Scope, answer: Rows | str | None) -> Scored:
    """`answer` is what the query of an SQL metric gave."""
    look_up = None if answer is None else partial(_from_sql, scorer, answer, trial)
    return scorer.score(view, trial["agent"], trial["status"], look_up)


def _from_sql(scorer: Scorer, answer: Rows | str, trial: Row) -> Scored:
    if isinstance(answer, str):
        return fault(answer)
    rows = answer.get(trial["trial_id"], [(scorer.metric.default, None)])
    if len(rows) > 1:
        return fault(f"the query gives {len(rows)} rows for this trial; group by trial_id")
    return scorer.read(Score(*rows[0]))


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
