"""Agents in order of their Bradley-Terry rating under a pairwise judge."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import asdict

from evalspec.compare.scoring import Scoring
from evalspec.stats.bradley_terry import Wins, ratings
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection

_WINS = """
    select list({agent: agent, opponent: opponent, won: won}) as wins from (
      select unit, agent, opponent, avg(won) as won from (
        select scenario_id, agent, opponent, avg(value) as won from match_history
        where scoring_id = $scoring and metric = $metric and value is not null group by all
      ) join (select distinct scenario_id, unit from scenario_groups) using (scenario_id)
      group by all
    ) group by unit order by unit
"""


@dataclass(frozen=True)
class Ranking:
    metric: str
    agent: str
    rank: int  # equal ratings share one
    rating: float
    low: float
    high: float
    behind_first: bool  # clearly so
    group: int = 1  # agents that no chain of matches links are ranked apart


def rankings_of(db: Connection, scoring: Scoring) -> list[Ranking]:
    """After `samples.gather`. Two agents need no rating, since their win rate says it all."""
    found = []
    for name in (name for name, rule in scoring.rules.items() if rule.pairwise):
        rows = fetch(db, _WINS, scoring=scoring.scoring_id, metric=name)
        units = [{(w["agent"], w["opponent"]): w["won"] for w in row["wins"]} for row in rows]
        groups = [group for group in _linked({p for unit in units for p in unit}) if len(group) > 2]
        for number, group in enumerate(groups if len(units) > 1 else (), 1):
            own = [{pair: won for pair, won in unit.items() if pair[0] in group} for unit in units]
            found += _ranked(name, [*filter(None, own)], number)
    return found


def _ranked(metric: str, units: list[Wins], group: int) -> list[Ranking]:
    rated = ratings(units)
    losses = {agent: -round(rating.rating, 3) for agent, rating in rated.items()}
    order = sorted(losses.values())
    return [
        Ranking(metric, agent, order.index(losses[agent]) + 1, **asdict(rated[agent]), group=group)
        for agent in sorted(losses, key=losses.__getitem__)
    ]


def _linked(pairs: Iterable[tuple[str, str]]) -> list[set[str]]:
    groups: dict[str, set[str]] = defaultdict(set)
    for a, b in pairs:
        joined = groups[a] | groups[b] | {a, b}
        groups.update(dict.fromkeys(joined, joined))
    return [groups[agent] for agent in sorted(groups) if agent == min(groups[agent])]
