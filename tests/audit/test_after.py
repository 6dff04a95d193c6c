"""Findings from the trials of a run. Sound look-alikes stand beside each fault."""

import itertools
import json

import pytest

MAP = {key: f"{{{{ reply.{key} }}}}" for key in ("output", "tokens", "error")}


def share(field, **options):
    return {"value": f"{{{{ output.{field} }}}}", "range": [0, 1], **options}


@pytest.fixture
def audit(project):
    """Runs recorded agents, each a function of the scenario's number, on 40 in four slices."""

    def findings(agents, metrics, exit_code=0, **sections):
        for name, trial in agents.items():
            rows = (
                {"id": n, "tokens": 5000, "error": "", "output": {}} | trial(n) for n in range(40)
            )
            project.write(f"{name}.jsonl", "\n".join(map(json.dumps, rows)))
        scenarios = [{"id": n, "kind": "abcd"[n // 10], "answer": f"w{n}."} for n in range(40)]
        project.spec(
            agents={name: {"recorded": f"{name}.jsonl", "map": MAP} for name in agents},
            metrics=metrics,
            compare={"agents": list(agents), "slices": ["kind"]},
            **{"scenarios": scenarios} | sections,
        )
        return project.run(exit_code=exit_code)["findings"]

    return findings


def warnings(findings):
    warned = [found for found in findings if found["severity"] == "warning"]
    return [(f["code"], f["agent"], f["metric"], *f["also"]) for f in warned]


def test_each_cause_in_a_flawed_comparison_gives_one_finding(audit, project):
    def react(n):
        if 30 <= n < 36:
            return {"error": "recursion limit", "tokens": 0}
        fact = 0 if n // 10 == 2 else 0.9 + n % 2 / 10
        return {"output": {"fact": fact, "cite": 0.8 + n % 3 / 10, "route": 0, "fee": 0}}

    def supervisor(n):
        if 10 <= n < 15:
            return {
                "output": {"fact": 0, "cite": 1, "route": n > 10, "fee": 0},
                "tokens": n % 10 * 9,
            }
        fact = 0 if n // 10 == 2 else 0.7
        return {"output": {"fact": fact, "cite": 0.7, "route": n < 20, "fee": 0}}

    metrics = {name: share(name) for name in ("fact", "cite", "route")}
    metrics["cost"] = {"value": "{{ output.fee }}", "better": "lower"}
    findings = audit({"react": react, "supervisor": supervisor}, metrics)
    assert warnings(findings) == [
        ("survivorship", "react", "fact", "cite"),
        ("dead-slice", None, "fact"),
        ("rewards-nothing", "supervisor", "cite", "route"),
        ("constant", None, "cost"),
        ("one-sided", "react", "route"),
        ("unmetered", "react", None),
    ]
    assert len(findings[2]["trials"]) == 5
    stored = project.sql("select code from findings order by rank")
    assert [row["code"] for row in stored] == [found["code"] for found in findings]
    assert project.json("rescore", "spec.yaml")["findings"] == findings
    assert project.json("report")["findings"] == findings
    assert project.cli("audit", "--strict").exit_code == 1


def test_easy_short_trials_and_rightly_empty_answers_are_no_fault(audit):
    def agent(n):
        right = n < 5 or n % 3 > 0
        return {"output": [] if n < 5 else [n + (not right)], "tokens": 20 if n < 5 else 5000}

    scenarios = [{"id": n, "kind": n % 2, "bugs": [] if n < 5 else [n]} for n in range(40)]
    metrics = {"right": {"value": "{{ output == scenario.bugs }}"}}
    assert warnings(audit({"solo": agent}, metrics, scenarios=scenarios)) == []


def test_an_answer_of_empty_fields_counts_as_none(audit):
    def agent(n):
        return {
            "output": {"text": " \n", "cites": []} if n < 2 else {"text": "a", "cites": [n % 2]}
        }

    metrics = {"grounded": {"value": "{{ 1 not in output.cites }}"}}
    assert warnings(audit({"solo": agent}, metrics)) == [("rewards-nothing", "solo", "grounded")]


def test_one_agent_that_lists_every_answer_is_named(audit):
    agents = {
        "honest": lambda n: {"output": f"w{n + (n % 4 == 0)}."},
        "hedging": lambda n: {"output": " ".join(f"w{other}." for other in range(38))},
    }
    given = {"actual": "{{ output }}", "expected": "{{ scenario.answer }}"}
    metrics = {name: {"use": name, "with": given} for name in ["contains"]}
    assert warnings(audit(agents, metrics)) == [("ignores-scenario", "hedging", "contains")]


def test_unscored_trials_are_grouped_by_cause_and_seen_per_agent(audit):
    def agent(blank):
        return lambda n: {
            "output": {"y": None if n < blank else n % 2} | ({"x": n % 2} if n else {})
        }

    metrics = {
        "x": share("x"),
        "x_again": share("x"),
        "y": share("y"),
        "narrow": share("y", when="{{ scenario.id > 35 }}"),
    }
    findings = audit({"terse": agent(30), "full": agent(3)}, metrics, exit_code=3)
    assert warnings(findings) == [("unscored", "terse", "y"), ("unscored", None, "x", "x_again")]


def test_an_unsteady_judge_and_a_lenient_one_are_told_from_a_good_one(audit, project, provider):
    flips = {}

    def judge(request):
        kind, good = request.prompt.split()[0], "good" in request.prompt
        flip = next(flips.setdefault(request.prompt, itertools.count())) % 2
        return {
            "reasoning": "",
            "score": {"fair": good, "kind": 1 - 0.1 * good}.get(kind, flip) + 0,
        }

    provider.answer = judge
    labels = [{"scenario": n, "output": ["bad", "good"][n % 2], "score": n % 2} for n in range(10)]
    project.write("labels.jsonl", "\n".join(map(json.dumps, labels)))
    names = {"fair": {"labels": "labels.jsonl"}, "kind": {"labels": "labels.jsonl"}, "coin": {}}
    findings = audit(
        {"solo": lambda n: {"output": f"{['bad', 'good'][n % 2]} {n}"}},
        {name: {"judge": {"prompt": name, "samples": 2, **more}} for name, more in names.items()},
        prompts={name: f"{name} {{{{ output }}}}" for name in names},
        allow={"constant": "two opposite verdicts always average a half"},
    )
    assert warnings(findings) == [
        ("judge-disagrees", None, "kind"),
        ("judge-unstable", None, "coin"),
    ]


def test_a_rerun_is_noted_as_replayed(project):
    project.spec(
        prompts={"ask": "{{ scenario.q }}"},
        agents={"solo": {"prompt": "ask", "params": {"temperature": 0}}},
        scenarios=[{"q": "a"}, {"q": "bb"}],
        metrics={"size": {"value": "{{ output | length }}"}},
    )
    assert project.run()["findings"] == []
    assert [(f["code"], f["severity"]) for f in project.run()["findings"]] == [("replayed", "note")]


def test_plugins_add_findings_and_a_broken_one_loses_no_results(audit, project):
    project.write(
        "checks.py",
        """
        import evalspec

        @evalspec.finding("few-scenarios", stage="before")
        def few(evidence):
            yield evalspec.Finding(f"Only {len(evidence.spec.scenarios.rows)} scenarios.")

        @evalspec.finding("greedy")
        def greedy(evidence):
            rows = evidence.query("select trial_id from trials where tokens > $most", most=4000)
            return evalspec.Finding("Too many.", metric="x", trials=[r["trial_id"] for r in rows])

        @evalspec.finding("sloppy")
        def sloppy(evidence):
            yield "just text"
        """,
    )
    findings = audit(
        {"solo": lambda n: {"output": {"x": n % 2}}},
        {"x": share("x")},
        plugins=["checks.py"],
        allow={"few-scenarios": "a smoke test"},
    )
    found = {finding["code"]: finding for finding in findings}
    assert (found["few-scenarios"]["message"], found["few-scenarios"]["severity"]) == (
        "Only 40 scenarios.",
        "note",
    )
    assert len(found["greedy"]["trials"]) == 20
    assert "must yield evalspec.Finding" in found["sloppy"]["message"]
