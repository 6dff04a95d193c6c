from statistics import fmean, stdev

import pytest
from scipy import stats

from evalspec.stats.intervals import Sample, difference_interval
from tests.recordings import FAILS, SCORE, record


def test_failures_are_counted_and_the_figure_without_them_stands_beside(project):
    record(project, {"base": [FAILS] * 6 + [0.9] * 24, "new": [0.7] * 6 + [0.6] * 24})
    report = project.run()
    base, (found,) = report["agents"]["base"]["metrics"]["score"], report["comparisons"]
    assert (base["mean"], base["mean_finished"]) == pytest.approx((0.72, 0.9))
    assert (base["n"], base["n_finished"]) == (30, 24)
    expected = difference_interval(Sample.of([0.7] * 6 + [-0.3] * 24), (0, 1))
    figures = [found[key] for key in ("diff", "low", "high", "p")]
    assert figures == pytest.approx([-0.1, expected.low, expected.high, expected.p])
    assert (found["verdict"], found["finished"]["verdict"]) == ("inconclusive", "worse")
    finished = [found["finished"][key] for key in ("n", "mean", "baseline_mean", "diff")]
    assert finished == pytest.approx([24, 0.6, 0.9, -0.3])
    assert [found[key] for key in ("wins", "ties", "losses")] == [6, 0, 24]
    assert found["scenarios_needed"] > 30


def test_errors_are_left_out_of_both_sides_until_over_a_fifth_voids_the_verdict(project):
    scores = {
        "base": [1] * 4 + [0] * 16,
        "few": [None] * 4 + [1] * 16,
        "many": [None] * 5 + [1] * 15,
    }
    record(project, scores)
    few, many = project.run(exit_code=3)["comparisons"]
    assert [few[key] for key in ("verdict", "lost", "n", "baseline_mean")] == ["better", 4, 16, 0]
    assert (many["verdict"], many["lost"]) == ("invalid", 5)


def test_direction_margin_and_primary_decide_what_a_difference_is_called(project):
    metrics = {
        "lower": SCORE | {"better": "lower"},
        "neither": SCORE | {"better": "neither"},
        "loose": SCORE | {"margin": 0.5},
    }
    scores = {"base": [0.4] * 30, "new": [0.7] * 29 + [0.4]}
    record(project, scores, metrics=metrics, compare={"primary": "lower"})
    found = project.run()["comparisons"]
    assert [(c["metric"], c["verdict"], c["exploratory"], c["wins"]) for c in found] == [
        ("lower", "worse", False, 0),
        ("score", "better", True, 29),
        ("neither", "differs", True, 29),
        ("loose", "equivalent", True, 29),
    ]


def test_interval_t_is_the_plain_paired_test(project):
    base, new = [0.1, 0.5, 0.3, 0.4, 0.2], [0.3, 0.6, 0.35, 0.6, 0.3]
    record(project, {"base": base, "new": new}, compare={"interval": "t"})
    (found,), test = project.run()["comparisons"], stats.ttest_rel(new, base)
    expected = [*test.confidence_interval(), test.pvalue]
    assert [found["low"], found["high"], found["p"]] == pytest.approx(expected)


def test_a_cluster_is_one_observation_and_slices_keep_their_natural_order(project):
    fields = {"repo": [*"aaaaaabc", None, None], "hops": [10] * 6 + [2, 2, None, 2]}
    scores = {"base": [0] * 10, "new": [1] * 6 + [0.5, 0, 0, 0]}
    record(project, scores, fields=fields, compare={"cluster": "repo", "slices": ["hops"]})
    report = project.run()
    (found,) = report["comparisons"]
    assert [found[key] for key in ("n", "diff", "mean", "wins")] == pytest.approx([5, 0.3, 0.3, 7])
    assert [(s["value"], s["comparisons"][0]["n"]) for s in report["slices"]] == [
        ("2", 3),
        ("10", 1),
        ("none", 1),
    ]
    assert all(part["comparisons"][0]["exploratory"] for part in report["slices"])


