"""One agent on its own: what it spent, and its mean and reliability on each metric."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import stdev
from typing import Any

from msgspec.structs import replace

from evalspec.compare.calibration import CorrectedMean
from evalspec.compare.scoring import Scoring
from evalspec.compare.signs import is_free, never_negative
from evalspec.metrics.rules import Rule
from evalspec.spec.declarations import Compare
from evalspec.stats.intervals import mean_interval
from evalspec.stats.repeats import pass_all, pass_at
from evalspec.store.queries import TOTAL_COST, fetch
from evalspec.store.schema import Connection

MAX_K = 10


@dataclass(frozen=True)
class Summary:
    mean: float | None
    low: float | None
    high: float | None
    n: int
    mean_finished: float | None
    n_finished: int
    trials: int
    scored: int
    failed: int
    skipped: int  # failed trials that are not in the mean
    errors: int
    not_applicable: int
    unobserved: int  # of those, for want of tool calls, messages or tokens
    exploratory: bool = False  # the interval takes no account of early stopping
    repeat_means: list[float] = field(default_factory=list)
    repeat_sd: float | None = None
    pass_at_k: dict[str, float] = field(default_factory=dict)
    pass_all_k: dict[str, float] = field(default_factory=dict)
    corrected: CorrectedMean | None = None  # by a judge's labels


@dataclass(frozen=True)
class AgentResult:
    """Totals cover every trial; figures per trial leave out the errors."""

    trials: int = 0
    failed: int = 0
    errors: int = 0
    tokens: int | None = None
    cost_usd: float | None = None
    unmetered: int = 0
    unpriced: int = 0
    tokens_per_trial: float | None = None
    cost_per_trial: float | None = None
    latency_s: float | None = None
    metrics: dict[str, Summary] = field(default_factory=dict)


UNMETERED = "status != 'error' and (tokens is null or (tokens = 0 and coalesce(latency_s, 1) > 0))"
_TOTALS = f"""
    select agent, count(*) as trials, count(*) filter (status = 'failed') as failed,
      count(*) filter (status = 'error') as errors, sum(tokens)::bigint as tokens,
      {TOTAL_COST} as cost_usd,
      count(*) filter ({UNMETERED}) as unmetered,
      count(*) filter (status != 'error' and cost_usd is null) as unpriced,
      avg(tokens) filter (status != 'error') as tokens_per_trial,
      if(({TOTAL_COST}) is null, null, avg(cost_usd) filter (status != 'error')) as cost_per_trial,
      avg(latency_s) filter (status != 'error') as latency_s
    from trials where run_id = $run group by agent order by agent
"""


def totals(db: Connection, run_id: str) -> dict[str, AgentResult]:
    return {row.pop("agent"): AgentResult(**row) for row in fetch(db, _TOTALS, run=run_id)}


def summarise(row: dict[str, Any], rule: Rule, settings: Compare, **reliability: Any) -> Summary:
    sample, finished = row["counted"], row["finished"]
    guarded = settings.interval == "guarded" and not (sample and is_free(rule, sample))
    interval = mean_interval(sample, rule.range, guarded) if sample else None
    if interval and interval.low < 0 <= sample.least and (never_negative(rule) or not sample.scale):
        interval = replace(interval, low=0.0)
    counts = ("trials", "scored", "failed", "skipped", "errors", "not_applicable", "unobserved")
    return Summary(
        mean=sample.mean if sample else None,
        low=interval.low if interval else None,
        high=interval.high if interval else None,
        n=sample.n if sample else 0,
        mean_finished=finished.mean if finished else None,
        n_finished=finished.n if finished else 0,
        **{key: row[key] for key in counts},
        exploratory=settings.stop_early,
        **reliability,
    )


def reliability(db: Connection, scoring: Scoring) -> dict[tuple[str, str], dict[str, Any]]:
    """By metric and agent, where there are repeats: their spread, and pass@k and pass^k."""
    found: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    scores = "from score_history where scoring_id = $scoring and value is not null"
    any_repeated = f"select true {scores} having min(repeat) < max(repeat)"
    if not fetch(db, any_repeated, scoring=scoring.scoring_id):
        return found
    by_repeat = f"""
        select metric, agent, list(mean order by repeat) as means
        from (select metric, agent, repeat, avg(value) as mean {scores} group by all)
        group by all having count(*) > 1
    """
    for row in fetch(db, by_repeat, scoring=scoring.scoring_id):
        spread = {"repeat_means": row["means"], "repeat_sd": stdev(row["means"])}
        found[row["metric"], row["agent"]] |= spread
    tallies = f"""
        select metric, agent, list([n, passed, scenarios]) as tallies from (
          select metric, agent, n, passed, count(*) as scenarios, bool_and(binary_) as binary_
          from (
            select metric, agent, scenario_id, count(*) as n, count(*) filter (value = 1) as passed,
              bool_and(value in (0, 1)) as binary_ {scores} group by all
          ) group by all
        ) group by all having bool_and(binary_) and max(n) > 1
    """
    for row in fetch(db, tallies, scoring=scoring.scoring_id):
        rule = scoring.rules[row["metric"]]
        if rule.range == (0, 1) and rule.better == "higher":
            found[row["metric"], row["agent"]] |= _passes(row["tallies"])
    return found


def _passes(tallies: list[list[int]]) -> dict[str, dict[str, float]]:
    """Each k is estimated from the scenarios that have at least k scored repeats."""
    most = max(n for n, _, _ in tallies)
    found: dict[str, dict[str, float]] = {"pass_at_k": {}, "pass_all_k": {}}
    for k in sorted({*range(1, min(most, MAX_K) + 1), most}):
        enough = [tally for tally in tallies if tally[0] >= k]
        for key, chance in (("pass_at_k", pass_at), ("pass_all_k", pass_all)):
            total = sum(chance(k, n, passed) * weight for n, passed, weight in enough)
            found[key][str(k)] = total / sum(weight for _, _, weight in enough)
    return found
