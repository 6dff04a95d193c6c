"""How a spec has moved away from a run that is being rescored, and what to tell the user."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from evalspec.compare.scoring import scorings_of
from evalspec.metrics.scorer import ScorerContext
from evalspec.runner.prepare import Prepared
from evalspec.runner.resuming import agents_changed
from evalspec.spec.declarations import Spec
from evalspec.spec.variables import unset_variables
from evalspec.store.queries import PLAN_ORDER, fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, count, listed

_LAST_JUDGED = """
    select metric, arg_max(metrics, scored_at)::json as rules from scoring_log
    join (select distinct scoring_id, metric from score_history where status = 'ok')
      using (scoring_id)
    group by metric
"""


def _agents_of(db: Connection) -> list[str]:
    """The run's, in the order of its plan."""
    agents = "select split_part(agent, '[', 1) as name from trials group by all"
    return [row["name"] for row in fetch(db, f"{agents} order by {PLAN_ORDER}")]


def _renamed(spec: Spec, run: Row, ran: list[str]) -> dict[str, str]:
    """From its new name to its old, each agent whose declaration is otherwise the same."""
    then, now = run["spec"].get("agents", {}), spec.document["agents"]
    gone, renamed = [name for name in ran if name not in now], {}
    for new in (name for name in spec.compare.agents if name not in then):
        if old := next((name for name in gone if then.get(name) == now[new]), None):
            gone.remove(old)
            renamed[new] = old
    return renamed


def with_names_of(db: Connection, run: Row, prepared: Prepared) -> Prepared:
    """With the baseline, the gates and each metric's `agents` called what the run called them."""
    spec, ran = prepared.spec, _agents_of(db)
    renamed = _renamed(spec, run, ran)
    earlier = [scoring.compare.baseline for scoring in scorings_of(db, run["run_id"])]
    wanted = renamed.get(spec.compare.baseline, spec.compare.baseline)
    baseline = next((name for name in (wanted, *earlier[::-1], *ran) if name in ran), wanted)
    gates = tuple(replace(g, agent=renamed.get(g.agent or "", g.agent)) for g in spec.gates)
    scorers = dict(prepared.scorers)
    for name, scorer in scorers.items():
        if scorer.rule.agents:
            agents = tuple(renamed.get(agent, agent) for agent in scorer.rule.agents)
            scorers[name] = replace(scorer, rule=replace(scorer.rule, agents=agents))
    spec = replace(spec, compare=replace(spec.compare, baseline=baseline), gates=gates)
    return replace(prepared, spec=spec, scorers=scorers)


def stale_agents(db: Connection, run: Row, prepared: Prepared) -> Iterator[str]:
    renamed = _renamed(prepared.spec, run, _agents_of(db))
    unknown = unset_variables([model.model for model in prepared.spec.models.values()])
    if renamed:
        names = ", ".join(f'"{old}" for "{new}"' for new, old in renamed.items())
        yield f"Run {run['run_id']} keeps the names that it was run with: {names}."
    elif not unknown and agents_changed(run, prepared.spec):
        yield (
            f"The spec's agents have changed since run {run['run_id']}. These scores are of its "
            "stored answers; `evalspec run` tries the agents as they are now."
        )


def removed_scenarios(scored: dict[str, Row], spec: Spec) -> Iterator[str]:
    if gone := [f'"{key}"' for key in scored if key not in spec.scenarios.rows]:
        yield (
            f"These scores still count {count(len(gone), 'scenario')} that the spec no longer "
            f"has: {listed(gone)}. `evalspec run` leaves them out, and reuses the stored calls."
        )


def judge_excuses(db: Connection, prepared: Prepared) -> dict[str, str]:
    """For each judge, the likeliest reason why a verdict of its is not stored."""
    judges = {name: s.rule.definition for name, s in prepared.scorers.items() if s.metric.judge}
    judged = {row["metric"]: row["rules"] for row in fetch(db, _LAST_JUDGED)} if judges else {}
    excuses = {}
    for name, now in judges.items():
        then = judged.get(name, {}).get(name, {}).get("definition", {})
        if "judge" not in then:
            excuses[name] = "no judge of this name has graded this run yet"
        elif then.get("prompt_text") != now["prompt_text"]:
            excuses[name] = "the judge's prompt has changed since it graded this run"
        elif (then["judge"], then.get("range")) != (now["judge"], now.get("range")):
            excuses[name] = "the judge's settings have changed since it graded this run"
        else:
            excuses[name] = "the judge's model or what it is shown has changed, or it was cut short"
    return excuses


def unpaid(context: ScorerContext, run: Row, spec: Path) -> Iterator[str]:
    """What a rescoring without `--judge` left undone, and the two ways on."""
    for name, calls in context.unpaid.items():
        why = context.excuses.get(name, "its replies are not stored")
        yield (
            f"{name} is not fully scored: {why}. It needs "
            f"{count(calls, 'judge call')}, and rescoring makes none unless asked."
        )
    if context.unpaid:
        command = ["evalspec", "rescore", str(spec), "--run", run["run_id"], "--judge"]
        yield f"To pay for them: {shlex.join(command)}"
        yield "Earlier verdicts are kept: undo the change and rescore to have them back for free."
