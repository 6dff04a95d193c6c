"""All that a report says of one run."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from evalspec.audit.stored import read_findings
from evalspec.compare.comparisons import Comparison
from evalspec.compare.gates import GateResult, check_gates
from evalspec.compare.results import Results
from evalspec.compare.scoring import Scoring, scorings_of
from evalspec.compare.stored import read_results
from evalspec.compare.summaries import totals
from evalspec.metrics.rules import Rule
from evalspec.plugins import Finding, modules_of
from evalspec.report.costs import Cost, costs_of
from evalspec.report.section import Section
from evalspec.spec.declarations import agent_of
from evalspec.store.queries import fetch, find_run
from evalspec.store.schema import Connection
from evalspec.values import Row

if TYPE_CHECKING:
    from evalspec.compare.changes import Change, Diff

# Findings that name no metric, yet cast doubt on every verdict of the agents concerned.
_PERVASIVE = ("answer-leak", "same-input", "confounded", "survivorship")

_SPENDING = """
    select purpose, count(*) as calls, count(*) filter (reused) as reused,
      sum(input_tokens + output_tokens)::bigint as tokens,
      if(count(cost_usd) = count(*), sum(cost_usd), null) as cost_usd,
      coalesce(sum(input_tokens + output_tokens) filter (not reused), 0)::bigint as new_tokens,
      if(count(*) filter (cost_usd is null and not reused) = 0,
         coalesce(sum(cost_usd) filter (not reused), 0), null) as new_cost_usd
    from call_log where run_id = $run group by purpose order by purpose
"""
_FIRST = "arg_min(trial_id, lpad(trial_id, 20, ' '))"
_REASONS = f"""
    select agent, status, (sum(count(*)) over cause)::bigint as trials,
      reason, count(*) as alike, {_FIRST} as first,
      bool_or(coalesce(reason, '') not like '%no recorded result%') over cause as resumable
    from trials where run_id = $run and status != 'ok' group by agent, status, reason
    window cause as (partition by agent, status)
    qualify row_number() over (partition by agent, status order by alike desc, reason) = 1
    order by status, agent
"""
_UNSCORED = f"""
    select metric, count(*) as trials, {_FIRST} as first,
      arg_min(detail->>'error', lpad(trial_id, 20, ' ')) as reason
    from score_history where scoring_id = $scoring and status = 'error'
      and trial_id not in (select trial_id from trials where run_id = $run and status = 'error')
    group by all order by metric
"""
_RETRIES = """
    select model, fault, count(*) as times, max(retried_at) as latest
    from retries where run_id = $run group by all order by times desc, model, fault
