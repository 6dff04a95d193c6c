"""What is paid for again and what is not, and what a run says that it costs."""

import json

import duckdb
import pytest

from tests.provider import Raw, calling, completion

ASK = {"prompts": {"ask": "Say {{ scenario.word }}"}, "metrics": {"one": {"value": 1}}}
SOLO = {"solo": {"prompt": "ask"}}


def write(project, words=("a", "b"), agents=SOLO, **model):
    project.write("rows.jsonl", "\n".join(json.dumps({"word": word}) for word in words))
    models = {"default": project.provider.model(**model)}
    project.spec(**ASK, agents=agents, scenarios="rows.jsonl", models=models)


def test_deleting_a_row_without_an_id_pays_for_no_other(project, provider):
    provider.answer = lambda request: f"{request.prompt} {len(provider.requests)}"
    write(project, ["a", "b", "b", "c"], concurrency=1)
    project.run()
    write(project, ["b", "b", "c"])
    run = project.run()["run_id"]
    assert len(provider.requests) == 4
    rows = project.sql(f"select output from trials where run_id = '{run}' order by scenario_id")
    assert [row["output"] for row in rows] == ["Say b 2", "Say b 3", "Say c 4"]


def test_a_row_inserted_above_gets_no_copy_of_another_rows_sample(project, provider):
    provider.answer = lambda _: f"Sample {len(provider.requests)}"
    models = {"default": provider.model(concurrency=1)}
    for notes in ("xy", "wxy", "wxy"):
        rows = [{"word": "a", "note": note} for note in notes]
        project.spec(**ASK, agents=SOLO, scenarios=rows, models=models)
        run = project.run()["run_id"]
        assert len(
            project.sql(f"select distinct output from trials where run_id = '{run}'")
        ) == len(rows)
    assert len(provider.requests) == 3


def test_correcting_a_field_that_is_not_sent_pays_for_nothing(project, provider):
    write(project)
    project.run()
    project.write("rows.jsonl", '{"word": "a", "expected": 1}\n{"word": "b", "expected": 2}')
    project.run()
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [("{}", "{}/"), *((f"{{}}?{n}=first-01", f"{{}}?{n}=second-01") for n in ("key", "sig"))],
)
def test_the_spelling_of_an_address_or_a_number_is_no_new_request(project, provider, before, after):
    write(project, api_base=before.format(provider.url), params={"temperature": 0, "top_p": 1})
    project.run()
    write(project, api_base=after.format(provider.url), params={"top_p": 1, "temperature": 0.0})
    assert project.run()["reused_calls"] == 2
    write(project, api_base=f"{provider.url}/other", params={"top_p": 1, "temperature": 0.0})
    assert project.run()["reused_calls"] == 0


def test_a_rotated_key_in_the_address_can_be_resumed(project, provider):
    write(project, api_base=f"{provider.url}?key=first-0123456789")
    project.run()
    write(project, api_base=f"{provider.url}/?key=second-0123456789")
    assert project.run("--resume")["reused_calls"] == 2


def test_a_rerun_is_priced_from_its_stored_tokens(project, provider):
    costs = []
    for price in (
        {},
        {"price": {"input": 1, "output": 2}},
        {"price": {"input": 10, "output": 0}},
        {},
    ):
        write(project, **price)
        costs.append(project.run()["agents"]["solo"]["cost_usd"])
    assert costs == [None, pytest.approx(40e-6), pytest.approx(200e-6), None]
    assert len(provider.requests) == 2


def test_calls_in_flight_are_reserved_for(project, provider):
    provider.answer = lambda request: completion("Yes", usage=(4000, 1000))
    model = provider.model(concurrency=640, price={"input": 10, "output": 10})  # $0.05 a call
    rows = [{"word": number} for number in range(700)]
    project.spec(
        **ASK, agents=SOLO, scenarios=rows, models={"default": model}, limits={"cost_usd": 1}
    )
    project.run(exit_code=3)
    assert len(provider.requests) in (20, 21)


def test_another_description_of_a_tool_cannot_be_resumed(project, provider):
    provider.answer = lambda request: (
        "Yes" if len(request["messages"]) > 1 else calling(("now", {}))
    )
    agents, tools = {"solo": {"prompt": "ask", "tools": ["now"]}}, {"now": {"python": "own:now"}}
    project.spec(**ASK, agents=agents, tools=tools, scenarios=[{"word": "a"}])
    project.write("own.py", 'def now() -> int:\n    "The hour."\n    return 1')
    project.run()
    project.run("--resume")
    project.write("own.py", 'def now() -> int:\n    "The minute."\n    return 1')
    refused = project.cli("run", "spec.yaml", "--resume")
    assert (refused.exit_code, "a tool's description" in refused.stderr) == (2, True)


