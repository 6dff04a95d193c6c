"""Two scorings set against each other: of one run after `rescore`, or of two runs for `diff`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from evalspec.compare import samples
from evalspec.compare.comparisons import Comparison, compare
from evalspec.compare.edits import Edit, Overlap, edits_between, overlap_of
from evalspec.compare.moves import KINDS, MOVED, Moves
from evalspec.compare.scoring import Scoring, require_scorings, scorings_of
from evalspec.errors import EvalspecError
from evalspec.store.queries import fetch, find_run
from evalspec.store.schema import Connection
from evalspec.values import Row, count

Key = tuple[str, str]
"""A metric and an agent."""

_UNPAID = """
    select distinct scoring_id from score_history
    where run_id = $run and status = 'error' and (detail->>'unpaid') = 'true'
"""
_SCORED_RUNS = """
    select run_id, name, json_keys(compare->'baselines') as agents
    from runs join latest_scorings using (run_id) join scoring_log using (run_id, scoring_id)
    order by started_at desc
"""


@dataclass(frozen=True)
class Change:
    """Its counts are of trials within a run, and of scenarios between runs."""

    metric: str
    agent: str
    before: float | None  # over what both sides scored, if there is any such
    after: float | None
    comparison: Comparison | None  # after minus before, between runs
    direction: str | None  # of the mean: worse, better or changed
    overall_before: float | None  # over all that the side scored, where errors make that differ
    overall_after: float | None
    moved: int = 0  # the sum of the next three
    worse: int = 0
    better: int = 0
    changed: int = 0
    errors: int = 0
    errors_before: int = 0  # these two count trials
    errors_after: int = 0
    first_error: str | None = None
    most_moved: list[Row] = field(default_factory=list)
    got_worse: list[Row] = field(default_factory=list)  # with their outputs

    @property
    def has_same_errors(self) -> bool:
        return self.errors == self.errors_before == self.errors_after


@dataclass(frozen=True)
class Diff:
    before: str  # a run's id
    after: str
    changes: list[Change]
    notes: list[str]  # what qualifies the figures
    edits: list[Edit]
    scoring_before: str
    scoring_after: str

    @property
    def unit(self) -> str:
        return "trial" if self.before == self.after else "scenario"


def moves_of(db: Connection, old: Scoring, new: Scoring) -> Moves:
    """With one agent on each side, their names do not matter."""
    agents = {agent: agent for agent in new.baselines if agent in old.baselines}
    if len(old.baselines) == len(new.baselines) == 1:
        agents = dict(zip(new.baselines, old.baselines, strict=True))
    return Moves(db, old, new, agents, [name for name in new.rules if name in old.rules])


def difference(db: Connection, old: Scoring, new: Scoring, limit: int) -> Diff:
    """With at most `limit` examples in each list."""
    moves, overlap = moves_of(db, old, new), overlap_of(db, old, new)
    return Diff(
        old.run_id,
        new.run_id,
        list(_changes(moves, limit)) if moves.agents else [],
        list(_notes(moves, overlap)) if old.run_id != new.run_id else [],
        edits_between(db, old, new, overlap),
        old.scoring_id,
        new.scoring_id,
    )


def between(db: Connection, old: Scoring, new: Scoring, limit: int) -> Diff:
    """As `difference`, for two that a user has named."""
    if old.scoring_id == new.scoring_id:
        raise EvalspecError(f"both are run {new.run_id}. `evalspec runs` lists the ids of others")
    if not (found := difference(db, old, new, limit)).changes:
        raise EvalspecError(f"runs {old.run_id} and {new.run_id} have no scored agent in common")
    return found


def named_scoring(db: Connection, wanted: str) -> Scoring:
    """By its id, or the latest of a run."""
    named = fetch(db, "select run_id from scoring_log where scoring_id = $id", id=wanted)
    scorings = require_scorings(db, (named[0] if named else find_run(db, wanted))["run_id"])
    return next((each for each in scorings if each.scoring_id == wanted), scorings[-1])


def earlier_scoring(db: Connection, now: Scoring) -> Scoring | None:
    """After `--judge`, the new verdicts are set against the old ones, not against their absence."""
    scorings = scorings_of(db, now.run_id)
    if not (earlier := scorings[: [each.scoring_id for each in scorings].index(now.scoring_id)]):
        return None
    lacking = {row["scoring_id"] for row in fetch(db, _UNPAID, run=now.run_id)}
    return ([old for old in earlier if old.scoring_id not in lacking] or earlier)[-1]


def earlier_runs(db: Connection) -> Iterator[tuple[str, str]]:
    """Newest first, each run with the last before it that has an agent in common, if there is one.

    A run of the same spec goes before any other.
    """
    runs = fetch(db, _SCORED_RUNS)
    for place, run in enumerate(runs, 1):
        alike = [old for old in runs[place:] if _share_an_agent(old, run)]
        if old := next((old for old in alike if old["name"] == run["name"]), alike and alike[0]):
            yield run["run_id"], old["run_id"]


def _share_an_agent(old: Row, new: Row) -> bool:
    renamed = old["name"] == new["name"] and len(old["agents"]) == len(new["agents"]) == 1
    return renamed or not {*old["agents"]}.isdisjoint(new["agents"])


def _changes(moves: Moves, limit: int) -> Iterator[Change]:
    old, new, counts = moves.old, moves.new, moves.find()
    with_errors = any(row["errors"] for row in counts.values())
    overall, kept, compared = _means(moves, with_errors)
    examples = _examples(moves, limit, with_errors)
    for key in product(old.rules | new.rules, moves.agents):
        own, counted, found = overall.get(key, (None, None)), counts.get(key, {}), compared.get(key)
        before, after = (
            (found.baseline_mean, found.mean) if found and found.n else kept.get(key, own)
        )
        direction = _direction(before, after, (old.rules | new.rules)[key[0]].better)
        if before is None or after is None:
            before, after = own
        if before is not None or after is not None or counted:
            apart = own if counted.get("errors") and own != (before, after) else (None, None)
            moved = sum(counted.get(kind, 0) for kind in ("worse", "better", "changed"))
            shown = counted | examples[key]
            yield Change(*key, before, after, found, direction, *apart, moved, **shown)


def _direction(before: float | None, after: float | None, better: str) -> str | None:
    if before is None or after is None or round(after - before, 12) == 0:
        return None
    if better == "neither":
        return "changed"
    return "worse" if (after > before) == (better == "lower") else "better"


Means = dict[Key, tuple[float | None, float | None]]


def _means(moves: Moves, with_errors: bool) -> tuple[Means, Means, dict[Key, Comparison]]:
    """Both sides' means over all that they scored, the same without errors, and paired ones."""
    db, old, new = moves.db, _unsliced(moves.old), _unsliced(moves.new)
    now, was = [*moves.agents], [*moves.agents.values()]

    def both(before: dict[Key, float], after: dict[Key, float], mark: str = "") -> Means:
        keys = product(old.rules | new.rules, moves.agents.items())
        return {(m, a): (before.get((m, mark + b)), after.get((m, a))) for m, (a, b) in keys}

    if old.run_id == new.run_id:
        overall, kept = [], []
        for scoring, side in ((old, "before"), (new, "after")):  # one at a time halves the memory
            samples.gather(db, scoring)
            overall.append(_gathered_means(db))
            if with_errors:
                moves.leave_out_errors(side, now)
            kept.append(_gathered_means(db) if with_errors else overall[-1])
        return both(overall[0], overall[1]), both(kept[0], kept[1]), {}
    samples.gather(db, new, old)
    means, marked = _gathered_means(db), [f"-{name}" for name in was]
    if with_errors:
        moves.leave_out_errors("before", marked)
        moves.leave_out_errors("after", now)
    paired = _paired(db, old, new, [*zip(now, marked, strict=True)])
    return both(means, means, "-"), dict.fromkeys(paired, (None, None)), paired