def test_repeats_are_averaged_first_and_give_spread_and_pass_rates(project):
    metrics = {"half": {"value": "{{ output.score / 2 }}", "range": [0, 1]}}
    record(project, {"a": [[1, 1, 1], [1, 0, FAILS], [0, 0, 0], [1, 1]]}, metrics=metrics)
    both = project.run()["agents"]["a"]["metrics"]
    found = both["score"]
    assert (found["n"], found["mean"]) == pytest.approx((4, fmean([1, 1 / 3, 0, 1])))
    assert found["repeat_means"] == pytest.approx([3 / 4, 2 / 4, 1 / 3])
    assert found["repeat_sd"] == pytest.approx(stdev([3 / 4, 2 / 4, 1 / 3]))
    assert found["pass_at_k"] == pytest.approx({"1": 7 / 12, "2": 2 / 3, "3": 2 / 3})
    assert found["pass_all_k"] == pytest.approx({"1": 7 / 12, "2": 1 / 2, "3": 1 / 3})
    assert both["half"]["pass_at_k"] == {}


def spending(score, tokens, cost_usd=None):
    return [{"score": score, "tokens": tokens, "cost_usd": cost_usd, "latency_s": tokens}] * 3


def test_ratios_and_the_frontier_go_by_price(project):
    scores = {
        "base": spending(0.5, 100, 0.02),
        "dear": spending(0.9, 400, 0.1),
        "beaten": spending(0.5, 50, 0.03),
        "free": spending(0.1, 900, 0),
    }
    record(project, scores)
    report = project.run()
    ratios = [report["comparisons"][0][f"{name}_ratio"] for name in ("token", "cost", "latency")]
    assert ratios == pytest.approx([4, 5, 4])
    assert report["frontier"]["agents"] == ["base", "dear", "free"]

    record(project, scores | {"free": spending(1, None)})
    report = project.run()
    assert report["comparisons"][2]["token_ratio"] is None
    assert report["frontier"] == {
        "cost": "cost_per_trial",
        "agents": ["base", "dear"],
        "unplaced": ["free"],
        "estimated": [],
    }


def test_an_agent_is_compared_within_its_matrix_cell(project):
    def giving(score):
        return {"steps": [{"name": "out", "value": {"score": score}}]}

    project.spec(
        matrix={"level": [0.25, 0.5]},
        agents={"base": giving("{{ matrix.level }}"), "new": giving("{{ matrix.level * 2 }}")},
        scenarios=[{"id": n} for n in range(3)],
        metrics={"score": SCORE},
        compare={"agents": ["base", "new"]},
        gates=[{"metric": "score", "agent": "new", "min": 0.75}],
    )
    report = project.run(exit_code=1)
    assert [(c["agent"], c["baseline"], c["diff"]) for c in report["comparisons"]] == [
        ("new[level=0.25]", "base[level=0.25]", 0.25),
        ("new[level=0.5]", "base[level=0.5]", 0.5),
    ]
    assert [gate["passed"] for gate in report["gates"]] == [False, True]


def test_an_interval_stops_at_0_only_where_the_definition_rules_out_less(project):
    metrics = {
        "tokens": {"value": "{{ trial.tokens }}"},
        "length": {"value": "{{ output.found | select('gt', 0) | list | length }}"},
        "missing": {"use": "set_missing", "with": {"actual": [], "expected": "{{ output.found }}"}},
        "rows": {
            "sql": "select trial_id, count(*) filter (tokens > 0) as value from trials group by 1"
        },
        "balance": {"value": "{{ 2 - output.found | length }}"},
    }
    rows = [{"score": n, "tokens": n, "found": [1, 2][:n]} for n in (0, 0, 2)]
    record(project, {"a": rows}, {"value": "{{ output.score }}"}, metrics=metrics)
    found = project.run()["agents"]["a"]["metrics"]
    assert {name for name in found if found[name]["low"] < 0} == {"score", "balance"}


def test_gains_and_losses_that_cancel_are_no_difference(project):
    record(project, {"base": [0.1, 0.2, 0.6], "new": [0.2, 0.4, 0.3]})
    assert project.run()["comparisons"][0]["diff"] == 0


def test_huge_scores_do_not_break_the_report(project):
    scores = {"base": [1e300, -1e300, 1], "new": [-1e300, 1e300, 2]}
    record(project, scores, {"value": "{{ output.score }}"})
    assert project.cli("run", "spec.yaml").exit_code == 3
