"""Findings about trials that failed, went unmetered or did not converge."""

import math
from collections.abc import Iterator

from evalspec.audit.evidence import After, listed, some
from evalspec.compare.summaries import UNMETERED
from evalspec.plugins import Finding, finding
from evalspec.values import count, shorten


@finding("survivorship")
def survivorship(evidence: After) -> Iterator[Finding]:
    failures = f"select agent, {some()} as trials from trials where status = 'failed' group by all"
    for row in evidence.query(f"{failures} order by agent"):
        agent, result = row["agent"], evidence.results.agents[row["agent"]]
        skipping = [
            rule.name
            for rule in evidence.rules
            if rule.is_quality and rule.name in result.metrics and result.metrics[rule.name].skipped
        ]
        flipped, flip = _flip(evidence, agent)
        cluster = _cluster(evidence, agent)
        signs = [cluster, flip, skipping and f"they are left out of {listed(skipping)}"]
        if any(signs):
            weighty = flip or cluster or result.failed >= 0.05 * result.trials
            yield Finding(
                f"{result.failed:,} of {agent}'s {result.trials:,} trials failed: "
                f"{'; '.join(str(sign) for sign in signs if sign)}. Those that finish are the "
                "easier ones, so their mean flatters the agent. Quote the figure that counts "
                "failures (`on_failure: worst`, with a `range`), and read why they failed.",
                metric=flipped or next(iter(skipping), None),
                agent=agent,
                trials=tuple(row["trials"]),
                severity="warning" if weighty else "note",
            )


def _flip(evidence: After, agent: str) -> tuple[str | None, str | None]:
    """The first metric whose verdict turns on this agent's failures, by more than a hair."""
    agents = evidence.results.agents
    for found in evidence.results.comparisons:
        sides, without = (found.agent, found.baseline), found.finished
        if agent != max(sides, key=lambda side: agents[side].failed):
            continue
        if found.verdict == without.verdict or found.diff is None or without.diff is None:
            continue
        shift, size = abs(found.diff - without.diff), max(abs(found.diff), abs(without.diff))
        if evidence.scoring.rules[found.metric].is_quality and shift > size / 3:
            change = f"from {without.verdict} to {found.verdict}"
            return found.metric, f"counting them turns {found.agent}'s {found.metric} {change}"
    return None, None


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
        chance = _at_least(row["failed"], row["n"], whole["failed"], whole["n"])
        if chance * len(slices) < 0.02:
            share = "all" if row["failed"] == whole["failed"] else "unusually many"
            return f"{share} are where {row['field']} is {shorten(row['slice'], 60)}"
    return None


def _at_least(hits: int, drawn: int, marked: int, total: int) -> float:
    """The hypergeometric tail: the chance of so many marked ones among those drawn."""

    def ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    possible = range(hits, min(drawn, marked) + 1)
    logs = (ways(marked, k) + ways(total - marked, drawn - k) for k in possible)
    return sum(math.exp(log - ways(total, drawn)) for log in logs)


@finding("unmetered")
def unmetered(evidence: After) -> Iterator[Finding]:
    for row in evidence.query(
        f"select agent, count(*) as n, {some()} as trials from trials where {UNMETERED} "
        "group by all order by agent"
    ):
        result = evidence.results.agents[row["agent"]]
        yield Finding(
            f"{row['n']:,} of {row['agent']}'s {result.trials:,} trials ran but report no tokens, "
            f"so its totals are {'lower bounds' if result.tokens else 'unknown'}. Usage is often "
            "lost when a trial fails. Have the provider report it, or set `map.tokens`.",
            agent=row["agent"],
            trials=tuple(row["trials"]),
            severity="warning" if result.tokens else "note",
        )


@finding("unconverged")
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
