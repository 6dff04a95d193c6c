"""A page of a run's scenarios or trials, filtered and sorted in SQL."""

from dataclasses import asdict, dataclass
from typing import Any

from evalspec.compare.samples import pointer_to
from evalspec.report.excerpts import add_excerpts
from evalspec.report.model import Report
from evalspec.report.scenario_data import SCENARIOS
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.values import Row, to_json

PAGE_SIZE = 25
REPEATS_SHOWN = 10

SCENARIO_ORDERS = {
    "disagreement": "gap desc nulls last, mixed desc, spread desc nulls last",
    "lowest": "mean nulls last",
    "highest": "mean desc nulls last",
    "order": "place",
}
TRIAL_ORDERS = {
    "order": "place",
    "newest": "ended desc",
    "lowest": "value nulls last",
    "highest": "value desc nulls last",
    "tokens": "tokens desc nulls last",
    "latency": "latency_s desc nulls last",
}
OUTCOMES = {"wins": ">", "ties": "=", "losses": "<"}

_TABLES = f"""
    with cases as not materialized ({SCENARIOS}), scored as not materialized (
      select trials.*, lpad(trial_id, 24, ' ') as place, value, score from trials left join (
        select trial_id, value, status as score from score_history
        where scoring_id = $scoring and metric = $metric
      ) using (trial_id) where run_id = $run
    )
"""
# Trials are stored as they end.
_WITH_ENDED = """
    scored join (select trial_id, row_number() over () as ended from trials where run_id = $run)
    using (trial_id)
"""
_QUOTED = "{trial_id: trial_id, repeat: repeat, output: output, reason: reason}"
_IN_CASES = "scenario_id in (select scenario_id from cases where {})"
# Reports put warnings first. Format 1 kept only the trials that a finding's own row names.
_OF_FINDING = """
    with finding as (
      select rank, trials from finding_history where scoring_id = $scoring
      qualify row_number() over (order by severity != 'warning', rank) = $finding
    )
    select trial_id, corrected, output as corrected_output
    from (select unnest(trials::varchar[]) as trial_id from finding)
    full join (from finding_trials semi join finding using (rank) where scoring_id = $scoring)
      using (trial_id)
"""
# The first test is a quick one on the JSON. The second reads its values, without keys or escapes.
_HOLDS = """
    case when contains(lower({0}), lower($escaped)) then list_bool_or([
      json_type(part) not in ('OBJECT', 'ARRAY') and contains(lower(part->>'$'), lower($text))
      for part in json_extract('[' || {0} || ']', '$..*')
    ]) end
"""
_IN_SCENARIO = _IN_CASES.format(
    f"contains(lower(scenario_id), lower($text)) or {_HOLDS.format('data')}"
)
_IN_TRIAL = f"(contains(lower(reason), lower($text)) or {_HOLDS.format('output')})"
_TRIAL_FILTERS = {
    "text": f"({_IN_SCENARIO} or {_IN_TRIAL})",
    "agent": "agent = $agent",
    "status": "status = $status",
    "score": "score = $score",
    "repeat": "repeat = $repeat",
    "min": "round(value, 12) >= $min",
    "max": "round(value, 12) <= $max",
    "finding": f"trial_id in (select trial_id from ({_OF_FINDING}))",
}
_WITH_OUTCOME = """
    with means as (select scenario_id, agent, avg(value) as x from scored group by all)
    select ours.scenario_id from means as ours
    join (select unnest($rivals) as agent, unnest($baselines) as baseline) using (agent)
    join means as theirs on theirs.agent = baseline and theirs.scenario_id = ours.scenario_id
    where {test}
"""
_AGENT_FILTERS = {
    "agent": "agent = $agent",
    "status": "has_status",
    "min": "x >= $min",
    "max": "x <= $max",
}


