"""The report's prose: the answer first, then what qualifies it."""

from collections.abc import Iterator

from evalspec.compare.comparisons import Comparison
from evalspec.compare.gates import GateResult
from evalspec.compare.leaderboard import Frontier
from evalspec.report import figures as f
from evalspec.report.costs import Cost
from evalspec.report.headline import MAX_HEADLINES, verdicts, win_and_lose
from evalspec.report.model import Report
from evalspec.stats.groups import grouped
from evalspec.values import Row, count, listed, shorten


def headlines(report: Report) -> list[str]:
    """The answer. The first section that has one of its own gives it."""
    own = (section.headlines for section in report.sections if section.headlines)
    return next(own, None) or verdicts(report)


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
    for found in report.decisive:
        if found.verdict in (found.finished.verdict, "invalid"):
            continue
        if found.finished.verdict == "invalid":
            both = count(found.finished.n, report.unit)
            yield f"Failures decide this: {found.agent} and {found.baseline} both finished {both}."
        else:
            yield f"Failures decide this. {_both_ways(report, found)}"
    for section in report.sections:
        yield from section.alerts


def _both_ways(report: Report, found: Comparison) -> str:
    sides = {name: report.results.agents[name] for name in (found.baseline, found.agent)}
    failures = count(sum(agent.failed for agent in sides.values()), "failed trial")
    theirs, ours = (f.number(agent.metrics[found.metric].mean_finished) for agent in sides.values())
    without = found.finished
    return (
        f"With the {failures} left out, {found.metric} would read {theirs} for {found.baseline} "
        f"against {ours} for {found.agent}, and the {count(without.n, report.unit)} that both "
        f"finished would give the verdict {without.verdict}, {f.difference(without)}. "
        f"With them counted, it is {found.verdict}."
    )


def qualifiers(report: Report) -> Iterator[str]:
    """What else a reader must know before quoting the headline."""
    yield from _losses(report.reasons)
    yield from map(_unscored, report.unscored)
    if report.retries:
        yield retries(report)
    if report.scoring is None:
        return
    yield from two_means(report)
    if any(agent.failed for agent in report.results.agents.values()):
        yield _failure_rules(report)
    valid = [found for found in report.decisive if found.verdict != "invalid"]
    if len(valid) > 1:
        yield (
            f"Each interval is 95% on its own, so among {len(valid)} comparisons a false "
            "verdict is likelier than 1 in 20."
        )
    if len(report.decisive) <= MAX_HEADLINES:
        for found in valid:
            yield from _details(report, found)
    yield from _about_metrics(report)
    if (valid or report.results.leaderboard) and (frontier := report.results.frontier):
        yield _frontier(frontier, report.primary)
    for section in report.sections:
        yield from section.notes


def retries(report: Report) -> str:
    causes = (f"{row['times']:,}× {row['fault']} ({row['model']})" for row in report.retries)
    times = count(sum(row["times"] for row in report.retries), "time")
    return f"Model calls were sent again {times}: {listed(causes)}."


def two_means(report: Report) -> Iterator[str]:
    """Why an agent's mean in a comparison is not its mean in the tables."""
    apart = [
        (found, name, paired, own)
        for found in report.decisive
        for name, paired in ((found.agent, found.mean), (found.baseline, found.baseline_mean))
        for own in [report.results.agents[name].metrics[found.metric]]
        if paired is not None and f.number(paired) != f.number(own.mean)
    ]
    for found, name, paired, own in apart[:1] if len(apart) > 2 else apart:
        yield (
            f"{name} has {f.number(paired)} on the {count(found.pairs, 'scenario')} where "
            f"{found.baseline if name == found.agent else found.agent} has a score too, which the "
            f"comparison uses, and {f.number(own.mean)} on all {count(own.n, report.unit)} of its "
            f"own.{' Other comparisons leave scenarios out too.' if len(apart) > 2 else ''}"
        )


def _frontier(frontier: Frontier, metric: str) -> str:
    cost = "cost" if frontier.cost == "cost_per_trial" else "tokens"
    said = f"On the frontier of mean {metric} against {cost}: {listed(frontier.agents, 9)}."
    if frontier.estimated:
        said += f" Estimated, since some replies gave no usage: {listed(frontier.estimated, 9)}."
    if frontier.unplaced:
        said += f" Left out, with unknown {cost} or score: {listed(frontier.unplaced, 9)}."
    return said


def causes(report: Report) -> Iterator[str]:
    """Why trials failed or have no score, but for why the run stopped, which the footer says."""
    stopped = report.run["reason"]
    yield from _losses(
        [r for r in report.reasons if not (stopped and stopped in (r["reason"] or ""))]
    )
    yield from map(_unscored, report.unscored)


def _losses(reasons: list[Row]) -> Iterator[str]:
    """With one sentence for a reason that agents share."""
    for rows in grouped(((row["status"], row["reason"]), row) for row in reasons).values():
        totals = {key: sum(row[key] for row in rows) for key in ("trials", "alike")}
        yield _loss(rows[0] | totals | {"agent": listed(row["agent"] for row in rows)})


def _loss(row: Row) -> str:
    many = row["trials"] > 1
    what = "failed" if row["status"] == "failed" else "ended in an error"
    share = "" if row["alike"] == row["trials"] else f", {row['alike']:,} of them with"
    return (
        f"{count(row['trials'], 'trial')} of {row['agent']} {what}{share}: "
        f"{shorten(row['reason'] or '', 140)} ({'such as ' if many else ''}{row['first']})"
    )


def _unscored(row: Row) -> str:
    return (
        f"{row['metric']} could not score {count(row['trials'], 'trial')}: "
        f"{shorten(row['reason'] or '', 140)} (first: {row['first']})"
    )


