"""What the means and the verdict would be with some trials scored otherwise."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from msgspec import Struct

from evalspec.audit.chance import mean
from evalspec.audit.evidence import After, shared
from evalspec.plugins import Correction, Effect, Finding
from evalspec.stats.intervals import Sample, difference_interval, verdict
from evalspec.values import Row, count, listed

LEFT_OUT = Correction(None)

Means = dict[str, dict[str, float]]
"""By agent and scenario."""


class Estimate(Struct, frozen=True):
    effect: Effect
    sentence: str
    changes_verdict: bool


@shared
def scores_of(evidence: After, metric: str) -> list[Row]:
    columns = "trial_id, agent, scenario_id, value"
    return evidence.query(f"select {columns} from scores where metric = $metric", metric=metric)


@shared
def _clusters(evidence: After) -> dict[str, str]:
    if not (field := evidence.scoring.compare.cluster):
        return {}
    rows = evidence.views.scenarios.items()
    return {key: f"c{row[field]}" for key, row in rows if row.get(field) not in (None, "")}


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
        weight = {
            name: shift[name] / 3 - 1e-9 if name in baselines else shift[name] for name in moves
        }
        agent = max(turned[0] if turned else moves, key=weight.__getitem__)
    effect, before = Effect(agent, *moves[agent]), ""
    if pair := next((pair for pair in (*turned, *verdicts) if agent in pair), None):
        was, now = verdicts[pair]
        effect = replace(effect, verdict=now, verdict_for=pair[0] if pair[0] != agent else None)
        before = ", as it is now" if was == now else f", not {was}"
    others = [
        str(Effect(name, *moves[name])) for name in moves if name != agent and shift[name] >= 0.015
    ]
    return Estimate(effect, "; ".join([f"{effect}{before}", *others[:2]]), bool(turned))


def with_effect(evidence: After, found: Finding) -> Finding:
    """A finding on scenarios, made before the run, with their trials and the means without them."""
    metric, keys = found.metric or evidence.scoring.compare.primary, set(found.scenarios)
    if not keys or found.effect or not metric or metric not in evidence.scoring.rules:
        return found
    trials = [row["trial_id"] for row in scores_of(evidence, metric) if row["scenario_id"] in keys]
    found = replace(found, trials=tuple(sorted(trials, key=lambda trial: trial.rjust(30))))
    left_out = dict.fromkeys(trials, LEFT_OUT)
    if found.severity == "note" or not (got := estimate(evidence, metric, left_out)):
        return found
    without = f"Without those {count(len(keys), 'scenario')}, {got.sentence}."
    return replace(found, message=f"{found.message} {without}", effect=got.effect)


def with_joint_effect(evidence: After, findings: list[Finding]) -> list[Finding]:
    """Where several warnings correct one metric, the first also gives the figure after them all."""
    found = list(findings)
    for metric in evidence.scoring.rules:
        own = [f for f in findings if f.metric == metric and f.effect and f.corrections]
        own = [item for item in own if item.severity == "warning"]
        merged = {trial: fixed for item in own[::-1] for trial, fixed in item.corrections.items()}
        if len(own) > 1 and (got := estimate(evidence, metric, merged)):
            others = listed(dict.fromkeys(item.code for item in own[1:]))
            message = f"{own[0].message} With {others} put right too, {got.sentence}."
            found[findings.index(own[0])] = replace(own[0], message=message)
    return found
