"""Outputs that belong to another scenario than the one that they were scored against."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from evalspec.audit.answers.forms import is_blank, key_of, tidy
from evalspec.audit.chance import at_least, mean
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import example, finding_of, quote
from evalspec.plugins import Correction, Finding, finding
from evalspec.values import count, listed, to_text

_SHIFTS = (1, -1, 2, -2, 3, -3)
_LEAST = 6  # outputs that fit elsewhere
_SCREENED = 40
_BRACKETS = str.maketrans(dict.fromkeys('[]{}",', " "))

Partners = dict[Graded, Graded]
"""For each output, a trial of the scenario that it fits."""


@finding("misaligned", rank=16, explains=["constant", *FLAT])
def misaligned(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        if on.rule.reads_baseline or not (on.rewards_matching or on.primary):
            continue
        found = {}
        for agent, sampled in by_agent(on.sample).items():
            if _is_suspect(on, sampled):
                own = [*{t.scenario_id: t for t in on.whole if t.agent == agent}.values()]
                if moved := _in_another_order(on, own) or _shuffled(on, own):
                    found[agent] = (*moved, len(own))
        if found:
            yield _report(on, found)
            return


@finding("misaligned", rank=16, explains=FLAT)
def upside_down(evidence: After) -> Iterator[Finding]:
    """A ranking that was sorted the wrong way has its best items last."""
    for on in experiments_of(evidence):
        for agent, own in by_agent(on.sample if on.rewards_matching else ()).items():
            lists = [t for t in own[:_SCREENED] if isinstance(t.raw, list) and len(t.raw) > 2]
            gains = [on.gain(t.score, on.with_answer(t, t.raw[::-1])) for t in lists]
            up, down = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
            mostly_up = up >= max(4 * down, len(own[:_SCREENED]) / 2)
            if mostly_up and at_least(up, up + down, 0.5) < 1e-3:
                ranked = [t for t in on.whole if t.agent == agent and isinstance(t.raw, list)]
                yield finding_of(
                    evidence,
                    on.name,
                    f"The lists of {agent} seem to be upside down: {up} of {len(lists)} get a "
                    f"better {on.name} in reverse, and {down} a worse.",
                    {trial.id: on.with_answer(trial, trial.raw[::-1]) for trial in ranked},
                    "In reverse",
                    map(example, lists),
                    "See which way they are sorted: a distance is lowest for the best.",
                    agent=agent,
                )


def _is_suspect(on: Experiment, trials: list[Graded]) -> bool:
    """A look at the sample alone, to spare a sound run the search."""
    failing = [trial for trial in trials if on.merit(trial.score) < 0.5][:_SCREENED]
    if len(failing) < max(_LEAST, 0.15 * min(len(trials), _SCREENED)):
        return False
    if len({to_text(trial.raw)[:200] for trial in failing}) < 2:
        return False
    if len(on.scenarios) == len(on.evidence.views.scenarios):
        return True
    if not on.rewards_matching:
        return len(failing) > len(trials) / 3
    rows = list(on.evidence.views.scenarios.items())
    place = {key: n for n, (key, _) in enumerate(rows)}

    def fits(trial: Graded, shift: int) -> bool:
        view = {**trial.view, "scenario": rows[(place[trial.scenario_id] + shift) % len(rows)][1]}
        return key_of(trial.said) == key_of(on.reading.expected(view))

    guess = 1 / len(on.pool) if on.has_labels else 0
    if mean(on.merit(trial.score) for trial in trials) <= guess + 0.1:
        return True
    return any(
        mean(fits(trial, shift) for trial in failing[:16]) >= 0.45 + guess / 2
        for shift in _SHIFTS[:2]
    )


def _fit(on: Experiment, trial: Graded, other: Graded) -> float:
    """The score of one trial's output in the other's scenario."""
    score = on.in_place_of(trial, other)
    return on.best if score is None and not on.can_rescore else on.worst if score is None else score


def _in_another_order(on: Experiment, own: list[Graded]) -> tuple[Partners, str] | None:
    if not on.rewards_matching:
        return None
    size, orders = len(own), {}
    for n in _SHIFTS:
        name = f"the scenario {count(abs(n), 'row')} {'later' if n > 0 else 'earlier'}"
        orders[name] = own[n:] + own[:n]
    orders["the scenarios in reverse order"] = own[::-1]
    as_text = sorted(own, key=lambda trial: trial.scenario_id)
    orders["the scenarios sorted as text, with 10 before 2"] = as_text
    said = {t: key_of(t.said) for t in own if not on.passes(t) and not is_blank(t.said)}
    wanted = {t: key_of(t.accepted[0]) for t in own if t.accepted}
    usage = Counter(wanted.values())
    luck = mean(usage[key] / max(size - usage[wanted.get(t, "")], 1) for t, key in said.items())
    if len(usage) == 2:  # a wrong answer then fits any scenario that expects otherwise
        said, luck = {t: key_of(t.said) for t in own}, max(usage.values()) / size
    for name, others in orders.items():
        pairs = _from_the_slip(on, list(zip(own, others, strict=True)), wanted)
        moved = {t: o for t, o in pairs if t in said and said[t] == wanted.get(o)}
        moved = {t: o for t, o in moved.items() if t is not o and not t.means(t.said, t.expected)}
        enough = len(moved) >= max(_LEAST, 0.4 * len(said))
        if enough and at_least(len(moved), len(said), luck) < 1e-4:
            return moved, name
    return None


def _from_the_slip(
    on: Experiment, pairs: list[tuple[Graded, Graded]], wanted: dict[Graded, str]
) -> list[tuple[Graded, Graded]]:
    """The last rows, from where the other order fits far better than the given one."""
    gains = [(key_of(t.said) == wanted.get(other)) - on.passes(t) for t, other in reversed(pairs)]
    best, length = max((total, n) for n, total in enumerate(accumulate(gains), 1))
    return pairs[-length:] if best >= max(_LEAST, 0.25 * length) else []


def _shuffled(on: Experiment, own: list[Graded]) -> tuple[Partners, str] | None:
    """Each failing output is matched with the scenario whose rare words it shares."""
    if on.has_labels or own[0].options:
        return None
    texts = {t: t.expected if on.rewards_matching else t.question[:1000] for t in own}
    words = {trial: _words(text) for trial, text in texts.items()}
    holders = defaultdict(list)
    for trial, held in words.items():
        for word in held:
            holders[word].append(trial)
    failing, moved = [trial for trial in own if on.merit(trial.score) < 0.5], {}
    for trial in failing:
        votes: Counter[Graded] = Counter()
        for word in sorted(_words(trial.said) & holders.keys()):
            if len(holders[word]) <= max(2, min(len(own) / 8, 20)):
                votes.update(dict.fromkeys(holders[word], 12 // len(holders[word]) or 1))
        for other, n in votes.most_common(1):
            alike = (
                on.can_rescore
                or not on.rewards_matching
                or len(words[other]) > 3
                or trial.means(trial.said, other.expected)
            )
            if n > 1.5 * votes[trial] and alike and on.merit(_fit(on, trial, other)) >= 0.5:
                moved[trial] = other
    # Mere guesses among the answers would often hit one twice, or one that was already given.
    taken = {other for other in moved.values() if on.merit(other.score) < 0.5}
    needed = 0.6 if len(failing) >= 0.75 * len(own) else 0.8
    if len(taken) < max(_LEAST + 2, needed * len(failing)) or len(taken) < 0.82 * len(moved):
        return None
    return moved, "other scenarios"


def _words(value: object) -> set[str]:
    return set(tidy(to_text(value)[:1000]).translate(_BRACKETS).split())


def _report(on: Experiment, found: dict[str, tuple[Partners, str, int]]) -> Finding:
    agent, (moved, where, size) = next(iter(found.items()))
    corrections = {
        other.id: Correction(_fit(on, trial, other), trial.view["output"])
        for partners, _, _ in found.values()
        for trial, other in partners.items()
    }
    everyone = len(found) == len(by_agent(on.sample)) > 1
    same = f" The same goes for {listed(list(found)[1:])}." if len(found) > 1 else ""
    return finding_of(
        on.evidence,
        on.name,
        f"{len(moved):,} of {agent}'s {size:,} outputs answer {where}, not their own.{same}",
        corrections,
        "Put back in place" if on.rewards_matching else "",
        (
            f"{t.scenario_id}: {quote(t.said)} fits {other.scenario_id}"
            for t, other in moved.items()
        ),
        "The expected values are probably out of step with the questions in the scenario file."
        if everyone
        else "Outputs and scenarios were probably paired by position. Pair them by id, and look "
        "for a dropped row, a header, or workers that finish out of order.",
        agent=agent if len(found) == 1 else None,
    )
