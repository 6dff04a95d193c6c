"""A metric that reads what could not be observed: the report says why, and nobody wins on it."""

from html import unescape

import pytest

from tests.recordings import FAILS, flat, record

WHY = "its tool calls are unknown; give them in map.tool"
UNSEEN = {"score": None}


@pytest.fixture
def run(project):
    project.write(
        "own.py",
        f"""
        import evalspec

        @evalspec.metric(range=(0, 1))
        def searched(score):
            unknown = {{"excluded": {WHY!r}, "unknown": "tool_calls"}}
            return evalspec.Score(None, unknown) if score is None else score
        """,
    )
    metric = {"use": "searched", "with": {"score": "{{ output.score }}"}}

    def run(scores, **sections):
        record(project, scores, metric, plugins="own.py", **sections)
        return project.run(exit_code=int("gates" in sections))

    return run


def test_every_format_gives_the_reason_once(project, run):
    report = run({"seen": [1] * 12, "hidden": [UNSEEN] * 12})
    assert report["unobserved"] == [
        {"metric": "score", "agent": "hidden", "trials": 12, "unknown": "tool_calls", "reason": WHY}
    ]
    for flags in ([], ["--full"], ["--format", "markdown"], ["--format", "html"]):
        said = flat(unescape(project.cli("report", *flags).stdout))
        assert said.count(f"score does not apply to hidden: {WHY}.") == 1, flags
        assert "what it reads could not be observed on 12 scenarios" in said
    assert WHY in project.cli("report", "--format", "junit").stdout


def test_its_failures_alone_do_not_make_it_lose(run):
    scores = {"seen": [1] * 30, "hidden": [FAILS] * 28 + [UNSEEN] * 2, "other": [0.5] * 30}
    report = run(scores, gates=[{"metric": "score", "agent": "hidden", "no_regression": True}])
    assert report["agents"]["hidden"]["metrics"]["score"]["mean"] is None
    found = report["comparisons"][0]
    assert [found[key] for key in ("verdict", "losses", "sign_p")] == ["invalid", 0, None]
    assert [place["agent"] for place in report["leaderboard"]] == ["seen", "other"]
    assert "could not be observed" in report["gates"][0]["reason"]


def test_a_few_unobserved_trials_are_left_out_and_over_a_fifth_void_the_verdict(project, run):
    scores = {"base": [0] * 30, "few": [UNSEEN] + [1] * 29, "many": [UNSEEN] * 7 + [1] * 23}
    report = run(scores)
    assert [found["verdict"] for found in report["comparisons"]] == ["better", "invalid"]
    assert [place["agent"] for place in report["leaderboard"]] == ["few", "base"]
    assert "does not apply to 1 of few's 30 trials" in flat(project.cli("report").stdout)


def test_a_function_whose_calls_are_unknown_does_not_lose_to_one_that_reports_them(project):
    project.write("own.py", "def ask(): return {'calls': [{'tool': 'search', 'arguments': {}}]}")
    function = {"python": "own:ask", "request": {}}
    project.spec(
        agents={
            "open": function | {"map": {"tool_calls": "{{ reply.calls }}"}},
            "closed": function,
        },
        scenarios=[{"id": n} for n in range(12)],
        metrics={"searched": {"value": "{{ tool_calls | length > 0 }}"}},
    )
    said = flat(project.cli("run", "spec.yaml").stdout)
    assert said.startswith("No verdict on closed against open on searched")
    assert "searched does not apply to closed: " in said and "map.tool_calls" in said
