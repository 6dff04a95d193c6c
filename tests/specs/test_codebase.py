"""The shipped codebase benchmark, with the real code tools and a model that knows the answers."""

import json

import pytest

from tests.provider import calling
from tests.specs.shipped import ROOT, Shipped, means

DATA = "specs/data/codebase_tasks.jsonl"
TASKS = [json.loads(line) for line in (ROOT / DATA).read_text().splitlines()]
TOOLS = ["map_repository", "find_definition", "find_references", "read_file", "run_test"]


def knowing(tasks):
    def answer(request):
        if request.schema == "verdict":
            return {"reasoning": "Every fact is there.", "score": 1}
        prompt = next(m["content"] for m in request["messages"] if m["role"] == "user")
        (task,) = (task for task in tasks if task["question"] in prompt)
        if request.schema == "route":
            return {"route": task["route"]}
        reads, verifies = "Read the source" in prompt, "with run_test" in prompt
        calls = (reading(task) if reads else []) + (running(task) if verifies else [])
        if calls and request["messages"][-1]["role"] == "user":
            return calling(*calls)
        cited = ", ".join(f"`{name}`" for name in task["symbols"] + task["files"])
        claims = [{"test": t["id"], "text": "So.", "verdict": "confirmed"} for t in task["tests"]]
        reply = {"answer": cited} if '"answer"' in prompt else {}
        return reply | ({"claims": claims} if verifies else {}) or cited

    return answer


def reading(task):
    symbol = {"name": task["symbols"][0]}
    file = {"path": task["files"][0]}
    return list(zip(TOOLS, [{}, symbol, symbol, file], strict=False))


def running(task):
    return [("run_test", {"test": test["id"]}) for test in task["tests"]]


def run(codebase, tasks):
    """The report, after checking what must hold for any tasks."""
    project, provider = codebase.project, codebase.project.provider
    provider.answer = knowing(tasks)
    report = codebase.run("--model", "judge=openai/judge")
    for agent in ("react", "supervisor"):
        assert (report["agents"][agent]["trials"], report["agents"][agent]["failed"]) == (
            len(tasks),
            0,
        )
        assert means(report, agent)["factual"] == means(report, agent)["citation_grounding"] == 1
    assert means(report, "supervisor")["routing_accuracy"] == 1
    assert "routing_accuracy" not in {c["metric"] for c in report["comparisons"]}
    assert project.sql("select tool, arguments, result from tool_calls where is_error") == []
    offered = {tuple(t["function"]["name"] for t in r.get("tools", ())) for r in provider.requests}
    assert offered == {(), tuple(TOOLS)}
    asked = """select s.data, c.request from calls c join trials using (trial_id, run_id)
               join scenarios s using (run_id, scenario_id) where purpose = 'agent' and turn = 1"""
    for row in project.sql(asked):
        prompt = "\n".join(message["content"] for message in row["request"]["messages"])
        assert (row["data"]["claim"] or "") in prompt
        assert not any(fact in prompt for fact in row["data"]["facts"])
    return report


def test_the_first_four_tasks_are_one_of_each_kind():
    assert {task["kind"] for task in TASKS[:4]} == {"architecture", "trace", "claim", "bug"}


def test_the_claim_and_the_same_tools_reach_both_architectures(project):
    codebase = Shipped(project, "codebase")
    codebase.edit('{pypi: "{{ scenario.package }}"}', "{path: ../shop}")
    project.write("shop/till.py", "def add_up(prices):\n    return sum(prices)\n")
    local = {"symbols": ["till.add_up"], "files": ["till.py"], "tests": []}
    tasks = [task | local for task in TASKS[:4]]
    project.write(DATA, "\n".join(map(json.dumps, tasks)))
    run(codebase, tasks)
    workers = project.sql("select distinct agent from steps where name = 'findings' order by all")
    assert [row["agent"] for row in workers] == ["architect", "debugger", "tracer"]


@pytest.mark.live
def test_all_forty_tasks_run_through_both_architectures_with_the_real_tools(project):
    report = run(Shipped(project, "codebase"), TASKS)
    tested = sum(bool(task["tests"]) for task in TASKS)
    for agent in report["agents"].values():
        verified = agent["metrics"]["verification_rate"]
        assert (verified["mean"], verified["n"]) == (1, tested)
