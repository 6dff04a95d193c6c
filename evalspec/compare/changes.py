"""Two scorings set against each other: of one run after `rescore`, or of two runs for `diff`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from evalspec.compare import samples
from evalspec.compare.comparisons import Comparison, compare
from evalspec.compare.edits import Edit, Overlap, edits_between, overlap_of
from evalspec.compare.moves import KINDS, MOVED, Moves
from evalspec.compare.scoring import Scoring, require_scorings, scorings_of
from evalspec.compare.stored import read_results
from evalspec.compare.summaries import AgentResult
from evalspec.errors import EvalspecError
from evalspec.store.queries import fetch, find_run
from evalspec.store.schema import Connection
from evalspec.values import Row, count

Key = tuple[str, str]
"""A metric and an agent."""
Means = dict[Key, tuple[float | None, float | None]]

_NONE = (None, None)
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


def runs_to_compare(db: Connection, run_id: str | None = None) -> tuple[str, str] | None:
    """The last earlier run with an agent in common, and this one or else the newest that has any.

    A run of the same spec goes before any other.
    """
    runs = fetch(db, _SCORED_RUNS)
    for place, run in enumerate(runs, 1):
        earlier = runs[place:] if run_id in (None, run["run_id"]) else []
        if alike := [old for old in earlier if _share_an_agent(old, run)]:
            return max(alike, key=lambda old: old["name"] == run["name"])["run_id"], run["run_id"]
    return None


def _share_an_agent(old: Row, new: Row) -> bool:
    renamed = old["name"] == new["name"] and len(old["agents"]) == len(new["agents"]) == 1
    return renamed or not {*old["agents"]}.isdisjoint(new["agents"])


def _changes(moves: Moves, limit: int) -> Iterator[Change]:
    old, new, counts = moves.old, moves.new, moves.find()
    with_errors, rules = any(row["errors"] for row in counts.values()), old.rules | new.rules
    overall = _overall(moves)
    compared = _compared(moves, with_errors) if old.run_id != new.run_id else {}
    shared = {key: (found.baseline_mean, found.mean) for key, found in compared.items()}
    if old.run_id == new.run_id:
        shared = _without_errors(moves) if with_errors else overall
    examples = _examples(moves, limit, with_errors)
    for key, own in overall.items():
        means, counted = shared.get(key, _NONE), counts.get(key, {})
        direction = _direction(*means, rules[key[0]].better)
        means = own if None in means else means
        if means != _NONE or counted:
            apart = own if counted.get("errors") and own != means else _NONE
            moved = sum(counted.get(kind, 0) for kind in ("worse", "better", "changed"))
            rest = counted | examples[key]
            yield Change(*key, *means, compared.get(key), direction, *apart, moved, **rest)


def _direction(before: float | None, after: float | None, better: str) -> str | None:
    if before is None or after is None or round(after - before, 12) == 0:
        return None
    if better == "neither":
        return "changed"
    return "worse" if (after > before) == (better == "lower") else "better"


def _overall(moves: Moves) -> Means:
    """As each side's own report gives them."""
    old, new = (read_results(moves.db, s, sliced=False).agents for s in (moves.old, moves.new))

    def mean(agent: AgentResult, metric: str) -> float | None:
        return agent.metrics[metric].mean if metric in agent.metrics else None

    return {
        (metric, now): (mean(old[was], metric), mean(new[now], metric))
        for metric in moves.old.rules | moves.new.rules
        for now, was in moves.agents.items()
    }


def _without_errors(moves: Moves) -> Means:
    """Of two scorings of one run."""

    def means(scoring: Scoring, side: str) -> dict[Key, float]:
        samples.gather(moves.db, _unsliced(scoring))
        moves.leave_out_errors(side, [*moves.agents])
        rows = (row for row in samples.of_agents(moves.db) if row["counted"])
        return {(row["metric"], row["agent"]): row["counted"].mean for row in rows}

    before, after = means(moves.old, "before"), means(moves.new, "after")
    return {key: (before.get(key), after.get(key)) for key in before | after}


def _compared(moves: Moves, with_errors: bool) -> dict[Key, Comparison]:
    db, old, new = moves.db, moves.old, _unsliced(moves.new)
    samples.gather(db, new, old)
    held = {agent: f"-{was}" for agent, was in moves.agents.items()}
    if with_errors:
        moves.leave_out_errors("before", [*held.values()])
        moves.leave_out_errors("after", [*held])
    settings = replace(new.compare, stop_early=old.compare.stop_early or new.compare.stop_early)
    return {
        (row["metric"], row["agent"]): compare(
            row | {"baseline": old.run_id},
            new.rules[row["metric"]],
            settings,
            primary=row["metric"] == new.compare.primary,
        )
        for row in samples.of_pairs(db, [*held.items()], itemised=new.sequential or old.sequential)
    }


def _unsliced(scoring: Scoring) -> Scoring:
    return replace(scoring, compare=replace(scoring.compare, slices=()))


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
