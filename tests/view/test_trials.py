"""A trial's conversation and evidence, the lists that lead to it, and a finding's page."""

import base64
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.environments.scripted import write_spec as with_environment
from tests.metrics.test_pairwise import set_up as with_matches
from tests.provider import calling
from tests.recordings import SCORE, flat, record

ROOT = Path(__file__).parents[2]
PICTURE = next((ROOT / "specs/data/pictures").glob("*.png"))
JUDGED = {"judge": {"rubric": "correctness", "with": {"question": "Q", "expected": "A"}}}
VERDICT = {"reasoning": "First.\nSecond.", "score": 1}


def shown(project, number=1):
    (run,) = project.sql("select run_id from runs")
    return project.json("show", f"{run['run_id']}-{number}")


def spoken(turns):
    return [(turn["speaker"], turn["content"]) for turn in turns]


def pager(reply):
    return re.search(r"(\d+) \w+</span>", reply.html.partition('class="pager"')[2])[1]


def test_a_tools_agent_speaks_under_its_own_name_and_its_caller_keeps_its_words(project, provider):
    def answer(request):
        if request.prompt.startswith("Help"):
            return "I am the helper."
        return "I am the lead." if request["messages"][1:] else calling(("ask", {"task": "Well?"}))

    provider.answer = answer
    project.spec(
        """
        prompts: {lead: Go, help: "Help: {{ input.task }}"}
        tools: {ask: {agent: helper, description: Ask.}}
        agents:
          helper: {prompt: help}
          lead: {prompt: lead, tools: [ask]}
          team: {steps: [{name: talk, agent: lead, each: {chair: 1}}]}
        compare: {agents: [team]}
        scenarios: [{id: x}]
        """
    )
    project.run()
    asking, answering = shown(project)["conversation"]
    assert spoken([asking, answering]) == [("chair", None), ("chair", "I am the lead.")]
    assert spoken(asking["calls"][0]["turns"]) == [("helper", "I am the helper.")]


def test_a_rejected_attempt_is_marked_with_its_problem(site, world):
    trial = world.trial["panel", "q1"]
    said = site.get(f"/trials/{trial}").text
    assert re.search(r"chair ✕ rejected attempt 1 .* Hmm\. too vague Ch chair attempt 2", said)
    lines = flat(world.cli("show", trial).stdout)
    assert re.search(r"chair \(REJECTED; attempt 1\): Hmm\. .* problem: too vague", lines)


def test_the_shipped_debaters_have_the_numbers_that_their_prompts_give_them(project, provider):
    provider.answer = lambda _: {"reasoning": "So.", "answer": 1}
    flags = ("--model", "openai/scripted", "--api-base", provider.url, "--limit", 1)
    project.run(*flags, "--repeats", 1, spec=ROOT / "specs/debate_vs_voting.yaml")
    turns = [t for t in shown(project, 2)["conversation"] if t["stage"] == "positions · round 2"]
    seats = [(turn["speaker"], turn["prompt"][-1]["content"][:17]) for turn in turns]
    assert seats == [(f"debater {n}", f"You are solver {n}.") for n in (1, 2, 3)]


def test_a_recorded_transcript_keeps_each_result_with_its_call_though_ids_repeat(project, view):
    def call(city):
        function = {"name": "weather", "arguments": json.dumps({"city": city})}
        return [
            {"role": "assistant", "tool_calls": [{"id": "same", "function": function}]},
            {"role": "tool", "tool_call_id": "same", "content": f"Rain in {city}"},
        ]

    messages = [{"role": "user", "content": "Weather?"}, *call("Oslo"), *call("Rome")]
    messages.append({"role": "assistant", "content": "Wet."})
    project.write("logs.jsonl", json.dumps({"id": "x", "log": messages}))
    mapped = {"messages": "{{ reply.log }}", "output": "{{ reply.log[-1].content }}"}
    project.spec(agents={"bot": {"recorded": "logs.jsonl", "map": mapped}}, scenarios=[{"id": "x"}])
    run = project.run()["run_id"]
    with view(project) as site:
        said = site.get(f"/trials/{run}-1").text.partition("Conversation")[2]
    assert re.search(r"user Weather\?.*city: Oslo → Rain in Oslo.*Rome → Rain in Rome.*Wet", said)


@pytest.mark.parametrize(
    "log", ["inspect/tools.eval", "otel/openinference.jsonl", "chat/anthropic.json"]
)
def test_an_imported_conversation_has_each_of_its_tool_calls_once(project, log):
    project.cli("import", ROOT / "tests/importers/fixtures" / log)
    stored = project.sql("select trial_id, list(tool) as tools from tool_calls group by all")
    assert stored
    for row in stored:
        turns = project.json("show", row["trial_id"])["conversation"]
        calls = [call for turn in turns for call in turn["calls"]]
        assert sorted(call["tool"] for call in calls) == sorted(row["tools"])
        assert all(call["key"] for call in calls)


