"""Findings from the spec alone. Sound look-alikes stand beside each fault."""

import pytest

REPLY = {
    "type": "object",
    "properties": {
        "answer": {"type": "string"},
        "total": {"type": "integer"},
        "items": {"type": "array", "items": {"type": "integer"}},
        "label": {"enum": ["A", "B"]},
    },
    "required": ["answer", "total", "items", "label"],
}
RIGHT = {
    "use": "exact_match",
    "with": {"actual": "{{ output.answer }}", "expected": "{{ scenario.answer }}"},
}


@pytest.fixture
def audit(project):
    def findings(*flags, **sections):
        spec = {
            "prompts": {"ask": "{{ scenario.a }} {{ scenario.b }}"},
            "schemas": {"reply": REPLY},
            "agents": {"solo": {"prompt": "ask", "output": "reply"}},
            "scenarios": [{"a": 371 + n, "b": 913, "answer": f"word{n}"} for n in range(5)],
            "metrics": {"right": RIGHT},
        }
        project.spec(**spec | sections)
        return project.json("validate", "spec.yaml", *flags)["findings"]

    return findings


def named(findings, code):
    return {found["metric"] for found in findings if found["code"] == code}


def test_only_metrics_that_the_schema_fixes_cannot_vary(audit):
    fixed = {
        "never_allowed": "{{ output.label == 'C' }}",
        "other_type": "{{ output.total == scenario.answer }}",
        "always_there": "{{ output.label is defined }}",
        "no_output": "{{ scenario.b }}",
    }
    rare = {
        "product": "{{ output.total == scenario.a * scenario.b }}",
        "both": "{{ output.total == scenario.a and output.answer == scenario.answer }}",
        "long_text": "{{ output.answer | length > 9000 }}",
        "long_list": "{{ output.items | length > 40 }}",
        "large": "{{ output.total > 1000000 }}",
        "pattern": "{{ output.answer | regex_findall('[A-Z]{3}-[0-9]+') | length }}",
        "method": "{{ output.answer.endswith('?!') }}",
        "near": "{{ (output.total - scenario.a * scenario.b) | abs < 1 }}",
        "exact_size": "{{ output.answer | length == 42 }}",
        "sum": "{{ output.items | sum == scenario.a }}",
    }
    metrics = {name: {"value": value} for name, value in (fixed | rare).items()}
    worked_out = {"actual": "{{ output.total }}", "expected": "{{ scenario.a * scenario.b }}"}
    metrics["worked_out"] = {"use": "exact_match", "with": worked_out}
    metrics["finished"] = {"value": True, "on_failure": "worst"}
    findings = audit(metrics=metrics)
    assert named(findings, "cannot-vary") == set(fixed)
    assert not named(findings, "answer-leak")


def test_missed_domains_cannot_vary_only_towards_the_schema_that_requires_all(audit):
    domains = ["risk", "legal"]
    form = {"properties": {name: {"type": "string"} for name in domains}, "required": domains}
    sides = {"actual": "{{ output }}", "expected": "{{ baseline.output }}"}
    findings = audit(
        schemas={"form": form, "free": {"type": "array", "items": {"enum": domains}}},
        agents={
            "solo": {"prompt": "ask", "output": "form"},
            "panel": {"prompt": "ask", "output": "free"},
        },
        metrics={
            "missed_by_solo": {"use": "set_extra", "with": sides},
            "missed_by_panel": {"use": "set_missing", "with": sides},
        },
        compare={"agents": ["solo", "panel"]},
    )
    assert named(findings, "cannot-vary") == {"missed_by_solo"}


@pytest.mark.parametrize(("quorum", "accused"), [({"min_ok": 2}, set()), ({}, {"heard"})])
def test_a_count_of_items_varies_only_if_some_may_fail(audit, quorum, accused):
    step = {"name": "votes", "agent": "solo", "each": 3, **quorum}
    findings = audit(
        agents={"solo": {"prompt": "ask"}, "panel": {"steps": [step]}},
        metrics={"heard": {"value": "{{ steps.votes | reject('none') | length }}"}},
        compare={"agents": ["panel"]},
    )
    assert named(findings, "cannot-vary") == accused


