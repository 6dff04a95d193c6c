"""What the headline and the gates make of wins, prices and small samples."""

import pytest

from tests.recordings import SCORE, flat, record


def said(project, *flags):
    return flat(project.cli("run", "spec.yaml", *flags).stdout)


def priced(score, tokens, cost_usd, size=12):
    return [{"score": score, "tokens": tokens, "cost_usd": cost_usd}] * size


def test_an_agent_ahead_on_every_scenario_is_not_just_called_inconclusive(project):
    record(project, {"A": [0.5] * 12, "B": [0.6] * 12})
    assert said(project).startswith(
        "B wins 12 scenarios and loses none (p < 0.001). The difference in means is not settled."
    )
    (found,) = project.json("report")["comparisons"]
    assert (found["verdict"], found["sign_p"]) == ("inconclusive", 2 / 4096)


def test_winning_most_scenarios_with_the_lower_mean_claims_nothing(project):
    record(project, {"A": [0.5] * 14 + [1], "B": [0.51] * 14 + [0]})
    assert said(project).startswith("Inconclusive")
    assert project.json("report")["comparisons"][0]["sign_p"] < 0.001


def test_the_sign_test_counts_clusters_and_minds_the_direction(project):
    clustered = {"fields": {"document": [*range(7)] * 2}, "compare": {"cluster": "document"}}
    record(project, {"A": [0.6] * 14, "B": [0.5] * 14}, SCORE | {"better": "lower"}, **clustered)
    assert said(project).startswith("B wins 7 clusters and loses none (p = 0.016).")


@pytest.mark.parametrize(
    ("costs", "price"),
    [
        ((0.001, 0.025), "at 25.0× the cost."),
        ((0, 0.00002), "at $0.000020 a trial against $0.00."),
        ((0.001, None), "at 0.29× the tokens."),
        ((0, 0), "at 0.29× the tokens."),
    ],
)
def test_the_headline_gives_cost_when_prices_are_known(project, costs, price):
    record(project, {"small": priced(0, 100, costs[0]), "large": priced(1, 29, costs[1])})
    assert f"over 12 scenarios, {price}" in said(project)


def test_one_reply_without_usage_leaves_the_frontier_in_dollars(project):
    scores = {
        "cheap": [*priced(0.9, 100, 0.001, 11), {"score": 0.9}],
        "dear": priced(0.9, 29, 0.025),
        "unpriced": priced(0.5, 10, None),
    }
    record(project, scores)
    assert project.run()["frontier"] == {
        "cost": "cost_per_trial",
        "agents": ["cheap"],
        "unplaced": ["unpriced"],
        "estimated": ["cheap"],
    }
    whole = said(project, "--full")
    assert "at about 25.0× the cost" in whole and "about $0.0010" in whole
    assert "against cost: cheap. Estimated, since some replies gave no usage: cheap. Left" in whole


def test_a_cost_that_is_always_0_has_no_width(project):
    metrics = {
        "cost": {"value": "{{ trial.cost_usd }}", "better": "lower"},
        "queried": {"sql": "select trial_id, cost_usd as value from trials", "better": "lower"},
    }
    record(project, {"a": priced(0, 9, 0), "b": priced(1, 9, 0)}, metrics=metrics)
    report = project.run()
    found = [*report["comparisons"][1:], *map(report["agents"]["a"]["metrics"].get, metrics)]
    assert [(each["low"], each["high"]) for each in found] == [(0, 0)] * 4


def test_amounts_keep_above_0_through_arithmetic_and_queries(project):
    def query(value):
        return {"sql": f"select trial_id, {value} as value from trials group by trial_id"}

    metrics = {
        "cents": {"value": "{{ (trial.cost_usd * 100) | round(2) }}"},
        "rate": {"value": "{{ trial.tokens / 2 if trial.tokens else 0 }}"},
        "distance": {"value": "{{ (output.score - 0) | abs }}"},
        "summed": query("round(coalesce(sum(cost_usd), 0) * 1.5, 4)::double"),
        "cases": query("sum(case when tokens > 1 then 2 else 0 end)"),
        "zero": {"value": "{{ output.score * 0 }}"},
        "saving": {"value": "{{ 1 - trial.cost_usd }}"},
        "spare": query("2 - sum(tokens)"),
    }
    record(project, {"a": [*priced(0, 0, 0, 2), *priced(1, 2, 1, 1)]}, metrics=metrics)
    found = project.run()["agents"]["a"]["metrics"]
    assert {name for name in found if found[name]["low"] < 0} == {"saving", "spare"}


@pytest.mark.parametrize(
    ("scores", "exit_code", "reason"),
    [
        ([1] * 18 + [0] * 2, 0, "the verdict is inconclusive; a loss of up to 0.281 is not ruled"),
        ([0] * 10 + [1] * 10, 1, "it is worse than main"),
        ([None] + [1] * 19, 3, "missing through errors"),
        ([1] + [{"score": None}] * 19, 1, "too few pairs"),
    ],
    ids=["noise", "worse", "missing", "invalid"],
)
def test_no_regression_fails_only_on_a_clear_loss_or_no_verdict(project, scores, exit_code, reason):
    gates = [{"metric": "score", "no_regression": True}]
    record(project, {"main": [1] * 20, "new": scores}, gates=gates)
    (gate,) = project.run(exit_code=exit_code)["gates"]
    assert (gate["condition"], gate["passed"]) == ("no_regression", exit_code == 0)
    assert reason in gate["reason"]


def test_no_regression_needs_a_baseline_and_a_direction(project):
    gates = [{"metric": "score", "no_regression": True}]
    record(project, {"a": [1]}, gates=gates)
    assert "`no_regression` needs an agent besides the baseline" in project.errors()
    record(project, {"a": [1], "b": [1]}, SCORE | {"better": "neither"}, gates=gates)
    assert "nothing is worse" in project.errors()


@pytest.mark.parametrize(("size", "passes"), [(27, False), (28, True)])
def test_validate_warns_exactly_when_an_unchanged_agent_would_fail_its_gate(project, size, passes):
    scores = [n % 2 for n in range(size)]
    record(project, {"a": scores, "b": scores}, gates=[{"metric": "score", "not_worse_by": 0.1}])
    warned = flat(project.cli("validate", "spec.yaml").stdout)
    assert ("warning gate-underpowered: With 27 scenarios" in warned) != passes
    assert ("That takes 28 scenarios" in warned) != passes
    assert project.run(exit_code=0 if passes else 1)["gates"][0]["passed"] == passes


def test_a_run_cut_short_by_its_budget_says_what_it_found_and_that_it_is_partial(project):
    project.spec(
        prompts={"wrong": "no {{ scenario.id }}", "right": "yes {{ scenario.id }}"},
        agents={"old": {"prompt": "wrong"}, "new": {"prompt": "right"}},
        scenarios=[{"id": n} for n in range(60)],
        metrics={"correct": {"value": "{{ 'yes' in output }}"}},
        limits={"tokens": 15 * 30},
    )
    text = said(project, "--concurrency", 1)
    report = project.json("report", exit_code=3)
    finished = report["cut_short"]["scenarios"]
    assert 13 <= finished == report["comparisons"][0]["n"] <= 15
    assert text.startswith(
        f"This result is partial: {finished} of 60 scenarios finished before the run stopped. "
        "new beats old on correct"
    )
    assert "the limit of 450 tokens" in text and "--resume" in text
    assert report["cut_short"]["verdicts"][0]["verdict"] == "better"
    assert report["comparisons"][0]["verdict"] == "invalid"
