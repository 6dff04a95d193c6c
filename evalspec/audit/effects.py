"""What the means and the verdict would be with some trials scored otherwise, and how to say so."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from evalspec.audit.evidence import After, shared
from evalspec.audit.experiments import Graded, mean
from evalspec.plugins import Correction, Effect, Finding
from evalspec.redaction import redact
from evalspec.stats.intervals import Sample, difference_interval, verdict
from evalspec.values import Row, count, listed, to_text

LEFT_OUT = Correction(None)
EXAMPLES = 3

Means = dict[str, dict[str, float]]
"""By agent and scenario."""


@dataclass(frozen=True)
class Estimate:
    effect: Effect
    sentence: str
    changes_verdict: bool


@shared
def scores_of(evidence: After, metric: str) -> list[Row]:
    columns = "trial_id, agent, scenario_id, value"
    return evidence.query(f"select {columns} from scores where metric = $metric", metric=metric)


@shared
def _clusters(evidence: After) -> dict[str, str]:
    field = evidence.scoring.compare.cluster
    rows = evidence.views.scenarios.items() if field else ()
    return {
        key: f"c{row[field]}" for key, row in rows if field and row.get(field) not in (None, "")
    }


def _means(evidence: After, metric: str, corrections: Mapping[str, Correction]) -> Means:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in scores_of(evidence, metric):
        corrected = corrections.get(row["trial_id"])
        if (value := corrected.score if corrected else row["value"]) is not None:
            values[row["agent"]][row["scenario_id"]].append(value)
    return {a: {key: mean(own) for key, own in scored.items()} for a, scored in values.items()}


def _units(evidence: After, values: dict[str, float]) -> list[float]:
    clusters, units = _clusters(evidence), defaultdict(list)
    for key, value in values.items():
        units[clusters.get(key, f"s{key}")].append(value)
    return [mean(own) for own in units.values()]


def _verdict(evidence: After, metric: str, ours: dict[str, float], theirs: dict[str, float]) -> str:
    rule, guarded = evidence.scoring.rules[metric], evidence.scoring.compare.interval == "guarded"
    gaps = _units(evidence, {key: ours[key] - theirs[key] for key in ours if key in theirs})
    scale = max(map(abs, [*ours.values(), *theirs.values(), 0.0]))
    interval = difference_interval(Sample.of(gaps, scale), rule.range, guarded) if gaps else None
    return verdict(interval, 0, rule.better, rule.margin)


def estimate(
    evidence: After, metric: str, corrections: Mapping[str, Correction], agent: str | None = None
) -> Estimate | None:
    """For this agent, or else one whose verdict changes, or else the one that moves most."""
    means, agents = _means(evidence, metric, corrections), evidence.results.agents
    moves = {
        name: (reported, mean(_units(evidence, own)))
        for name, own in means.items()
        if name in agents and (summary := agents[name].metrics.get(metric))
        if (reported := summary.mean) is not None
    }
    if not moves or not corrections:
        return None
    verdicts = {
        (c.agent, c.baseline): (
            c.verdict,
            _verdict(evidence, metric, means[c.agent], means[c.baseline]),
        )
        for c in evidence.results.comparisons
        if c.metric == metric and c.agent in moves and c.baseline in moves
        if not evidence.scoring.compare.stop_early  # whose interval depends on the order
    }
    turned = [pair for pair, (was, now) in verdicts.items() if was != now]
    shift = {name: round(abs(new - old), 9) for name, (old, new) in moves.items()}
    if agent is None or agent not in moves:
        baselines = evidence.scoring.baselines.values()
        agent = max(
            turned[0] if turned else moves, key=lambda a: shift[a] / (1 + 2 * (a in baselines))
        )
    pair = next((pair for pair in (*turned, *verdicts) if agent in pair), None)
    effect = Effect(agent, *moves[agent], verdicts[pair][1] if pair else None)
    sentence = str(effect)
    if pair and pair in turned:
        sentence += f" for {pair[0]}" * (pair[0] != agent) + f", not {verdicts[pair][0]}"
    elif pair:
        sentence += f" for {pair[0]}" * (pair[0] != agent) + ", as it is now"
    others = [
        str(Effect(name, *moves[name])) for name in moves if name != agent and shift[name] >= 0.015
    ]
    return Estimate(effect, "; ".join([sentence, *others[:2]]), bool(turned))


def finding_of(
    evidence: After,
    metric: str,
    seen: str,
    corrections: Mapping[str, Correction],
    supposing: str,
    examples: Iterable[str],
    advice: str,
    weighty: bool = True,
    **more: Any,
) -> Finding:
    """A finding in the usual order: what was seen, its effect, examples, and what to do."""
    found = estimate(evidence, metric, corrections, more.get("agent")) if supposing else None
    quoted = "; ".join(list(dict.fromkeys(islice(examples, 12)))[:EXAMPLES])
    effect = f"{supposing}, {found.sentence}." if found else ""
    more.setdefault("trials", tuple(corrections))
    return Finding(
        " ".join(filter(None, [seen, effect, quoted and f"See {quoted}.", advice])),
        metric=metric,
        severity="warning" if weighty else "note",
        effect=found.effect if found else None,
        corrections=corrections,
        **more,
    )


def with_effect(evidence: After, found: Finding) -> Finding:
    """A finding on scenarios, made before the run, with their trials and the means without them."""
    metric, keys = found.metric or evidence.scoring.compare.primary, set(found.scenarios)
    if not keys or found.effect or not metric or metric not in evidence.scoring.rules:
        return found
    trials = [row["trial_id"] for row in scores_of(evidence, metric) if row["scenario_id"] in keys]
    found = replace(found, trials=tuple(sorted(trials, key=lambda trial: trial.rjust(30))))
    if found.severity == "note" or not (
        got := estimate(evidence, metric, dict.fromkeys(trials, LEFT_OUT))
    ):
        return found
    without = f"Without those {count(len(keys), 'scenario')}, {got.sentence}."
    return replace(found, message=f"{found.message} {without}", effect=got.effect)


def is_common(hits: Iterable[Graded], among: Iterable[Graded], share: float = 0.03) -> bool:
    """Whether some agent has enough of them to matter."""
    sizes, own = Counter(trial.agent for trial in among), list(hits)
    found = Counter(trial.agent for trial in own)
    least = 3 if max(sizes.values(), default=0) > 15 else 2
    distinct = len({trial.scenario_id for trial in own})
    return distinct >= least and any(n >= max(2, share * sizes[a]) for a, n in found.items())


def whose(hits: Iterable[Graded], among: Iterable[Graded], noun: str = "outputs") -> str:
    """Such as "12 of candidate's 40 outputs and 2 of current's 40"."""
    sizes, found = Counter(t.agent for t in among), Counter(t.agent for t in hits).most_common()
    parts = [f"{n:,} of {agent}'s {sizes[agent]:,}" for agent, n in found]
    if len(parts) > 2:
        return (
            f"{sum(n for _, n in found):,} of the {sizes.total():,} {noun} of {len(sizes)} agents"
        )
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