def test_only_quality_metrics_that_favour_emptiness_reward_nothing(audit):
    findings = audit(
        metrics={
            "no_negatives": {"value": "{{ output.items | select('lt', 0) | length == 0 }}"},
            "negatives": {
                "value": "{{ output.items | select('lt', 0) | length }}",
                "better": "lower",
            },
            "brevity": {"value": "{{ output.answer | length }}", "better": "lower"},
            "nearly_always": {"value": "{{ output.total < 99 }}"},
            "right": RIGHT,
        }
    )
    assert named(findings, "rewards-nothing") == {"no_negatives", "negatives"}


def test_a_field_that_only_some_agents_have_is_a_warning_unless_guarded(audit):
    findings = audit(
        agents={"solo": {"prompt": "ask", "output": "reply"}, "plain": {"prompt": "ask"}},
        metrics={
            "right": RIGHT,
            "guarded": {"value": "{{ output.total | default(output | length) }}"},
            "limited": RIGHT | {"agents": ["solo"]},
        },
        compare={"agents": ["solo", "plain"]},
    )
    assert [(f["code"], f["metric"], f["agent"]) for f in findings] == [
        ("unknown-field", "right", "plain")
    ]


def test_a_field_of_an_agent_left_out_of_the_run_is_not_unread(audit):
    findings = audit(
        "--agent",
        "solo",
        prompts={"ask": "{{ scenario.a }}", "more": "{{ scenario.a }} {{ scenario.b }}"},
        agents={n: {"prompt": p, "output": "reply"} for n, p in (("solo", "ask"), ("x", "more"))},
        compare={"agents": ["solo", "x"]},
    )
    assert findings == []


@pytest.mark.parametrize(("role", "codes"), [("agent", ["answer-leak"]), ("environment", [])])
def test_only_the_environment_may_see_an_answer(audit, role, codes):
    steps = [
        {"name": "user", "value": "{{ scenario.answer }}", "role": role},
        {"name": "reply", "agent": "solo", "with": {"said": "{{ steps.user }}"}},
    ]
    findings = audit(
        prompts={"ask": "{{ scenario.a }} {{ scenario.b }} {{ input.said }}"},
        agents={"solo": {"prompt": "ask", "output": "reply"}, "chat": {"steps": steps}},
        compare={"agents": ["chat"]},
    )
    assert [found["code"] for found in findings] == codes


def test_agents_that_differ_alike_from_the_baseline_give_one_finding(audit):
    solo = {"prompt": "ask", "output": "reply"}
    wrapped = {"steps": [{"name": "only", "agent": "hot"}]}
    findings = audit(
        agents={"solo": solo, "hot": solo | {"params": {"seed": 1, "temperature": 1}}}
        | {"one": wrapped, "two": wrapped},
        compare={"agents": ["solo", "hot", "one", "two"]},
    )
    assert [(f["code"], f["severity"], f["message"].split(" differ")[0]) for f in findings] == [
        ("confounded", "warning", "one and two"),
    ]


def test_allow_turns_a_warning_into_a_note_for_its_own_metric_alone(audit):
    judged = {"judge": {"prompt": "grade"}}
    sections = {"prompts": {"ask": "{{ scenario }}", "grade": "{{ output }}"}}
    allowed = judged | {"allow": {"confounded": "only one model is to hand"}}
    (found,) = audit(metrics={"tone": allowed, "truth": judged}, **sections)
    assert (found["severity"], found["metric"], found["also"]) == ("warning", "truth", [])
    (found,) = audit(metrics={"tone": allowed, "truth": allowed}, **sections)
    assert (found["severity"], found["allowed"]) == ("note", "only one model is to hand")


@pytest.mark.parametrize(
    ("allow", "said"), [({"constnt": "why"}, '"constant"'), ({"constant": " "}, "reason")]
)
def test_allow_needs_a_known_code_and_a_reason(project, allow, said):
    project.spec(
        prompts={"ask": "{{ scenario.q }}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{"q": 1}],
        metrics={"size": {"value": "{{ output | length }}"}},
        allow=allow,
    )
    assert said in project.errors()
