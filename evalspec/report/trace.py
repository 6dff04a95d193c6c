"""Everything stored about one trial, for the viewer and for `evalspec show`."""

from dataclasses import dataclass
from typing import Any

from evalspec.compare.scoring import Scoring, scorings_of
from evalspec.errors import EvalspecError
from evalspec.report.tree import Node, grow, span_node
from evalspec.store.queries import fetch
from evalspec.store.schema import TABLES, Connection
from evalspec.store.traces import SPAN_TABLES, read_spans
from evalspec.trace import ModelCall
from evalspec.values import Row

_OWN = "where run_id = $run and trial_id = $trial"
_SCENARIO = """
    select coalesce(changed.data, scenarios.data) as data from scenarios left join (
      from scenario_changes where scoring_id in (select scoring_id from latest_scorings)
    ) as changed using (run_id, scenario_id)
    where run_id = $run and scenario_id = $scenario
"""


@dataclass(frozen=True)
class TrialDetail:
    trial: Row  # while it runs, all but its ids and status are None
    scenario: Row | None
    scores: list[Row]
    root: Node
    judging: list[Node]

    def find(self, key: str) -> list[Node]:
        """The node with this key, after those that hold it."""
        for top in (self.root, *self.judging):
            if found := top.route_to(key):
                return found
        return []


@dataclass(frozen=True)
class Turn:
    speaker: str
    voice: int  # the same for one speaker throughout the trial
    step: Node


def read_trace(db: Connection, trial_id: str) -> TrialDetail:
    ids = {"run": trial_id.rpartition("-")[0], "trial": trial_id}
    rows = {kind: fetch(db, f"from {table} {_OWN}", **ids) for kind, table in SPAN_TABLES.items()}
    stored = fetch(db, f"from trials {_OWN}", **ids)
    if not stored and not any(rows.values()):
        raise EvalspecError(
            f'there is no trial "{trial_id}". Reports name trials, and `evalspec export` lists all'
        )
    unfinished = {"trial_id": trial_id, "run_id": ids["run"], "status": "running"}
    trial = stored[0] if stored else dict.fromkeys(TABLES["trials"]) | unfinished
    judged = read_spans({ModelCall: [r for r in rows[ModelCall] if r["purpose"] == "judge"]})
    judged.sort(key=lambda span: (span.path, getattr(span.data, "sample", 0)))
    rows[ModelCall] = [row for row in rows[ModelCall] if row["purpose"] != "judge"]
    scores = fetch(db, f"select metric, status, value, detail from scores {_OWN}", **ids)
    return TrialDetail(
        trial=trial,
        scenario=scenario_data(db, ids["run"], trial["scenario_id"]),
        scores=ranked(scores, next(reversed(scorings_of(db, ids["run"])), None)),
        root=grow(read_spans(rows)),
        judging=[span_node(span, number) for number, span in enumerate(judged, 1)],
    )


def ranked(scores: list[Row], scoring: Scoring | None) -> list[Row]:
    """The primary metric first, then as the spec has them."""
    order = [scoring.compare.primary, *scoring.rules] if scoring else []
    return sorted(scores, key=lambda score: order.index(score["metric"]))


def scenario_data(db: Connection, run_id: str, scenario_id: str | None) -> Row | None:
    """As the latest scoring saw it."""
    rows = fetch(db, _SCENARIO, run=run_id, scenario=scenario_id)
    return rows[0]["data"] if rows else None


def conversation(root: Node) -> list[tuple[str, list[Turn]]]:
    """What each innermost step said, under its step and round; empty without items or rounds."""
    if not any(node.kind in ("group", "round") for node in root.walk()):
        return []
    stages: list[tuple[str, list[Turn]]] = []
    voices: dict[str, int] = {}

    def listen(node: Node, headings: list[str], seat: str) -> None:
        if node.kind == "item":
            seat = (
                f"{node.agent or headings[0]} {node.title}" if node.title.isdigit() else node.title
            )
        elif node.kind in ("group", "round", "step", "attempt"):
            headings = [*headings, node.title]
        if any(inner.is_step for child in node.children for inner in child.walk()):
            for child in node.children:
                listen(child, headings, seat)
        elif node.is_step and node.status != "skipped":
            if not stages or stages[-1][0] != " · ".join(headings):
                stages.append((" · ".join(headings), []))
            speaker = seat or node.agent or node.title
            stages[-1][1].append(Turn(speaker, voices.setdefault(speaker, len(voices)), node))

    listen(root, [], "")
    return stages


@dataclass(frozen=True)
class Point:
    """One line of a score's evidence: a citation, a claim, or a judge's sample."""

    label: str
    good: bool | None
    text: str
    note: str


def evidence(detail: Any) -> tuple[list[Point], Any]:
    """The parts of a score's detail that have a known shape, and the rest of it."""
    if not isinstance(detail, dict):
        return [], detail
    points, rest = [], dict(detail)
    for key, flag in (("citations", "found"), ("claims", "verified")):
        if _all_have(rest.get(key), flag):
            points += [_checked(entry, flag) for entry in rest.pop(key)]
    if _all_have(rest.get("samples"), "score", "error"):
        points += map(_sample, rest.pop("samples"))
    return points, rest or None


def _all_have(entries: Any, *keys: str) -> bool:
    return isinstance(entries, list) and all(
        isinstance(entry, dict) and entry.keys() & keys for entry in entries
    )


def _checked(entry: Row, flag: str) -> Point:
    notes = [str(value) for key, value in entry.items() if value and key not in ("text", flag)]
    label = flag if entry[flag] else f"not {flag}"
    return Point(label, bool(entry[flag]), str(entry.get("text") or ""), " · ".join(notes))


def _sample(entry: Row) -> Point:
    if "score" in entry:
        return Point(f"score {entry['score']}", None, "", str(entry.get("reasoning") or ""))
    return Point("error", False, str(entry.get("raw") or ""), str(entry["error"]))
