"""SQL metrics read one run's traces, and can do nothing else."""

import sys

import pytest

from evalspec.metrics.sql import Query, columns_of, run_queries
from evalspec.store.scratch import workspace
from tests.provider import completion

SPEC = """
prompts: {ask: "{{ scenario.say }}"}
agents: {solo: {prompt: ask}}
scenarios: [{id: a, say: a, n: 3}, {id: b, say: b, n: 4}, {id: cut, say: cut, n: 5}]
"""
EVERY = "select trial_id, {} as value from trials"


def ask(*queries, seconds=60, megabytes=2000):
    """Straight to the runner, past the checks that `validate` makes first."""
    with workspace() as db:
        db.execute("insert into packed_trials (trial_id, run_id) values ('t', 'r')")
        asked = {str(n): Query(sql, seconds, megabytes) for n, sql in enumerate(queries)}
        answers = list(run_queries(db, asked, "s").values())
        assert db.execute("select count(*) from trials").fetchall() == [(1,)]
    return answers


def test_each_trial_gets_its_row_and_only_this_run_is_seen(project):
    project.provider.answer = lambda r: completion(None, "length") if r.prompt == "cut" else "hi"
    project.spec(SPEC)
    project.run()
    only_a = (
        "select trial_id, 2.5 as value, {'why': 'a'} detail from trials where scenario_id = 'a'"
    )
    queries = {
        "trials": EVERY.format("count(*) over ()") + "; -- a comment",
        "joined": EVERY.format("data->>'n'") + " join scenarios using (scenario_id)",
        "request": "select trial_id, len(request->>'$.messages[0].content') as value from calls",
        "only_a": only_a,
        "null": EVERY.format("if(scenario_id = 'a', true, null)"),
        "twice": EVERY.format(1) + ", range(2)",
        "infinite": EVERY.format("1 / 0"),
        "broken": EVERY.format("scenario_id::int"),
    }
    metrics = {name: {"sql": sql} for name, sql in queries.items()}
    project.spec(SPEC, metrics=metrics | {"default": {"sql": only_a, "default": 0}})
    report = project.run(exit_code=3)
    rows = project.sql(
        "select metric, list(coalesce(value::text, status) order by scenario_id) as got "
        "from scores group by all"
    )
    assert {row["metric"]: " ".join(row["got"]) for row in rows} == {
        "trials": "3.0 3.0 3.0",
        "joined": "3.0 4.0 5.0",
        "request": "1.0 1.0 3.0",
        "only_a": "2.5 not_applicable failed",
        "default": "2.5 0.0 0.0",
        "null": "1.0 not_applicable failed",
        "twice": "error error error",
        "infinite": "error error failed",
        "broken": "error error error",
    }
    assert report["metrics"]["null"]["range"] == [0, 1]
    detail = "select detail from scores where metric = 'only_a' and scenario_id = 'a'"
    assert project.sql(detail) == [{"detail": {"why": "a"}}]


def hostile(folder):
    secret = folder / "secret.csv"
    secret.write_text("7\n")
    return [
        "delete from trials returning trial_id, 1 as value",
        "with d as (delete from trials returning trial_id) select trial_id, 1 as value from d",
        f"{EVERY.format(1)}; drop table trials",
        f"copy trials to '{folder}/stolen.csv'",
        f"attach '{folder}/stolen.duckdb'",
        "set enable_external_access = true",
        EVERY.format("content") + f", read_text('{secret}')",
        EVERY.format("column0") + f", '{secret}'",
        EVERY.format("len(file)") + f", glob('{folder}/*')",
    ]


def test_a_query_cannot_write_or_read_files(tmp_path):
    *refused, after = ask(*hostile(tmp_path), EVERY.format(1))
    assert all(isinstance(answer, str) for answer in refused), refused
    assert after == {"t": [[1, None]]}
    assert [path.name for path in tmp_path.iterdir()] == ["secret.csv"]


def test_validate_refuses_what_could_never_run(project):
    queries = [*hostile(project.folder), "select 1", EVERY.format("tokns"), "from scores", ""]
    project.spec(SPEC, metrics={f"m{n}": {"sql": sql} for n, sql in enumerate(queries)})
    said = project.errors()
    assert [n for n in range(len(queries)) if f"metrics.m{n}:" not in said] == []
    assert "must give trial_id and value" in said
    assert '"tokens"' in said


@pytest.mark.parametrize(
    "endless", ["sleep_ms(100000000)", "(select sum(hash(range)) from range(1000000000000000))"]
)
def test_a_query_is_stopped_at_its_time_limit_and_the_next_still_runs(endless):
    with workspace() as db:
        db.execute("insert into packed_trials (trial_id) values ('t')")
        queries = {
            "a": Query(EVERY.format(endless), 0.2, 500),
            "b": Query(EVERY.format(1), 60, 500),
        }
        answers = run_queries(db, queries, "s")
    assert "more than 0.2 s" in answers["a"]
    assert answers["b"] == {"t": [[1, None]]}


def test_checking_a_query_has_the_time_limit_too():
    sql = EVERY.format(1) + ", range(coalesce(sleep_ms(100000000)::int, 1))"
    assert "more than 0.2 s" in columns_of({"m": Query(sql, 0.2, 500)})["m"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_query_is_held_to_its_memory_and_to_the_trials_of_the_run():
    one_string, a_list, rows, stranger = ask(
        EVERY.format("len(repeat(trial_id, 900000000))"),
        EVERY.format("(select len(list(range)) from range(1000000000))"),
        EVERY.format(1) + ", range(1000000000000)",
        "select [1] as trial_id, 1 as value",
        megabytes=100,
    )
    assert "more than 100 MB" in one_string
    assert "more than 100 MB" in a_list
    assert "far more rows" in rows
    assert "of no trial" in stranger


def test_a_spec_sets_the_time_limit(project):
    project.spec(SPEC, metrics={"m": {"sql": EVERY.format("sleep_ms(100000000)"), "timeout": 2}})
    project.run("--limit=1", exit_code=3)
    assert "more than 2 s" in project.sql("from scores")[0]["detail"]["error"]
