"""Trials that already exist: in a file, or in an earlier run."""

from itertools import pairwise

import duckdb
import pytest

from tests.provider import Raw

SCENARIOS = [{"id": "007", "answer": "x"}, {"id": "b", "answer": "y"}]
READ = {"error": "{{ reply.error }}", "output": "{{ reply.said }}", "tokens": "{{ reply.tokens }}"}
FILES = {
    "csv": "\ufeffid;said;tokens;error\r\n007;x;5;\r\nb;;9;gave up\r\n"
    "007;z;;\r\nextra;x;1;\r\n;;;\r\n",
    "jsonl": """
        {"id": "007", "said": "x", "tokens": 5}
        {"id": "b", "tokens": 9, "error": "gave up"}
        {"id": "007", "said": "z"}
        {"id": "extra", "said": "x"}
    """.rstrip(" "),
    "yaml": """
        - {id: 007, said: x, tokens: 5}
        - {id: b, tokens: 9, error: gave up}
        - {id: 007, said: z}
        - {id: extra, said: x}
    """,
}


def write_spec(project, file, read=READ, scenarios=SCENARIOS):
    agents = {"old": {"recorded": file, "map": read}}
    metrics = {"right": {"value": "{{ output == scenario.answer }}"}}
    project.spec(agents=agents, scenarios=scenarios, metrics=metrics)


@pytest.mark.parametrize("kind", [*FILES, "parquet"])
def test_every_format_gives_the_same_trials(project, kind):
    if kind == "parquet":
        project.write("rows.jsonl", FILES["jsonl"])
        duckdb.connect().execute("copy (from 'rows.jsonl') to 'rows.parquet'")
    else:
        project.write(f"rows.{kind}", FILES[kind])
    write_spec(project, f"rows.{kind}")
    result = project.cli("run", "spec.yaml")
    assert result.exit_code == 0, result.output
    assert 'left out 1 recorded row for no scenario, such as "extra"' in result.stderr
    rows = project.sql(
        "select scenario_id, repeat, trials.status, tokens, latency_s, value from trials "
        "join scores using (trial_id, scenario_id, repeat) order by all"
    )
    assert [tuple(row.values()) for row in rows] == [
        ("007", 1, "ok", 5, None, 1),
        ("007", 2, "ok", None, None, 0),
        ("b", 1, "failed", 9, None, 0),
    ]


def test_a_scenario_with_no_row_is_left_out_and_counted(project):
    project.write("rows.csv", "id,said,tokens,error\n007,x,5,\n")
    write_spec(project, "rows.csv")
    result = project.cli("run", "spec.yaml", "--full")
    assert result.exit_code == 3
    assert "old scores 1.000" in result.stdout
    assert "1 of 2 scored" in result.stdout
    assert "no recorded result" in result.stdout
    assert "--resume" not in result.stdout


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("id,n,tokens\nb,1,5\nb,1,5\n", 'rows.csv:3: agents.old: scenario "b" already has a row'),
        ("id,n,tokens\nb,1.5,5\n", "rows.csv:2: agents.old: map.repeat: 1.5 is not a whole"),
        ("id,n,tokens\nb,1,lots\n", 'rows.csv:2: agents.old: map.tokens: "lots" is not a number'),
        ("id,n,tokens\nb,1,1.234\n", "rows.csv:2: agents.old: map.tokens: 1.234 is not a whole"),
        ("task,n,tokens\nb,1,5\n", "map.scenario"),
        ("id,n,tokens\nq,1,5\n", 'its first is for "q"'),
    ],
)
def test_a_bad_row_is_refused_with_its_line(project, text, complaint):
    project.write("rows.csv", text)
    write_spec(project, "rows.csv", {"repeat": "{{ reply.n }}", "tokens": "{{ reply.tokens }}"})
    assert complaint in project.errors()