def test_a_simulated_user_is_marked_and_has_the_last_word(project, provider, view):
    def answer(request):
        if request["messages"][0]["content"] == "Serve":
            return "Here you are."
        return "BYE" if request["messages"][2:] else "Tea, please."

    provider.answer = answer
    project.spec(
        """
        prompts: {serve: Serve, order: Order}
        agents:
          waiter: {system: serve}
          guest: {system: order}
          cafe: {conversation: {agent: waiter, user: guest, until: "{{ 'BYE' in message }}"}}
          day: {steps: [{name: visit, agent: cafe}]}
        compare: {agents: [cafe, day]}
        scenarios: [{id: x}]
        """
    )
    run = project.run()["run_id"]
    assert [(t["speaker"], t["content"], t["notes"]) for t in shown(project)["conversation"]] == [
        ("system", "Serve", []),
        ("user", "Tea, please.", ["simulated"]),
        ("cafe", "Here you are.", []),
        ("user", "BYE", ["simulated"]),
    ]
    as_a_step = spoken(shown(project, 2)["conversation"])
    assert as_a_step == [("user", "Tea, please."), ("waiter", "Here you are."), ("user", "BYE")]
    with view(project) as site:
        assert "model calls 1 " in site.get(f"/trials/{run}-1").text  # as tokens are the agent's


def test_each_table_shows_the_rows_that_were_changed_added_and_removed(project, view):
    project.write("orders.csv", "id,status\n1,open\n2,open\n3,open\n")
    statements = {
        "close": "update orders set status = '<b>shut</b>' where id = 1",
        "drop": "delete from orders where id = 2",
        "add": "insert into orders values (4, 'new')",
    }
    tools = {name: {"description": name, "sql": sql} for name, sql in statements.items()}
    tables = {"orders": "orders.csv", "spare": "orders.csv"}
    script = [[(name, {})] for name in tools]
    with_environment(project, {"tables": tables, "tools": tools}, {"x": script})
    run = project.run()["run_id"]
    with view(project) as site:
        said = site.get(f"/trials/{run}-1").text
    assert "~ changed 1 open <b>shut</b> + added 4 new − removed 2 open" in said
    for text in (said, flat(project.cli("show", f"{run}-1").stdout.replace(":", ""))):
        assert "env.orders 1 row changed, 1 row added, 1 row removed" in text
        assert "env.spare unchanged, with 3 rows" in text


def test_a_picture_in_the_trace_is_drawn_and_no_other_is_fetched(project, provider, view, page):
    held = "data:image/png;base64," + base64.b64encode(PICTURE.read_bytes()).decode()
    urls = [held, f"{provider.url}/x.png", "data:image/svg+xml,<svg onload=alert(1)>"]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    project.write(
        "logs.jsonl", json.dumps({"id": "x", "log": [{"role": "user", "content": parts}]})
    )
    agent = {"recorded": "logs.jsonl", "map": {"messages": "{{ reply.log }}", "output": "Seen"}}
    project.spec(agents={"bot": agent}, scenarios=[{"id": "x"}])
    run = project.run()["run_id"]
    with view(project) as site:
        page.goto(f"{site.url}/trials/{run}-1")
        assert page.locator("img").evaluate("only => only.naturalWidth") > 0
        assert page.get_by_text("An image that is not drawn").count() == 2


def test_a_trial_shows_each_match_with_the_verdicts_of_both_orders(project, view):
    def pick(a, b):
        return "A" if "3" in a + b else "AB"[b > a]  # against c, whichever is first

    with_matches(project, {"a": [1], "b": [2], "c": [3], "d": [None]}, pick)
    run = project.run()["run_id"]
    with view(project) as site:
        said = site.get(f"/trials/{run}-1").text
    assert "lost against b ✕ lost as A because ✕ lost as B because" in said
    assert "tie against c The verdict changed with the order. ✓ won as A because ✕ lost" in said
    assert "won against d No judge was asked" in said
    assert f"against b ({run}-2): lost" in project.cli("show", f"{run}-1").stdout


