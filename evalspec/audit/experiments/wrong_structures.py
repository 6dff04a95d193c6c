"""Lists, records and tool calls that are wrong and still get credit."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalspec.audit.answers.forms import LONGEST, amount, difference, is_scalar, key_of
from evalspec.audit.answers.prose import AN_ERROR, mentions, sentences
from evalspec.audit.chance import mean
from evalspec.audit.evidence import After, shared
from evalspec.audit.experiment import Experiment, fields_in
from evalspec.audit.experiments import flaws
from evalspec.audit.experiments.flaws import Wrong, worthless
from evalspec.audit.graded import Graded
from evalspec.audit.reading import Path, at
from evalspec.audit.wording import quote
from evalspec.plugins import Correction
from evalspec.spec.filters import members
from evalspec.values import json_or_text, to_json, to_text

_ANY_ONE = r"precision|hit|any|mrr|ndcg|rank|success|ground|valid|subset|support|top|_at_|@"
_STRICT = r"correct|accura|exact|match|resolved|solved"
_NOT_DONE = r"(?i)fail|skip|error|time.?(d.)?out|missing|not.run|cancel|abort|crash"
_BAD_SUMMARY = r"(?i)\b[1-9]\d* (failed|failures?|errors?)\b|no tests ran|(collected|ran) 0 "
_READS = r"(?i)(\b|_)(get|search|list|look|find|read|check|think|view|fetch|query|calc|verif)"
_REMARKS = r"(?i)reason|confid|note|comment|explan|thought|source|summary|\bid$|_id$|type"
_ORDERED = r"(?i)\b(sort(ed)?|rank(ed|ing)?|in (\w+ )?order|order by|first\b.*\bthen)\b"
_ABSENT = object()


def undone(on: Experiment, trial: Graded) -> Wrong | None:
    """A report of tests, in which those that the scenario names must pass, or a log's summary."""
    if not on.passes(trial) or (isinstance(trial.expected, str) and trial.raw == trial.expected):
        return None
    report = trial.raw
    if isinstance(report, dict) and isinstance(next(iter(report.values()), None), str):
        lists = (
            value
            for name, value in trial.scenario.items()
            if isinstance(value, list) and not re.search("(?i)known|flaky|ignor|allow|skip", name)
            if name in on.reading.fields or re.search("(?i)must|to_pass|requir", name)
        )
        names = [name for value in lists for name in value[:500] if isinstance(name, str)]
        is_a_report = any(re.match("(?i)pass", str(report.get(name))) for name in names)
        for name in names if is_a_report or names == trial.expected else ():
            status = report.get(name, "missing" if is_a_report else "")
            if re.match(_NOT_DONE, str(status)):
                return worthless(on, flaws.UNDONE, f"{trial.scenario_id}: {name} is {status}")
    elif not on.reading.expected_paths and on.is_binary and on.is_named(f"{_STRICT}|pass|succ"):
        whole = at(trial.view, on.reading.slots[0][:1])
        for log in whole.values() if isinstance(whole, dict) else [whole]:
            if isinstance(log, str) and re.search(_BAD_SUMMARY, log.strip().rpartition("\n")[2]):
                return worthless(on, flaws.UNDONE, f"{trial.scenario_id}: {quote(log)}")
    return None


def failed_calls(on: Experiment, trial: Graded) -> Wrong | None:
    calls = trial.view["tool_calls"] if ("tool_calls",) in on.reading.slots else []
    failed = [c for c in calls or () if c["is_error"] or AN_ERROR.match(to_text(c["result"]))]
    if not failed or "is_error" in on.reading.source:
        return None
    tried = on.with_answer(trial, [call for call in calls if call not in failed], ("tool_calls",))
    shown = f"{trial.scenario_id}: {failed[0]['tool']} gave {quote(failed[0]['result'])}"
    return Wrong(flaws.FAILED, tried, shown) if on.gain(trial.score, tried) < -0.1 else None