def _failure_rules(report: Report) -> str:
    wording = {
        "worst": "gets the worst score",
        "skip": "is left out",
        "score": "is scored as it is",
    }
    given = ((name, str(rule.on_failure)) for name, rule in report.rules.items())
    groups = grouped((wording.get(how, f"gets {how}"), name) for name, how in given)
    parts = (f"{how} on {listed(names, 9)}" for how, names in groups.items())
    return f"A failed trial {'; it '.join(parts) or 'has no metric to count in'}."


def _details(report: Report, found: Comparison) -> Iterator[str]:
    without = found.finished
    differs = (without.n, without.diff) != (found.n, found.diff)
    if differs and without.verdict == found.verdict:
        yield _both_ways(report, found)
    ratios = report.results.ratios(found.agent, found.baseline)
    others = [(ratios["latency_ratio"], "latency")]
    if ratios["cost_ratio"] is not None:  # which the headline gives, in place of the tokens
        others.insert(0, (ratios["token_ratio"], "tokens"))
    spent = " and ".join(f"{f.multiple(ratio)} the {name}" for ratio, name in others if ratio)
    up, down = win_and_lose(report)
    yield (
        f"{found.agent} {up} {count(found.wins, 'scenario')}, ties {found.ties:,} and {down} "
        f"{found.losses:,}{', at ' + spent if spent else ''}."
    )


def _about_metrics(report: Report) -> Iterator[str]:
    compared = {found.metric for found in report.results.comparisons}
    if compared and (alone := [name for name in report.rules if name not in compared]):
        verb = "describes" if len(alone) == 1 else "describe"
        yield f"{listed(alone, 9)} {verb} one side only: no comparison, and so no win."
    for name, rule in report.rules.items():
        if (found := rule.agreement) and found["n"]:
            yield (
                f"The judge of {name} agrees with {found['agreeing']:.0%} of "
                f"{count(found['n'], 'known score')}, off by {f.number(found['mean_error'])} "
                "on average."
            )


def footer(report: Report) -> Iterator[str]:
    own = report.spending.get("agent")
    calls = f" {count(own['calls'], 'model call')}, {own['reused']:,} reused" if own else ""
    if own and report.imported:
        calls = f" Its logs record {count(own['calls'], 'model call')}; the import made none"
    elif own and 0 < own["reused"] < own["calls"]:
        calls += f"; the new ones took {_spent(own['new_tokens'], Cost(own['new_cost_usd']))}"
    yield f"Run {report.run_id} of {report.name} is {report.status}.{calls}{'.' if own else ''}"
    for purpose, title in (("judge", "Judges"), ("environment", "The environment")):
        if spent := report.spending.get(purpose):
            yield (
                f"{title}, counted apart: {count(spent['calls'], 'call')}, {spent['reused']:,} "
                f"reused, {_spent(spent['tokens'], report.costs[purpose])}."
            )
    if len(report.costs) > 1 and report.cost.usd:
        reused = f", of which {f.money(usd)} was reused" if (usd := report.cost.reused_usd) else ""
        yield f"In all: {report.cost}{reused}."
    yield from stopping(report)


def stopping(report: Report) -> Iterator[str]:
    """Why a run did not finish, and how it goes on."""
    if report.run["reason"]:
        yield f"It was cut short: {report.run['reason'].removesuffix('.')}."
    resumable = any(row["status"] == "error" and row["resumable"] for row in report.reasons)
    if report.resumed_by or (resumable and not report.imported and report.status != "running"):
        yield _going_on(report)


def _going_on(report: Report) -> str:
    if report.resumed_by:
        return f"Run {report.resumed_by} resumed it."
    return "To go on, give the same `evalspec run` command again with --resume."


def never_started(report: Report) -> str | None:
    """A run that stopped before any trial could finish has nothing to report but the cause."""
    agents = report.results.agents.values()
    if not report.run["reason"] or not agents or any(a.trials > a.errors for a in agents):
        return None
    return (
        f"Run {report.run_id} of {report.name} stopped before any trial finished: "
        f"{report.run['reason'].rstrip('.')}. {_going_on(report)}"
    )


def what_next(report: Report) -> str:
    """The commands that say more, for a report that leaves something out."""
    whole = f"`evalspec report {report.run_id} --full`"
    if report.warnings:
        return f"Next: `evalspec audit {report.run_id}` for the fixes, or {whole}."
    needed = [c.scenarios_needed for c in report.decisive if c.scenarios_needed]
    advice = f"About {min(needed):,} scenarios would settle it. " if len(needed) == 1 else ""
    return f"{advice}Next: `evalspec view`, or {whole}."


def _spent(tokens: int | None, cost: Cost) -> str:
    return f"{f.whole(tokens)} tokens, {'cost ' if str(cost) == f.UNKNOWN else ''}{cost}"


def rescored(report: Report) -> str:
    made = count(report.judge_calls, "model call") if report.judge_calls else "no model call"
    still = "" if any(change.moved for change in report.changes) else " No score moved."
    missing = "".join(
        f" {row['metric']} has no score for {count(row['trials'], 'trial')}."
        for row in report.unscored
    )
    return f"Rescored run {report.run_id} with {made}.{missing or still}"


def gate_name(gate: GateResult) -> str:
    if gate.limit is None:
        return f"{gate.metric} of {gate.agent} does not regress"
    wording = {"min": "at least", "max": "at most", "not_worse_by": "not worse by"}
    return f"{gate.metric} of {gate.agent} {wording[gate.condition]} {gate.limit:g}"
