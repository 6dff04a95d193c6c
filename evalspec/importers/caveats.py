"""Where an import differs from what the logs' own tools said, and what could not be paired."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from evalspec.importers.collection import Collection
from evalspec.importers.naming import Setup
from evalspec.importers.sample import is_number
from evalspec.stats.groups import grouped
from evalspec.values import Row, count, listed


def figures_of(collection: Collection) -> list[Row]:
    """Each figure that a tool reported, beside the mean of the same samples here."""
    scenarios = collection.scenarios.items()
    by_log = grouped(((h.source, h.setup), (key, h)) for key, group in scenarios for h in group)
    rows = []
    for figure in collection.figures:
        setup = Setup.of(figure.agent, figure.task, figure.settings)
        groups = grouped(by_log.get((figure.source, setup), ())).values()
        given = [[h.values.get(figure.metric) for h in g if not h.is_error] for g in groups]
        means = [fmean(v) for values in given if (v := [x for x in values if x is not None])]
        if not means or not is_number(figure.value) or figure.source in collection.superseded:
            continue
        row: Row = {"file": figure.source, "agent": collection.names[setup], "task": figure.task}
        row.update(metric=figure.metric, reported=figure.value, mean=fmean(means), why=None)
        if not math.isclose(row["mean"], figure.value, rel_tol=1e-6, abs_tol=1e-9):
            row["why"] = figure.why or _why(sum(values.count(None) for values in given))
        rows.append(row)
    return rows


def _why(unscored: int) -> str:
    if unscored:
        return f"evalspec leaves out {count(unscored, 'sample')} whose score is not a number."
    return "The scores in the log do not average to that: samples were changed, or are missing."


def caveats_of(collection: Collection, figures: list[Row]) -> Iterator[str]:
    yield from _differences(figures, several_tasks=len(collection.tasks) > 1)
    if conflicts := [f'"{key}"' for key in collection.conflicts]:
        yield (
            f"The logs differ on the input or the expected value of {count(len(conflicts), 'id')}, "
            f"so those samples are not paired: {listed(conflicts)}."
        )
    yield from _coverage(collection)
    yield from dict.fromkeys(collection.caveats)
    yield from _pooled(collection)
    if collection.copies:
        yield f"Left out {count(collection.copies, 'sample')} that another of the logs has too."
    names = dict.fromkeys(name for held in collection.samples for name in held.values)
    scored = {n for held in collection.samples for n, v in held.values.items() if v is not None}
    if words := [name for name in names if name not in scored]:
        yield f"Scores that are not numbers cannot be compared: {listed(words)}."


def _differences(figures: list[Row], several_tasks: bool) -> Iterator[str]:
    for why, (row, *others) in grouped((row["why"], row) for row in figures if row["why"]).items():
        digits = next(
            n for n in range(3, 12) if f"{row['mean']:.{n}f}" != f"{row['reported']:.{n}f}"
        )
        task = f" in {row['task']}" if several_tasks and row["task"] else ""
        differ = count(len(others), "more figure differs", "more figures differ")
        more = f", and {differ}" if others else ""
        yield (
            f"{row['agent']} has {row['mean']:.{digits}f} on {row['metric']}{task} where its log "
            f"reports {row['reported']:.{digits}f}{more}. {why}"
        )


def _coverage(collection: Collection) -> Iterator[str]:
    total = len(collection.scenarios)
    if partial := [f"{agent} has {n:,}" for agent, n in collection.partial_agents().items()]:
        yield (
            f"The logs do not all have the same scenarios: of {total:,}, {listed(partial)}. "
            "Two agents are compared only on those that both have."
        )


def _pooled(collection: Collection) -> Iterator[str]:
    agents: dict[str, None] = {}
    for group in collection.scenarios.values():
        logs = Counter(agent for agent, _ in {(held.agent, held.source) for held in group})
        agents |= {agent: None for agent, number in sorted(logs.items()) if number > 1}
    if agents:
        yield f"Several logs have {listed(agents)} on the same scenarios, and count as repeats."
