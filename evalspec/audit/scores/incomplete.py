"""Trials that report no tokens, or ran out of attempts."""

from collections.abc import Iterator

from evalspec.audit.design.confounds import models_of
from evalspec.audit.evidence import After, some
from evalspec.compare.summaries import UNMETERED
from evalspec.plugins import Finding, finding
from evalspec.spec.declarations import agent_of
from evalspec.values import count, listed, shorten


@finding("unmetered", rank=72)
def unmetered(evidence: After) -> Iterator[Finding]:
    if not any(agent.unmetered for agent in evidence.results.agents.values()):
        return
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
    if not evidence.query("select 1 from steps where not converged limit 1"):
        return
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
        what = f"step {row['name']} ran out of attempts or rounds with problems left{left}"
        advice = "Allow more, or tell the agent what is wrong."
        if row["name"] == "conversation" and not row["problem"]:
            what = "the conversation reached `max_replies` before `until` held"
            advice = "Allow more replies, or tell the simulated user when to stop."
        yield Finding(
            f"In {row['n']:,} of {row['agent']}'s {count(trials, 'trial')}, {what}. What it had "
            f"by then was scored. {advice}",
            agent=row["agent"],
            trials=tuple(row["trials"]),
            severity="warning" if row["n"] >= 0.1 * trials else "note",
        )
