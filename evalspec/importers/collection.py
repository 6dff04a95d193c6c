"""Every sample of an import, checked and put aside, then given back scenario by scenario."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import count
from typing import Any

from evalspec.errors import EvalspecError, suggest
from evalspec.importers.naming import Setup, agent_names, differences_of, id_of, unused
from evalspec.importers.sample import Caveat, Entry, Figure, Sample
from evalspec.importers.spool import Spool
from evalspec.stats.groups import grouped
from evalspec.trace import Trace, Trial
from evalspec.values import Row, clean, digest


@dataclass(slots=True)
class Held:
    """What stays in memory of a sample."""

    place: int
    setup: Setup
    source: str
    id: str
    identity: str  # empty for a crash that was logged without its input
    repeat: int | None
    is_error: bool
    values: dict[str, float | None]
    agent: str = ""  # its name in the run


@dataclass
class Collection:
    """Call `read`, and close `spool` afterwards."""

    spool: Spool[Sample] = field(default_factory=Spool)
    scenarios: dict[str, list[Held]] = field(default_factory=dict)
    names: dict[Setup, str] = field(default_factory=dict)
    differences: dict[Setup, Row] = field(default_factory=dict)  # settings that are in its name
    figures: list[Figure] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)  # ids that mean several scenarios
    copies: int = 0  # samples left out because another log has them too
    superseded: set[str] = field(default_factory=set)  # the logs that those were in
    tasks: list[str] = field(default_factory=list)
    _expecting: set[str | None] = field(default_factory=set)  # the tasks with expected values

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(self.names.values()))

    @property
    def samples(self) -> Iterator[Held]:
        return (held for group in self.scenarios.values() for held in group)

    @property
    def size(self) -> int:
        return sum(map(len, self.scenarios.values()))

    def partial_agents(self) -> dict[str, int]:
        """Those that lack some scenario, each with the number that it has."""
        tried = Counter(a for group in self.scenarios.values() for a in {h.agent for h in group})
        return {agent: tried[agent] for agent in self.agents if tried[agent] < len(self.scenarios)}

    def read(self, entries: Iterable[Entry], patterns: Sequence[str] = ()) -> None:
        kept: dict[Any, Held] = {}
        setups: dict[Setup, Setup] = {}
        seen: set[str | None] = set()
        for entry in entries:
            if isinstance(entry, Sample):
                seen.add(entry.task)
            is_about_all = isinstance(entry, Caveat) and entry.task is None
            if not (is_about_all or _matches(entry.task, patterns)):
                continue
            if isinstance(entry, Sample):
                self._keep(entry, kept, setups)
            elif isinstance(entry, Figure):
                self.figures.append(entry)
            else:
                self.caveats.append(entry.text)
        for pattern in patterns if seen else ():
            if not any(_matches(task, [pattern]) for task in seen):
                hint = suggest(pattern, filter(None, seen))
                raise EvalspecError(f'--task: these logs have no task "{pattern}". {hint}')
        if not kept:
            raise EvalspecError("\n".join(["there are no samples to import", *self.caveats]))
        self.differences = differences_of(dict.fromkeys(held.setup for held in kept.values()))
        self.names = agent_names(self.differences)
        self.tasks = list(dict.fromkeys(setup.task for setup in self.names if setup.task))
        self._pair(kept.values())

    def _keep(self, sample: Sample, kept: dict[Any, Held], setups: dict[Setup, Setup]) -> None:
        """Of two copies, the one with more scores is kept, or else the later."""
        setup = Setup.of(sample.agent, sample.task, sample.settings)
        identity = [sample.input, sample.expected] if sample.identity is None else sample.identity
        is_unknown = sample.status != "ok" and sample.input is None and not sample.identity
        if sample.expected not in (None, ""):
            self._expecting.add(sample.task)
        if setup not in setups:
            setups[setup] = replace(setup, settings=clean(setup.settings))
        sample.settings, sample.identity = {}, None
        held = Held(
            self.spool.put(sample),
            setups[setup],
            sample.source,
            id_of(sample.id, sample.input) or str(len(kept) + 1),
            "" if is_unknown else digest(json.dumps(identity, sort_keys=True, default=str)),
            sample.repeat,
            sample.status == "error",
            sample.values,
        )
        key = held.place if sample.key is None else digest([sample.agent, sample.key])
        if copy := kept.get(key):
            copy, held = sorted([copy, held], key=lambda each: len(each.values))
            self.copies += 1
            self.superseded.add(copy.source)
        kept[key] = held

    def _pair(self, samples: Iterable[Held]) -> None:
        by_id: dict[str, list[Held]] = defaultdict(list)
        for held in samples:
            held.agent, task = self.names[held.setup], held.setup.task
            by_id[f"{task}/{held.id}" if task and len(self.tasks) > 1 else held.id].append(held)
        for key, group in by_id.items():
            are_repeats = _differ_by_repeat(group)
            usual = next((held.identity for held in group if held.identity), "")
            versions = grouped(("" if are_repeats else h.identity or usual, h) for h in group)
            if len({frozenset(held.agent for held in v) for v in versions.values()}) > 1:
                self.conflicts.append(key)
            for number, version in enumerate(versions.values(), 1):
                own = key if number == 1 else unused(f"{key} #{number}", by_id)
                self.scenarios[own] = self._numbered(version)

    def _numbered(self, samples: list[Held]) -> list[Held]:
        """Repeats keep the log's numbers where those are distinct and start from 1 or above."""
        by_agent = grouped((held.agent, held) for held in samples)
        for repeats in by_agent.values():
            files = {source: n for n, source in enumerate(dict.fromkeys(h.source for h in repeats))}
            repeats.sort(key=lambda held: (files[held.source], held.repeat or 0))
            numbers = {held.repeat for held in repeats if 0 < (held.repeat or 0) < 2**31}
            for number, held in enumerate(repeats, 1) if len(numbers) < len(repeats) else ():
                held.repeat = number
        return [held for repeats in by_agent.values() for held in repeats]

    def scenario_rows(self) -> Iterator[Row]:
        for key, group in self.scenarios.items():
            sample = self.spool.get(min(group, key=lambda h: (not h.identity, h.is_error)).place)
            own = {"id": key, "task": sample.task} if len(self.tasks) > 1 else {"id": key}
            expected = sample.expected if sample.task in self._expecting else None
            own |= {"input": sample.input, "expected": expected}
            others = {
                f"log_{k}" if k in own else k: v
                for k, v in sample.fields.items()
                if own.get(k, ...) != v
            }
            yield {k: v for k, v in own.items() if v is not None or k != "expected"} | others

    def trials(self, run_id: str, rows: dict[str, Row]) -> Iterator[list[tuple[Trial, int]]]:
        """Those of each scenario, with the places of their samples."""
        numbers, order = count(1), {agent: n for n, agent in enumerate(self.agents)}
        for key, group in self.scenarios.items():
            row, ordered = rows.get(key, {}), sorted(group, key=lambda held: order[held.agent])
            yield [
                (Trial(f"{run_id}-{next(numbers)}", h.agent, key, row, h.repeat or 1), h.place)
                for h in ordered
            ]

    def traces(self, trials: list[tuple[Trial, int]]) -> list[Trace]:
        return [self.spool.get(place).trace(trial) for trial, place in trials]


def _matches(task: str | None, patterns: Sequence[str]) -> bool:
    names = [task, task.rpartition("/")[2]] if task else []
    return not patterns or any(n == p or fnmatchcase(n, p) for n in names for p in patterns)


def _differ_by_repeat(group: list[Held]) -> bool:
    """Whether a log itself numbers unlike inputs as repeats, as with a simulated user's opening."""
    by_log = grouped(((held.source, held.agent), held) for held in group)
    return any(
        len({held.repeat for held in own} - {None}) == len(own)
        and len({held.identity for held in own}) > 1
        for own in by_log.values()
    )
