"""Which trials are to be labelled, in what order, and what their labels come to."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean

from evalspec.compare.calibration import Calibration, JudgedTrial, calibration_of
from evalspec.compare.scoring import Scoring, require_scorings
from evalspec.errors import EvalspecError, suggest
from evalspec.labelling.file import LabelFile
from evalspec.metrics.labels import Label, fingerprint, read_labels
from evalspec.metrics.rules import Rule
from evalspec.stats.groups import grouped
from evalspec.store.database import Store
from evalspec.store.queries import fetch, find_run, stream
from evalspec.values import Row, digest, listed

_TRIAL = """
    select output, data as scenario, (
      select any_value(messages) from call_log
      where run_id = $run and trial_id = $trial and purpose = 'judge' and thread = (
        select detail->>'thread' from score_history
        where scoring_id = $scoring and trial_id = $trial and metric = $metric
      )
    ) as request
    from trials join scored_scenarios using (run_id, scenario_id)
    where run_id = $run and trial_id = $trial and scoring_id = $scoring
"""


@dataclass(frozen=True)
class Choice:
    key: str
    score: float


class Session:
    def __init__(self, store: Store, wanted: str | None, metric: str | None, size: int) -> None:
        self.store = store
        with store.reader() as db:
            self.run = find_run(db, wanted)
            self.scoring = require_scorings(db, self.run["run_id"])[-1]
            self.rule = _rule(self.scoring, metric)
            self._stored = calibration_of(db, self.scoring, self.rule.name)
            outputs = "select trial_id, output from trials where run_id = $run"
            rows = stream(db, outputs, run=self.scoring.run_id)
            self._hashes = {row["trial_id"]: fingerprint(row["output"]) for row in rows}
        judged = [trial for trial in self._stored.trials if trial.by_judge]
        if not judged:
            raise EvalspecError(f"{self.rule.name} scored no trial of run {self.scoring.run_id}")
        assert self.rule.labels_file is not None
        self._read(judged, read_labels(self.rule.labels_file, self._stored.bounds))
        self.file = LabelFile(self.rule.labels_file)
        self.sample = _sample(judged, size, self._lapsed)
        self.choices = _choices(*self._stored.bounds)
        self.given: list[tuple[JudgedTrial, bytes]] = []  # in this session, for `undo`

    def _read(self, trials: list[JudgedTrial], labels: list[Label]) -> None:
        """From the file, which may have gained labels since the run was scored."""
        by_place = grouped(((label.scenario_id, label.repeat), label) for label in labels)
        scores = defaultdict(list)
        self._lapsed: set[str] = set()
        for trial in trials:
            for label in by_place.get((trial.scenario_id, trial.repeat), ()):
                match label.status(trial.agent, self._hashes[trial.trial_id]):
                    case "trial":
                        scores[trial.trial_id].append(label.score)
                    case "lapsed":
                        self._lapsed.add(trial.trial_id)
        self.labels = {trial: fmean(given) for trial, given in scores.items()}

    @property
    def waiting(self) -> list[JudgedTrial]:
        return [trial for trial in self.sample if trial.trial_id not in self.labels]

    @property
    def calibration(self) -> Calibration:
        lapsed = frozenset(self._lapsed - self.labels.keys())
        return replace(self._stored, labels=dict(self.labels), lapsed=lapsed)

    def shown(self, trial: JudgedTrial) -> Row:
        """Its `output`, its `scenario` and the judge's `request`. None of them names the agent."""
        ids = {"run": self.scoring.run_id, "scoring": self.scoring.scoring_id}
        with self.store.reader() as db:
            rows = fetch(db, _TRIAL, trial=trial.trial_id, metric=self.rule.name, **ids)
        if not rows:
            raise EvalspecError(f"run {self.scoring.run_id} is no longer in the store")
        return rows[0]

    def label(self, trial: JudgedTrial, score: float) -> None:
        row = {"scenario": trial.scenario_id, "agent": trial.agent, "repeat": trial.repeat}
        row |= {"score": int(score) if score == int(score) else score}
        written = self.file.append(row | {"output_hash": self._hashes[trial.trial_id]})
        self.labels[trial.trial_id] = score
        self.given.append((trial, written))

    def undo(self) -> None:
        if self.given:
            trial, written = self.given[-1]
            self.file.remove(written)
            del self.given[-1], self.labels[trial.trial_id]


def _rule(scoring: Scoring, metric: str | None) -> Rule:
    judges = {n: r for n, r in scoring.rules.items() if r.kind == "judge" and not r.pairwise}
    if metric is None:
        judges = {name: rule for name, rule in judges.items() if rule.labels} or judges
    if metric is None and len(judges) != 1:
        choose = f"give --metric, one of {listed(judges, 9)}"
        raise EvalspecError(choose if judges else f"run {scoring.run_id} has no judge to label")
    name = metric or next(iter(judges))
    if name not in scoring.rules:
        hint = suggest(name, scoring.rules)
        raise EvalspecError(f'run {scoring.run_id} has no metric "{name}". {hint}')
    if name not in judges:
        raise EvalspecError(f"labels are for a judge that scores one output; {name} is not one")
    if judges[name].labels_file is None:
        raise EvalspecError(
            f"this run names no file for the labels of {name}. Put `labels: {name}.labels.jsonl` "
            f"under metrics.{name}.judge, then `evalspec rescore` the spec, which is free"
        )
    return judges[name]


def _sample(trials: list[JudgedTrial], size: int, lapsed: set[str]) -> list[JudgedTrial]:
    """`size` trials of each agent, and any whose label has lapsed.

    The order comes from hashes of the ids, so a later run is asked about the same scenarios, and
    stopping at any point leaves a random sample. Every scenario or cluster has a turn before any
    has a second, and the agents take theirs together, in an order that gives none of them away.
    """
    places = sorted({(t.unit, t.scenario_id, t.repeat) for t in trials}, key=digest)
    turns: dict[tuple[str, int], tuple[int, str]] = {}
    taken: dict[str, int] = defaultdict(int)
    for unit, scenario_id, repeat in places:
        taken[unit] += 1
        turns[scenario_id, repeat] = (taken[unit], digest(unit))

    def order(trial: JudgedTrial) -> tuple[tuple[int, str], str]:
        place = (trial.scenario_id, trial.repeat)
        return turns[place], digest([*place, trial.agent])

    chosen, asked = [], defaultdict[str, int](int)
    for trial in sorted(trials, key=order):
        asked[trial.agent] += 1
        if asked[trial.agent] <= size or trial.trial_id in lapsed:
            chosen.append(trial)
    return chosen


def _choices(low: float, high: float) -> list[Choice]:
    """A digit is its own score wherever that can be."""
    if low == int(low) and high == int(high) and 0 <= low < high - 1 and high <= 10:
        scores = range(int(low), int(high) + 1)
        return [Choice("t" if score == 10 else str(score), score) for score in scores]
    keys = "0asd1" if (low, high) == (0, 1) else "asdfg"
    return [Choice(key, low + (high - low) * step / 4) for step, key in enumerate(keys)]
