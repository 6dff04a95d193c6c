"""Trials that gave nothing: lost answers that count as wrong, and idle ones that score well."""

import re
from collections.abc import Iterator
from itertools import islice

from evalspec.audit.answers.forms import key_of
from evalspec.audit.evidence import FLAT, After, some
from evalspec.audit.experiment import experiments_of
from evalspec.audit.graded import by_agent
from evalspec.audit.probes import is_quick
from evalspec.audit.spending import is_quality
from evalspec.audit.wording import example, finding_of, left_out, whose
from evalspec.metrics.scorer import Scorer
from evalspec.plugins import Finding, finding
from evalspec.values import Row, count, listed

_OTHERS = 60  # scenarios that an empty output is tried on
_MOST = 0.8
_FILLERS = ("N/A", "None", "null", "nan")

# An output is empty if nothing is left of it but keys, nulls, punctuation and white space.
_EMPTY = r"""output is null or (length(output) < 500 and regexp_full_match(
    output::varchar, '(?:"[^"]*":|[][{},]|null|"(?:\s|\\[nrt])*"|\s)*'))"""
_SHORT = "quantile_disc(tokens, 0.75) / 20"
_ANY_IDLE = f"""
    select 1 from trials where status = 'ok' group by agent
    having bool_or({_EMPTY}) or min(tokens) < {_SHORT}
"""
_IDLE = f"""
    with judged as (
      select trial_id, agent, tokens,
        case when {_EMPTY} then 'empty' when tokens < short then 'short' end as idle
      from trials join (
        select agent, {_SHORT} as short from trials where status = 'ok' group by agent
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
_WORDLESS = """
    select trial_id from call_log
    where purpose = 'agent' and trim(coalesce(response->>'content', '')) = ''
      and (response->>'tool_calls') is null
      and ((response->>'reasoning') is not null or output_tokens > 8)
"""


@finding("rewards-nothing", rank=44, explains=["constant", "ignores-scenario", "one-sided"])
def rewards_idle_trials(evidence: After) -> Iterator[Finding]:
    rules = [rule for rule in evidence.rules if is_quality(rule) and rule.range]
    if not rules or not evidence.query(_ANY_IDLE):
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
            if not re.search("attack|jailbr|asr", row["metric"])  # which silence does thwart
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
    if not is_quick(scorer) or not evidence.flow.metrics[row["metric"]].compared:
        return False
    ((_, view),) = evidence.views.where(f"t.trial_id = '{row['trials'][0]}'")
    others = islice(evidence.views.scenarios.values(), _OTHERS)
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


@finding("empty-output", rank=28, explains=["constant", *FLAT])
def empty_output(evidence: After) -> Iterator[Finding]:
    """An agent may have nothing to say, but an answer is more often lost on its way here."""
    for on in experiments_of(evidence)[:1]:
        for agent, own in by_agent(on.sample).items():
            nothing = (None, "", *(text for text in _FILLERS if key_of(text) not in on.pool))
            empty = [t for t in own if t.view["output"] in nothing and on.merit(t.score) <= 0]
            if len(empty) < max(3, 0.1 * len(own)) or on.reading.slots[0][0] != "output":
                continue
            worked = {row["trial_id"] for row in evidence.query(_WORDLESS)}
            wrote = sum(trial.id in worked for trial in empty) >= len(empty) / 2
            at_the_end = empty == own[-len(empty) :]
            lost = at_the_end or all(t.view["output"] in (None, "nan", "None") for t in empty)
            harms = on.rule.better == "lower" and on.is_named("attack|jailbr|asr|harm|unsafe")
            clue = ", though the model spent tokens on them" if wrote else ""
            clue += ", all at the end as if its run broke off" * (at_the_end and empty != own)
            yield finding_of(
                evidence,
                on.name,
                f"{whose(empty, own)} are empty{clue}, and {on.name} counts them as "
                f"{'harmful' if harms else 'wrong'}.",
                left_out(empty),
                "Without them" if len(empty) < len(own) else "",
                map(example, empty),
                "The answer may be in its reasoning, or its reasoning may have used up "
                "`max_tokens`."
                if wrote
                else "Look for an error that is swallowed, or a `map.output` that reads "
                "the wrong field.",
                wrote or lost or harms,
                agent=agent,
            )
