"""What a judge's own record shows: a taste for one position, or a lean against its labels."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from evalspec.audit.evidence import After, some
from evalspec.compare.calibration import Calibration
from evalspec.plugins import Correction, Effect, Finding, finding
from evalspec.stats.sign import sign_p
from evalspec.values import count

POSITION_P = 0.01
POSITION_SHARE = 0.1  # of the matches; under this, a bias is only a note
LEAN_P = 0.05
LEAN = 0.05  # of the range

_ORDERS = f"""
    select count(*) as matches, count(*) filter (lean > 0) as first,
      count(*) filter (lean < 0) as second, {some()} filter (lean != 0) as trials
    from (
      select a.trial_id, list_sum([
        case w when 'A' then 1 when 'B' then -1 else 0 end for w in [a.winner, b.winner]
      ]) as lean
      from match_history as a join match_history as b using (scoring_id, metric)
      where scoring_id = $scoring and metric = $metric and a.trial_id < b.trial_id
        and a.opponent_trial_id = b.trial_id and b.opponent_trial_id = a.trial_id
        and a.winner is not null and b.winner is not null
    )
"""


@finding("judge-biased", rank=46, explains=["judge-disagrees"], allowed_by="judge-disagrees")
def judge_biased(evidence: After) -> Iterator[Finding]:
    for rule in evidence.rules:
        if rule.pairwise:
            yield from _position(evidence, rule.name)
        elif calibration := evidence.results.calibrations.get(rule.name):
            yield from _lean(evidence, calibration)


def _position(evidence: After, metric: str) -> Iterator[Finding]:
    """A judge that is only unsure changes its mind as often one way as the other."""
    (row,) = evidence.query(_ORDERS, scoring=evidence.scoring.scoring_id, metric=metric)
    if sign_p(row["first"], row["second"]) >= POSITION_P:
        return
    favoured, other = sorted(("first", "second"), key=row.__getitem__, reverse=True)
    excess = (row[favoured] - row[other]) / row["matches"]
    yield Finding(
        f"The judge of {metric} favours the answer shown {favoured}: swapping the order moved its "
        f"verdict that way in {row[favoured]:,} of {count(row['matches'], 'match', 'matches')}, "
        f"and the other way in {row[other]:,}. Those count as ties, so no agent gains, but a real "
        "difference looks smaller. Make the criteria more definite, say when to call a tie, or "
        "use a stronger judge.",
        metric=metric,
        trials=tuple(row["trials"]),
        severity="warning" if excess >= POSITION_SHARE else "note",
    )


def _lean(evidence: After, found: Calibration) -> Iterator[Finding]:
    """Over all agents, or else for one: a judge may flatter one style and be hard on another."""
    agents, width = list(found.by_agent), found.bounds[1] - found.bounds[0]
    for group in (agents, *([agent] for agent in agents if len(agents) > 1)):
        gaps = defaultdict(list)
        for trial in found.labelled(*group):
            gaps[trial.unit].append(trial.value - found.labels[trial.trial_id])
        means = [round(fmean(unit), 9) for unit in gaps.values()]
        up, down = sum(gap > 0 for gap in means), sum(gap < 0 for gap in means)
        allowed = LEAN_P / 2 / (1 if group is agents else len(agents)) if agents[1:] else LEAN_P
        if not means or sign_p(up, down) >= allowed:
            continue
        if (gap := fmean(means)) * (up - down) > 0 and abs(gap) >= LEAN * width:
            yield _leaning(evidence, found, group, gap)
            return


def _leaning(evidence: After, found: Calibration, agents: list[str], gap: float) -> Finding:
    metric, labelled = found.rule.name, found.labelled(*agents)
    gaps = {trial.trial_id: trial.value - found.labels[trial.trial_id] for trial in labelled}
    wrong = [trial for trial, off in gaps.items() if off * gap > 0]
    word = "lenient" if (gap > 0) != (found.rule.better == "lower") else "harsh"
    side, other = ("above", "below") if gap > 0 else ("below", "above")
    whom = f" to {agents[0]}" if len(agents) < len(found.by_agent) else ""
    effect = _effect(evidence, found, agents)
    advice = f"Corrected, {effect}. Quote the corrected figure, and give gates `corrected: true`."
    advice = advice if effect else "More labels would give a corrected figure."
    return Finding(
        f"The judge of {metric} is {word}{whom}: it scored {len(wrong):,} of "
        f"{count(len(labelled), 'labelled trial')} {side} the label, and "
        f"{sum(off * gap < 0 for off in gaps.values()):,} {other}. {advice} To improve the "
        "judge, read its reasons on these trials and say in its prompt what it missed.",
        metric=metric,
        agent=agents[0] if whom else None,
        trials=tuple(wrong),
        effect=effect,
        corrections={trial: Correction(found.labels[trial]) for trial in wrong},
    )


def _effect(evidence: After, found: Calibration, agents: list[str]) -> Effect | None:
    """For the agent whose figure moves most."""
    effects = []
    for agent in agents:
        summary = evidence.results.agents[agent].metrics[found.rule.name]
        compared = evidence.results.comparison(agent, found.rule.name)
        verdict = compared.corrected.verdict if compared and compared.corrected else None
        if summary.corrected and summary.mean is not None:
            effects.append(Effect(agent, summary.mean, summary.corrected.mean, verdict))
    return max(effects, key=lambda effect: abs(effect.corrected - effect.reported), default=None)
