"""Findings about trials that failed, went unmetered or did not converge."""

from collections.abc import Iterator

from evalspec.audit.chance import at_least_drawn
from evalspec.audit.effects import estimate
from evalspec.audit.evidence import After, some
from evalspec.audit.inputs import models_of
from evalspec.audit.spending import is_quality
from evalspec.compare.summaries import UNMETERED
from evalspec.plugins import Correction, Finding, finding
from evalspec.spec.declarations import agent_of
from evalspec.values import count, listed, shorten

_QUOTE = "Quote the figure that counts them"


@finding("survivorship", rank=30)
def survivorship(evidence: After) -> Iterator[Finding]:
    failures = f"select agent, {some()} as trials from trials where status = 'failed' group by all"
    for row in evidence.query(f"{failures} order by agent"):
        agent, result = row["agent"], evidence.results.agents[row["agent"]]
        own = {r.name: result.metrics.get(r.name) for r in evidence.rules if is_quality(r)}
        skipping = [name for name, summary in own.items() if summary and summary.skipped]
        moved = [name for name, s in own.items() if s and s.mean != s.mean_finished]
        flips, cluster = _flips(evidence, agent), _cluster(evidence, agent)
        flipped = next(iter(flips.values()), None)
        left_out = f"they are left out of {listed(skipping)}" if skipping else None
        if signs := [sign for sign in (cluster, flipped, left_out) if sign]:
            many = skipping and result.failed >= 0.05 * result.trials
            weighty = cluster or many or evidence.scoring.compare.primary in flips
            metrics = list(dict.fromkeys([*flips, *skipping, *(moved if cluster else ())]))
            fix = "Count them with `on_failure: worst` and a `range`" if skipping else _QUOTE
            worst = evidence.scoring.rules[skipping[0]].worst if skipping else None
            counted = {} if worst is None else dict.fromkeys(row["trials"], Correction(worst))
            got = estimate(evidence, skipping[0], counted, agent) if counted else None
            effect = f"Counting them in {skipping[0]}, {got.sentence}. " if got else ""
            yield Finding(
                f"{result.failed:,} of {agent}'s {result.trials:,} trials failed: "
                f"{'; '.join(signs)}. {effect}Those that finish are often the easier "
                f"ones, so their mean "
                f"flatters the agent. {fix}, and read why they failed.",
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


def _cluster(evidence: After, agent: str) -> str | None:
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
    for row in slices:
        chance = at_least_drawn(row["failed"], row["n"], whole["failed"], whole["n"])
        if chance * len(slices) < 0.02:
            share = "all" if row["failed"] == whole["failed"] else "unusually many"
            return f"{share} are where {row['field']} is {shorten(row['slice'], 60)}"
    return None


@finding("unmetered", rank=72)
def unmetered(evidence: After) -> Iterator[Finding]:
    silent = []
    for row in evidence.query(
        f"select agent, count(*) as n, bool_or(status = 'failed') as failed, {some()} as trials "
        f"from trials where {UNMETERED} group by all order by agent"
    ):
        result = evidence.results.agents[row["agent"]]
        if not result.tokens:
            silent.append(row["agent"])
            continue
        cause = "Usage is often lost when a trial fails. " if row["failed"] else ""
        yield Finding(
            f"{row['n']:,} of {row['agent']}'s {result.trials:,} trials ran but report no tokens, "
            f"so its totals are lower bounds. {cause}Have the provider report it, or set "
            "`map.tokens`.",
            agent=row["agent"],
            trials=tuple(row["trials"]),
            severity="warning" if row["n"] >= min(5, 0.03 * result.trials) else "note",
        )
    # An external agent that never gives its tokens was not expected to, and the table shows it.
    declared = evidence.spec.agents
    if silent := [
        a for a in silent if agent_of(a) in declared and models_of(evidence.spec, agent_of(a))
    ]:
        yield Finding(
            f"The provider reported no tokens for {listed(silent)}, so the totals are unknown.",
            agent=silent[0] if len(silent) == 1 else None,
            severity="note",
        )


@finding("unconverged", rank=68)
def unconverged(evidence: After) -> Iterator[Finding]:
    for row in evidence.query(
        f"""
        select agent, name, count(*) as n, {some()} as trials, mode(problem) as problem from (
          select trials.agent, name, trial_id, min(problems->>0) as problem
          from steps join trials using (trial_id)
          where not converged and steps.status = 'ok' group by all
        ) group by all order by all
        """
    ):
        trials = evidence.results.agents[row["agent"]].trials
        left = f', most often "{shorten(row["problem"], 80)}"' if row["problem"] else ""
        yield Finding(
            f"In {row['n']:,} of {row['agent']}'s {count(trials, 'trial')}, step {row['name']} ran "
            f"out of attempts or rounds with problems left{left}. What it had by then was scored. "
            "Allow more, or tell the agent what is wrong.",
            agent=row["agent"],
            trials=tuple(row["trials"]),
            severity="warning" if row["n"] >= 0.1 * trials else "note",
        )