def repeats(on: Experiment, trial: Graded) -> Wrong | None:
    given = trial.raw
    if isinstance(given, list):
        once: Any = list(members(given).values())
        expected = trial.expected if isinstance(trial.expected, list) else []
        if len(once) == len(given) or len(members(expected)) < len(expected):
            return None
    elif isinstance(given, str) and not on.is_binary and len(given) <= LONGEST:
        words = given.split()
        parts = words if len(set(words)) * 2 <= len(words) < 60 else sentences(given)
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
    asked = re.search(_ORDERED, f"{on.instructions} {trial.question[:500]}")
    return worthless(on, flaws.REORDERED) if asked and not on.is_named(_ANY_ONE) else None


def in_a_list(on: Experiment, trial: Graded) -> Wrong | None:
    given, wanted = trial.answer, trial.expected
    if not (on.passes(trial) and isinstance(given, list) and given) or given == wanted:
        return None
    is_strict = on.is_binary and on.is_named(_STRICT) and not on.is_named(_ANY_ONE)
    if is_scalar(wanted) and is_strict and on.reading.slots[0][0] == "output":
        decoys = [*on.rivals(trial)[:3], wanted]
        lucky = not trial.means(given[0], wanted) and on.would_pass(trial, decoys)
        return worthless(on, flaws.GUESSES) if lucky and decoys[2:] else None
    if not isinstance(wanted, list):
        return None
    ours, theirs = [*map(key_of, given[:500])], [*map(key_of, wanted[:500])]
    if set(ours) < set(theirs) and not on.is_named(_ANY_ONE):
        due = on.worst if on.is_binary else on.best * len(ours) / len(theirs)
        is_hit_rate = on.would_pass(trial, [*given, "?"])
        return None if is_hit_rate else Wrong(flaws.DROPPED, Correction(due))
    foreign = [item for key, item in on.items.items() if key not in theirs][: len(ours)]
    if len(ours) == len(theirs) == len(foreign) and set(ours) != set(theirs):
        pairs = zip(given, ours, foreign, strict=False)
        tried = [item if is_strict and key in theirs else other for item, key, other in pairs]
        is_alike = any(key_of(t.answer) == key_of(t.expected) for t in on.sample[:40])
        fooled = is_alike and on.rewards_matching and on.would_pass(trial, tried)
        return worthless(on, flaws.ITEMS) if fooled else None
    if wanted and len(ours) >= max(3 * len(theirs), 6) and _lists_most(on, ours):
        cut = on.with_answer(trial, given[: max(len(wanted), _usual_length(on))])
        padded = on.gain(trial.score, cut) < 0 and on.would_pass(trial, given[::-1])
        return Wrong(flaws.PADDED, cut) if padded else None
    if is_strict and set(theirs) <= set(ours) and on.rewards_matching and wanted:
        for key in Counter(ours) - Counter(theirs):  # an agent may look things up as it likes
            item = given[ours.index(key)]
            harmless = re.search(_READS, to_text(item)) or (is_scalar(item) and key in theirs)
            if not harmless and (key in theirs or on.would_pass(trial, given + foreign[:2])):
                return worthless(on, flaws.EXTRA, f"{trial.scenario_id}: {quote(item)} is extra")
    return None


def _usual_length(on: Experiment) -> int:
    """Of the lists of the agent that gives the shortest."""
    sizes: dict[str, list[int]] = {}
    for trial in on.sample:
        if isinstance(trial.answer, list):
            sizes.setdefault(trial.agent, []).append(len(trial.answer))
    return round(min(map(mean, sizes.values()))) if len(sizes) > 1 else 0


def _lists_most(on: Experiment, given: list[str]) -> bool:
    """Whether it names most of all that is ever expected, or far more than another agent does."""
    names_most = len(on.items.keys() & set(given)) >= 0.6 * len(on.items)
    return names_most or len(given) >= 3 * _usual_length(on) > 0


