"""How much evidence the run is: its scenarios, its repeats and its reused calls."""

import math
from collections.abc import Iterator

from evalspec.audit.evidence import After
from evalspec.plugins import Finding, finding
from evalspec.spec import declarations as d
from evalspec.spec.references import reachable
from evalspec.stats.intervals import MAX_SCENARIOS
from evalspec.values import count, listed


@finding("single-sample", rank=92)
def single_sample(evidence: After) -> Iterator[Finding]:
    spec = evidence.spec
    once = [
        name
        for name in spec.compare.agents
        if any(_is_random(spec, agent) for agent in reachable(spec, [name]))
    ]
    if once and not evidence.query("from trials where repeat > 1 limit 1"):
        yield Finding(
            f"{listed(once)} ran once per scenario, and may answer otherwise next time. Do not "
            "read one scenario's result as the truth; `repeats` shows the spread.",
            severity="note",
        )


def _is_random(spec: d.Spec, agent: d.Agent) -> bool:
    if agent.model and agent.params:
        params = spec.model_of(agent, spec.cells[0].values).params | agent.params.parts
        return bool(params.get("temperature") != 0)
    return agent.is_external and not agent.is_recorded


@finding("underpowered", rank=90)
def underpowered(evidence: After) -> Iterator[Finding]:
    comparisons = evidence.results.comparisons
    open_ = [c for c in comparisons if c.verdict == "inconclusive" and not c.exploratory]
    if not open_:
        return
    found = min(open_, key=lambda c: c.scenarios_needed or math.inf)
    gap = "a gap of this size" if len(open_) == 1 else f"the clearest gap, {found.agent}'s"
    outlook = (
        f"About {found.scenarios_needed:,} scenarios would settle {gap}."
        if found.scenarios_needed
        else f"A gap this small would take over {MAX_SCENARIOS:,}; a `margin` lets the "
        "verdict be `equivalent`."
    )
    yield Finding(
        f"{count(found.pairs, 'scenario')} cannot tell {listed(c.agent for c in open_)} from "
        f"{listed(dict.fromkeys(c.baseline for c in open_))} on {found.metric}. {outlook}",
        metric=found.metric,
        agent=found.agent if len(open_) == 1 else None,
        severity="note",
    )


@finding("replayed", rank=94)
def replayed(evidence: After) -> Iterator[Finding]:
    (row,) = evidence.query(
        "select count(*) as n, bool_and(reused) as reused from call_log where purpose != 'judge'"
    )
    if row["reused"] and not evidence.query("from exchanges where request is not null limit 1"):
        yield Finding(
            f"All {count(row['n'], 'model call')} were reused, so this run is no new evidence. "
            "`--fresh` samples again.",
            severity="note",
        )
