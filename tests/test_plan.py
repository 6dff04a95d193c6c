"""`evalspec plan`: the tree of each workflow, and bounds on calls that a real run keeps to."""

import pytest

from tests.provider import completion

BASE = """
prompts: {ask: "Ask {{ scenario.id }}"}
schemas: {number: {type: integer}}
tools:
  now: {python: "uuid:uuid4"}
  expert: {agent: plain, description: Knows.}
scenarios: [{id: a, width: 2, hard: true}, {id: b, width: 3, hard: false}]
metrics: {tokens: {value: "{{ trial.tokens }}"}}
compare: {agents: [main]}
agents:
  plain: {prompt: ask}
  typed: {prompt: ask, output: number}
  looping: {prompt: ask, tools: [now], max_turns: 5}
  delegating: {prompt: ask, tools: [expert]}
  pair: {steps: [{name: both, agent: plain, each: 2}]}
  main:
    steps:
"""
FIRST = "{name: first, agent: plain}, "


def plan(project, steps, **sections):
    project.spec(f"{BASE}      [{steps}]", **sections)
    return project.json("plan", "spec.yaml")


@pytest.mark.parametrize(
    ("steps", "least", "most"),
    [
        ("{name: s, agent: typed, retry: {attempts: 4}}", 2, 24),
        ("{name: s, agent: looping}", 2, 10),
        ("{name: s, agent: delegating}", 2, None),
        ("{name: s, tool: expert, with: {task: x}}", 2, 2),
        ("{name: s, agent: pair, each: '{{ scenario.width }}', rounds: 3}", 30, 30),
        ("{name: s, agent: plain, rounds: 3, until: '{{ output }}'}", 2, 6),
        ("{name: s, agent: plain, when: '{{ scenario.hard }}'}", 1, 1),
        (FIRST + "{name: s, agent: plain, when: '{{ steps.first }}'}", 2, 4),
        (FIRST + "{name: s, agent: plain, each: '{{ steps.first | from_json }}'}", 2, None),
        ("{name: s, agent: {switch: '{{ scenario.id }}', cases: {a: plain, b: pair}}}", 3, 3),
        (
            FIRST + "{name: s, agent: {switch: '{{ steps.first }}', cases: {a: plain, b: pair}}}",
            4,
            6,
        ),
    ],
)
def test_calls_are_bounded_from_what_is_known_before_the_run(project, steps, least, most):
    assert plan(project, steps)["calls"] == {"least": least, "most": most}


def test_a_limit_on_calls_bounds_all_but_the_environments(project):
    limits = {"trial_calls": 7}
    assert plan(project, "{name: s, agent: delegating}", limits=limits)["calls"]["most"] == 14
    world = "{name: s, agent: plain, each: 9, role: environment}"
    assert plan(project, world, limits=limits)["calls"]["most"] == 18


def test_the_best_and_the_worst_run_make_just_the_calls_planned(project, provider):
    steps = """{name: s, agent: typed, each: '{{ scenario.width }}', retry: {attempts: 2},
                min_ok: 0, rounds: 2, until: '{{ output[0] }}'}"""
    bounds = plan(project, steps)["calls"]
    assert provider.requests == []
    for reply, bound in [("1", "least"), (completion("no number"), "most")]:
        provider.answer = lambda request, reply=reply: reply
        provider.requests.clear()
        project.run("--fresh")
        assert len(provider.requests) == bounds[bound]


def test_a_workflow_is_drawn_as_a_tree_with_its_prompts(project):
    steps = """
        {name: talk, rounds: 3, until: '{{ output }}', steps: [
           {name: user, agent: plain, role: environment},
           {name: reply, agent: {switch: '{{ steps.user }}', cases: {a: pair}, default: looping}}]},
        {name: time, tool: now, when: '{{ steps.talk }}'},
        {name: end, value: 1, each: 2, retry: {attempts: 2}}"""
    assert plan(project, steps)["agents"]["main"]["tree"] == [
        "├─ talk: steps, up to 3 rounds (2 to 18 calls)",
        "│  ├─ user: plain, as the environment (1 call)",
        "│  └─ reply: one of 2 agents (1 to 5 calls)",
        "│     ├─ pair (2 calls)",
        "│     │  └─ both: plain, for each of 2 items (2 calls)",
        "│     └─ looping (1 to 5 calls)",
        "│        └─ tools: now, for up to 5 turns",
        "├─ time: tool now, on a condition",
        "└─ end: a value, for each of 2 items, up to 2 attempts",
    ]
    text = project.cli("plan", "spec.yaml").stdout
    assert "2 trials over 2 scenarios: 4 to 36 model calls." in text
    assert "main\n├─ talk" in text
    assert "── main talk@1/user to openai/scripted\nuser:\n  Ask a" in text
