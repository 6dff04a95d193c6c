"""One answer that agents give far more often than it is expected, where the eval supplies it."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from evalspec.audit.answers.forms import LONGEST, is_blank, is_scalar, key_of
from evalspec.audit.answers.prose import asserted, mentions
from evalspec.audit.chance import at_least, mean
from evalspec.audit.evidence import FLAT, After
from evalspec.audit.experiment import Experiment, experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.reading import paths_in, put
from evalspec.audit.wording import example, finding_of, left_out, quote, whose
from evalspec.plugins import Finding, finding
from evalspec.spec.declarations import agent_of
from evalspec.spec.templates import RenderError

_EXCESS = 0.25  # of an agent's trials
_STREAK = 10
_HAS_DEFAULT = r"default\(|\bor\b|\.get\("


@finding("same-output", rank=17, explains=["suspect-expected", "constant", *FLAT])
def commonest_output(evidence: After) -> Iterator[Finding]:
    """A model may just lean to one answer, so there must be a sign of another cause."""
    for on in experiments_of(evidence)[:1]:
        agents = by_agent(on.sample if on.rewards_matching else ()).values()
        leanings = [(own, *found) for own in agents if (found := _in_excess(on, own))]
        causes: dict[tuple[Any, str], list[Graded]] = {}
        for own, answer, same in leanings:
            named = len(leanings) == len(agents) and _named_alone(on, answer)
            if cause := _default(on, same[0]) or named or _streak(own, same):
                causes.setdefault((answer, cause), []).extend(same)
        for (answer, cause), same in causes.items():
            wrong = [trial for trial in same if not on.passes(trial)]
            yield finding_of(
                evidence,
                on.name,
                f"{whose(same, on.sample)} answer {quote(answer)}, and {len(wrong)} of them fail.",
                left_out(wrong),
                "",
                map(example, wrong),
                cause,
            )


def _answer(on: Experiment, trial: Graded) -> Any:
    if on.has_labels and isinstance(trial.said, str):
        named = asserted(trial.said[:LONGEST], on.pool.values())
        return named[0] if len(named) == 1 and is_scalar(named[0]) else trial.said
    return trial.said if is_scalar(trial.said) else None


def _in_excess(on: Experiment, own: list[Graded]) -> tuple[Any, list[Graded]] | None:
    answers = {t: answer for t in own if t.accepted and not is_blank(answer := _answer(on, t))}
    for answer, times in Counter(answers.values()).most_common(1):
        due = mean(any(t.means(answer, w) for w in t.accepted[:20]) for t in answers)
        if times >= (due + _EXCESS) * len(own) and at_least(times, len(own), due + 0.02) < 0.001:
            return answer, [trial for trial in answers if answers[trial] == answer]
    return None


def _default(on: Experiment, trial: Graded) -> str | None:
    mapped = getattr(on.evidence.spec.agents.get(agent_of(trial.agent)), "map", {}).get("output")
    if not mapped or not any(re.search(_HAS_DEFAULT, part.source) for part in mapped.snippets):
        return None
    scope = {**trial.view, "reply": {}}
    for path in paths_in([mapped], {"reply"}):
        scope = put(scope, path, None)
    with suppress(RenderError):
        if mapped.render(scope) == trial.view["output"]:
            return (
                "That is what `map.output` gives for a reply without an answer, so failed calls "
                "may count as answers. Drop the default, and set `map.error`."
            )
    return None


def _named_alone(on: Experiment, answer: Any) -> str | None:
    labels = on.pool.values() if on.has_labels and len(on.pool) > 2 else ()
    if [key_of(label) for label in labels if mentions(on.instructions, label)] != [key_of(answer)]:
        return None
    return (
        "The prompt's fixed text names that answer and no other, so models may be obeying or "
        "copying it. Name all the answers or none."
    )


def _streak(own: list[Graded], same: list[Graded]) -> str | None:
    run = max((list(run) for hit, run in groupby(own, set(same).__contains__) if hit), key=len)
    elsewhere = (len(same) - len(run) + 1) / (len(own) - len(run) + 2)
    if len(own) - len(run) < 5 or len(own) * elsewhere ** len(run) > 1e-4:
        return None
    if len(run) < _STREAK or len({key_of(trial.expected) for trial in run}) < 2:
        return None
    return (
        f"From scenario {run[0].scenario_id} to {run[-1].scenario_id} there is no other answer. "
        "Look for an outage that was stored as one."
    )
