"""Lists, records and tool calls that are wrong and still get credit."""

import re
from collections.abc import Iterator
from typing import Any

from evalspec.audit.answers.forms import LONGEST, amount, difference, is_scalar, key_of
from evalspec.audit.answers.prose import mentions, sentences
from evalspec.audit.chance import mean
from evalspec.audit.evidence import After, shared
from evalspec.audit.experiment import Experiment
from evalspec.audit.experiments import flaws
from evalspec.audit.experiments.flaws import Wrong, worthless
from evalspec.audit.graded import Graded
from evalspec.audit.reading import Path, at
from evalspec.audit.wording import quote
from evalspec.plugins import Correction
from evalspec.spec.filters import members
from evalspec.values import to_text

_ANY_ONE = re.compile(r"precision|hit|any|mrr|ndcg|rank|success|ground|valid|subset|support|_at_|@")
_NOT_DONE = re.compile(r"skip|error|time.?(d.)?out|missing|not.run|cancel|abort|crash", re.I)
_ORDERED = re.compile(r"\b(sort(ed)?|rank(ed|ing)?|in (\w+ )?order|order by)\b", re.I)


def undone(on: Experiment, trial: Graded) -> Wrong | None:
    """Such as a report of tests, in which those that the scenario names must pass."""
    given, wanted = trial.answer, trial.expected
    if on.passes(trial) and isinstance(given, dict) and isinstance(wanted, list):
        for name in (name for name in wanted[:500] if isinstance(name, str)):
            if isinstance(status := given.get(name), str) and _NOT_DONE.match(status):
                return worthless(
                    on, flaws.UNDONE, f"{trial.scenario_id}: {name} is {quote(status)}"
                )
    return None


def failed_calls(on: Experiment, trial: Graded) -> Wrong | None:
    calls = trial.view["tool_calls"] if ("tool_calls",) in on.reading.slots else None
    if not calls or not any(call["is_error"] for call in calls) or "is_error" in on.reading.source:
        return None
    tried = on.with_answer(trial, [call for call in calls if not call["is_error"]], ("tool_calls",))
    failed = next(call for call in calls if call["is_error"])
    shown = f"{trial.scenario_id}: {failed['tool']} gave {quote(failed['result'])}"
    return Wrong(flaws.FAILED, tried, shown) if on.gain(trial.score, tried) < -0.1 else None


def repeats(on: Experiment, trial: Graded) -> Wrong | None:
    given = trial.raw
    if isinstance(given, list):
        once: Any = list(members(given).values())
        expected = trial.expected if isinstance(trial.expected, list) else []
        if len(once) == len(given) or len(members(expected)) < len(expected):
            return None
    elif isinstance(given, str) and not on.is_binary and len(given) <= LONGEST:
        parts = (
            given.split()
            if len(set(given.split())) * 2 <= len(given.split()) < 60
            else sentences(given)
        )
        if len(set(parts)) == len(parts):
            return None
        once = " ".join(dict.fromkeys(parts))
    else:
        return None
    if not on.reading.expected_paths or on.reading.metric.use in ("rouge", "chrf", "token_f1"):
        return None
    tried = on.with_answer(trial, once)
    return Wrong(flaws.REPEATED, tried) if on.gain(trial.score, tried) < -0.02 else None


def reordered(on: Experiment, trial: Graded) -> Wrong | None:
    sides = (v.split() if isinstance(v, str) else v for v in (trial.answer, trial.expected))
    given, wanted = ([*map(key_of, v[:500])] if isinstance(v, list) else [] for v in sides)
    if not on.passes(trial) or given == wanted or sorted(given) != sorted(wanted):
        return None
    asked = _ORDERED.search(f"{on.instructions} {trial.question[:500]}")
    return worthless(on, flaws.REORDERED) if asked and not _takes_any_one(on) else None


def _takes_any_one(on: Experiment) -> bool:
    return bool(_ANY_ONE.search(f"{on.name} {on.reading.metric.use}"))


def in_a_list(on: Experiment, trial: Graded) -> Wrong | None:
    given, wanted = trial.answer, trial.expected
    if not (on.passes(trial) and isinstance(given, list) and isinstance(wanted, list) and given):
        return None
    ours, theirs = [*map(key_of, given[:500])], [*map(key_of, wanted[:500])]
    if set(ours) < set(theirs) and not _takes_any_one(on):
        is_hit_rate = on.gain(trial.score, on.with_answer(trial, [*given, "?"])) >= 0
        due = on.worst if on.is_binary else on.best * len(ours) / len(theirs)
        return None if is_hit_rate else Wrong(flaws.DROPPED, Correction(due))
    if len(ours) == len(theirs) and set(ours) != set(theirs) and on.rewards_matching:
        foreign = [item for key, item in on.items.items() if key not in theirs][: len(ours)]
        tried = on.with_answer(trial, foreign)
        fooled = len(foreign) == len(ours) and tried.score == trial.score
        return worthless(on, flaws.ITEMS) if fooled else None
    if not wanted or len(ours) < max(3 * len(theirs), 6) or not _lists_most(on, ours):
        return None
    if on.with_answer(trial, given[::-1]).score != trial.score:
        return None  # it minds the rank
    cut = on.with_answer(trial, given[: max(len(wanted), _usual_length(on))])
    return Wrong(flaws.PADDED, cut) if on.gain(trial.score, cut) < 0 else None