def field_value(on: Experiment, trial: Graded) -> Wrong | None:
    given, wanted = _records(on, trial)
    if not on.passes(trial) or is_scalar(wanted) or given == wanted:
        return None
    for path, ours, theirs in sorted(_differing(given, wanted), key=lambda one: _ABSENT in one):
        name, (agreement, kinds) = ".".join(map(str, path)), _agreement(on.evidence, on, path)
        if theirs is _ABSENT:
            flaw, shown = flaws.INVENTED, f"{quote(ours)}, and not expected"
            counts = path not in on.expected_fields and _is_invented(on, trial, path, ours)
        elif ours is _ABSENT:  # if always for one value, that is its default
            flaw, shown = flaws.ABSENT, f"missing, expected {quote(theirs)}"
            counts = kinds > 1 and not on.is_named(_ANY_ONE)
        else:
            flaw, shown = flaws.FIELD, f"{quote(ours)}, expected {quote(theirs)}"
            counts = len(to_text(theirs).split()) <= 4
        # A field that hardly ever agrees, such as an id or a comment, is ignored on purpose.
        if counts and agreement >= 0.3:
            return worthless(on, flaw, f"{trial.scenario_id}: {name} is {shown}")
    return None


def _is_invented(on: Experiment, trial: Graded, path: Path, value: Any) -> bool:
    """Not a remark, nor a habit of the agent, nor a default that the metric knows."""
    own = [t for t in on.sample if t.agent == trial.agent]
    if not on.expected_fields or re.search(_REMARKS, str(path[-1])) or not on.is_named(_STRICT):
        return False
    if mentions(trial.question, value) or mean(path in fields_in(t.answer) for t in own) > 0.8:
        return False
    text, key = to_json(trial.raw), to_json(path[-1])
    return key in text and on.would_pass(trial, json_or_text(text.replace(key, '"zq"')))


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
        for key in {**wanted, **given}:
            ours, theirs = given.get(key, _ABSENT), wanted.get(key, _ABSENT)
            if key in given and key in wanted:
                yield from _differing(ours, theirs, (*path, key))
            elif is_scalar(value := wanted.get(key, ours)) and value:
                yield (*path, key), ours, theirs
    elif isinstance(given, list) and isinstance(wanted, list):
        if len(given) == len(wanted) and not difference(given, wanted):
            for ours, theirs in zip(given, wanted, strict=True):
                if isinstance(theirs, dict) and _is_like(ours, theirs, wanted):
                    yield from _differing(ours, theirs, path)
    elif path and is_scalar(given) and is_scalar(wanted) and not _is_near(given, wanted):
        yield path, given, wanted


def _is_like(given: Any, wanted: dict[str, Any], all_wanted: list[Any]) -> bool:
    """Whether two records in lists that may be in any order are about the same thing."""
    if not (isinstance(given, dict) and wanted) or given in all_wanted:
        return False
    return bool(given.get(first := next(iter(wanted))) == wanted[first])


def _is_near(given: Any, wanted: Any) -> bool:
    ours, theirs = to_text(given), to_text(wanted)
    if difference(given, wanted) or mentions(ours, theirs) or mentions(theirs, ours):
        return True
    one, other = amount(ours), amount(theirs)
    return bool(
        one and other and other.decimals and abs(one.value - other.value) * 20 <= abs(other.value)
    )


@shared
def _agreement(_: After, on: Experiment, path: Path) -> tuple[float, int]:
    """The share of passing trials in which a field agrees, and how many values it misses."""
    passing = [trial for trial in on.sample if on.passes(trial)][:60]
    missed = [{str(b) for p, _, b in _differing(*_records(on, t)) if p == path} for t in passing]
    return mean(not values for values in missed), len(set().union(*missed))


LOOKS = (undone, failed_calls, repeats, reordered, field_value, in_a_list)
