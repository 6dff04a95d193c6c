"""Finished trials that a metric gave no score."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evalspec.audit.evidence import After, some
from evalspec.audit.scores.distributions import summaries_of
from evalspec.audit.wording import quote
from evalspec.metrics.rules import Rule
from evalspec.plugins import Finding, finding
from evalspec.values import count, listed, shorten

_UNSCORED = f"""
    select metric, agent, count(*) as n, count(value) as scored,
      count(*) filter (s.status = 'error') as errors,
      count(*) filter (s.status = 'not_applicable' and (detail->>'excluded') is null) as blank,
      min(detail->>'error') filter (s.status = 'error') as error,
      min(coalesce(detail->>'raw', detail->>'$.samples[0].raw')) filter (s.status = 'error') as raw,
      {some()} filter (s.status = 'error') as broken, {some()} filter (value is null) as unscored
    from scores as s semi join (from trials where status = 'ok') using (trial_id)
    group by all order by agent
"""


@finding("unscored", rank=26)
def unscored(evidence: After) -> Iterator[Finding]:
    summaries = (s for agent in evidence.results.agents.values() for s in agent.metrics.values())
    if all(summary.scored == summary.trials for summary in summaries):
        return
    rows, broken = evidence.query(_UNSCORED), dict[str, Finding]()
    for rule in evidence.rules:
        covered = summaries_of(evidence, rule)
        own = [row for row in rows if row["metric"] == rule.name and row["agent"] in covered]
        if failing := [row for row in own if row["errors"]]:
            # Metrics that trip over one thing give one message, but for its place in the spec.
            cause = failing[0]["error"].split(": ", 1)[-1] + str(failing[0]["broken"])
            if first := broken.get(cause):
                broken[cause] = replace(first, also=(*first.also, rule.name))
            else:
                broken[cause] = _errors(rule, own, failing)
        elif own and not any(row["scored"] for row in own):
            yield _blanks(rule, own, "n")
        elif sparse := [r for r in own if r["blank"] >= 5 and r["blank"] > r["scored"]]:
            yield _blanks(rule, sparse, "blank")
    yield from broken.values()


def _errors(rule: Rule, rows: list[dict[str, Any]], failing: list[dict[str, Any]]) -> Finding:
    tried = sum(row["scored"] + row["blank"] + row["errors"] for row in rows)
    reply = f" One reply was {quote(failing[0]['raw'], 100)}." if failing[0]["raw"] else ""
    return Finding(
        f"{rule.name} could not score {sum(row['errors'] for row in failing):,} of "
        f"{count(tried, 'finished trial')}: {shorten(failing[0]['error'], 200).rstrip('.')}."
        f"{reply} Its mean leaves them out, and they may be unlike the rest. Fix the cause, then "
        "`rescore`.",
        metric=rule.name,
        trials=tuple(trial for row in failing for trial in row["broken"]),
    )


def _blanks(rule: Rule, rows: list[dict[str, Any]], rest: str) -> Finding:
    scored = sum(row["scored"] for row in rows)
    return Finding(
        f"{rule.name} gave a score on only {scored:,} of "
        f"{count(scored + sum(row[rest] for row in rows), 'finished trial')} of "
        f"{listed(row['agent'] for row in rows)}; on the rest it is not applicable. Its mean may "
        "not be typical. Check what it reads, or say with `when` where it applies.",
        metric=rule.name,
        agent=rows[0]["agent"] if len(rows) == 1 else None,
        trials=tuple(trial for row in rows for trial in row["unscored"]),
    )
