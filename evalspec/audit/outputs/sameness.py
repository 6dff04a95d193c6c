"""Outputs that are the same where they should differ: by agent, repeat or scenario."""

import re
from collections import defaultdict
from collections.abc import Iterator

from evalspec.audit.design.confounds import models_of
from evalspec.audit.evidence import FLAT, After, some
from evalspec.audit.experiment import experiments_of
from evalspec.audit.graded import Graded, by_agent
from evalspec.audit.wording import finding_of, left_out, quote
from evalspec.patterns import Regex
from evalspec.plugins import Finding, finding
from evalspec.spec.declarations import agent_of
from evalspec.values import listed, to_text

_OVER_REPEATS = Regex(r"pass.?(at|@|\^|hat)|best.?of|maj(ority)?.?(at|@|vote)", re.I)
_REPEATS = f"""
    select agent, count(*) as n, flatten(list(trials)) as trials from (
      select agent, count(distinct hash(output)) as kinds, min(hash(output)) as output,
        {some()} as trials
      from trials where status = 'ok' group by agent, scenario_id having count(*) > 1
    ) group by agent having max(kinds) = 1 and n >= 10 and count(distinct output) > 1 order by agent
"""
_SAME = """
    select a.agent as one, b.agent as other, count(*) as n, count(distinct a.output) as kinds,
      count(*) filter (a.output = b.output) as same, avg(a.size) as size
    from (select agent, scenario_id, hash(output) as output, strlen(output::varchar) as size
          from trials where status = 'ok' and repeat = 1) as a
    join (select agent, scenario_id, hash(output) as output
          from trials where status = 'ok' and repeat = 1) as b
      on a.scenario_id = b.scenario_id and a.agent < b.agent
    group by all having same = n and n >= 10 and kinds > 1 order by all
"""


@finding("same-output", rank=17, explains=["underpowered", "suspect-expected"])
def same_output(evidence: After) -> Iterator[Finding]:
    """Two agents that are one, through a shared cache, a copied file or an ignored setting."""
    if not any(c.wins == c.losses == 0 for c in evidence.results.comparisons):
        return
    from evalspec.agents.earlier_run import RunAgent  # which most runs never load

    spec, primary = evidence.spec, next(iter(experiments_of(evidence)), None)
    for row in evidence.query(_SAME)[:1]:
        names = row["one"], row["other"]
        agents = [spec.agents.get(agent_of(name)) for name in names]
        if any(isinstance(agent, RunAgent) for agent in agents):
            continue  # a change that should change nothing
        own = [t for t in primary.sample if t.agent == names[0]] if primary else []
        mistakes = {to_text(t.raw) for t in own if primary and not primary.passes(t)}
        ours = all(agent and models_of(spec, agent.name) for agent in agents)
        if len(mistakes) < 3 and row["size"] < 100:
            continue
        yield Finding(
            f"{listed(names)} gave the very same output on all {row['n']:,} scenarios, so the "
            "comparison is of one system with itself. Check that what should tell them apart "
            "takes effect: a cache may ignore the model, or a file may be a copy.",
            metric=primary.name if primary else None,
            trials=tuple(trial.id for trial in own),
            severity="note" if ours and row["size"] < 200 else "warning",
        )


@finding("same-output", rank=17)
def same_repeats(evidence: After) -> Iterator[Finding]:
    spec = evidence.spec
    size = len(evidence.views.scenarios)
    if not any(agent.trials > size for agent in evidence.results.agents.values()):
        return
    over_repeats = any(map(_OVER_REPEATS.search, spec.metrics))
    for row in evidence.query(_REPEATS)[:1]:
        agent, params = spec.agents.get(agent_of(row["agent"])), {}
        if agent and agent.model:
            params = spec.model_of(agent, spec.cells[0].values).params
            params = params | spec.document["agents"][agent.name].get("params", {})
        if over_repeats or (agent and not agent.is_recorded and params.get("temperature") != 0):
            weighty = over_repeats or params.get("temperature") or "seed" in params
            yield Finding(
                f"Every repeat of {row['agent']} gave the same output, on all {row['n']:,} "
                "scenarios, so the repeats show no spread and pass@k is only pass@1. Look for a "
                "temperature of 0, a fixed `seed`, or a cache between it and the model.",
                agent=row["agent"],
                trials=tuple(row["trials"]),
                severity="warning" if weighty else "note",
            )


@finding("same-output", rank=17, explains=["suspect-expected", *FLAT])
def ignores_a_field(evidence: After) -> Iterator[Finding]:
    """Scenarios that share one field and expect different things, yet always get one output."""
    for on in experiments_of(evidence)[:1]:
        if not on.reading.has_expected or on.has_labels:
            continue
        inputs = sorted(set(on.reading.asked))
        for agent, own in by_agent(on.sample).items():
            for name in inputs:
                groups = _sharing(own, name)
                stuck = [g for g in groups if len({to_text(t.raw) for t in g}) == 1]
                if len({to_text(g[0].raw) for g in stuck}) < max(4, 0.8 * len(groups)):
                    continue
                one, other, *_ = stuck[0]
                rest = [n for n in inputs if one.scenario[n] != other.scenario[n]]
                if rest:
                    yield finding_of(
                        evidence,
                        on.name,
                        f"{agent} gives one output to all scenarios that share their {name}, in "
                        f"{len(stuck)} of {len(groups)} such groups, though they expect "
                        f"different things.",
                        left_out(t for g in stuck for t in g if not on.passes(t)),
                        "",
                        (
                            f"{g[0].scenario_id} and {g[-1].scenario_id}: {quote(g[0].raw)}"
                            for g in stuck
                        ),
                        f"Their {listed(rest)} probably never reaches it, or a cache is "
                        f"keyed without that.",
                        agent=agent,
                    )
                    return


def _sharing(trials: list[Graded], field: str) -> list[list[Graded]]:
    """The groups that have one value in the field, and expect different things."""
    groups = defaultdict(list)
    for trial in trials:
        groups[to_text(trial.scenario.get(field))].append(trial)
    return [own for own in groups.values() if len({to_text(t.expected) for t in own}) > 1]
