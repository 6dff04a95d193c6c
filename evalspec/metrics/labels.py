"""Known scores for a judge, and how well it agrees with them."""

from statistics import StatisticsError, correlation, fmean
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalspec.errors import Location, Problem, SpecError, suggest
from evalspec.spec.data_file import DataFile
from evalspec.spec.declarations import Spec, agent_of
from evalspec.spec.rows import read_rows
from evalspec.spec.scenarios import scenario_id
from evalspec.values import Row, digest, to_number, to_text

AGREEING = 0.25
"""Two scores agree when they are within this share of the range."""

OWN_FIELDS = ("scenario", "agent", "repeat", "score", "output_hash")
"""Those that `evalspec label` writes."""

FORMULA_SIGNS = ("=", "+", "-", "@")
"""In a table, an id that begins with one follows an apostrophe, so that it stays text."""

_MOST_PROBLEMS = 10
_FIELDS = (*OWN_FIELDS, "scenario_id", "id", "output")


class Label(Struct, frozen=True):
    """The score of an `output` given here, or else of the run's trial that the rest names."""

    score: float
    scenario_id: str
    scenario: Row  # if it is given in place
    output: Any
    agent: str | None
    repeat: int
    output_hash: str | None  # of the trial's output when the label was given
    line: int

    def status(self, agent: str, output_hash: str) -> Literal["trial", "lapsed"] | None:
        """What it is to this agent's trial of its scenario and repeat."""
        if self.output is not None:
            same = self.agent == agent and fingerprint(self.output) == output_hash
            return "trial" if same else None
        if self.agent not in (None, agent):
            return None
        return "trial" if self.output_hash in (None, output_hash) else "lapsed"


def fingerprint(output: Any) -> str:
    return f"h{digest(output)[:16]}"  # the letter keeps a spreadsheet from reading a number


def read_labels(
    file: DataFile, bounds: tuple[float, float], spec: Spec | None = None
) -> list[Label]:
    """A file that is yet to be made holds none. With the spec, they are checked against it."""
    if not file.url and not (file.path.exists() and file.path.stat().st_size):
        return []
    labels, problems = [], []
    for line, row in read_rows(file, _FIELDS):
        try:
            label = _label(row, line, bounds)
            labels.append(_checked(label, spec) if spec else label)
        except ValueError as error:
            problems.append(Problem(Location(str(file), line), f"a label: {error}"))
    if problems:
        raise SpecError(problems[:_MOST_PROBLEMS])
    return labels


def _label(row: Row, line: int, bounds: tuple[float, float]) -> Label:
    # A table that mixes both kinds of label leaves cells blank.
    given = {key: value for key, value in row.items() if value not in (None, "")}
    named = next((given[key] for key in ("scenario", "scenario_id", "id") if key in given), None)
    if "score" not in given or named is None:
        raise ValueError("it needs `score` and `scenario`, and `output` or `agent`")
    if not bounds[0] <= (score := to_number(given["score"])) <= bounds[1]:
        raise ValueError(f"{score:g} is outside the range {bounds[0]:g} to {bounds[1]:g}")
    agent = to_text(given["agent"]) if "agent" in given else None
    output = given.get("output") if agent else row.get("output")
    key, scenario = ("", named) if isinstance(named, dict) else (scenario_id(named), {})
    hashed = to_text(given["output_hash"]) if "output_hash" in given else None
    if hashed and key.startswith("'") and key[1:].startswith(FORMULA_SIGNS):
        key = key[1:]
    repeat = int(to_number(given.get("repeat", 1)))
    return Label(score, key, scenario, output, agent, repeat, hashed, line)


def _checked(label: Label, spec: Spec) -> Label:
    if label.output is None and not label.output_hash:  # the page's may be of a removed agent
        if label.agent is None and len(spec.compare.agents) * len(spec.cells) > 1:
            raise ValueError("it needs the `output` that was scored, or the `agent` that gave it")
        if label.agent and agent_of(label.agent) not in spec.agents:
            hint = suggest(label.agent, spec.agents)
            raise ValueError(f'there is no agent "{label.agent}". {hint}')
    return replace(label, scenario=label.scenario or spec.scenarios.rows.get(label.scenario_id, {}))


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