@dataclass(frozen=True)
class Selection:
    metric: str | None = None
    agent: str | None = None
    status: str | None = None  # of the trial
    score: str | None = None  # the status of its score
    min: float | None = None
    max: float | None = None
    outcome: str | None = None  # of `agent`, or else of any, against its baseline
    slice: tuple[str, str] | None = None  # field and value
    repeat: int | None = None
    finding: int | None = None  # its place in the report
    text: str | None = None
    sort: str | None = None
    page: int = 1


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    total: int
    number: int = 1
    size: int = PAGE_SIZE

    @property
    def first(self) -> int:
        return (self.number - 1) * self.size + 1

    @property
    def last_page(self) -> int:
        return max(-(-self.total // self.size), 1)

    @classmethod
    def of(cls, rows: list[Any], number: int, size: int = PAGE_SIZE) -> "Page":
        return cls(rows[(number - 1) * size : number * size], len(rows), number, size)


class Listing:
    def __init__(self, db: Connection, report: Report, chosen: Selection) -> None:
        self.db, self.chosen, scoring = db, chosen, report.scoring
        self.rule = report.rules.get(chosen.metric or "")
        field, value = chosen.slice or ("", "")
        baseline = scoring.baselines.get(chosen.agent or "") if scoring else None
        self.baseline = baseline if baseline != chosen.agent else None
        pairs = [pair for pair in report.pairs if chosen.agent in (None, *pair)]
        self.inputs = report.run["inputs"] or ()
        self.given = asdict(chosen) | {
            "run": report.run_id,
            "scoring": scoring and scoring.scoring_id,
            "baseline": self.baseline,
            "pointer": pointer_to(field),
            "slice": value,
            "escaped": to_json(chosen.text or "")[1:-1],
            "rivals": [agent for agent, _ in pairs],
            "baselines": [baseline for _, baseline in pairs],
        }

    def trials(self) -> Page:
        where = " and ".join([*self._holding(_TRIAL_FILTERS), *self._cases()])
        order = TRIAL_ORDERS[self.chosen.sort or "order"]
        columns = "trial_id, place, value, tokens, latency_s"
        source = f", ended from {_WITH_ENDED}" if self.chosen.sort == "newest" else " from scored"
        page = self._page(f"select {columns}{source} where {where}", order)
        ids = [row["trial_id"] for row in page.rows]
        whole = self._fetch("from scored where trial_id in (select unnest($ids))", ids=ids or [""])
        whole.sort(key=lambda row: ids.index(row["trial_id"]))
        return Page(whole, page.total, page.number)

    def evidence(self) -> Page:
        """A finding's trials, each with its score's `detail` and what it should have scored."""
        page, among = self.trials(), "trial_id in (select unnest($ids::varchar[]))"
        more = f"""
            select trial_id, corrected, corrected_output, detail from ({_OF_FINDING}) left join (
              from score_history where scoring_id = $scoring and metric = $metric and {among}
            ) using (trial_id) where {among}
        """
        rows = {row["trial_id"]: row for row in page.rows}
        for found in self._fetch(more, ids=[*rows]):
            rows[found["trial_id"]] |= found
        return page

    def scenarios(self, size: int = PAGE_SIZE) -> Page:
        """Each row has the scenario's `data`, and by agent its mean, trials and one quoted."""
        order = SCENARIO_ORDERS[self.chosen.sort or "disagreement"]
        page = self._page(self._scenarios(), order, size)
        rows = {row["scenario_id"]: row | {"agents": {}} for row in page.rows}
        among = "scenario_id in (select unnest($ids))"
        for case in self._fetch(f"from cases where {among}", ids=[*rows] or [None]):
            rows[case["scenario_id"]]["data"] = case["data"]
        cells = f"""
            select scenario_id, agent, avg(value) as mean, count(*) as repeats,
              to_json(arg_min({_QUOTED}, repeat)) as first,
              to_json(arg_min({_QUOTED}, (coalesce(value, 'inf'), repeat))) as lowest,
              to_json(arg_min({_QUOTED}, (coalesce(-value, 'inf'), repeat))) as highest,
              arg_min({{trial_id: trial_id, repeat: repeat, status: status, value: value,
                        score: score}},
                      repeat, {REPEATS_SHOWN}) as trials
            from scored where {among} group by all
        """
        for cell in self._fetch(cells, ids=[*rows] or [None]):
            rows[cell["scenario_id"]]["agents"][cell["agent"]] = cell
        add_excerpts([*rows.values()], self.inputs, self.rule)
        return Page([*rows.values()], page.total, page.number, size)

    def _scenarios(self) -> str:
        lead = "round(max(x) filter (agent = $agent) - max(x) filter (agent = $baseline), 12)"
        gap = f"abs({lead})" if self.baseline else "round(max(x) - min(x), 12)"
        having = [f"bool_or({' and '.join(['true', *self._holding(_AGENT_FILTERS)])})"]
        if self.chosen.outcome and self.rule:
            sign = -1 if self.rule.better == "lower" else 1
            ahead = f"{sign} * if(baseline = $agent, -1, 1) * round(ours.x - theirs.x, 12)"
            test = f"{ahead} {OUTCOMES[self.chosen.outcome]} 0"
            having.append(f"scenario_id in ({_WITH_OUTCOME.format(test=test)})")
        if self.chosen.text:
            own = "select scenario_id from scored where coalesce(agent = $agent, true)"
            having.append(f"({_IN_SCENARIO} or scenario_id in ({own} and {_IN_TRIAL}))")
        return f"""
            select scenario_id, if(count(x) > 1, {gap}, null) as gap, min(place) as place,
              avg(x) filter (coalesce(agent = $agent, true)) as mean,
              max(most) - min(least) as spread, min(finished) != max(finished) as mixed
            from (
              select scenario_id, agent, round(avg(value), 12) as x, min(place) as place,
                min(value) as least, max(value) as most, bool_or(status = $status) as has_status,
                bool_and(status = 'ok') as finished
              from scored where {" and ".join(self._cases())} group by all
            ) group by scenario_id having {" and ".join(having)}
        """

    def _holding(self, filters: dict[str, str]) -> list[str]:
        return [sql for name, sql in filters.items() if getattr(self.chosen, name) is not None]

    def _cases(self) -> list[str]:
        tests = ["true"]
        if self.chosen.slice:
            sliced = "coalesce(nullif(json_extract_string(data, $pointer), ''), 'none') = $slice"
            tests.append(_IN_CASES.format(sliced))
        return tests

    def _page(self, query: str, order: str, size: int = PAGE_SIZE) -> Page:
        number = self.chosen.page
        rows = self._fetch(
            f"select *, count(*) over () as total from ({query}) order by {order}, place "
            f"limit {size} offset {(number - 1) * size}"
        )
        counted = rows or self._fetch(f"select count(*) as total from ({query})")
        return Page(rows, counted[0]["total"], number, size)

    def _fetch(self, sql: str, **more: Any) -> list[Row]:
        return fetch(self.db, _TABLES + sql, **self.given, **more)