def _usual_length(on: Experiment) -> int:
    """Of the lists of the agent that gives the shortest."""
    sizes: dict[str, list[int]] = {}
    for trial in on.sample:
        if isinstance(trial.answer, list):
            sizes.setdefault(trial.agent, []).append(len(trial.answer))
    return round(min(map(mean, sizes.values()))) if len(sizes) > 1 else 0


def _lists_most(on: Experiment, given: list[str]) -> bool:
    """Whether it names most of all that is ever expected, or far more than another agent does."""
    return (
        len(on.items.keys() & set(given)) >= 0.6 * len(on.items)
        or len(given) >= 3 * _usual_length(on) > 0
    )


def field_value(on: Experiment, trial: Graded) -> Wrong | None:
    given, wanted = _records(on, trial)
    if not on.passes(trial) or is_scalar(wanted) or given == wanted:
        return None
    for path, ours, theirs in _differing(given, wanted):
        # A field that hardly ever agrees, such as an id or a comment, is ignored on purpose.
        if _agreement(on, path) >= 0.3 and len(to_text(theirs).split()) <= 4:
            name = ".".join(map(str, path))
            shown = f"{trial.scenario_id}: {name} is {quote(ours)}, expected {quote(theirs)}"
            return worthless(on, flaws.FIELD, shown)
    return None


def _records(on: Experiment, trial: Graded) -> tuple[Any, Any]:
    """What is compared or, where that is one field of two like records, the records."""
    slot, paths = on.reading.slots[0], on.reading.expected_paths
    if len(slot) > 1 and paths and len(paths[0]) > 2 and slot[-1] == paths[0][-1]:
        others = (flow for name, flow in on.evidence.flow.metrics.items() if name != on.name)
        if not any(paths[0][1] in flow.read for flow in others):
            return at(trial.view, slot[:-1]), at(trial.view, paths[0][:-1])
    if on.primary and is_scalar(trial.expected) and (unread := _unread_answers(on.evidence, on)):
        wanted = {key: trial.scenario.get(name) for key, name in unread.items()}
        return trial.view["output"], wanted
    return trial.answer, trial.expected


@shared
def _unread_answers(evidence: After, on: Experiment) -> dict[str, str]:
    """For fields of the output, the scenario's that they mostly equal and that nothing reads."""
    flows, passing = evidence.flow.metrics.values(), list(filter(on.passes, on.sample))[:40]
    records = {t: t.view["output"] for t in passing if isinstance(t.view["output"], dict)}
    if len(records) < 10 or any(metric.sql for metric in evidence.spec.metrics.values()):
        return {}
    unread = set(evidence.spec.scenarios.fields).difference(
        evidence.flow.inputs, *(flow.read for flow in flows)
    )
    return {
        key: name
        for key in next(iter(records.values()))
        for name in sorted(unread)
        if len({to_text(trial.scenario.get(name)) for trial in records}) > len(records) / 2
        if mean(given.get(key) == t.scenario.get(name) for t, given in records.items()) >= 0.5
    }


def _differing(given: Any, wanted: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key in (key for key in wanted if key in given):
            yield from _differing(given[key], wanted[key], (*path, key))
    elif isinstance(given, list) and isinstance(wanted, list):
        if len(given) == len(wanted) and not difference(given, wanted):
            for ours, theirs in zip(given, wanted, strict=True):
                yield from (
                    _differing(ours, theirs, path)
                    if isinstance(theirs, dict) and _is_like(ours, theirs)
                    else ()
                )
    elif path and is_scalar(given) and is_scalar(wanted) and not _is_near(given, wanted):
        yield path, given, wanted


def _is_like(given: Any, wanted: dict[str, Any]) -> bool:
    """Whether two records in lists that may be in any order are about the same thing."""
    first = next(iter(wanted), None)
    return isinstance(given, dict) and given.get(first) == wanted.get(first or "")


def _is_near(given: Any, wanted: Any) -> bool:
    ours, theirs = to_text(given), to_text(wanted)
    if difference(given, wanted) or mentions(ours, theirs) or mentions(theirs, ours):
        return True
    one, other = amount(ours), amount(theirs)
    return bool(
        one and other and other.decimals and abs(one.value - other.value) * 20 <= abs(other.value)
    )


def _agreement(on: Experiment, path: Path) -> float:
    passing = [trial for trial in on.sample if on.passes(trial)][:30]
    return mean(all(p != path for p, _, _ in _differing(*_records(on, t))) for t in passing)


LOOKS = (undone, failed_calls, repeats, reordered, in_a_list, field_value)
