"""Why a metric does not apply to an agent whose tool calls, messages or tokens were not seen."""

from evalspec.compare.samples import UNOBSERVED
from evalspec.report.model import Report
from evalspec.report.section import Section
from evalspec.stats.groups import grouped
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, count, listed

_REASONS = f"""
    select metric, agent, count(*) as trials,
      mode(detail->>'unknown') as unknown, mode(detail->>'excluded') as reason
    from score_history where scoring_id = $scoring and {UNOBSERVED}
    group by all order by metric, agent
"""


def section(db: Connection, report: Report) -> Section:
    assert report.scoring is not None
    summaries = (own for agent in report.results.agents.values() for own in agent.metrics.values())
    if not any(summary.unobserved for summary in summaries):
        return Section(json={"unobserved": []})
    rows = fetch(db, _REASONS, scoring=report.scoring.scoring_id)
    metrics = grouped(((_whom(report, row), row["reason"] or ""), row["metric"]) for row in rows)
    alerts = [
        f"{listed(names, len(names))} {'does' if len(names) == 1 else 'do'} not apply to {whom}: "
        f"{reason.removesuffix('.')}."
        for (whom, reason), names in metrics.items()
    ]
    return Section(alerts=alerts, json={"unobserved": rows})


def _whom(report: Report, row: Row) -> str:
    agent = report.results.agents[row["agent"]]
    if row["trials"] >= agent.trials - agent.errors - agent.failed:
        return str(row["agent"])
    return f"{row['trials']:,} of {row['agent']}'s {count(agent.trials, 'trial')}"
