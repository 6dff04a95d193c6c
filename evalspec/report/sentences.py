"""The report's prose: the answer first, then what qualifies it."""

from collections import defaultdict
from collections.abc import Iterator

from evalspec.compare.changes import Diff
from evalspec.compare.comparisons import Comparison
from evalspec.compare.gates import GateResult
from evalspec.metrics.rules import Rule
from evalspec.report import figures as f
from evalspec.report.model import Report
from evalspec.spec.declarations import agent_of
from evalspec.stats.intervals import Verdict
from evalspec.values import count, listed, shorten

MAX_HEADLINES = 3

_VERDICTS: dict[Verdict, str] = {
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
    decisive = decisive_comparisons(report)
    if len(decisive) > MAX_HEADLINES:
        return [_tally(report, decisive)]
    return [_verdict(report, found) for found in decisive] or list(_means(report, primary))


def decisive_comparisons(report: Report) -> list[Comparison]:
    return [found for found in report.results.comparisons if not found.exploratory]


def warned(codes: list[str]) -> str:
    return f" (warning: {', '.join(codes)})" if codes else ""


def _tally(report: Report, decisive: list[Comparison]) -> str:
    """Many comparisons in one sentence. The tables have their figures."""
    groups = defaultdict(list)
    for found in decisive:
        groups[found.verdict].append(found.agent)
    baselines = listed(list(dict.fromkeys(agent_of(c.baseline) for c in decisive)))
    sides = (side for found in decisive for side in (found.agent, found.baseline))
    doubts = warned(report.doubts(decisive[0].metric, *sides))
    parts = (f"{word} for {listed(groups[word], 6)}" for word in _VERDICTS if word in groups)
    return f"Against {baselines} on {decisive[0].metric}{doubts}: {'; '.join(parts)}."


def _verdict(report: Report, found: Comparison) -> str:
    rule = _rule(report, found)
    doubts = warned(report.doubts(found.metric, found.agent, found.baseline))
    opening = _VERDICTS[found.verdict].format(**vars(found)) + doubts
    if found.verdict == "invalid":
        if found.lost:
            total = count(found.lost + found.pairs, "pair")
            return f"{opening}: errors took {found.lost:,} of {total}."
        return f"{opening}: an interval needs two {_unit(report)}s that both have a score on."
    if found.verdict == "equivalent":
        opening += f", within ±{rule.margin:g}"
    if rule.better == "lower":
        opening += ", where lower is better"
    agents = report.results.agents
    ratio = report.results.ratios(found.agent, found.baseline)["token_ratio"]
    rough = "about " if agents[found.agent].unmetered or agents[found.baseline].unmetered else ""
    cost = f", at {rough}{f.multiple(ratio)} the tokens" if ratio else ""
    within = f" in {count(found.n, 'cluster')}" if _unit(report) == "cluster" else ""
    return f"{opening}: {_figures(found)} over {count(found.pairs, 'scenario')}{within}{cost}."


def _figures(found: Comparison) -> str:
    return (
        f"{f.number(found.mean)} against {f.number(found.baseline_mean)}, a difference of "
        f"{f.number(found.diff, True)} (95% interval {f.number(found.low, True)} to "
        f"{f.number(found.high, True)}, {f.p_value(found.p)})"
    )


def _rule(report: Report, found: Comparison) -> Rule:
    assert report.scoring is not None
    return report.scoring.rules[found.metric]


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


def alerts(report: Report) -> Iterator[str]:
    """What must stand right under the headline, since it can overturn it."""
    if report.scoring is None:
        return
    if report.status != "complete":
        trials = sum(agent.errors for agent in report.results.agents.values())
        scores = sum(row["trials"] for row in report.unscored)
        lost = [count(n, noun) for n, noun in ((trials, "trial"), (scores, "score")) if n]
        why = f": errors keep {' and '.join(lost)} out of these figures" if lost else ""
        yield f"The run is {report.status}{why}."
    for found in decisive_comparisons(report):
        if found.finished.verdict == found.verdict:
            continue
        if found.finished.verdict == "invalid":
            both = count(found.finished.n, _unit(report))
            yield f"Failures decide this: {found.agent} and {found.baseline} both finished {both}."
        else:
            yield f"Failures decide this. {_both_ways(report, found)}"


def _both_ways(report: Report, found: Comparison) -> str:
    sides = {name: report.results.agents[name] for name in (found.baseline, found.agent)}
    failures = count(sum(agent.failed for agent in sides.values()), "failed trial")
    theirs, ours = (f.number(agent.metrics[found.metric].mean_finished) for agent in sides.values())
    without = found.finished
    return (
        f"With the {failures} left out, {found.metric} would read {theirs} for {found.baseline} "
        f"against {ours} for {found.agent}, and the {count(without.n, _unit(report))} that both "
        f"finished would give the verdict {without.verdict}, "
        f"{f.with_interval(without.diff, without.low, without.high, True)}. "
        f"With them counted, it is {found.verdict}."
    )


def qualifiers(report: Report) -> Iterator[str]:
    """What else a reader must know before quoting the headline."""
    yield from _losses(report)
    if report.scoring is None:
        return
    if any(agent.failed for agent in report.results.agents.values()):
        yield _failure_rules(list(report.scoring.rules.values()))
    valid = [found for found in decisive_comparisons(report) if found.verdict != "invalid"]
    if len(valid) > 1:
        yield (
            f"Each interval is 95% on its own, so among {len(valid)} comparisons a false "
            "verdict is likelier than 1 in 20."
        )
    if len(decisive_comparisons(report)) <= MAX_HEADLINES:
        for found in valid:
            yield from _details(report, found)
    yield from _about_metrics(report, report.scoring.rules)
    if valid and (frontier := report.results.frontier):
        cost = "cost" if frontier.cost == "cost_per_trial" else "tokens"
        unknown = f" Unknown: {listed(frontier.unplaced, 9)}." if frontier.unplaced else ""
        axes = f"mean {report.scoring.compare.primary} against {cost}"
        yield f"On the frontier of {axes}: {listed(frontier.agents, 9)}.{unknown}"


def _losses(report: Report) -> Iterator[str]:
    for row in report.reasons:
        many = row["trials"] > 1
        what = "failed" if row["status"] == "failed" else "ended in an error"
        share = "" if row["alike"] == row["trials"] else f", {row['alike']:,} of them with"
        yield (
            f"{count(row['trials'], 'trial')} of {row['agent']} {what}{share}: "
            f"{shorten(row['reason'] or '', 140)} ({'such as ' if many else ''}{row['first']})"
        )
    for row in report.unscored:
        yield (
            f"{row['metric']} could not score {count(row['trials'], 'trial')}: "
            f"{shorten(row['reason'] or '', 140)} (first: {row['first']})"
        )


def _failure_rules(rules: list[Rule]) -> str:
    wording = {
        "worst": "gets the worst score",
        "skip": "is left out",
        "score": "is scored as it is",
    }
    groups = defaultdict(list)
    for rule in rules:
        groups[wording.get(str(rule.on_failure), f"gets {rule.on_failure}")].append(rule.name)
    parts = (f"{how} on {listed(names, 9)}" for how, names in groups.items())
    return f"A failed trial {'; it '.join(parts) or 'has no metric to count in'}."


def _details(report: Report, found: Comparison) -> Iterator[str]:
    without = found.finished
    differs = (without.n, without.diff) != (found.n, found.diff)
    if differs and without.verdict == found.verdict:
        yield _both_ways(report, found)
    ratios = report.results.ratios(found.agent, found.baseline)
    others = [(ratios[f"{name}_ratio"], name) for name in ("cost", "latency")]
    spent = " and ".join(f"{f.multiple(ratio)} the {name}" for ratio, name in others if ratio)
    neutral = _rule(report, found).better == "neither"
    up, down = ("is higher on", "is lower on") if neutral else ("wins", "loses")
    yield (
        f"{found.agent} {up} {count(found.wins, 'scenario')}, ties {found.ties:,} and {down} "
        f"{found.losses:,}{', at ' + spent if spent else ''}."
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
    if any(row["status"] == "error" and row["resumable"] for row in report.reasons):
        yield "To go on, give the same `evalspec run` command again with --resume."


def _spent(tokens: int | None, usd: float | None) -> str:
    return f"{f.whole(tokens)} tokens, {'cost unknown' if usd is None else f.money(usd)}"


def moves(diff: Diff) -> Iterator[str]:
    """The headline of a diff: each agent on the primary metric."""
    wording = {"better": "got better", "worse": "got worse", "equivalent": "stayed equivalent"}
    wording |= {"differs": "changed", "inconclusive": "did not clearly change"}
    for change in diff.changes:
        if (found := change.comparison) and not found.exploratory:
            if found.verdict == "invalid":
                yield f"No verdict on {found.agent}: too few scenarios are scored in both runs."
            else:
                yield (
                    f"{found.agent} {wording[found.verdict]} on {found.metric}: {_figures(found)} "
                    f"over {count(found.pairs, 'scenario')}."
                )


def gate_name(gate: GateResult) -> str:
    wording = {"min": "at least", "max": "at most", "not_worse_by": "not worse by"}
    return f"{gate.metric} of {gate.agent} {wording[gate.condition]} {gate.limit:g}"
