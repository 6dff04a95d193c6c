"""Answers that take no skill, scored with the user's own metric."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from evalspec.audit.answers.forms import is_blank, key_of
from evalspec.audit.answers.options import option_named
from evalspec.audit.chance import at_least, mean
from evalspec.audit.effects import LEFT_OUT, scores_of
from evalspec.audit.evidence import After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import example, finding_of, is_common, quote, whose
from evalspec.plugins import Correction, Finding, finding
from evalspec.spec.templates import Scope
from evalspec.values import count, listed, to_text

_SCREENED = 24  # scenarios that an answer is tried on before it is tried on all
_MOST = 1000
_WELL_ABOVE = 0.25  # chance, as a share of the range

Attempt = Callable[[Graded], float | None]


class Result(Struct, frozen=True):
    merits: dict[Graded, float]  # of one trial for each scenario

    @property
    def merit(self) -> float:
        return mean(self.merits.values())

    @property
    def passed(self) -> list[Graded]:
        return [trial for trial, merit in self.merits.items() if merit >= 1 - 1e-9]


@finding(
    "trivial-answer",
    rank=22,
    explains=["ignores-scenario", "constant"],
    allowed_by="rewards-nothing",
)
def trivial_answer(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        checks_a_scenario = on.reading.expected_paths or "state" in on.reading.metric.names
        if len(on.scenarios) < 5 or not checks_a_scenario or on.reading.metric.judge:
            continue
        known = on.rewards_matching and (on.can_rescore or _is_a_match(on))
        tried = (_nothing, _commonest, _by_position, _echo) if known else (_nothing,)
        found = [item for strategy in tried if (item := strategy(on))]
        yield from sorted(found, key=lambda item: item.severity == "note")[:1]


def _is_a_match(on: Experiment) -> bool:
    """What a metric that cannot be run would give is known only if it plainly compares."""
    agree = (on.passes(t) == any(t.means(t.said, w) for w in t.accepted) for t in on.sample)
    return on.is_binary and mean(agree) >= 0.9


def _try(on: Experiment, attempt: Attempt, floor: float) -> Result | None:
    """Over all scenarios, if the answer gets above the floor on the first few."""

    def merits(trials: list[Graded]) -> Result:
        scores = ((trial, attempt(trial)) for trial in trials)
        return Result({t: 0.0 if score is None else on.merit(score) for t, score in scores})

    few = len(on.scenarios) <= 2 * _SCREENED
    screened = on.scenarios if few else on.scenarios[:: len(on.scenarios) // _SCREENED]
    if merits(screened).merit <= floor:
        return None
    return merits(list({trial.scenario_id: trial for trial in on.whole}.values())[:_MOST])


def _matched(on: Experiment, result: Result) -> list[str]:
    """The agents that do no better."""
    merits = {a: mean(on.merit(t.score) for t in own) for a, own in by_agent(on.whole).items()}
    return [agent for agent, merit in merits.items() if merit <= result.merit + 0.02]


def _chance(on: Experiment) -> float:
    if sizes := [len(trial.options) for trial in on.scenarios if trial.options]:
        return mean(1 / size for size in sizes)
    return 1 / len(on.pool) if len(on.pool) > 1 else 0.0


def _report(
    on: Experiment, doing: str, result: Result, advice: str, weighty: bool, named: bool = False
) -> Finding:
    keys = [trial.scenario_id for trial in result.passed]
    score, matched = on.worst + result.merit * (on.best - on.worst), _matched(on, result)
    level = f", no worse than {listed(matched)}" if matched else ""
    which = f" ({listed(keys, 8)})" if named else ""
    tried = count(len(result.merits), "scenario")
    passes = f"passes {len(keys):,} of {tried}{which} and " if keys else ""
    easy, share = set(keys), len(keys) / len(result.merits)
    trials = (r["trial_id"] for r in scores_of(on.evidence, on.name) if r["scenario_id"] in easy)
    return finding_of(
        on.evidence,
        on.name,
        f"{doing} {passes}scores {score:.2f} on {on.name}{level}.",
        dict.fromkeys(trials, LEFT_OUT),
        "On the other scenarios" if 0.1 <= share <= 0.8 and (named or len(on.pool) > 2) else "",
        (
            f"{t.scenario_id}: expected {quote(t.expected)}"
            for t in result.passed
            if named and on.reading.has_expected
        ),
        advice,
        weighty,
        scenarios=tuple(keys),
    )


def emptied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: emptied(item) for key, item in value.items()}
    return type(value)() if isinstance(value, str | list) else None


def _idle_view(on: Experiment, trial: Graded) -> Scope | None:
    """The trial with no output, tool call or message, and its environment untouched."""
    view = {**trial.view, "tool_calls": [], "messages": []}
    view |= {name: emptied(trial.view[name]) for name in ("output", "steps")}
    if isinstance(view["output"], dict):  # keys that vary are part of the answer
        records = [t.view["output"] for t in on.sample[:20] if isinstance(t.view["output"], dict)]
        view["output"] = {k: v for k, v in view["output"].items() if all(k in r for r in records)}
    if "state" in on.reading.metric.names:
        view["state"] = on.initial_states.get(trial.scenario_id)
        return view if view["state"] else None
    return view


def _nothing(on: Experiment) -> Finding | None:
    def attempt(trial: Graded) -> float | None:
        if on.reading.metric.imported:
            return on.best if trial.expected in ([], {}) else None
        view = _idle_view(on, trial)
        return on.score(view) if view else None

    if on.reading.slots[0][0] == "steps" or not (result := _try(on, attempt, 0)):
        return None
    share = len(result.passed) / len(result.merits)
    if share == 1 and not on.rewards_matching and not _wants_action(on):
        return None  # a guard against something, which is for `rewards-nothing` to judge
    has_a_default = on.has_labels and not any(map(is_blank, on.pool.values()))
    if share < 1 and has_a_default and result.passed and all(t.accepted for t in result.passed):
        return None  # no answer counts as one of the labels, which is tried as the commonest
    beats_all = result.merit >= 0.6 and len(_matched(on, result)) == len(by_agent(on.sample))
    above = result.merit if beats_all else share
    if above < (0.01 if result.passed else _WELL_ABOVE):
        return None
    meant = all(trial.expected == [] for trial in result.passed)  # as where no tool fits
    weighty = above >= (1 / 3 if meant and result.passed else _WELL_ABOVE) or (
        above >= 0.15 and bool(_matched(on, result))
    )
    if share == 1:
        advice = "The metric asks for nothing to be there. Make an empty answer fail."
        if all(map(on.passes, on.sample)):
            advice = "Nothing fails it. Look for a threshold of 0, or a test that always holds."
        return _report(on, "Doing nothing", result, advice, True)
    return _report(
        on,
        "Doing nothing",
        result,
        "If their expected values are missing, fill them in. If nothing is the right action, check "
        "also what the agent says, or report those scenarios apart with `compare.slices`.",
        weighty and (len(result.passed) >= 3 or beats_all),
        named=True,
    )


def _wants_action(on: Experiment) -> bool:
    """Whether the metric is about getting something done, and not a guard against harm."""
    if "state" in on.reading.metric.names:
        return on.primary
    idle = [t for t in on.sample if t.raw == [] and t.expected and on.passes(t)]
    return on.primary and on.reading.slots[0] == ("tool_calls",) and len(idle) >= 3


def _giving(on: Experiment, answer: Callable[[Graded], Any]) -> Attempt:
    def attempt(trial: Graded) -> float | None:
        if (given := answer(trial)) is None:
            return None
        if on.can_rescore:
            return on.answering(trial, given).score
        return on.best if any(trial.means(given, w) for w in trial.accepted) else on.worst

    return attempt


def _commonest(on: Experiment) -> Finding | None:
    values = [trial.accepted[0] for trial in on.scenarios if trial.accepted]
    if not values:
        return None
    ((key, times),) = Counter(map(key_of, values)).most_common(1)
    usual, guess = next(value for value in values if key_of(value) == key), _chance(on)
    if on.is_binary and times / len(on.scenarios) < guess + 0.15:
        return None
    if not (result := _try(on, _giving(on, lambda _: usual), guess + 0.15)):
        return None
    matched, size = _matched(on, result), len(result.merits)
    if on.is_binary:
        luck = at_least(len(result.passed), size, guess) / max(guess, 0.02)
        is_a_guard = len(on.pool) == 1 and not guess and not on.primary
        if luck > 0.01 or result.merit < guess + 0.2 or is_a_guard:
            return None
        stands_out = bool(matched) or result.merit >= 2.5 * guess
        weighty = stands_out and result.merit >= guess + _WELL_ABOVE
    else:
        weighty = size >= 20 and len(matched) == len(by_agent(on.sample))
        if not 0.6 <= result.merit <= 1:  # past the best score, the scale is not known
            return None
    if len(on.pool) == 1 and not on.scenarios[0].options:  # such as a set of requests to refuse
        weighty = on.primary and len(on.evidence.scoring.rules) == 1 and bool(matched)
    advice = "The score says little of skill. Balance the expected values, or slice by them."
    if any(trial.options for trial in result.passed):
        advice = "An agent that leans to that option wins without skill. Shuffle the options."
    if guess and on.is_binary:
        advice = f"Guessing among the answers would score {guess:.2f}. {advice}"
    return _report(on, f"Always answering {quote(usual)}", result, advice, weighty)


_POSITIONS: dict[str, Callable[[list[str]], int]] = {
    "first": lambda options: 0,
    "last": lambda options: len(options) - 1,
    "longest": lambda options: max(range(len(options)), key=lambda n: len(options[n])),
}


def _by_position(on: Experiment) -> Finding | None:
    """Where answers are given as text, or options vary in number, no one value gives this away."""
    asked = [trial for trial in on.scenarios if trial.options and trial.accepted]
    right = {trial: option_named(trial.accepted[0], trial.options) for trial in asked}
    guess = _chance(on)
    for name, pick in _POSITIONS.items():
        hits = sum(pick(trial.options) == index for trial, index in right.items())
        if hits < (guess + 0.35) * len(asked) or at_least(hits, len(asked), guess) > 0.001:
            continue

        def attempt(trial: Graded, pick: Callable[[list[str]], int] = pick) -> float | None:
            index = option_named(next(iter(trial.accepted), None), trial.options)
            return on.best if trial.options and index == pick(trial.options) else on.worst

        if result := _try(on, attempt, guess):
            cure = "Shuffle the options."
            if name == "longest":
                cure = "Write wrong options of like length."
            advice = f"Guessing would score {guess:.2f}. {cure}"
            return _report(on, f"Always choosing the {name} option", result, advice, True)
    return None


def _inputs(trial: Graded) -> list[str]:
    texts = map(trial.scenario.get, trial.reading.asked)
    return sorted((text for text in texts if isinstance(text, str) and text.strip()), key=len)


def _echo(on: Experiment) -> Finding | None:
    if not any(isinstance(trial.raw, str) for trial in on.scenarios):
        return None
    if echoed := _real_echoes(on):
        return echoed
    attempt = _giving(on, lambda trial: next(reversed(_inputs(trial)), None))
    if not (result := _try(on, attempt, max(_chance(on), 0.1) + 0.15)):
        return None
    # Finding the answer somewhere in a passage is the metric's weakness only if outputs copy it.
    alike = mean(
        len(to_text(t.expected)) * 2 > len((_inputs(t) or [""])[-1]) for t in result.merits
    )
    weighty = alike >= 0.5 and bool(_matched(on, result))
    advice = (
        "Score what had to change, or leave out the scenarios where nothing does."
        if alike >= 0.5
        else "No output was seen to do so. Extract the answer before comparing it."
    )
    return _report(on, "Repeating the input", result, advice, weighty)


def _real_echoes(on: Experiment) -> Finding | None:
    """Outputs that owe their score to a copy of what they were given."""

    def without_copy(trial: Graded) -> Correction | None:
        if not isinstance(text := trial.raw, str) or not on.passes(trial) or len(text) < 30:
            return None
        for given in _inputs(trial):
            text = text.replace(given.strip(), "") if len(given) >= 25 else text
        if len(trial.options) > 2 and all(option in text for option in trial.options):
            text = re.sub(r"(?m)^\W?[A-J][.):] .*\n?(?:^\W?[A-J][.):] .*\n?)+", "", text)
        if text == trial.raw or trial.raw == trial.expected:
            return None
        tried = on.with_answer(trial, text)
        return tried if on.gain(trial.score, tried) < -0.5 else None

    echoes, among = on.search(without_copy)
    if not is_common(echoes, among):
        return None
    return finding_of(
        on.evidence,
        on.name,
        f"{whose(echoes, among)} pass {on.name} only because they repeat the input, which holds "
        "the expected value.",
        {trial.id: correction for trial, correction in echoes.items()},
        "Without the copy",
        map(example, echoes),
        "Cut the prompt from the output, or extract the answer before comparing it.",
    )