def test_external_agents_are_steps_like_any_other(project, provider):
    project.write("rows.csv", "id,said,tokens,error\n007,x,5,\nb,,9,gave up\n")
    project.write("doubling.py", "def twice(text): return {'text': text * 2, 'tokens': 2}")
    provider.answer = lambda request: Raw(200, {"text": request["text"] + "!", "tokens": 1})
    live = {
        "request": {"text": "{{ input.text }}", "tokens": 10},
        "map": {"output": "{{ reply.text }}", "tokens": "{{ reply.tokens }}"},
    }
    agents = {
        "file": {"recorded": "rows.csv", "map": READ},
        "function": live | {"python": "doubling:twice", "request": {"text": "{{ input.text }}"}},
        "program": live | {"command": ["cat"]},
        "service": live | {"http": {"url": provider.url}},
    }
    names = list(agents)
    steps = [{"name": "file", "agent": "file"}] + [
        {"name": name, "agent": name, "with": {"text": f"{{{{ steps.{before} }}}}"}}
        for before, name in pairwise(names)
    ]
    agents["chain"] = {"steps": steps}
    project.spec(agents=agents, scenarios=SCENARIOS, compare={"agents": ["chain"]})
    project.run()
    assert project.sql(
        "select status, reason, output, tokens from trials order by scenario_id"
    ) == [
        {"status": "ok", "reason": None, "output": "xx!", "tokens": 18},
        {"status": "failed", "reason": "file: gave up", "output": None, "tokens": 9},
    ]


@pytest.fixture
def earlier(project, provider):
    """A run named `first`, in old.duckdb, and a function that writes a spec which reads it."""
    provider.answer = lambda request: "x" if request.prompt == "Q1" else Raw(200, TRUNCATED)
    scenarios = [{"id": n, "question": f"Q{n}"} for n in (1, 2)]
    prompts = {"ask": "{{ scenario.question }}"}
    project.spec(
        "name: first", prompts=prompts, agents={"a": {"prompt": "ask"}}, scenarios=scenarios
    )
    project.run("--db", "old.duckdb")

    def read(scenarios=scenarios, **run):
        agent = {"run": {"id": "first", "agent": "a", "db": "old.duckdb"} | run}
        metrics = {"today": {"value": "{{ output == 'x' }}"}}
        project.spec(agents={"before": agent}, scenarios=scenarios, metrics=metrics)

    return read


TRUNCATED = {
    "choices": [{"finish_reason": "length", "message": {"content": None}}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 5},
}


def test_an_earlier_run_keeps_its_statuses_and_traces_under_todays_metrics(
    project, provider, earlier
):
    earlier()
    before = project.run()["agents"]["before"]
    assert (before["failed"], before["tokens"], before["metrics"]["today"]["mean"]) == (1, 30, 0.5)
    assert project.sql("select count(*) as n from calls") == [{"n": 2}]
    assert len(provider.requests) == 2


def test_an_earlier_run_that_is_no_baseline_is_refused(project, earlier):
    for change, complaint in [
        ({"scenarios": [{"id": 1, "question": "new"}]}, 'another "question" for scenario "1"'),
        ({"scenarios": [{"id": 9, "question": "Q9"}]}, "has none of these scenarios"),
        ({"agent": "b"}, 'has no agent "b"'),
        ({"id": "frist"}, '"frist"'),
        ({"db": "absent.duckdb"}, "absent.duckdb"),
    ]:
        earlier(**change)
        assert complaint in project.errors()


def test_an_earlier_run_follows_the_matrix_cell_by_cell(project):
    agents = {"a": {"steps": [{"name": "say", "value": "{{ matrix.k }}"}]}}
    shared = {"matrix": {"k": ["x", "y"]}, "scenarios": [{"id": 1}]}
    project.spec(name="first.yaml", agents=agents, **shared)
    project.run(spec="first.yaml")
    project.spec(agents={"old": {"run": {"id": "first", "agent": "a"}}}, **shared)
    project.run()
    taken = project.sql("select agent, output from trials where agent like 'old%' order by all")
    assert taken == [{"agent": "old[k=x]", "output": "x"}, {"agent": "old[k=y]", "output": "y"}]
