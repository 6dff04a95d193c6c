"""How a finding says what was seen, on whose outputs, and with what effect."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from evalspec.audit.effects import LEFT_OUT, estimate
from evalspec.audit.evidence import After
from evalspec.audit.graded import Graded
from evalspec.plugins import Correction, Finding
from evalspec.redaction import redact
from evalspec.values import listed, to_text

EXAMPLES = 3


def finding_of(
    evidence: After,
    metric: str,
    seen: str,
    corrections: Mapping[str, Correction],
    supposing: str,
    examples: Iterable[str],
    advice: str,
    weighty: bool = True,
    agent: str | None = None,
    scenarios: tuple[str, ...] = (),
) -> Finding:
    """A finding in the usual order: what was seen, its effect, examples, and what to do."""
    found = estimate(evidence, metric, corrections, agent) if supposing else None
    quoted = "; ".join(list(dict.fromkeys(islice(examples, 12)))[:EXAMPLES])
    effect = f"{supposing}, {found.sentence}." if found else ""
    return Finding(
        " ".join(filter(None, [seen, effect, quoted and f"See {quoted}.", advice])),
        metric=metric,
        agent=agent,
        trials=tuple(corrections),
        severity="warning" if weighty else "note",
        effect=found.effect if found else None,
        scenarios=scenarios,
        corrections=corrections,
    )


def left_out(trials: Iterable[Graded]) -> dict[str, Correction]:
    return {trial.id: LEFT_OUT for trial in trials}


def is_common(hits: Iterable[Graded], among: Iterable[Graded], share: float = 0.03) -> bool:
    """Whether some agent has enough of them to matter."""
    sizes, own = Counter(trial.agent for trial in among), list(hits)
    found = Counter(trial.agent for trial in own)
    least = 3 if max(sizes.values(), default=0) > 15 else 2
    distinct = len({trial.scenario_id for trial in own})
    return distinct >= least and any(n >= max(2, share * sizes[a]) for a, n in found.items())


def whose(hits: Iterable[Graded], among: Iterable[Graded], noun: str = "outputs") -> str:
    """Such as "12 of candidate's 40 outputs and 2 of current's 40"."""
    sizes, found = Counter(t.agent for t in among), Counter(t.agent for t in hits)
    parts = [f"{n:,} of {agent}'s {sizes[agent]:,}" for agent, n in found.most_common()]
    if len(parts) > 2:
        return f"{found.total():,} of the {sizes.total():,} {noun} of {len(sizes)} agents"
    return listed([f"{parts[0]} {noun}", *parts[1:]])


def only_agent(hits: Iterable[Graded]) -> str | None:
    agents = {trial.agent for trial in hits}
    return agents.pop() if len(agents) == 1 else None


def quote(value: Any, width: int = 70) -> str:
    """Long text keeps both its ends, since an answer is usually at one of them."""
    text = redact(to_text(value))  # half a secret could not be hidden later
    text = text if len(text) <= width else f"{text[: width // 3]}…{text[-width * 2 // 3 :]}"
    return '"' + text.replace("\n", "\\n") + '"' if isinstance(value, str) else text


def example(trial: Graded, shown: Any = None) -> str:
    wanted = f", expected {quote(trial.expected)}" if trial.expected is not None else ""
    return f"{to_text(trial.scenario_id)}: {quote(trial.raw if shown is None else shown)}{wanted}"


def telltale(odd: list[Any], usual: list[Any]) -> str | None:
    """A word or a mark that nearly all of these hold, and none of the usual ones."""

    def marks(value: Any) -> list[str]:
        return list(dict.fromkeys(re.findall(r"[^\W\d]{3,}|[^\w\s]", to_text(value)[:4000])))

    known = {mark for value in usual for mark in marks(value)}
    own = Counter(mark for value in odd for mark in marks(value) if mark not in known)
    common = (mark for mark, n in own.most_common(1) if n >= max(4, 0.7 * len(odd)))
    return next(common, None) if len(usual) >= 10 else None
