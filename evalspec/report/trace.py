"""Everything stored about one trial, for the viewer, the saved report and `evalspec show`."""

from dataclasses import asdict, dataclass
from typing import Any

from evalspec.compare.scoring import Scoring, scorings_of
from evalspec.errors import EvalspecError
from evalspec.messages import Message
from evalspec.report.conversation import Turn, conversation
from evalspec.report.evidence import Match, Point, evidence, judge_calls, matches_of
from evalspec.report.scenario_data import scenario_data
from evalspec.report.state import StateChange, state_changes
from evalspec.report.tree import Node, grow, span_node
from evalspec.store.queries import fetch
from evalspec.store.schema import TABLES, Connection
from evalspec.store.traces import SPAN_TABLES, read_spans
from evalspec.trace import ModelCall
from evalspec.values import Row

_OWN = "where run_id = $run and trial_id = $trial"
_SCORES = (
    f"select metric, status, value, detail from score_history {_OWN} and scoring_id = $scoring"
)
_TOOLS = "select spec->'tools' as tools from runs where run_id = $run"


@dataclass(frozen=True)
class TrialDetail:
    trial: Row  # while it runs, all but its ids and status are None
    scenario: Row | None
    scores: list[Row]
    root: Node
    judging: list[Node]
    conversation: list[Turn]
    matches: list[Match]
    state_changes: list[StateChange]
    scoring: Scoring | None
    superseded: str | None  # the scoring's id, if the run has a later one

    def find(self, key: str) -> list[Node]:
        """The node with this key, after those that hold it."""
        for top in (self.root, *self.judging):
            if found := top.route_to(key):
                return found
        return []

    def evidence(self, score: Row) -> tuple[list[Point], Any]:
        judged = self.scoring is not None and self.scoring.rules[score["metric"]].kind == "judge"
        points, rest = evidence(score["detail"], judged)
        has_matches = any(match.metric == score["metric"] for match in self.matches)
        return [] if has_matches else points, rest  # which say more

    @property
    def speakers(self) -> list[str]:
        turns = (inner for turn in self.conversation for inner in turn.walk())
        return list(dict.fromkeys(turn.speaker for turn in turns if turn.role == "assistant"))

    def to_dict(self) -> Row:
        lists = ("conversation", "matches", "state_changes")
        return {
            "trial": self.trial,
            "scenario": self.scenario,
            "scoring_id": self.scoring and self.scoring.scoring_id,
            "scores": self.scores,
            "root": self.root.to_dict(),
            "judging": [node.to_dict() for node in self.judging],
        } | {name: [*map(asdict, getattr(self, name))] for name in lists}


def read_trace(db: Connection, trial_id: str, scoring_id: str | None = None) -> TrialDetail:
    """As one scoring of its run saw it, by default the latest."""
    run_id = trial_id.rpartition("-")[0]
    ids = {"run": run_id, "trial": trial_id}
    rows = {kind: fetch(db, f"from {table} {_OWN}", **ids) for kind, table in SPAN_TABLES.items()}
    stored = fetch(db, f"from trials {_OWN}", **ids)
    if not stored and not any(rows.values()):
        raise EvalspecError(
            f'there is no trial "{trial_id}". Reports name trials, and `evalspec export` lists all'
        )
    unfinished = {"trial_id": trial_id, "run_id": run_id, "status": "running"}
    trial: Row = stored[0] if stored else dict.fromkeys(TABLES["trials"]) | unfinished
    scoring, superseded = find_scoring(db, run_id, scoring_id)
    scores = ranked(fetch(db, _SCORES, scoring=scoring and scoring.scoring_id, **ids), scoring)
    judged = [row for row in rows[ModelCall] if row["purpose"] == "judge"]
    rows[ModelCall] = [row for row in rows[ModelCall] if row["purpose"] != "judge"]
    root, key = grow(read_spans(rows)), trial["scenario_id"]
    return TrialDetail(
        trial=trial,
        scenario=scenario_data(db, run_id, scoring, [key]).get(key),
        scores=scores,
        root=root,
        judging=_judging(judge_calls(db, scoring, judged, scores) if scoring else judged),
        conversation=_conversation(db, trial, root),
        matches=matches_of(db, scoring, trial_id) if scoring else [],
        state_changes=state_changes(trial["initial_state"], trial["state"]),
        scoring=scoring,
        superseded=superseded,
    )


def _judging(calls: list[Row]) -> list[Node]:
    spans = read_spans({ModelCall: calls})
    spans.sort(key=lambda span: (span.path, getattr(span.data, "sample", 0)))
    return [span_node(span, number) for number, span in enumerate(spans, 1)]


def _conversation(db: Connection, trial: Row, root: Node) -> list[Turn]:
    tools = next((run["tools"] for run in fetch(db, _TOOLS, run=trial["run_id"])), None) or {}
    agents = {name: tool["agent"] for name, tool in tools.items() if "agent" in tool}
    messages = [*map(Message.from_wire, trial["messages"] or ())]
    return conversation(root, trial["agent"] or "agent", messages, trial["output"], agents)


def find_scoring(
    db: Connection, run_id: str, wanted: str | None
) -> tuple[Scoring | None, str | None]:
    """That scoring of the run or its latest, and its id if it is not the latest."""
    scorings = {each.scoring_id: each for each in scorings_of(db, run_id)}
    latest = next(reversed(scorings), "")
    if wanted and wanted not in scorings:
        known = ", ".join(scorings) or "none yet"
        raise EvalspecError(f'run {run_id} has no scoring "{wanted}". It has {known}')
    return scorings.get(wanted or latest), None if wanted == latest else wanted


def ranked(scores: list[Row], scoring: Scoring | None) -> list[Row]:
    """The primary metric first, then as the spec has them."""
    order = [scoring.compare.primary, *scoring.rules] if scoring else []
    return sorted(scores, key=lambda score: order.index(score["metric"]))
