"""Findings on how far the numbers can be trusted: judges, sampling and power."""

from collections.abc import Iterator

from evalspec.audit.evidence import After, listed, some
from evalspec.metrics.labels import AGREEING
from evalspec.plugins import Finding, finding
from evalspec.spec import declarations as d
from evalspec.spec.references import reachable
from evalspec.stats.intervals import MAX_SCENARIOS
from evalspec.values import count


@finding("judge-unstable")
def judge_unstable(evidence: After) -> Iterator[Finding]:
    for rule in evidence.rules:
        if rule.kind != "judge" or rule.range is None:
            continue
        wide = "(detail->>'spread')::double >= $half"
        (row,) = evidence.query(
            f"select count(*) as n, count(*) filter ({wide}) as wide, {some()} filter ({wide}) as "
            "trials from scores where metric = $metric and status = 'ok'",
            metric=rule.name,
            half=(rule.range[1] - rule.range[0]) / 2,
        )
        if row["wide"] >= max(3, row["n"] / 3):
            yield Finding(
                f"On {row['wide']:,} of {row['n']:,} trials, the judge of {rule.name} gave the "
                "same answer scores half the scale or more apart. Its rubric is probably vague. "
                "Say what earns each score, or use a stronger judge.",
                metric=rule.name,
                trials=tuple(row["trials"]),
            )


@finding("judge-disagrees")
def judge_disagrees(evidence: After) -> Iterator[Finding]:
    for rule in evidence.rules:
        if (found := rule.agreement) is None:
            continue
        if not found["n"]:
            yield Finding(
                f"The judge of {rule.name} was checked against none of its {found['labels']} "
                "labels. They may name scenarios or agents that this run lacks.",
                metric=rule.name,
            )
        elif found["agreeing"] < 0.7:
            yield Finding(
                f"The judge of {rule.name} is within {AGREEING:.0%} of the scale of only "
                f"{found['agreeing']:.0%} of {count(found['n'], 'known score')}. It grades "
                "something other than what you mean. Read its reasons there, and mend the rubric.",
                metric=rule.name,
                severity="warning" if found["n"] >= 5 else "note",
            )


@finding("single-sample")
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
    if isinstance(agent, d.PromptAgent):
        params = spec.model_of(agent, spec.cells[0]).params | agent.params.parts
        return bool(params.get("temperature") != 0)
    return isinstance(agent, d.LiveAgent)


@finding("underpowered")
def underpowered(evidence: After) -> Iterator[Finding]:
    for found in evidence.results.comparisons:
        if found.verdict == "inconclusive" and not found.exploratory:
            outlook = (
                f"About {found.scenarios_needed:,} scenarios would settle a gap of this size."
                if found.scenarios_needed
                else f"A gap this small would take over {MAX_SCENARIOS:,}; a `margin` lets the "
                "verdict be `equivalent`."
            )
            yield Finding(
                f"{count(found.wins + found.ties + found.losses, 'scenario')} cannot tell "
                f"{found.agent} from {found.baseline} on {found.metric}. {outlook}",
                metric=found.metric,
                agent=found.agent,
                severity="note",
            )


@finding("replayed")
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
