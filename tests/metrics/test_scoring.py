"""What each trial gets from `use` and `value` metrics, and what `validate` refuses."""

import pytest

from tests.provider import Raw, calling, completion

AGENTS = """
prompts: {ask: "{{ scenario.say }}"}
agents: {solo: {prompt: ask}}
"""


def scores(project, column="scenario_id"):
    found = {}
    for row in project.sql("from scores"):
        found.setdefault(row["metric"], {})[row[column]] = (row["status"], row["value"])
    return found


def says(*texts, **fields):
    return [{"id": text, "say": text, **fields} for text in texts]


def test_a_value_is_a_number_a_boolean_or_none_and_anything_else_is_an_error(project):
    project.spec(
        AGENTS,
        scenarios=says("0.5", "true", "null", "7", "NaN", "[1]", '"0.25"', '"1,5"', '""', "{"),
        metrics={"m": {"value": "{{ output | from_json }}", "range": [0, 1]}},
    )
    project.provider.answer = lambda request: request.prompt.replace("NaN", '"NaN"')
    project.run(exit_code=3)
    found = scores(project)["m"]
    assert {said: got for said, got in found.items() if got != ("error", None)} == {
        "0.5": ("ok", 0.5),
        "true": ("ok", 1),
        '"0.25"': ("ok", 0.25),
        "null": ("not_applicable", None),
    }
    assert len(found) == 10


def test_a_metric_that_raises_or_gives_nan_says_how_few_were_scored(project):
    project.write(
        "mine.py",
        """
        import sys
        import evalspec

        @evalspec.metric
        def fussy(text):
            if text == "b":
                raise KeyError("no such thing")
            return {"a": lambda: 1, "c": lambda: float("nan"), "d": sys.exit}[text]()
        """,
    )
    metrics = {"m": {"use": "fussy", "with": {"text": "{{ output }}"}}}
    project.spec(AGENTS, scenarios=says(*"abcd"), metrics=metrics, plugins="mine.py")
    result = project.cli("run", "spec.yaml", "--full")
    assert result.exit_code == 3
    assert "1 of 4 scored" in result.stdout
    rows = project.sql("select detail->>'error' as error from scores order by scenario_id")
    assert [row["error"] for row in rows] == [
        None,
        "KeyError: 'no such thing' (mine.py:7)",
        "NaN is not a number",
        "SystemExit (mine.py:8)",
    ]


def test_what_failed_and_errored_trials_get(project):
    length, tokens = "{{ output | length }}", "{{ trial.tokens }}"
    bounded = {"value": length, "range": [1, 9]}
    project.spec(
        AGENTS,
        scenarios=says("fine", "cut", "down", hard=False),
        models={"default": project.provider.model(retries=0)},
        metrics={
            "bounded": bounded,
            "lower": bounded | {"better": "lower"},
            "neither": bounded | {"better": "neither"},
            "unbounded": {"value": length},
            "boolean": {"value": "{{ output == 'fine' }}"},
            "text_boolean": {"value": "{% if output %}true{% else %}false{% endif %}"},
            "share": {"use": "contains", "with": {"actual": "{{ output }}", "expected": "fi"}},
            "tokens": {"value": tokens, "range": [0, 99]},
            "sql": {"sql": "select trial_id, count(*) as value from calls group by all"},
            "skip": bounded | {"on_failure": "skip"},
            "number": bounded | {"on_failure": 2},
            "partial": {"value": "{{ output.upper() | length }}", "on_failure": "score"},
            "when_scenario": bounded | {"when": "{{ scenario.hard }}"},
            "when_local": bounded | {"when": "{% set h = scenario.hard %}{{ h }}"},
            "when_output": bounded | {"when": "{{ output == 'other' }}"},
        },
    )
    answers = {"fine": "fine", "cut": completion(None, "length"), "down": Raw(503)}
    project.provider.answer = lambda request: answers[request.prompt]
    project.run(exit_code=3)
    found = scores(project)
    for name in ("when_scenario", "when_local"):
        assert set(found.pop(name).values()) == {("not_applicable", None)}
    assert found["when_output"]["fine"] == ("not_applicable", None)
    assert {got["down"] for got in found.values()} == {("error", None)}
    assert {got["cut"][0] for got in found.values()} == {"failed"}
    assert {name: got["cut"][1] for name, got in found.items()} == {
        "bounded": 1,
        "lower": 9,
        "neither": None,
        "unbounded": None,
        "boolean": 0,
        "text_boolean": 0,
        "share": 0,
        "tokens": 15,
        "sql": 1,
        "skip": None,
        "number": 2,
        "partial": None,
        "when_output": 1,
    }


