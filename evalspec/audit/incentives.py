"""Findings that a metric rewards something other than a good answer."""

from collections.abc import Iterator
from itertools import islice

from evalspec.audit.evidence import After, some
from evalspec.audit.spending import is_quality
from evalspec.metrics.scorer import Scorer
from evalspec.plugins import Finding, finding
from evalspec.spec.templates import Scope
from evalspec.values import Row, count, digest, listed

_SWAPS = 60  # trials per agent
_MOST = 0.8

# An output is empty if nothing is left of it but keys, nulls, punctuation and white space.
_IDLE = rf"""
    with judged as (
      select trial_id, agent, tokens, case
        when output is null or (length(output) < 500 and regexp_full_match(
          output::varchar, '(?:"[^"]*":|[][{{}},]|null|"(?:\s|\\[nrt])*"|\s)*')) then 'empty'
        when tokens < usual / 20 then 'short' end as idle
      from trials join (
        select agent, quantile_disc(tokens, 0.75) as usual
        from trials where status = 'ok' group by agent
      ) using (agent)
      where status = 'ok'
    )
    select metric, judged.agent, idle, count(*) as n, max(tokens) as tokens,
      count(*) filter (value = best) as best, count(*) filter (value = worst) as worst,
      {some()} filter (value = best) as trials
    from judged join scores using (trial_id)
    join (select unnest($names) as metric, unnest($best) as best, unnest($worst) as worst)
      using (metric)
    where value is not null group by all order by judged.agent, idle
"""


@finding("rewards-nothing", rank=44, explains=["constant", "ignores-scenario", "one-sided"])
def rewards_idle_trials(evidence: After) -> Iterator[Finding]:
    rules = [rule for rule in evidence.rules if is_quality(rule) and rule.range]
    if not rules:
        return
    names = [rule.name for rule in rules]
    ends = {"best": [rule.best for rule in rules], "worst": [rule.worst for rule in rules]}
    rows = evidence.query(_IDLE, names=names, **ends)
    busy = {(row["agent"], row["metric"]): row for row in rows if not row["idle"]}
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in sorted(rows, key=lambda row: names.index(row["metric"])):
        if row["idle"]:
            groups.setdefault((row["agent"], row["idle"]), []).append(row)
    for (agent, idle), group in groups.items():
        # Short trials may just be easy ones, unless another metric finds them worthless.
        worthless = any(_worthless(row, busy.get((agent, row["metric"]))) for row in group)
        rewarded = [
            row
            for row in group
            if row["best"] >= _MOST * row["n"]
            if worthless or (idle == "empty" and _reads_output(evidence.scorers[row["metric"]]))
            if not _deserved(evidence, row)
        ]
        if rewarded:
            yield _idle_finding(sorted(rewarded, key=lambda row: -row["best"]))


def _worthless(idle: Row, busy: Row | None) -> bool:
    """Whether the idle trials get the worst score, too often for that to be the agent's way."""
    usual = (busy["worst"] + 1) / (busy["n"] + 2) if busy else 1.0
    return bool(idle["worst"] >= max(3, _MOST * idle["n"]) and usual ** idle["worst"] < 0.25)


def _reads_output(scorer: Scorer) -> bool:
    return "output" in scorer.metric.names or "output" in (scorer.metric.sql or "")


def _deserved(evidence: After, row: Row) -> bool:
    """Saying nothing is right where nothing is expected, and then scores less elsewhere."""
    scorer = evidence.scorers[row["metric"]]
    if not scorer.metric.template or not evidence.flow.metrics[row["metric"]].compared:
        return False
    ((_, view),) = evidence.views.where(f"t.trial_id = '{row['trials'][0]}'")
    others = islice(evidence.views.scenarios.values(), _SWAPS)
    scores = {scorer.probe({**view, "scenario": scenario}).value for scenario in others}
    return bool(scores - {scorer.rule.best, None})


def _idle_finding(rows: list[Row]) -> Finding:
    first, names = rows[0], [row["metric"] for row in rows]
    short = f"used {first['tokens'] or 0:,} tokens or fewer, under a twentieth of the usual"
    others = f" Most got the best {listed(names[1:])} too." if names[1:] else ""
    return Finding(
        f"{count(first['best'], 'trial')} of {first['agent']} "
        f"{'gave no answer' if first['idle'] == 'empty' else short}, yet got the best {names[0]}."
        f"{others} Doing nothing lifts the mean. Return `none` when there is nothing to check, or "
        "count such trials as failed.",
        metric=names[0],
        also=tuple(names[1:]),
        agent=first["agent"],
        trials=tuple(first["trials"]),
    )


@finding("ignores-scenario", rank=42, explains=["constant", "lenient-metric"])
def ignores_scenario(evidence: After) -> Iterator[Finding]:
    declared = evidence.spec.scenarios.expected
    keyed = {
        name: fields
        for name, flow in evidence.flow.metrics.items()
        if (fields := sorted(flow.expected | (flow.compared & declared)))
        if is_quality(evidence.scoring.rules[name])
    }
    trials = _sample(evidence) if keyed else {}
    for name, fields in keyed.items():
        swaps = {a: list(_swaps(evidence.scorers[name], fields, own)) for a, own in trials.items()}
        swaps = {a: own for a, own in swaps.items() if sum(s for _, s in own) >= _MOST * len(own)}
        same = [trial_id for own in swaps.values() for trial_id, as_high in own if as_high]
        if len(same) >= 6:
            agents = [agent for agent, own in swaps.items() if own]
            yield Finding(
                f"{len(same)} of {sum(map(len, swaps.values()))} high-scoring outputs of "
                f"{listed(agents)} get as good a {name} against another scenario's expected "
                "value. The metric does not tell a right answer from any other: outputs may list "
                "every option, or all expected values share most of their words. Tighten it.",
                metric=name,
                agent=agents[0] if len(agents) == 1 else None,
                trials=tuple(same),
            )


def _sample(evidence: After) -> dict[str, list[tuple[Row, Scope]]]:
    """Finished trials by agent, in a shuffled order that is the same for every run."""
    chosen = f"""
        select trial_id from trials where status = 'ok' qualify
          row_number() over (partition by agent order by repeat, hash(scenario_id)) <= {_SWAPS}
    """
    found: dict[str, list[tuple[Row, Scope]]] = {}
    trials = evidence.views.where(f"t.trial_id in ({chosen})")
    for row, view in sorted(trials, key=lambda t: (t[0]["repeat"], digest(t[0]["scenario_id"]))):
        found.setdefault(row["agent"], []).append((row, view))
    return found


def _swaps(
    scorer: Scorer, fields: list[str], trials: list[tuple[Row, Scope]]
) -> Iterator[tuple[str, bool]]:
    """For the better trials: is the score about as good where something else is expected?"""
    sign, worst = 1 if scorer.rule.better == "higher" else -1, scorer.rule.worst
    own = [scorer.probe(view).value for _, view in trials]
    merits = sorted(sign * value for value in own if value is not None)
    for index, ((row, view), value) in enumerate(zip(trials, own, strict=True)):
        if value is None or sign * value < merits[len(merits) // 2]:
            continue
        if value == worst or merits[0] == sign * value < merits[-1]:
            continue
        slack = 1e-9 + (0 if worst is None else abs(value - worst) * 0.15)
        for _, other in trials[index + 1 :] + trials[:index]:
            if any(other["scenario"].get(f) != view["scenario"].get(f) for f in fields):
                swapped = {**view, "scenario": other["scenario"], "sources": other["sources"]}
                if (got := scorer.probe(swapped).value) is not None:
                    yield row["trial_id"], sign * got >= sign * value - slack
                break