def judged(project, provider, **metric):
    price = {"input": 1000, "output": 1000}
    elsewhere = {"model": "openai/grader", "api_base": f"{provider.url}/grader", "price": price}
    project.spec(
        models={"default": provider.model(price={"input": 1, "output": 1}), "grader": elsewhere},
        prompts=ASK["prompts"] | {"grade": "Is {{ output }} right? " + "Mind the rules. " * 100},
        agents=SOLO,
        scenarios=[{"word": "a"}, {"word": "b"}],
        metrics={
            "right": {"judge": {"prompt": "grade", "model": "grader", "samples": 3}, **metric}
        },
    )
    provider.answer = lambda request: {"score": 1} if request.schema else "Yes"


def test_a_run_says_where_each_model_is(project, provider):
    judged(project, provider)
    said = project.cli("run", "spec.yaml", "--api-base", f"{provider.url}/moved").stderr
    assert f'Model "default" is openai/scripted, at {provider.url}/moved.' in said
    assert f'Model "grader" is openai/grader, at {provider.url}/grader.' in said


def test_a_plan_prices_its_judges(project, provider):
    judged(project, provider)
    plan = project.json("plan", "spec.yaml")
    (judge,) = plan["judges"]
    assert judge["calls"] == plan["judge_calls"] == 6
    # Each call has about 400 tokens of rules, 100 of instructions, and two replies of 300.
    assert judge["cost_usd"] == pytest.approx(6 * 1100 * 1000 / 1e6, rel=0.05)
    assert plan["cost_usd"] == pytest.approx(judge["cost_usd"] + plan["agents"]["solo"]["cost_usd"])


def test_a_run_whose_judge_fails_an_example_is_not_complete(project, provider):
    judged(project, provider, examples=[{"output": "No", "expect": 0}])
    assert project.cli("run", "spec.yaml").exit_code == 2
    assert project.sql("select status from runs") == [{"status": "incomplete"}]


@pytest.mark.parametrize("each", [2, "{{ scenario.word | list }}"])
def test_more_items_needed_than_there_are_is_an_error(project, provider, each):
    steps = [{"name": "votes", "agent": "solo", "each": each, "min_ok": 3}]
    write(project, ["ab"], SOLO | {"panel": {"steps": steps}})
    result = project.cli("run", "spec.yaml")
    assert (result.exit_code, provider.requests) == (2 if each == 2 else 3, [])
    assert "`min_ok` is 3" in " ".join(result.output.split())


def test_reasoning_that_was_stored_as_part_of_the_answer_is_split_off(project, provider):
    write(project, ["a"])
    project.run()
    unsplit = {"content": "Let me think.</think>\n\nA", "finish_reason": "stop"}
    with duckdb.connect("results/evalspec.duckdb") as db:
        db.execute("update packed_call_log set response = ?", [json.dumps(unsplit)])
    run = project.run()["run_id"]
    assert project.sql(f"select output from trials where run_id = '{run}'") == [{"output": "A"}]
    assert len(provider.requests) == 1


def test_a_cost_that_only_litellm_knew_outlives_format_1(project):
    write(project)
    project.run()
    with duckdb.connect("results/evalspec.duckdb") as db:
        db.execute("update packed_call_log set cost_usd = 0.25, list_cost_usd = null")
    for _ in range(2):
        assert project.run()["agents"]["solo"]["cost_usd"] == 0.5


def test_a_resumed_run_has_one_price_for_all_its_trials(project, provider):
    write(project, price={"input": 100, "output": 100})
    project.run("--limit", 1)
    write(project, price={"input": 1, "output": 2})
    assert project.run("--resume")["agents"]["solo"]["cost_usd"] == pytest.approx(40e-6)
    write(project)
    assert project.run("--resume")["agents"]["solo"]["cost_usd"] is None
    assert len(provider.requests) == 2


@pytest.mark.parametrize("first", [completion("No", usage=(10, 1)), Raw(400, "content filter")])
def test_a_cheap_first_call_lets_no_flood_of_dear_ones_in(project, provider, first):
    provider.answer = lambda r: first if r.prompt == "Say 0" else completion("A", usage=(10, 2000))
    model = provider.model(concurrency=200, price={"input": 0, "output": 25})  # $0.05 a call
    rows, limits = [{"word": number} for number in range(200)], {"cost_usd": 1}
    project.spec(**ASK, agents=SOLO, scenarios=rows, models={"default": model}, limits=limits)
    assert 1 <= project.run(exit_code=3)["agents"]["solo"]["cost_usd"] < 1.2


def test_a_stored_reply_that_broke_off_is_asked_for_again(project, provider):
    write(project, ["a"])
    project.run()
    with duckdb.connect("results/evalspec.duckdb") as db:
        half = json.dumps({"content": "Sa", "finish_reason": "abort"})
        db.execute("update packed_call_log set response = ?", [half])
    assert [project.run()["reused_calls"] for _ in range(2)] == [0, 1]