def test_baseline_is_the_same_scenario_and_repeat_in_the_same_cell(project):
    project.spec(
        """
        matrix: {size: [s, l]}
        prompts:
          a: "a {{ matrix.size }} {{ scenario.say }} {{ trial.repeat }}"
          b: "b {{ matrix.size }} {{ scenario.say }} {{ trial.repeat }}"
        agents: {new: {prompt: a}, old: {prompt: b}}
        compare: {agents: [new, old], baseline: old}
        repeats: 2
        metrics:
          paired: {value: "{{ output[1:] == baseline.output[1:] }}"}
          own: {value: "{{ output | length }}", agents: [old]}
        """,
        scenarios=says("x", "y"),
    )
    cut = completion(None, "length")
    project.provider.answer = lambda r: cut if r.prompt == "b l y 2" else r.prompt
    project.run()
    counts = project.sql(
        "select metric, agent[:3] as agent, status, count(*) n, min(value) low "
        "from scores group by all order by all"
    )
    assert [tuple(row.values()) for row in counts] == [
        ("own", "new", "not_applicable", 8, None),
        ("own", "old", "failed", 1, None),
        ("own", "old", "ok", 7, 7),
        ("paired", "new", "not_applicable", 1, None),
        ("paired", "new", "ok", 7, 1),
        ("paired", "old", "not_applicable", 8, None),
    ]


def test_tool_metrics_read_the_calls_of_a_real_loop(project):
    project.write("tools.py", 'def add(a: int, b: int):\n    "Adds."\n    return a + b\n')
    calls = {"tool_calls": "{{ tool_calls }}"}
    project.spec(
        """
        prompts: {ask: "{{ scenario.say }}"}
        tools: {add: {python: "tools:add"}}
        agents: {solo: {prompt: ask, tools: [add]}}
        """,
        scenarios=says("use", "refuse"),
        metrics={
            "called": {
                "use": "tool_called",
                "with": calls | {"tool": "add", "arguments": {"a": 1}},
            },
            "order": {"use": "tools_in_order", "with": calls | {"expected": ["add"]}},
            "budget": {"use": "tool_budget", "with": calls | {"at_most": 1}},
        },
    )
    both = calling(("add", "{oops"), ("add", {"a": 1, "b": 2}))
    project.provider.answer = lambda request: both if request.prompt == "use" else "done"
    project.run()
    found = {name: (got["use"][1], got["refuse"][1]) for name, got in scores(project).items()}
    assert found == {"called": (1, 0), "order": (1, 0), "budget": (0, 1)}


MATCH = {"actual": "{{ output }}", "expected": "{{ scenario.say }}"}
LENGTH = {"value": "{{ output | length }}"}
MISTAKES = [
    ({"use": "exact_mach", "with": MATCH}, 'Did you mean "exact_match"?'),
    ({"use": "contains", "with": {"actual": "{{ output }}", "expcted": 1}}, 'mean "expected"?'),
    ({"use": "contains", "with": {"actual": "{{ output }}"}}, "missing a required argument"),
    ({"use": "contains", "with": MATCH | {"actual": "output"}}, 'write "{{ output }}"'),
    ({"use": "contains", "with": MATCH | {"expected": "scenario.say"}}, '"{{ scenario.say }}"'),
    ({"use": "regex_match", "with": {"actual": "{{ output }}", "pattern": "("}}, "no regular"),
    ({"use": "matches_schema", "with": {"actual": "{{ output }}", "schema": "s"}}, "no schema"),
    (LENGTH | {"on_failure": "worst"}, "needs a `range`"),
    (LENGTH | {"on_failure": 5, "range": [0, 1]}, "on_failure is outside"),
    (LENGTH | {"examples": [{"output": "abc", "expect": 2}]}, "gives 3 on this example"),
    (LENGTH | {"examples": [{"output": "abc", "expect": None}]}, "expects not applicable"),
    (LENGTH | {"examples": [{"output": 5, "expect": None}]}, "gives an error"),
]


def test_every_mistake_in_the_metrics_is_reported_together_before_any_call(project):
    metrics = {f"m{n}x": metric for n, (metric, _) in enumerate(MISTAKES)}
    project.spec(AGENTS, scenarios=says("a"), metrics=metrics)
    result = project.cli("run", "spec.yaml")
    assert (result.exit_code, project.provider.requests) == (2, [])
    for name, (_, words) in zip(metrics, MISTAKES, strict=True):
        assert any(name in line and words in line for line in result.stderr.splitlines()), name


@pytest.mark.parametrize(
    "metric",
    [
        {"use": "exact_match", "with": MATCH, "examples": [{"output": "a", "expect": True}]},
        {
            "value": "{{ steps.n / scenario.of }}",
            "when": "{{ scenario.of }}",
            "examples": [
                {"steps": {"n": 1}, "scenario": {"of": 3}, "expect": 0.333},
                {"scenario": {"of": 0}, "expect": None},
            ],
        },
    ],
)
def test_examples_lay_their_fields_over_the_first_scenario(project, metric):
    project.spec(
        "agents: {solo: {steps: [{name: n, value: '{{ scenario.say }}'}]}}",
        scenarios=says("a", of=1),
        metrics={"m": metric},
    )
    assert project.cli("validate", "spec.yaml").exit_code == 0
