"""The report's prose: the answer first, then what qualifies it."""

from collections.abc import Iterator

from evalspec.audit.evidence import listed
from evalspec.compare.comparisons import Comparison
from evalspec.compare.gates import GateResult
from evalspec.metrics.rules import Rule
from evalspec.report import figures as f
from evalspec.report.model import Report
from evalspec.values import count, shorten

_VERDICTS = {
    "better": "{agent} beats {baseline} on {metric}",
    "worse": "{agent} loses to {baseline} on {metric}",
    "differs": "{agent} differs from {baseline} on {metric}",
    "equivalent": "{agent} and {baseline} are equivalent on {metric}",
    "inconclusive": "Inconclusive: {agent} neither clearly beats nor trails {baseline} on {metric}",
    "invalid": "No verdict on {agent} against {baseline} on {metric}",
}


def headlines(report: Report) -> list[str]:
    """A sentence for each comparison on the primary metric, or else for each agent."""
    if report.scoring is None:
        done = sum(agent.trials - agent.errors for agent in report.results.agents.values())
        advice = "It is scored when it ends" if report.status == "running" else "It is not scored"
        return [f"{done:,} of {count(report.run['planned'], 'trial')} have finished. {advice}."]
    primary = report.scoring.compare.primary
    if primary is None:
        return ["The spec has no metrics. Add some, then `evalspec rescore` it."]
    decisive = [c for c in report.results.comparisons if not c.exploratory]
    return [_verdict(report, found) for found in decisive] or list(_means(report, primary))


def warned(codes: list[str]) -> str:
    return f" (warning: {', '.join(codes)})" if codes else ""


def _verdict(report: Report, found: Comparison) -> str:
    doubts = warned(report.doubts(found.metric, found.agent, found.baseline))
    opening = _VERDICTS[found.verdict].format(**vars(found)) + doubts
    if found.verdict == "invalid":
        total = found.lost + found.wins + found.ties + found.losses
        if found.lost:
            return f"{opening}: errors took {found.lost:,} of {count(total, 'pair')}."
        return f"{opening}: an interval needs two {_unit(report)}s, and there are {found.n}."
    agents = report.results.agents
    ours, theirs = (agents[side].metrics[found.metric] for side in (found.agent, found.baseline))
    ratio = report.results.ratios(found.agent, found.baseline)["token_ratio"]
    rough = "about " if agents[found.agent].unmetered or agents[found.baseline].unmetered else ""
    cost = f", at {rough}{f.multiple(ratio)} the tokens" if ratio else ""
    return (
        f"{opening}: {f.number(ours.mean)} against {f.number(theirs.mean)}, a difference of "
        f"{f.number(found.diff, True)} (95% interval {f.number(found.low, True)} to "
        f"{f.number(found.high, True)}, {f.p_value(found.p)}) over "
        f"{count(found.n, _unit(report))}{cost}."
    )


def _unit(report: Report) -> str:
    return "cluster" if report.scoring and report.scoring.compare.cluster else "scenario"


def _means(report: Report, metric: str) -> Iterator[str]:
    for name, agent in report.results.agents.items():
        summary, doubts = agent.metrics.get(metric), warned(report.doubts(metric, name))
        if summary and summary.mean is None:
            yield f"{name} has no score on {metric}{doubts}."
        elif summary:
            sure = f" (95% interval {f.number(summary.low)} to {f.number(summary.high)})"
            yield (
                f"{name} scores {f.number(summary.mean)} on {metric}{doubts}"
                f"{'' if summary.low is None else sure} over {count(summary.n, _unit(report))}."
            )


def qualifiers(report: Report) -> Iterator[str]:
    """What a reader must know before quoting the headline."""
    for row in report.reasons:
        many = row["trials"] > 1
        what = "failed" if row["status"] == "failed" else "ended in an error, left out"
        yield (
            f"{count(row['trials'], 'trial')} of {row['agent']} {what}"
            f"{', most often' if many else ''}: {shorten(row['reason'] or '', 160)} "
            f"({'first: ' if many else ''}{row['first']})"
        )
    if report.scoring is None:
        return
    if any(agent.failed for agent in report.results.agents.values()):
        yield _failure_rules(list(report.scoring.rules.values()))
    for found in report.results.comparisons:
        if not found.exploratory and found.verdict != "invalid":
            yield from _details(report, found)
    yield from _reliability(report, report.scoring.compare.primary or "")
    yield from _about_metrics(report, report.scoring.rules)
    if frontier := report.results.frontier:
        cost = "cost" if frontier.cost == "cost_per_trial" else "tokens"
        axes = f"{report.scoring.compare.primary} and {cost}"
        yield f"On the frontier of {axes}: {listed(frontier.agents, 9)}."


