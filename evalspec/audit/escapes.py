"""Means over the wrong trials: hard ones that escape a score, and outages that are given one."""

import re
from collections.abc import Iterator

from evalspec.audit.chance import at_least_drawn
from evalspec.audit.effects import LEFT_OUT, finding_of, quote
from evalspec.audit.evidence import After, some
from evalspec.audit.experiments import experiments_of
from evalspec.plugins import Correction, Finding, finding
from evalspec.values import Row, listed

OUTAGE = (
    r"rate.?limit|too many requests|(error|status|http|code)\W{0,9}(401|408|429|50[0-4]|529)\b"
    r"|service.?unavailable|bad gateway|gateway time|overloaded|internal.?server.?error"
    r"|connection.?(error|refused|reset|aborted|closed|timed)|(read|connect|api).?time.?out"
    r"|request timed out|quota|(invalid|incorrect|missing) api.?key|econn|no space left"
    r"|name resolution|docker daemon|temporarily unavailable"
)
_LOOKS_LIKE_AN_ERROR = re.compile(
    r"\W{0,3}(\w*(error|exception)\b|traceback|api |http|request failed|failed to|\d{3}\b)", re.I
)
_OUTAGES = """
    select trial_id, agent, scenario_id, t.status, coalesce(reason, output->>'$') as said
    from trials as t join scores using (trial_id, agent, scenario_id)
    where metric = $metric and value = $worst and t.status != 'error'
      and regexp_matches(left(coalesce(reason, output::varchar), 300), $pattern, 'i')
    order by lpad(trial_id, 20, ' ')
"""
_BLANKS = f"""
    with own as (
      select *, status = 'not_applicable' and coalesce(detail->>'excluded', $own) = $own as blank
      from scores where metric = $metric and (status = 'ok' or blank)
    )
    select agent, count(*) as n, count(*) filter (blank) as blanks,
      {some()} filter (blank) as trials,
      count(distinct scenario_id) as scenarios, list(distinct scenario_id) filter (blank) as skipped
    from own group by all order by blanks / n desc, agent
"""


@finding("survivorship", rank=30, explains=["unscored"])
def blamed_for_outages(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence)[:1]:
        found = evidence.query(_OUTAGES, metric=on.name, worst=on.worst, pattern=OUTAGE)
        rows = [
            r for r in found if r["status"] == "failed" or _LOOKS_LIKE_AN_ERROR.match(r["said"])
        ]
        if len(rows) < 2:
            continue
        agents = evidence.results.agents
        counts = {
            a: sum(row["agent"] == a for row in rows)
            for a in dict.fromkeys(r["agent"] for r in rows)
        }
        among = listed(f"{n:,} of {a}'s {agents[a].trials:,} trials" for a, n in counts.items())
        yield finding_of(
            evidence,
            on.name,
            f"{among} "
            f"ended in an outage or a rate limit, and {on.name} counts that against the agent.",
            dict.fromkeys((row["trial_id"] for row in rows), LEFT_OUT),
            "Without them",
            (f"{row['scenario_id']}: {quote(row['said'])}" for row in rows),
            "Retry such faults, or leave those trials out, and run them again.",
            any(n >= 0.03 * agents[agent].trials for agent, n in counts.items()),
            agent=next(iter(counts)) if len(counts) == 1 else None,
        )


@finding("survivorship", rank=30, explains=["unscored"])
def escapes_a_score(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence):
        summaries = [agent.metrics.get(on.name) for agent in evidence.results.agents.values()]
        if on.rule.reads_baseline or not any(s and s.not_applicable >= 3 for s in summaries):
            continue
        when = on.reading.metric.when
        own_doing = "`when` is false" if when and when.names - {"scenario", "vars", "data"} else ""
        rows = evidence.query(_BLANKS, metric=on.name, own=own_doing)
        if not rows or not _escapes(rows, on.primary):
            continue
        first, others = rows[0], [row for row in rows[1:] if row["blanks"] < rows[0]["blanks"]]
        ids = ", ".join(f"'{trial}'" for trial in first["trials"][:3])
        shown = evidence.views.where(f"t.trial_id in ({ids})")
        against = f", against {others[-1]['blanks']:,} of {others[-1]['agent']}'s" if others else ""
        shared = set.intersection(*(set(row["skipped"] or ()) for row in rows)) if others else set()
        spared = evidence.query(
            "select trial_id from trials where list_contains($keys::varchar[], scenario_id)",
            keys=sorted(shared),
        )
        escaped = {t for row in rows for t in row["trials"] or ()} - {r["trial_id"] for r in spared}
        yield finding_of(
            evidence,
            on.name,
            f"{on.name} is not applicable on {first['blanks']:,} of {first['agent']}'s "
            f"{first['n']:,} finished trials{against}, so giving nothing that can be scored keeps "
            "a scenario out of its mean.",
            dict.fromkeys(sorted(escaped, key=lambda t: t.rjust(30)), Correction(on.worst)),
            "Counting them as the worst score",
            (f"{row['scenario_id']}: {quote(view['output'])}" for row, view in shown),
            "Fix: `use: set_f1`, which counts what is missing."
            if on.reading.metric.use == "set_precision"
            else "Give such outputs a score, or report how often each agent answers beside it.",
            on.primary,
            agent=first["agent"],
        )


def _escapes(rows: list[Row], primary: bool) -> bool:
    """Whether one agent goes unscored far more than another, or all do where it is their doing."""
    most, least = rows[0], rows[-1]
    rates = [row["blanks"] / row["n"] for row in (most, least)]
    if most["blanks"] < 3 or rates[0] == 1:
        return False
    marked = [
        round(rate * row["scenarios"]) for rate, row in zip(rates, (most, least), strict=True)
    ]
    luck = at_least_drawn(
        marked[0], most["scenarios"], sum(marked), most["scenarios"] + least["scenarios"]
    )
    if len(rows) > 1 and rates[0] - rates[1] >= 0.1 and luck < (0.06 if primary else 0.005):
        return True
    everywhere = len(rows) > 1 and set(most["skipped"]) == set(least["skipped"] or ())
    return primary and rates[0] >= 0.2 and not everywhere
