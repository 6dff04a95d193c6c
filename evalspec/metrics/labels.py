"""Known scores for a judge, and how well it agrees with them."""

from dataclasses import dataclass
from statistics import StatisticsError, correlation, fmean
from typing import Any

from evalspec.errors import Location, Problem, SpecError, suggest
from evalspec.spec.declarations import DataFile, Spec, agent_of
from evalspec.spec.rows import missing_header, read_rows
from evalspec.spec.scenarios import scenario_id
from evalspec.values import to_number, to_text

AGREEING = 0.25
"""Two scores agree when they are within this share of the range."""

_MOST_PROBLEMS = 10
_FIELDS = ("score", "scenario", "scenario_id", "id", "agent", "repeat", "output")


@dataclass(frozen=True)
class Label:
    """The score of an `output` given here, or else of the run's trial that the rest names."""

    score: float
    scenario_id: str
    scenario: dict[str, Any]
    output: Any
    agent: str | None
    repeat: int


def read_labels(spec: Spec, file: DataFile, bounds: tuple[float, float]) -> list[Label]:
    labels, problems = [], []
    rows = list(read_rows(file, _FIELDS))
    for line, row in rows:
        try:
            labels.append(_label(spec, row, bounds))
        except ValueError as fault:
            problems.append(Problem(Location(str(file), line), f"a label: {fault}"))
    if problems:
        raise SpecError(problems[:_MOST_PROBLEMS] + missing_header(file, rows[0][1], ["score"]))
    if not labels:
        raise SpecError.at(Location(str(file)), "there are no labels in this file")
    return labels


def _label(spec: Spec, row: dict[str, Any], bounds: tuple[float, float]) -> Label:
    # A table that mixes both kinds of label leaves cells blank.
    given = {key: value for key, value in row.items() if value not in (None, "")}
    named = next((given[key] for key in ("scenario", "scenario_id", "id") if key in given), None)
    if "score" not in given or named is None:
        raise ValueError("it needs `score` and `scenario`, and `output` or `agent`")
    if not bounds[0] <= (score := to_number(given["score"])) <= bounds[1]:
        raise ValueError(f"{score:g} is outside the range {bounds[0]:g} to {bounds[1]:g}")
    agent = to_text(given["agent"]) if "agent" in given else None
    output = given.get("output") if agent else row.get("output")
    if output is None and agent is None and len(spec.compare.agents) * len(spec.cells) > 1:
        raise ValueError("it needs the `output` that was scored, or the `agent` that gave it")
    if output is None and agent and agent_of(agent) not in spec.agents:
        raise ValueError(f'there is no agent "{agent}". {suggest(agent, spec.agents)}')
    key = "" if isinstance(named, dict) else scenario_id(named)
    scenario = named if isinstance(named, dict) else spec.scenarios.rows.get(key, {})
    return Label(score, key, scenario, output, agent, int(to_number(given.get("repeat", 1))))


def agreement(pairs: list[tuple[float, float]], labels: int, width: float) -> dict[str, Any]:
    """`pairs` holds the known score and the judge's, for those of the labels that it scored."""
    gaps = [abs(known - judged) for known, judged in pairs]
    try:
        together = correlation([known for known, _ in pairs], [judged for _, judged in pairs])
    except StatisticsError:
        together = None
    return {
        "labels": labels,
        "n": len(pairs),
        "agreeing": fmean(gap <= AGREEING * width for gap in gaps) if gaps else None,
        "mean_error": fmean(gaps) if gaps else None,
        "correlation": together,
    }