def _unsliced(scoring: Scoring) -> Scoring:
    return replace(scoring, compare=replace(scoring.compare, slices=()))


def _gathered_means(db: Connection) -> dict[Key, float]:
    rows = samples.of_agents(db)
    return {(row["metric"], row["agent"]): row["counted"].mean for row in rows if row["counted"]}


def _paired(db: Connection, old: Scoring, new: Scoring, pairs: list[Key]) -> dict[Key, Comparison]:
    settings = replace(new.compare, stop_early=old.compare.stop_early or new.compare.stop_early)
    return {
        (row["metric"], row["agent"]): compare(
            row | {"baseline": old.run_id},
            new.rules[row["metric"]],
            settings,
            primary=row["metric"] == new.compare.primary,
        )
        for row in samples.of_pairs(db, pairs, itemised=new.sequential or old.sequential)
    }


def _examples(moves: Moves, limit: int, with_errors: bool) -> dict[Key, Row]:
    """The fields of each Change that hold them."""
    found: dict[Key, Row] = defaultdict(lambda: {"most_moved": [], "got_worse": []})
    most, worse = (moves.largest(test, limit) if limit else [] for test in (MOVED, KINDS["worse"]))
    moves.explain(most + worse)
    moves.add_outputs(worse)
    for name, rows in (("most_moved", most), ("got_worse", worse)):
        for row in rows:
            found[row.pop("metric"), row.pop("agent")][name].append(row)
    lost = moves.largest(KINDS["errors"], 1) if with_errors else []
    moves.explain(lost, errors=True)
    moves.add_outputs(lost)
    for row in lost:
        found[row["metric"], row["agent"]]["first_error"] = (
            row["error_after"] or row["error_before"]
        )
    return found


def _notes(moves: Moves, overlap: Overlap) -> Iterator[str]:
    old, new = moves.old, moves.new
    for name in moves.metrics:
        if old.rules[name].definition != new.rules[name].definition:
            yield (
                f"{name} is defined differently in the two runs. To compare like with like, "
                f"`evalspec rescore SPEC --run {old.run_id}`."
            )
    if alone := overlap.added + overlap.removed:
        yield f"Left out: {count(alone, 'scenario')} that only one run has."
    if overlap.changed:
        yield f"The data of {count(overlap.changed, 'scenario')} changed between the runs."
    matched = {*moves.agents, *moves.agents.values()}
    if agents := sorted({*old.baselines, *new.baselines} - matched):
        yield f"Left out, being in one run only: {', '.join(agents)}."
