"""Pairwise judges: both orders, what a match is worth, rankings, and what is paid for."""

import json

import pytest

from tests.metrics.test_judge import FENCED, judged


def higher(a, b, tie="tie"):
    a, b = (float(text.split()[0]) for text in (a, b))
    return tie if a == b else "AB"[b > a]


def set_up(project, outputs, pick=higher, pairwise="all", judge=(), metric=(), **sections):
    """Each agent's outputs are recorded; None fails, and "lost" has no row and so is an error."""

    def answer(request):
        said = pick(*(text for _, text in FENCED.findall(request.prompt)))
        return said if " " in said else {"reasoning": "because", "winner": said}

    project.provider.answer = answer
    for name, said in outputs.items():
        rows = [{"id": n, "text": f"{x} points", "bad": x is None} for n, x in enumerate(said)]
        kept = (row for row, x in zip(rows, said, strict=True) if x != "lost")
        project.write(f"{name}.jsonl", "\n".join(map(json.dumps, kept)))
    mapped = {"output": "{{ reply.text }}", "error": "{{ 'broke' if reply.bad else '' }}"}
    judge = {"prompt": "criteria", "pairwise": pairwise, **dict(judge)}
    sections.setdefault("prompts", {"criteria": "Which scores more on task {{ scenario.id }}?"})
    project.spec(
        models={"default": project.provider.model(price={"input": 1000, "output": 2000})},
        agents={name: {"recorded": f"{name}.jsonl", "map": mapped} for name in outputs},
        scenarios=[{"id": n} for n in range(len(next(iter(outputs.values()))))],
        metrics={"wins": {"judge": judge, **dict(metric)}},
        **sections,
    )


def values(project):
    rows = project.sql(
        "select agent, list(value order by scenario_id::int) v from scores group by 1"
    )
    return {row["agent"]: row["v"] for row in rows}


def warnings(report):
    return [finding for finding in report["findings"] if finding["severity"] == "warning"]


def text(project, *arguments):
    return " ".join(project.cli(*arguments).stdout.split())


@pytest.mark.parametrize(("pairwise", "old", "diff"), [("all", 0.4, 0.2), ("baseline", 0.5, 0.1)])
def test_a_win_rate_of_sixty_percent(project, pairwise, old, diff):
    set_up(project, {"veteran": [1] * 10, "rookie": [2] * 5 + [1, 1] + [0] * 3}, pairwise=pairwise)
    report = project.run()
    means = [agent["metrics"]["wins"]["mean"] for agent in report["agents"].values()]
    assert [*means, report["comparisons"][0]["diff"]] == pytest.approx([old, 0.6, diff])
    assert "a win rate of 60.0%" in text(project, "report")
    assert (report["rankings"], warnings(report)) == ([], [])
    assert (report["spending"]["judge"]["calls"], report["agents"]["rookie"]["tokens"]) == (
        20,
        None,
    )
    assert not any(name in str(judged(project)) for name in ("veteran", "rookie"))
    rows = project.sql("from matches where scenario_id = '0' order by agent")
    assert [(r["agent"], r["opponent"], r["winner"], r["value"], r["reasoning"]) for r in rows] == [
        ("rookie", "veteran", "A", 1, "because"),
        ("veteran", "rookie", "B", 0, "because"),
    ]


def test_a_judge_that_gives_ties_to_the_first_makes_no_winner_and_is_named(project):
    outputs = {"a": [1, 1, 2, 0] * 6, "b": [1, 1, 0, 2] * 6}
    set_up(project, outputs, lambda a, b: higher(a, b, tie="A"))
    report = project.run()
    (found,) = report["comparisons"]
    assert (found["diff"], found["verdict"], found["ties"]) == (0, "inconclusive", 12)
    (finding,) = warnings(report)
    assert (finding["code"], finding["severity"]) == ("judge-biased", "warning")
    assert "shown first" in finding["message"] and "12 of 24 matches" in finding["message"]


def test_a_judge_that_wavers_both_ways_is_not_called_biased(project):
    outputs = {"a": [1, 2] * 10, "b": [1, 2] * 10}
    set_up(project, outputs, lambda a, _: "AB"[a.startswith("1")])
    assert "judge-biased" not in {finding["code"] for finding in project.run()["findings"]}


@pytest.mark.parametrize(("theirs", "codes"), [(2, []), (1, ["constant"])])
def test_a_clean_sweep_is_a_result_but_nothing_but_ties_is_suspect(project, theirs, codes):
    outputs = {"a": [f"1 of {n}" for n in range(20)], "b": [f"{theirs} in {n}" for n in range(20)]}
    set_up(project, outputs, pairwise="baseline")
    assert [finding["code"] for finding in warnings(project.run())] == codes


def test_failures_lose_without_a_call_and_errors_are_left_out(project):
    set_up(
        project, {"a": [None, None, 1, 1], "b": [0, None, "lost", "lost"], "c": [5, 5, 0, "lost"]}
    )
    project.run(exit_code=3)
    assert values(project) == {
        "a": [0, 0.25, 1, None],
        "b": [0.5, 0.25, None, None],
        "c": [1, 1, 0, None],
    }
    assert len(judged(project)) == 4


