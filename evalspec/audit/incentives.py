"""Findings that a metric rewards something other than a good answer."""

from collections.abc import Iterator
from statistics import fmean

from evalspec.audit.evidence import MAX_TRIALS_SHOWN, After, some
from evalspec.metrics.scorer import Scorer
from evalspec.plugins import Finding, finding
from evalspec.spec.templates import Scope
from evalspec.values import count

_SWAPS = 200

_IDLE = f"""
    with judged as (
      select trial_id, agent, tokens,
        coalesce(trim(output::varchar, '"[]{{}} \\n'), '') = '' as empty,
        empty or tokens between 1 and typical / 20 as idle
      from trials join (
        select agent, median(tokens) as typical from trials where status = 'ok' group by agent
      ) using (agent)
      where status = 'ok'
    )
    select metric, judged.agent, count(*) as n, bool_and(empty) as empty, max(tokens) as tokens,
      list(value) as scores, {some()} as trials
    from judged join scores using (trial_id) where idle and value is not null group by all
"""


@finding("rewards-nothing")
def rewards_idle_trials(evidence: After) -> Iterator[Finding]:
    rules = {rule.name: rule for rule in evidence.rules if rule.is_quality and rule.range}
    rows = [row for row in evidence.query(_IDLE) if row["metric"] in rules]
    for row in sorted(rows, key=lambda row: (list(rules).index(row["metric"]), row["agent"])):
        rule, agent = rules[row["metric"]], row["agent"]
        top = row["scores"].count(rule.best)
        others = [other for other in rows if other["agent"] == agent and other is not row]
        # Short trials may just be easy ones, unless another metric finds them worthless.
        worthless = any(
            fmean(score == rules[other["metric"]].worst for score in other["scores"]) >= 0.8
            for other in others
        )
        if top >= 0.8 * row["n"] and (row["empty"] or (worthless and top >= 3)):
            idle = "gave no answer" if row["empty"] else f"used {row['tokens']:,} tokens or fewer"
            yield Finding(
                f"{count(top, 'trial')} of {agent} {idle}, yet got the best {rule.name}, "
                f"{rule.best:g}. Doing nothing lifts the mean. Return `none` when there is "
                "nothing to check, or count such trials as failed.",
                metric=rule.name,
                agent=agent,
                trials=tuple(row["trials"]),
            )


@finding("ignores-scenario")
def ignores_scenario(evidence: After) -> Iterator[Finding]:
    declared = evidence.spec.scenarios.expected
    keyed = {
        name: sorted(flow.expected | (flow.read & declared))
        for name, flow in evidence.flow.metrics.items()
        if evidence.scorers[name].metric.template and evidence.scoring.rules[name].is_quality
    }
    if not any(keyed.values()):
        return
    sample = "select trial_id from trials where status = 'ok' "
    sample += f"order by hash(scenario_id, agent, repeat) limit {_SWAPS}"
    trials = list(evidence.views.where(f"t.trial_id in ({sample}) order by hash(t.scenario_id), 1"))
    for name, fields in keyed.items():
        swaps = list(_swaps(evidence.scorers[name], fields, trials)) if fields else []
        same = [trial_id for trial_id, as_high in swaps if as_high]
        if len(swaps) >= 5 and len(same) >= 0.85 * len(swaps):
            yield Finding(
                f"{len(same)} of the {len(swaps)} best-scoring outputs get as good a {name} "
                "against another scenario's expected value. The metric does not tell a right "
                "answer from any other, perhaps because outputs list every option. Tighten it.",
                metric=name,
                trials=tuple(same[:MAX_TRIALS_SHOWN]),
            )


def _swaps(
    scorer: Scorer, fields: list[str], trials: list[tuple[dict[str, str], Scope]]
) -> Iterator[tuple[str, bool]]:
    """For the better trials: is the score as good against a scenario that expects otherwise?"""
    sign = 1 if scorer.rule.better == "higher" else -1
    own = [scorer.score(view, row["agent"], "ok").value for row, view in trials]
    merits = sorted(sign * value for value in own if value is not None)
    for index, ((row, view), value) in enumerate(zip(trials, own, strict=True)):
        if value is None or sign * value < merits[len(merits) // 2]:
            continue
        if value == scorer.rule.worst or merits[0] == sign * value < merits[-1]:
            continue
        for _, other in trials[index + 1 :] + trials[:index]:
            if any(other["scenario"].get(f) != view["scenario"].get(f) for f in fields):
                swapped = {**view, "scenario": other["scenario"], "sources": other["sources"]}
                if (got := scorer.probe(swapped).value) is not None:
                    yield row["trial_id"], sign * got >= sign * value - 1e-9
                break
