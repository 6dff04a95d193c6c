"""SQL metrics: checked and run on a read-only copy of one run, in a process of their own."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from evalspec.metrics.scorer import Scored, Scorer, ScorerContext, scorer_error
from evalspec.plugins import Score
from evalspec.spec.declarations import Metric, Spec
from evalspec.spec.templates import Scope
from evalspec.store.schema import TRACE_TABLES, VIEWS, Connection, in_use, literal
from evalspec.store.scratch import workspace
from evalspec.trace import Trial

Rows = dict[str, list[tuple[Any, Any]]]
"""Each trial's values, with their details."""


class Query(Struct, frozen=True):
    sql: str
    seconds: float
    megabytes: int


class SqlScorer(Scorer, frozen=True, dict=True):
    needs_whole_run = True
    answer: Rows | str = ""  # what the query gave, or what went wrong

    @staticmethod
    def takes(metric: Metric) -> bool:
        return metric.sql is not None

    @cached_property
    def reads(self) -> frozenset[str]:
        return self.metric.names.union(
            re.findall(r"(?:from|join)\s+(tool_calls)\b", (self.metric.sql or "").lower())
        )

    def mistakes(self, spec: Spec) -> Iterator[str]:
        if self.metric.examples or self.metric.reference:
            yield ": SQL reads stored traces, so it takes no `examples` or `reference`"

    def read_run(self, db: Connection, context: ScorerContext) -> Scorer:
        """The first SQL metric runs the queries of all, so the run is copied only once."""
        if "sql" not in context.shared:
            context.shared["sql"] = run_queries(db, queries_of(context.spec), context.scoring_id)
        return replace(self, answer=context.shared["sql"][self.metric.name])

    async def assess(self, view: Scope, trial: Trial, context: ScorerContext) -> Scored:
        if isinstance(self.answer, str):
            return scorer_error(self.answer)
        rows = self.answer.get(trial.id, [(self.metric.default, None)])
        if len(rows) > 1:
            return scorer_error(
                f"the query gives {len(rows)} rows for this trial; group by trial_id"
            )
        return self.read(Score(*rows[0]))


def queries_of(spec: Spec) -> dict[str, Query]:
    return {
        name: Query(given["sql"], given.get("timeout", 120), given.get("memory_mb", 2000))
        for name, given in spec.document.get("metrics", {}).items()
        if name in spec.metrics and spec.metrics[name].sql is not None
    }


def columns_of(queries: dict[str, Query]) -> dict[str, dict[str, str] | str]:
    """For each query, its columns' types or what is wrong. Even binding runs parts of a query."""
    if not queries:
        return {}
    with workspace() as db, _copy(db, "", "") as file:
        return _ask(file, "columns", queries)


def run_queries(
    db: Connection, queries: dict[str, Query], scoring_id: str
) -> dict[str, Rows | str]:
    """For each query, its rows or what went wrong. `db` holds one run."""
    if not queries:
        return {}
    with _copy(db, scoring_id, " ".join(q.sql for q in queries.values()).lower()) as file:
        return _ask(file, "rows", queries)


@contextmanager
def _copy(db: Connection, scoring_id: str, sql: str) -> Iterator[Path]:
    """A file with the run's traces, and its scenarios as this scoring sees them.

    Tables can be large, so those that `sql` cannot reach are left empty.
    """
    names = f"trials {sql} {'call_log' * ('calls' in sql)}"
    limit = {t: "" if t in names or "query" in sql else "limit 0" for t in TRACE_TABLES}
    with tempfile.TemporaryDirectory(prefix="evalspec-") as folder:
        file, home = Path(folder, "run.duckdb"), in_use(db)
        db.execute(f"attach {literal(file)} as copied (row_group_size 2048); begin")
        for table in set(TRACE_TABLES) - {"scenarios"}:
            # Judges come later, and a rescoring must see what the first scoring saw.
            traced = "purpose != 'judge'" if table == "call_log" else "true"
            db.execute(f"create table copied.{table} as from {table} where {traced} {limit[table]}")
        db.execute(
            "create table copied.scenarios as select run_id, scenario_id, "
            "coalesce(new.data, old.data) as data from scenarios as old left join "
            "(from scenario_changes where scoring_id = ?) as new using (run_id, scenario_id) "
            + limit["scenarios"],
            [scoring_id],
        )
        db.execute(f"use copied; create view calls as {VIEWS['calls']}; commit")
        db.execute(f"use {home}; detach copied")
        yield file


def _ask(file: Path, task: str, queries: dict[str, Query]) -> dict[str, Any]:
    """One process answers them in turn. If a query ends it, a new one takes the rest."""
    program = str(Path(__file__).with_name("sql_process.py"))
    answers: list[Any] = []
    while waiting := list(queries.values())[len(answers) :]:
        done = subprocess.run(
            [sys.executable, "-P", program, str(file), task],
            input=json.dumps([asdict(query) for query in waiting]).encode(),
            capture_output=True,
            check=False,
            start_new_session=True,  # a first Ctrl-C still gets its report
        )
        lines = done.stdout.split(b"\n")[:-1]
        answers += map(json.loads, lines)
        if len(lines) < len(waiting):
            answers.append(_cause_of_death(done, waiting[len(lines)]))
    return dict(zip(queries, answers, strict=True))


def _cause_of_death(done: subprocess.CompletedProcess[bytes], query: Query) -> str:
    if done.returncode == -signal.SIGALRM:
        return f"the query ran for more than {query.seconds:g} s; `timeout` allows more"
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"the query's process died: {last_words or 'it may have run out of memory'}"