def _failure_rules(rules: list[Rule]) -> str:
    wording = {
        "worst": "gets the worst score",
        "skip": "is left out",
        "score": "is scored as it is",
    }
    groups: dict[str, list[str]] = {}
    for rule in rules:
        groups.setdefault(wording.get(str(rule.on_failure), f"gets {rule.on_failure}"), []).append(
            rule.name
        )
    parts = (f"{how} on {listed(names, 9)}" for how, names in groups.items())
    return f"A failed trial {'; it '.join(parts) or 'has no metric to count in'}."


def _details(report: Report, found: Comparison) -> Iterator[str]:
    agents, without = report.results.agents, found.finished
    if agents[found.agent].failed or agents[found.baseline].failed:
        ours, theirs = (agents[a].metrics[found.metric] for a in (found.agent, found.baseline))
        if (without.n, without.diff) != (found.n, found.diff):
            yield (
                f"With failures left out, {found.metric} would read {f.number(ours.mean_finished)} "
                f"for {found.agent} against {f.number(theirs.mean_finished)} for {found.baseline}, "
                f"and the {without.n:,} that both finished would give "
                f"{f.with_interval(without.diff, without.low, without.high, True)}, "
                f"{without.verdict}. With them counted, it is {found.verdict}."
            )
    ratios = report.results.ratios(found.agent, found.baseline)
    others = [(ratios[f"{name}_ratio"], name) for name in ("cost", "latency")]
    spent = " and ".join(f"{f.multiple(ratio)} the {name}" for ratio, name in others if ratio)
    up, down = ("is higher on", "lower on") if _neutral(report, found) else ("wins", "loses")
    yield (
        f"{found.agent} {up} {count(found.wins, 'scenario')}, ties {found.ties:,} and {down} "
        f"{found.losses:,}{', at ' + spent if spent else ''}."
    )


def _neutral(report: Report, found: Comparison) -> bool:
    return report.scoring is not None and report.scoring.rules[found.metric].better == "neither"


def _reliability(report: Report, metric: str) -> Iterator[str]:
    for name, agent in report.results.agents.items():
        if (summary := agent.metrics.get(metric)) and (means := summary.repeat_means):
            k = next(reversed(summary.pass_at_k), None)
            passes = k and (
                f"; pass@{k} is {f.number(summary.pass_at_k[k])} and "
                f"pass^{k} {f.number(summary.pass_all_k[k])}"
            )
            yield (
                f"Over {len(means)} repeats, {name}'s {metric} runs from {f.number(min(means))} "
                f"to {f.number(max(means))}{passes or ''}."
            )


def _about_metrics(report: Report, rules: dict[str, Rule]) -> Iterator[str]:
    compared = {found.metric for found in report.results.comparisons}
    if compared and (alone := [name for name in rules if name not in compared]):
        verb = "describes" if len(alone) == 1 else "describe"
        yield f"{listed(alone, 9)} {verb} one side only: no comparison, and so no win."
    for name, rule in rules.items():
        if (found := rule.agreement) and found["n"]:
            yield (
                f"The judge of {name} agrees with {found['agreeing']:.0%} of "
                f"{count(found['n'], 'known score')}, off by {f.number(found['mean_error'])} "
                "on average."
            )


def footer(report: Report) -> Iterator[str]:
    own = report.spending.get("agent")
    calls = f" {count(own['calls'], 'model call')}, {own['reused']:,} reused" if own else ""
    if own and 0 < own["reused"] < own["calls"]:
        calls += f"; the new ones took {_spent(own['new_tokens'], own['new_cost_usd'])}"
    yield f"Run {report.run_id} of {report.name} is {report.status}.{calls}{'.' if own else ''}"
    for purpose, title in (("judge", "Judges"), ("environment", "The environment")):
        if spent := report.spending.get(purpose):
            yield (
                f"{title}, counted apart: {count(spent['calls'], 'call')}, {spent['reused']:,} "
                f"reused, {_spent(spent['tokens'], spent['cost_usd'])}."
            )
    if report.run["reason"]:
        yield f"It stopped early: {report.run['reason']}"
    if any(agent.errors for agent in report.results.agents.values()):
        yield "To go on, give the same `evalspec run` command again with --resume."


def _spent(tokens: int | None, usd: float | None) -> str:
    return f"{f.whole(tokens)} tokens, {'cost unknown' if usd is None else f.money(usd)}"


def gate_name(gate: GateResult) -> str:
    wording = {"min": "at least", "max": "at most", "not_worse_by": "not worse by"}
    return f"{gate.metric} of {gate.agent} {wording[gate.condition]} {gate.limit:g}"
