"""Whole runs against a provider that misbehaves, and the limits on what they spend."""

import random
import threading
import time
from collections import Counter

import pytest

from tests.provider import DROP, Raw, completion
from tests.runner.trouble import PATIENCE, SPEC, one, scenarios, write_spec

PANEL = """
prompts: {ask: "Say {{ scenario.id }} {{ input.seat }}"}
agents:
  voter: {prompt: ask}
  panel: {steps: [{name: votes, agent: voter, each: SEATS, with: {seat: "{{ key }}"}}]}
metrics: {size: {value: "{{ output | join | length }}"}}
compare: {agents: [panel]}
"""
FAULTS = {
    "429": Raw(429, "slow down", {"Retry-After": "0.01"}),
    "500": Raw(500, "oops"),
    "503": Raw(503, "<html>busy</html>"),
    "drop": DROP,
    "hang": DROP,
    "html": Raw(200, "<html>hello</html>"),
    "empty": Raw(200, {"choices": []}),
    "torn": Raw(200, '{"choices": [{"mess'),
}


@pytest.mark.parametrize("route", [{}, {"transport": "litellm"}], ids=["direct", "litellm"])
def test_30_percent_faults_give_the_scores_of_a_clean_run(project, provider, route):
    tries, dealt, over = Counter(), Counter(), threading.Event()

    def unreliable(request):
        tries[request.prompt] += 1
        dice = random.Random(f"{request.prompt}/{tries[request.prompt]}")
        if dice.random() >= 0.3:
            return request.prompt
        dealt[kind := dice.choice(list(FAULTS))] += 1
        if kind == "hang":
            over.wait(PATIENCE)
        return FAULTS[kind]

    write_spec(
        project, 30, PANEL.replace("SEATS", "3"), concurrency=16, timeout=1, retries=30, **route
    )
    project.run()
    provider.answer = unreliable
    project.run("--fresh")
    over.set()
    assert dealt.keys() == FAULTS.keys()
    rows = "select scenario_id, scores.status, value, output, tokens from scores join trials"
    copies = f"select count(*) n from ({rows} using (trial_id, scenario_id)) r group by r"
    assert project.sql(copies) == [{"n": 2}] * 30
    assert one(project, "select count(*) from calls") == 180


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Raw(401, "Incorrect API key sk-very-secret"), "401"),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), "insufficient_quota"),
        (Raw(429, "tomorrow", {"Retry-After": "86400"}), "86,400 s"),
    ],
    ids=["key", "quota", "long wait"],
)
def test_a_hopeless_fault_stops_the_run_at_once(project, provider, answer, cause):
    write_spec(project, 40, api_key="sk-very-secret")
    provider.answer = lambda _: answer
    result = project.cli("run", "spec.yaml")
    said = " ".join(result.output.split())
    assert (result.exit_code, cause in said, "very-secret" in said) == (3, True, False)
    assert len(provider.requests) <= 3
    assert one(project, "select count(*) from trials where status = 'error'") == 40
    provider.answer = lambda request: request.prompt
    assert project.run("--resume")["status"] == "complete"


@pytest.mark.parametrize(
    ("limits", "usage"),
    [({"tokens": 150}, (10, 5)), ({"cost_usd": 145}, (10, 5)), ({"tokens": 150}, None)],
    ids=["tokens", "cost", "no usage"],
)
def test_a_limit_holds_to_within_the_calls_in_flight(project, provider, limits, usage):
    """A call is 15 tokens and $15, or about as many by its length."""
    price = {"input": 1e6, "output": 1e6}
    write_spec(project, 8, PANEL.replace("SEATS", "5"), limits, price=price)
    provider.answer = lambda request: completion(request.prompt, usage=usage)
    assert project.run(exit_code=3)["status"] == "incomplete"
    first = len(provider.requests)
    assert 9 <= first <= 10 + 2
    assert "limit of" in one(project, "select reason from runs")
    project.run("--resume", exit_code=3)  # reused calls are free
    assert 9 <= len(provider.requests) - first <= 10 + 2


def test_limits_on_a_trial_fail_it_the_same_way_when_it_is_replayed(project, provider):
    text = """
    prompts: {ask: "Say {{ scenario.id }}"}
    agents:
      solo: {prompt: ask}
      loop: {steps: [{name: again, agent: solo, rounds: 9}]}
    metrics: {size: {value: "{{ output | length }}"}}
    compare: {agents: [loop]}
    """
    for limits, pause in (({"trial_calls": 4}, 0), ({"trial_seconds": 0.1}, 0.11)):
        provider.answer = lambda request, pause=pause: time.sleep(pause) or request.prompt
        write_spec(project, 2, text, limits)
        provider.requests.clear()
        for flags in (["--fresh"], []):
            assert project.run(*flags)["agents"]["loop"]["failed"] == 2
            assert len(provider.requests) == 2 * limits.get("trial_calls", 1)


@pytest.mark.parametrize(("size", "seats"), [(1, 24), (8, 3)], ids=["one trial", "many"])
def test_branches_keep_the_concurrency_full_and_never_pass_it(project, provider, size, seats):
    full = threading.Barrier(12, timeout=PATIENCE)
    provider.answer = lambda _: str(full.wait())
    write_spec(project, size, PANEL.replace("SEATS", str(seats)), concurrency=12, retries=0)
    project.run()
    assert provider.most_in_flight == 12


def test_a_log_says_what_a_waiting_run_waits_for(project, provider, monkeypatch):
    monkeypatch.setattr("evalspec.runner.progress._LOG_SECONDS", 0.05)
    answers = iter([Raw(429, "later", {"Retry-After": "0.5"})])
    provider.answer = lambda request: next(answers, request.prompt)
    project.spec(SPEC, scenarios=scenarios(1))
    lines = project.cli("run", "spec.yaml").stderr.splitlines()
    assert "0/1 trials, 0 new tokens, 1× HTTP 429" in lines
    assert lines[-1].startswith("1/1 trials, 15 new tokens, 1× HTTP 429, in ")