def test_values_are_shown_as_they_were_written(project, provider, view, page):
    project.write(
        "mine.py",
        """
        from evalspec import Score, metric

        def lines() -> list:
            "Give code."
            return ["def f():", "    return 1", *["x" * 20] * 3, "The end"]

        @metric
        def own(text):
            return Score(0.5, {"samples": [{"score": 1, "seed": 77}], "gap": 0.94 - 0.5})
        """,
    )
    project.spec(
        """
        plugins: [mine.py]
        prompts: {go: Go}
        tools: {lines: {python: "mine:lines", max_chars: 30}}
        agents: {a: {prompt: go, tools: [lines]}}
        scenarios: [{id: x}]
        """,
        metrics={"own": {"use": "own", "with": {"text": "{{ output }}"}}, "fair": JUDGED},
    )
    provider.answer = lambda asked: VERDICT if asked["messages"][1:] else calling(("lines", {}))
    trial = f"{project.run()['run_id']}-1"
    with view(project) as site:
        page.goto(f"{site.url}/trials/{trial}")
        page.locator(".use > summary").click()
        lines = page.locator(".use .result li").all_inner_texts()
        assert (lines[:2], lines[-1]) == (["def f():", "    return 1"], "The end")
        scores = page.locator("#scores").inner_text()
        assert "First.\nSecond." in scores
        assert re.search(r"seed\s+77\s+gap\s+0\.44\b", scores)
        page.get_by_role("link", name="Raw JSON").click()
        assert json.loads(page.locator("pre").inner_text()) == project.json("show", trial)
    assert "gap: 0.44\n" in project.cli("show", trial).stdout


def test_the_scenarios_list_tells_missing_scores_apart_and_minds_direction(project, view):
    metrics = {
        "odd": {"value": "{{ 1 / output.score }}", "when": "{{ scenario.id | int != 1 }}"},
        "size": SCORE | {"better": "neither"},
    }
    record(project, {"a": [1, 1, 1], "b": [0, 1, 1], "c": [1, 1, 0.5]}, metrics=metrics)
    project.run(exit_code=3)
    with view(project) as site:
        odd = site.get("/runs/spec/scenarios?metric=odd").html
        chips = [flat(text) for text in re.findall(r'class="chip[^>]*>([^<]*)', odd)]
        assert sorted(set(chips)) == ["! score error", "1", "2", "– not applicable"]
        assert "outcome any higher same lower" in site.get("/runs/spec/scenarios?metric=size").text
        for query, expected in (("losses", "2"), ("losses&agent=c", "1"), ("wins&agent=a", "2")):
            assert pager(site.get(f"/runs/spec/scenarios?outcome={query}")) == expected


def test_search_reads_values_and_outputs_but_not_json(project, view):
    texts = ['Say "hi"', "C:\\temp", "a\temp", {"deep": ["ZOË", 1234]}, "question"]
    outputs = [1, 1, 1, 1, {"score": 1, "said": "needle"}]
    record(project, {"a": outputs}, fields={"question": texts})
    project.run()
    wanted = {'say "hi"': 1, "C:\\temp": 1, "temp": 1, "zoë": 1, "234": 1, "question": 1}
    with view(project) as site:
        for text, number in (wanted | {"needle": 1, "deep": 0, "said": 0, '":"': 0}).items():
            for listing in ("scenarios", "trials"):
                reply = site.get(f"/runs/spec/{listing}?{urlencode({'text': text})}")
                assert (text, pager(reply)) == (text, str(number))


def test_a_finding_shows_all_its_trials_on_its_own_metric(project, view):
    cities = [first + last for first in "BDKLMNPT" for last in ("ara", "eno", "iva", "olo", "uma")]
    rows = [{"id": n, "got": f"**{city}**" if n < 30 else city} for n, city in enumerate(cities)]
    project.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    project.spec(
        """
        agents: {a: {recorded: rows.jsonl, map: {output: "{{ reply.got }}"}}}
        metrics:
          size: {value: "{{ output | length }}"}
          right: {use: exact_match, with: {actual: "{{ output }}", expected: "{{ scenario.want }}"}}
        """,
        scenarios=[
            {"id": n, "question": f"Where is {n}?", "want": c} for n, c in enumerate(cities)
        ],
    )
    report = project.run()
    number = [finding["code"] for finding in report["findings"]].index("format-miss") + 1
    href = f"/runs/{report['run_id']}/findings/{number}"
    with view(project) as site:
        assert href in site.get("/runs/spec").links
        said = site.get(href).text + site.get(f"{href}?page=2").text
        listed = site.get(f"/runs/spec/trials?finding={number}")
    assert "as reported 0.250 a as corrected 1.000" in said
    evidence = r"right as given 0.000 as corrected 1.000 .*?\*\*(\w+)\*\*.*?expected \1\b"
    assert re.findall(evidence, said) == cities[:30]
    assert pager(listed) == "30"
    assert '<option value="right" selected>' in listed.html
