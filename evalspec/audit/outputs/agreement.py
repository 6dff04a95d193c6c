"""Expected values that the outputs, taken together, cast doubt on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from evalspec.audit.answers.forms import amount, is_blank, is_scalar, key_of, tidy
from evalspec.audit.answers.options import option_named
from evalspec.audit.answers.prose import mentions, stated
from evalspec.audit.chance import at_least, at_least_drawn, mean
from evalspec.audit.design.confounds import models_of
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import MAX_LABELS, Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import finding_of, left_out, quote, telltale
from evalspec.plugins import Correction, Finding, finding
from evalspec.spec.declarations import agent_of
from evalspec.values import count, listed, to_text


def matching_in(evidence: After) -> list[Experiment]:
    return [on for on in experiments_of(evidence) if on.rewards_matching]


@finding("suspect-expected", rank=24, explains=["odd-expected", "constant", *FLAT])
def suspect_expected(evidence: After) -> Iterator[Finding]:
    for on in matching_in(evidence):
        if found := _relabelled(on) or _below_chance(on) or _never_given(on) or _agreed(on):
            yield found


def _label(trial: Graded) -> str:
    return to_text(trial.said).strip()[:40]


def _relabelled(on: Experiment) -> Finding | None:
    """Answers that follow the expected values closely, but under other names."""
    if not 1 < len(on.pool) <= MAX_LABELS or not on.is_binary:
        return None
    trials = [t for t in on.sample if t.accepted and is_scalar(t.accepted[0]) and is_scalar(t.said)]
    groups = by_agent(trials)
    odd = {agent: own for agent, own in groups.items() if _mapping(on, own)}
    if not odd or not (mapping := _mapping(on, [t for own in odd.values() for t in own])):
        return None
    for agent, own in groups.items():  # a weak agent shows it less clearly
        fits = mean(mapping.get(_label(t), _label(t)) == to_text(t.accepted[0]) for t in own)
        odd |= {agent: own} if fits >= mean(map(on.passes, own)) + 0.2 else {}
    affected = [trial for trial in on.whole if trial.agent in odd and trial.accepted]
    scores = {
        t: on.best if mapping.get(_label(t), _label(t)) == to_text(t.accepted[0]) else on.worst
        for t in affected
    }
    pairs = [
        f"{quote(said)} where {quote(wanted)} is expected"
        for said, wanted in sorted(mapping.items())
        if said != wanted
    ]
    everyone = len(odd) == len(groups)
    return finding_of(
        on.evidence,
        on.name,
        f"The labels of {on.name} seem to be mixed up: {listed(odd)} steadily "
        f"answer{'s' * (len(odd) == 1)} {listed(pairs)}.",
        {trial.id: Correction(score) for trial, score in scores.items() if score != trial.score},
        "Read that way",
        (),
        "Check how the expected values are numbered or named: from 0 or from 1, and which is which."
        if everyone
        else "Check how that agent's answers are mapped to labels, and the order of its options.",
        agent=next(iter(odd)) if len(odd) == 1 else None,
    )


def _mapping(on: Experiment, trials: list[Graded]) -> dict[str, str]:
    """From answer to expected value, one to one, if that fits far better than chance or no map."""
    pairs = Counter((_label(trial), to_text(trial.accepted[0])) for trial in trials)
    mapping: dict[str, str] = {}
    for (said, wanted), n in pairs.most_common():
        if n > 1 and said not in mapping and wanted not in mapping.values():
            mapping[said] = wanted
    fits, size = sum(pairs[pair] for pair in mapping.items()), len(trials)
    if len(mapping) < 2 or fits < 0.55 * size or fits - sum(map(on.passes, trials)) < 0.3 * size:
        return {}
    if all(key_of(said) == key_of(wanted) for said, wanted in mapping.items()):
        return {}  # the same labels in another form, which is a format-miss
    given, right = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
    luck = sum(given[said] * right[wanted] for said, wanted in mapping.items()) / size**2
    distinct = len({trial.scenario_id for trial in trials})
    hits, tries = round(fits * min(1, 1.5 * distinct / size)), min(size, round(1.5 * distinct))
    surprise = at_least(hits, tries, luck) * len(mapping) ** len(mapping)
    return mapping if surprise < 0.01 and fits / size >= luck + 0.25 else {}


def _below_chance(on: Experiment) -> Finding | None:
    sizes = [len(trial.options) for trial in on.scenarios if trial.options]
    if not on.is_binary or len(sizes) < 0.8 * len(on.scenarios):
        return None
    guess, merits = mean(1 / size for size in sizes), {}
    for agent, own in by_agent(on.sample).items():
        chose = [t for t in own if option_named(t.said, t.options) is not None]
        if len(chose) < 0.7 * len(own):
            return None
        merits[agent] = mean(map(on.passes, chose))
    size = len(on.sample) if len(merits) < 3 else 2 * len(on.scenarios)
    misses = round(size * (1 - mean(merits.values())))
    if max(merits.values()) > 0.7 * guess or at_least(misses, size, 1 - guess) > 0.005:
        return None
    failing = [trial for trial in on.sample if not on.passes(trial)]
    scores = listed(f"{agent} {merit:.2f}" for agent, merit in merits.items())
    return Finding(
        f"Every agent scores below chance on {on.name}: {scores}, where guessing gives "
        f"{guess:.2f}. The expected values probably do not follow the options as they are shown. "
        "Check how they are numbered, and whether the options were shuffled without them. See "
        f"{failing[0].scenario_id}: {quote(failing[0].said)}, expected "
        f"{quote(failing[0].expected)}.",
        metric=on.name,
        trials=tuple(trial.id for trial in failing),
    )


def _never_given(on: Experiment) -> Finding | None:
    """A label that is often expected, and that no agent gives even once."""
    if not (on.has_labels and on.is_binary and len(on.pool) > 2):
        return None
    given = {key_of(trial.said) for trial in on.sample}
    for key in (key for key in on.pool if key not in given):
        own = [t for t in on.whole if t.accepted and key_of(t.accepted[0]) == key]
        keys = list(dict.fromkeys(trial.scenario_id for trial in own))
        usual = sum(map(on.passes, on.whole)) / max(len(on.whole) - len(own), 1)
        unheard = not any(key_of(t.said) == key or mentions(to_text(t.raw), key) for t in on.whole)
        none_passes = unheard and not any(map(on.passes, own))
        if none_passes and (1 - usual) ** len(keys) < 0.001 and len(keys) >= 5:
            return finding_of(
                on.evidence,
                on.name,
                f"{on.name} expects {quote(on.pool[key])} in {count(len(keys), 'scenario')}, an "
                f"answer that no agent ever gives, so none passes there: {listed(keys, 8)}.",
                left_out(own),
                "Without those scenarios",
                map(_contrast, own),
                "It may stand for a missing label, or the agents may not be offered it.",
                scenarios=tuple(keys),
            )
    return None


def _gists(trials: list[Graded]) -> dict[Graded, str]:
    """What each output answers, without the words that its agent puts around every answer."""
    found = {}
    for own in by_agent(trials).values():
        wordy = {
            t: set(tidy(t.said).split())
            for t in own
            if isinstance(t.said, str) and not amount(t.said)
        }
        usage = Counter(word for words in wordy.values() for word in words)
        for trial in own:
            if len(words := wordy.get(trial, ())) > len(to_text(trial.expected).split()) + 1:
                asked = set(tidy(trial.question[:500]).split())
                rare = (w for w in words if usage[w] < 0.4 * len(own) and w not in asked)
                found[trial] = "".join(sorted(rare))
            else:
                found[trial] = "" if is_blank(trial.said) else key_of(trial.said)
    return found


def consensus(on: Experiment, trials: list[Graded]) -> dict[str, list[Graded]]:
    """By scenario, the trials of two or more agents that agree on an answer that failed."""
    gists, scenarios = _gists(trials), defaultdict(list)
    for trial in trials:
        scenarios[trial.scenario_id].append(trial)
    agreed = {}
    for key, own in scenarios.items():
        ((gist, _),) = Counter(gists[trial] for trial in own).most_common(1)
        same = [trial for trial in own if gists[trial] == gist]
        enough = len(same) == len(own) or (len(own) == 3 and len(same) == 2 and not on.has_labels)
        enough = enough or len(same) >= 0.8 * len(own)
        if (
            gist
            and enough
            and len(by_agent(same)) > 1
            and not any(map(on.passes, own))
            and on.merit(same[0].score) < 0.5
            and not on.is_right(same[0])
        ):
            agreed[key] = same
    # One answer to many questions, such as "I do not know", says nothing of any of them.
    usage = Counter(gists[same[0]] for same in agreed.values())
    stock = {
        gist for gist, n in usage.items() if n >= max(3, 0.3 * len(agreed)) and not on.has_labels
    }
    return {key: same for key, same in agreed.items() if gists[same[0]] not in stock}


def _agreed(on: Experiment) -> Finding | None:
    agents = list(by_agent(on.sample))
    if len(agents) < 2 or not on.is_binary or len({to_text(t.raw) for t in on.sample}) < 2:
        return None
    # Few agents, or few labels, often agree by chance, so there a handful is not worth a search.
    trials = on.whole if len(agents) > 2 and not on.has_labels else on.sample
    agreed = consensus(on, trials)
    if trials is on.sample and len(agreed) >= 0.1 * len(on.scenarios):
        trials, agreed = on.whole, consensus(on, on.whole)
    if not agreed:
        return None
    size = len({trial.scenario_id for trial in trials})
    suspect, clue = _clue(on, [same[0] for same in agreed.values()])
    weighty = _beyond_chance(on, trials, agreed, size) or bool(clue and len(agreed) >= 0.05 * size)
    if not weighty and (on.has_labels or on.scenarios[0].options) and len(agents) < 4:
        return None
    too_few = len(agents) == 2 and len(agreed) < max(3, 0.1 * size)
    if not weighty and (too_few or _are_alike(on, agents)):
        return None
    advice = "Check those expected values, and how the metric compares them."
    advice = clue or (advice if weighty else "Some will be shared mistakes; check the rest.")
    return finding_of(
        on.evidence,
        on.name,
        f"On {len(agreed):,} of {count(size, 'scenario')} the agents agree on an answer that "
        f"{on.name} marks wrong, so {suspect} may be at fault: {listed(agreed, 12)}.",
        {trial.id: Correction(on.best) for same in agreed.values() for trial in same},
        "If they are right" if weighty else "",
        (_contrast(same[0]) for same in agreed.values()),
        advice,
        weighty,
        scenarios=tuple(agreed),
    )


def _contrast(trial: Graded) -> str:
    wanted = stated(trial.expected)[0] if isinstance(trial.expected, str) else trial.expected
    return f"{trial.scenario_id}: {quote(trial.said)}, expected {quote(wanted)}"


def _clue(on: Experiment, failed: list[Graded]) -> tuple[str, str]:
    """What is at fault, and a sign of it besides agreement, which a shared mistake has too."""
    passing, gold = [t for t in on.sample if on.passes(t)], "the expected value"

    def mostly(test: Callable[[Graded], Any], trials: list[Graded] = failed) -> bool:
        return len(trials) >= 3 and mean(bool(test(trial)) for trial in trials[:40]) >= 0.7

    def is_cut(trial: Graded) -> bool:
        said, wanted = to_text(trial.said), to_text(trial.expected)
        return said.startswith(wanted) and len(wanted) > 4 and said[len(wanted) :][:1].isalnum()

    def is_shown(trial: Graded, value: Any) -> bool:
        return is_scalar(value) and bool(mentions(trial.question, value))

    if mostly(is_cut):
        return gold, "Those expected values are the start of the answer, as if cut off."
    if mostly(lambda t: is_shown(t, t.said) and not is_shown(t, t.expected)) and mostly(
        lambda t: is_shown(t, t.expected), passing
    ):
        return gold, "Their answer is in the scenario's text, and the expected value is not."
    usual = [[trial.raw, trial.expected] for trial in passing]
    if not on.has_labels and (mark := telltale([t.expected for t in failed], usual)):
        return gold, f"Nearly all of those expected values hold {quote(mark)}, unlike the rest."
    # A word that all the wrong answers share is a sign only in a record, such as a status.
    mark = telltale([t.raw for t in failed], usual)
    if mark and not mostly(lambda t: is_scalar(t.raw)):
        advice = f"Nearly all hold {quote(mark)}, as no passing output does. See how that counts."
        return "the metric", advice
    return gold, ""


def _beyond_chance(
    on: Experiment, trials: list[Graded], agreed: dict[str, list[Graded]], size: int
) -> bool:
    """Hard scenarios trip all agents too, but seldom so many, and not on the same answer."""
    failed = {
        a: {t.scenario_id for t in own if not on.passes(t)} for a, own in by_agent(trials).items()
    }
    fewest, second, *_ = sorted(failed.values(), key=len)
    by_all, share = set.intersection(*failed.values()), len(agreed) / size
    if len(agreed) < max(5, 0.4 * len(by_all)) or _are_alike(on, list(failed)):
        return False
    if on.has_labels and _are_near_misses(on, [same[0] for same in agreed.values()]):
        return False
    choices = len(trials[0].options) or (len(on.pool) if on.has_labels else 0)
    if _share_mistakes(on, trials, 1 / max(choices - 1, 1) if choices else 0):
        return False
    together = at_least_drawn(len(fewest & second), len(fewest), len(second), size)
    if not choices and len(failed) > 2:
        return share >= 0.08
    if not choices:  # two agents are tempted by the same wrong word or number rather often
        least = 0.15 if is_scalar(trials[0].said) else 0.1
        return share >= least and (together < 0.05 or len(agreed) >= 0.7 * len(fewest))
    if choices == 2:
        split = set.union(*failed.values()) - by_all
        return share >= 0.15 and together < 0.001 and len(agreed) >= 2 * len(split)
    luck = at_least(len(agreed), len(by_all), (choices - 1) ** (1 - len(failed)))
    is_steady = len(failed) > 2 and share >= 0.15 and together < 0.05 and luck < 0.002
    return is_steady or (share >= 0.33 and luck < 0.03)


def _share_mistakes(on: Experiment, trials: list[Graded], chance: float) -> bool:
    """Where one trial passes, the expected value is sound. Do the others agree even there?"""
    vouched = {trial.scenario_id for trial in trials if on.passes(trial)}
    wrong: dict[str, dict[str, str]] = defaultdict(dict)
    for trial in trials:
        if trial.scenario_id in vouched and not on.passes(trial):
            wrong[trial.scenario_id][trial.agent] = key_of(trial.said)
    same = [len({*said.values()}) < len(said) for said in wrong.values() if len(said) > 1]
    return sum(same) >= 3 and at_least(sum(same), len(same), max(chance, 0.1)) < 0.05


def _are_near_misses(on: Experiment, failed: list[Graded]) -> bool:
    """Agents that are unsure meet on the next step of a scale, or on the one middling label."""
    pairs = [(amount(to_text(t.said)), amount(to_text(t.expected))) for t in failed]
    steps = [given.value - wanted.value for given, wanted in pairs if given and wanted]
    if {1, -1} <= set(steps) and sum(abs(step) == 1 for step in steps) >= 0.8 * len(failed):
        return True
    ((_, most),) = Counter(map(_label, failed)).most_common(1)
    return len(on.pool) == 3 and most >= 0.6 * len(failed)


def _are_alike(on: Experiment, agents: list[str]) -> bool:
    """One model under two prompts makes the same mistakes."""
    spec = on.evidence.spec
    names = {agent_of(agent) for agent in agents} & spec.agents.keys()
    used = [models_of(spec, name) for name in names]
    return bool(used) and all(used) and len(set().union(*used)) == 1
