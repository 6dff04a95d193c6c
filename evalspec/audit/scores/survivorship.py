"""Means over the wrong trials: hard ones that get no score, and outages that get one."""

import re
from collections import Counter
from collections.abc import Iterator

from evalspec.audit.answers.forms import is_blank
from evalspec.audit.chance import at_least_drawn
from evalspec.audit.effects import LEFT_OUT, estimate
from evalspec.audit.evidence import After, some
from evalspec.audit.experiment import experiments_of
from evalspec.audit.spending import is_quality
from evalspec.audit.wording import finding_of, quote
from evalspec.patterns import Regex
from evalspec.plugins import Correction, Finding, finding
from evalspec.store.schema import literal
from evalspec.values import Row, listed, shorten

_OUTAGE = (
    r"rate.?limit|too many requests|(error|status|http|code)\W{0,9}(401|408|429|50[0-4]|529)\b"
    r"|service.?unavailable|bad gateway|gateway time|overloaded|internal.?server.?error"
    r"|connection.?(error|refused|reset|aborted|closed|timed)|(read|connect|api).?time.?out"
    r"|request timed out|quota|(invalid|incorrect|missing) api.?key|econn|no space left"
    r"|name resolution|docker daemon|temporarily unavailable"
    r"|(maximum|exceed\w*) context|context.(length|window).exceed|failed to obtain"
)
_LOOKS_LIKE_AN_ERROR = Regex(
    r"\W{0,3}(\w*(error|exception)\b|traceback|api |http|request failed|failed to|\d{3}\b)", re.I
)
_NAMES_AN_OUTAGE = f"regexp_matches(left(coalesce(reason, output::varchar), 300), '{_OUTAGE}', 'i')"
_OUTAGES = f"""
    select trial_id, agent, scenario_id, t.status, coalesce(reason, output->>'$') as said
    from trials as t join scores using (trial_id, agent, scenario_id)
    where metric = $metric and value = $worst and t.status != 'error' and {_NAMES_AN_OUTAGE}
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

_QUOTE = "Quote the figure that counts them"


@finding("survivorship", rank=30, explains=["unscored"])
def blamed_for_outages(evidence: After) -> Iterator[Finding]:
    for on in experiments_of(evidence)[:1]:
        if not evidence.query(f"select 1 from trials where {_NAMES_AN_OUTAGE} limit 1"):
            continue
        found = evidence.query(_OUTAGES, metric=on.name, worst=on.worst)
        rows = [
            r for r in found if r["status"] == "failed" or _LOOKS_LIKE_AN_ERROR.match(r["said"])
        ]
        if len(rows) < 2:
            continue
        agents = evidence.results.agents
        counts = Counter(row["agent"] for row in rows)
        among = listed(f"{n:,} of {a}'s {agents[a].trials:,} trials" for a, n in counts.items())
        yield finding_of(
            evidence,
            on.name,
            f"{among} ended in an outage, a rate limit or a refused request, and {on.name} counts "
            "that against the agent.",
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
        ids = ", ".join(map(literal, first["trials"][:20]))
        shown = list(evidence.views.where(f"t.trial_id in ({ids})"))
        if on.reading.has_expected and all(is_blank(on.reading.expected(v)) for _, v in shown):
            continue  # nothing was expected either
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
            on.primary and not re.search("judge|grade|verdict", ".".join(on.reading.slots[0])),
            agent=first["agent"],
        )


def _escapes(rows: list[Row], primary: bool) -> bool:
    """Whether one agent goes unscored far more than another, or all do where it is their doing."""
    most, least = rows[0], rows[-1]
    rates = [row["blanks"] / row["n"] for row in (most, least)]
    if most["blanks"] < 3 or rates[0] == 1:
        return False
    sizes = most["scenarios"], least["scenarios"]
    marked = [round(rate * size) for rate, size in zip(rates, sizes, strict=True)]
    luck = at_least_drawn(marked[0], sizes[0], sum(marked), sum(sizes))
    if len(rows) > 1 and rates[0] - rates[1] >= 0.1 and luck < (0.06 if primary else 0.005):
        return True
    everywhere = len(rows) > 1 and set(most["skipped"]) == set(least["skipped"] or ())
    return primary and rates[0] >= 0.2 and not everywhere


@finding("survivorship", rank=30)
def survivorship(evidence: After) -> Iterator[Finding]:
    if not any(agent.failed for agent in evidence.results.agents.values()):
        return
    failures = f"select agent, {some()} as trials from trials where status = 'failed' group by all"
    for row in evidence.query(f"{failures} order by agent"):
        agent, result = row["agent"], evidence.results.agents[row["agent"]]
        own = {r.name: result.metrics.get(r.name) for r in evidence.rules if is_quality(r)}
        skipping = [name for name, summary in own.items() if summary and summary.skipped]
        moved = [name for name, s in own.items() if s and s.mean != s.mean_finished]
        flips, (cluster, luck) = _flips(evidence, agent), _cluster(evidence, agent)
        flipped = next(iter(flips.values()), None)
        left_out = f"they are left out of {listed(skipping)}" if skipping else None
        if signs := [sign for sign in (cluster, flipped, left_out) if sign]:
            many = skipping and result.failed >= 0.05 * result.trials
            # A few crashes that count as wrong, as they should, may tip any close verdict.
            turns = evidence.scoring.compare.primary in flips and result.failed > result.trials / 5
            weighty = luck < 0.004 or many or turns
            metrics = list(dict.fromkeys([*flips, *skipping, *(moved if cluster else ())]))
            fix = "Count them with `on_failure: worst` and a `range`" if skipping else _QUOTE
            worst = evidence.scoring.rules[skipping[0]].worst if skipping else None
            counted = {} if worst is None else dict.fromkeys(row["trials"], Correction(worst))
            got = estimate(evidence, skipping[0], counted, agent) if counted else None
            effect = f"Counting them in {skipping[0]}, {got.sentence}. " if got else ""
            yield Finding(
                f"{result.failed:,} of {agent}'s {result.trials:,} trials failed: "
                f"{'; '.join(signs)}. {effect}Those that finish are often the easier ones, so "
                f"their mean flatters the agent. {fix}, and read why they failed.",
                metric=next(iter(metrics), None),
                also=tuple(metrics[1:]),
                agent=agent,
                trials=tuple(row["trials"]),
                severity="warning" if weighty else "note",
                effect=got.effect if got else None,
                corrections=counted,
            )


def _flips(evidence: After, agent: str) -> dict[str, str]:
    """The metrics whose verdict turns on this agent's failures, by more than a hair."""
    agents, flips = evidence.results.agents, dict[str, str]()
    for found in evidence.results.comparisons:
        sides, without = (found.agent, found.baseline), found.finished
        if agent != max(sides, key=lambda side: agents[side].failed):
            continue
        if found.verdict == without.verdict or found.diff is None or without.diff is None:
            continue
        shift, size = abs(found.diff - without.diff), max(abs(found.diff), abs(without.diff))
        if is_quality(evidence.scoring.rules[found.metric]) and shift > size / 3:
            change = f"from {without.verdict} to {found.verdict}"
            flips.setdefault(
                found.metric, f"counting them turns {found.agent}'s {found.metric} {change}"
            )
    return flips


def _cluster(evidence: After, agent: str) -> tuple[str | None, float]:
    """The slice in which its failures gather most, and the chance of that."""
    rows = evidence.query(
        """
        select field, slice, count(*) as n, count(*) filter (failed) as failed
        from (select scenario_id, bool_or(status = 'failed') as failed
              from trials where agent = $agent and status != 'error' group by all)
        join scenario_groups using (scenario_id) group by all order by field, failed desc, slice
        """,
        agent=agent,
    )
    whole, *slices = rows
    chances = [at_least_drawn(r["failed"], r["n"], whole["failed"], whole["n"]) for r in slices]
    if (luck := min(chances) * len(slices) if slices else 1.0) >= 0.02:
        return None, luck
    row = slices[chances.index(min(chances))]
    share = "all" if row["failed"] == whole["failed"] else "unusually many"
    return f"{share} are where {row['field']} is {shorten(row['slice'], 60)}", luck