"""
_RESUMPTIONS = (
    "select run_id from runs where resumed_from = $run and planned > 0 order by started_at"
)


@dataclass(frozen=True)
class Report:
    run_id: str
    name: str
    status: str
    run: dict[str, Any]  # its row in `runs`
    scoring: Scoring | None  # None while it runs, or after a crash
    results: Results
    gates: list[GateResult]
    findings: list[Finding]
    costs: dict[str, Cost]  # by purpose
    # An outline has only the fields above.
    spending: dict[str, Row] = field(default_factory=dict)  # on model calls, by purpose
    reasons: list[Row] = field(default_factory=list)  # the commonest, by agent and status
    unscored: list[Row] = field(default_factory=list)  # metrics' own errors
    retries: list[Row] = field(default_factory=list)  # by model and fault
    resumed_by: str | None = None
    diff: "Diff | None" = None  # after a rescoring
    judge_calls: int | None = None  # that the rescoring made
    sections: list[Section] = field(default_factory=list)  # from the files of sections/

    @property
    def rules(self) -> dict[str, Rule]:
        return self.scoring.rules if self.scoring else {}

    @property
    def primary(self) -> str:
        """Empty if the run is not scored, or has no metrics."""
        return (self.scoring.compare.primary or "") if self.scoring else ""

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return self.scoring.pairs if self.scoring else []

    @property
    def decisive(self) -> list[Comparison]:
        """The comparisons on the primary metric."""
        return [found for found in self.results.comparisons if not found.exploratory]

    @property
    def unit(self) -> str:
        return "cluster" if self.scoring and self.scoring.compare.cluster else "scenario"

    @property
    def changes(self) -> list["Change"]:
        return self.diff.changes if self.diff else []

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def failed_gates(self) -> list[GateResult]:
        return [gate for gate in self.gates if not gate.passed]

    @property
    def cost(self) -> Cost:
        return Cost.total(self.costs.values())

    @property
    def trials(self) -> dict[str, int]:
        """How many have ended, by status."""
        agents = self.results.agents.values()
        lost = {"failed": sum(a.failed for a in agents), "error": sum(a.errors for a in agents)}
        return {"ok": sum(agent.trials for agent in agents) - sum(lost.values())} | lost

    @property
    def left_scenarios_out(self) -> bool:
        """By stopping early, `--limit` or `--sample`."""
        sizes = ((self.run["options"] or {}).get(flag) for flag in ("limit", "sample"))
        declared = self.run["scenarios_declared"] or 0
        return bool(self.run["stopped_early"]) or any(n and n < declared for n in sizes)

    @property
    def imported(self) -> dict[str, Any] | None:
        """What is known of its logs, if it came from `evalspec import`."""
        return (self.run["options"] or {}).get("imported")

    def doubts(self, metric: str, *agents: str) -> list[str]:
        """The codes of the warnings that bear on this metric for these agents."""
        concerned = {None, *agents, *(agent_of(agent) for agent in agents)}
        codes = [
            w.code
            for w in self.warnings
            if metric in (w.metric, *w.also) or (w.metric is None and w.code in _PERVASIVE)
            if w.agent in concerned
        ]
        return list(dict.fromkeys(codes))

    def exit_code(self, strict: bool = False) -> int:
        if self.status != "complete":
            return 3
        return int(bool(self.failed_gates) or (strict and bool(self.warnings)))

    def to_dict(self) -> dict[str, Any]:
        """The JSON report."""
        return {
            "run_id": self.run_id,
            "name": self.name,
            "status": self.status,
            "reason": self.run["reason"],
            "scoring_id": self.scoring and self.scoring.scoring_id,
            "primary": self.primary or None,
            "agents": {name: asdict(agent) for name, agent in self.results.agents.items()},
            "comparisons": [self._comparison(found) for found in self.results.comparisons],
            "metrics": {
                name: {key: getattr(rule, key) for key in _RULE}
                for name, rule in self.rules.items()
            },
            "slices": [asdict(part) for part in self.results.slices],
            "frontier": self.results.frontier and asdict(self.results.frontier),
            "leaderboard": [asdict(place) for place in self.results.leaderboard],
            "gates": [asdict(gate) for gate in self.gates],
            "calls": sum(spent["calls"] for spent in self.spending.values()),
            "reused_calls": sum(spent["reused"] for spent in self.spending.values()),
            "spending": self.spending,
            "cost": asdict(self.cost),
            "retries": [{key: row[key] for key in _RETRY} for row in self.retries],
            "resumed_from": self.run["resumed_from"],
            "resumed_by": self.resumed_by,
            "reasons": self.reasons,
            "unscored": self.unscored,
            "findings": [finding.to_dict() for finding in self.findings],
            "not_probed": self.scoring.not_probed if self.scoring else [],
            "changes": [asdict(change) for change in self.changes],
            "edits": [asdict(edit) for edit in self.diff.edits] if self.diff else [],
        } | {name: value for part in self.sections for name, value in part.json.items()}

    def _comparison(self, found: Comparison) -> dict[str, Any]:
        named = {"agent": found.agent, "baseline": found.baseline, "metric": found.metric}
        doubts = {"warnings": self.doubts(found.metric, found.agent, found.baseline)}
        return named | asdict(found) | self.results.ratios(found.agent, found.baseline) | doubts


_RULE = ("better", "range", "margin", "on_failure", "agreement")
_RETRY = ("model", "fault", "times")


def build_report(db: Connection, wanted: str | None, results: Results | None = None) -> Report:
    """From a run's latest scoring. Pass its `results` if they are already worked out."""
    run = find_run(db, wanted)
    return in_full(db, outline(db, run, lambda scoring: results or read_results(db, scoring)))


def outline(db: Connection, run: Row, results_of: Callable[[Scoring], Results]) -> Report:
    """As much as a list of runs needs: the verdicts, gates, findings and costs."""
    run_id, status = run["run_id"], run["status"]
    scoring = next(reversed(scorings_of(db, run_id)), None)
    results = results_of(scoring) if scoring else Results(totals(db, run_id))
    if status in ("complete", "incomplete"):
        whole = scoring is not None and results.is_whole
        status = "complete" if whole else "incomplete"
    return Report(
        run_id=run_id,
        name=run["name"],
        status=status,
        run=run,
        scoring=scoring,
        results=results,
        gates=list(check_gates(scoring, results)) if scoring else [],
        findings=read_findings(db, scoring.scoring_id) if scoring else [],
        costs=costs_of(db, run_id),
    )


def in_full(db: Connection, report: Report) -> Report:
    """An outline with the rest filled in."""
    run_id, scoring = report.run_id, report.scoring
    all_ok = not (report.trials["failed"] or report.trials["error"])
    unscored = []
    if scoring and not report.results.is_whole:
        unscored = fetch(db, _UNSCORED, run=run_id, scoring=scoring.scoring_id)
    report = replace(
        report,
        spending={row.pop("purpose"): row for row in fetch(db, _SPENDING, run=run_id)},
        reasons=[] if all_ok else fetch(db, _REASONS, run=run_id),
        unscored=unscored,
        retries=fetch(db, _RETRIES, run=run_id),
        resumed_by=next((row["run_id"] for row in fetch(db, _RESUMPTIONS, run=run_id)), None),
    )
    makers = modules_of("evalspec.report.sections") if scoring else ()
    return replace(report, sections=[*filter(None, (each.section(db, report) for each in makers))])