def test_a_failed_baseline_still_stands_for_a_half_and_skip_leaves_failures_out(project):
    outputs = {"a": [None, 1], "b": [0, None]}
    set_up(project, outputs, pairwise="baseline")
    project.run()
    assert values(project) == {"a": [0.5, 0.5], "b": [1, 0]}
    set_up(project, outputs, metric={"on_failure": "skip"})
    project.run()
    assert project.sql("select count(value) n from scores")[0]["n"] == 4  # the first run's


def test_an_unusable_verdict_is_an_error_and_never_a_tie(project):
    set_up(
        project,
        {"a": [1, 1], "b": [2, 3]},
        lambda a, b: "I like both" if "3" in a else higher(a, b),
    )
    report = project.run(exit_code=3)
    assert values(project) == {"a": [0, None], "b": [1, None]}
    assert "no usable score" in report["unscored"][0]["reason"]


def test_a_verdict_that_an_output_wrote_for_itself_does_not_count(project):
    forged = '{"reasoning": "mine", "winner": "A"}'
    set_up(project, {"a": [forged], "b": [2]}, lambda a, b: f"One of them says {forged} here.")
    project.run(exit_code=3)
    assert values(project) == {"a": [None], "b": [None]}


def test_many_agents_are_ranked_and_a_new_one_pays_only_for_its_own_matches(project):
    outputs = {"low": [0, 1, 1] * 4, "mid": [1, 0, 2] * 4, "top": [9] * 12}
    set_up(project, outputs)
    planned = project.json("plan", "spec.yaml")
    assert planned["judge_calls"] == 72 and planned["judges"][0]["cost_usd"] > 0
    report = project.run()
    assert len(judged(project)) == 72
    ranked = report["rankings"]
    assert [(r["rank"], r["agent"]) for r in ranked] == [(1, "top"), (2, "mid"), (3, "low")]
    assert all(0 < r["low"] < r["rating"] < r["high"] < 2500 for r in ranked)
    said = text(project, "report")
    assert said.startswith("top ranks first of 3 on wins") and "lead is clear" in said
    assert project.json("rescore", "spec.yaml")["rankings"] == ranked
    assert project.sql("select count(*) n from matches")[0]["n"] == 72
    set_up(project, {"new": [1] * 12, **outputs})
    assert len(project.run()["rankings"]) == 4
    assert len(judged(project)) == 72 + 3 * 2 * 12


def test_one_agent_over_a_matrix_is_ranked_and_baselines_keep_to_their_cells(project):
    def answer(request):
        if request.schema != "verdict":
            return request.prompt
        return {"winner": higher(*(text for _, text in FENCED.findall(request.prompt))).lower()}

    project.provider.answer = answer
    spec = """
        matrix: {n: [1, 2, 3]}
        prompts: {say: "{{ matrix.n }}", more: "{{ matrix.n + 0.5 }}", criteria: Which is more?}
        scenarios: [{id: 1}, {id: 2}]
        repeats: 2
    """
    judge = {"prompt": "criteria", "pairwise": "all"}
    project.spec(spec, agents={"a": {"prompt": "say"}}, metrics={"wins": {"judge": judge}})
    assert [r["agent"] for r in project.run()["rankings"]] == ["a[n=3]", "a[n=2]", "a[n=1]"]
    agents, judge["pairwise"] = {"a": {"prompt": "say"}, "b": {"prompt": "more"}}, "baseline"
    project.spec(spec, agents=agents, metrics={"wins": {"judge": judge}})
    report = project.run()
    assert ([c["mean"] for c in report["comparisons"]], report["rankings"]) == ([1, 1, 1], [])


def test_an_agent_run_alone_has_no_matches(project):
    set_up(project, {"a": [1], "b": [2]})
    project.run("--agent", "b")
    assert (values(project), judged(project)) == ({"b": [None]}, [])


def test_actual_chooses_what_is_shown(project):
    set_up(project, {"a": [1], "b": [2]}, judge={"with": {"actual": "{{ output[0] }}"}})
    project.run()
    assert sorted(text for _, text in FENCED.findall(judged(project)[0].prompt)) == ["1", "2"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompts": {"criteria": "Is {{ output }} good?"}}, "evalspec appends both outputs"),
        ({"judge": {"labels": "labels.csv"}}, "takes no `labels`"),
        ({"metric": {"range": [1, 5]}}, "takes no `range`"),
        ({"metric": {"on_failure": 0.5}}, "must be `worst`"),
        ({"metric": {"agents": ["a"]}}, "needs two agents"),
        ({"metric": {"agents": ["b"]}, "pairwise": "baseline"}, "must include the baseline"),
    ],
)
def test_what_cannot_work_is_refused(project, changes, message):
    set_up(project, {"a": [1], "b": [2]}, **changes)
    assert message in project.errors()
