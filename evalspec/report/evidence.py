"""What stands behind a trial's scores: their details, the matches and the judges' calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalspec.compare.scoring import Scoring
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, tidy, to_text

_MATCHES = """
    select own.metric, own.opponent, own.opponent_trial_id, own.value,
      own.winner as shown_first, own.reasoning as why_first,
      other.winner as shown_second, other.reasoning as why_second
    from (from match_history where scoring_id = $scoring and trial_id = $trial) as own
    left join (
      from match_history where scoring_id = $scoring and opponent_trial_id = $trial
    ) as other on other.trial_id = own.opponent_trial_id and other.metric = own.metric
    order by length(own.opponent_trial_id), own.opponent_trial_id
"""
_THREADS = "select thread from scoring_calls where scoring_id = $scoring and trial_id = $trial"
_OUTCOMES = {1: "won", 0.5: "tie", 0: "lost", None: "no verdict"}
_GOOD = {"won": True, "lost": False}


@dataclass(frozen=True)
class Point:
    """One line of a score's evidence: a citation, a claim, a criterion or a judge's verdict."""

    label: str
    good: bool | None
    text: str
    note: str


@dataclass(frozen=True)
class Match:
    metric: str
    opponent: str
    opponent_trial_id: str
    outcome: str  # won, tie, lost or no verdict
    orders: list[Point]  # with this trial shown first, then second; empty if a trial failed


def evidence(detail: Any, judged: bool) -> tuple[list[Point], Any]:
    """The parts of a score's detail that have a known shape, and the rest of it."""
    if not isinstance(detail, dict):
        return [], detail
    points, rest = [], dict(detail)
    for key, flag in (("citations", "found"), ("claims", "verified")):
        if _all_have(rest.get(key), flag):
            points += [_checked(entry, flag) for entry in rest.pop(key)]
    if judged:
        for sample in (samples := rest.pop("samples", [])):
            points += [_sample(sample), *map(_criterion, sample.get("criteria", ()))]
        points += map(_played, rest.pop("matches", []))
        hidden = {"thread", "unpaid", *["spread"] * (len(samples) < 2)}
        rest = {key: value for key, value in rest.items() if key not in hidden}
    return points, rest or None


def _all_have(entries: Any, key: str) -> bool:
    listed = isinstance(entries, list) and bool(entries)
    return listed and all(isinstance(entry, dict) and key in entry for entry in entries)


def _checked(entry: Row, flag: str) -> Point:
    notes = [to_text(tidy(v)) for key, v in entry.items() if v and key not in ("text", flag)]
    label = flag if entry[flag] else f"not {flag}"
    return Point(label, bool(entry[flag]), to_text(entry.get("text") or ""), " · ".join(notes))


def _sample(entry: Row) -> Point:
    if "score" in entry:
        return Point(f"score {tidy(entry['score'])}", None, "", entry.get("reasoning") or "")
    return Point("error", False, entry.get("raw") or "", entry["error"])


def _criterion(entry: Row) -> Point:
    said = "\n".join(filter(None, [entry["criterion"], entry["reasoning"]]))
    return Point("met" if entry["met"] else "not met", entry["met"], "", said)


def _played(entry: Row) -> Point:
    outcome, why = _OUTCOMES[entry["value"]], entry.get("reasoning") or ""
    return Point(outcome, _GOOD.get(outcome), "", f"against {entry['opponent']}. {why}")


def matches_of(db: Connection, scoring: Scoring, trial_id: str) -> list[Match]:
    return [
        Match(
            row["metric"],
            row["opponent"],
            row["opponent_trial_id"],
            _OUTCOMES[row["value"]],
            list(_orders(row)),
        )
        for row in fetch(db, _MATCHES, scoring=scoring.scoring_id, trial=trial_id)
    ]


def _orders(row: Row) -> Iterator[Point]:
    for order, letter in (("first", "A"), ("second", "B")):
        winner, why = row[f"shown_{order}"], row[f"why_{order}"]
        if winner or why:
            said = {letter: "won", "tie": "tie", None: "no verdict"}.get(winner, "lost")
            yield Point(f"{said} as {letter}", _GOOD.get(said), "", why or "")


def judge_calls(db: Connection, scoring: Scoring, calls: list[Row], scores: list[Row]) -> list[Row]:
    """Of a trial's judge calls in all its scorings, those that this one used."""
    if not calls:
        return []
    rows = fetch(db, _THREADS, scoring=scoring.scoring_id, trial=calls[0]["trial_id"])
    threads = {row["thread"] for row in rows}
    used = [call for call in calls if call["thread"] in threads]
    for score in scores:
        name = score["metric"]
        if scoring.rules[name].kind == "judge" and all(call["path"] != name for call in used):
            own = [call for call in calls if call["path"] == name]
            used += _likeliest(own, (score["detail"] or {}).get("samples", []))
    return used


def _likeliest(calls: list[Row], samples: list[Row]) -> list[Row]:
    """Format 1 did not record them. So take the latest that gives each sample's reasoning."""
    found = []
    for number, sample in enumerate(samples, 1):
        said = sample.get("reasoning") or ""
        own = [call for call in calls[::-1] if call["sample"] == number]
        if own and sample.keys() != {"error"}:
            quoted = to_text([said])[2:-2]
            found.append(max(own, key=lambda call: quoted in (call["response"]["content"] or "")))
    return found
