"""Each key of a step, through whole runs. A scenario's id names the case that it plays."""

import json
from collections import Counter
from threading import Barrier

from tests.provider import Raw, completion

ECHO = """
prompts: {echo: "{{ input.say }}"}
metrics: {tokens: {value: "{{ trial.tokens }}"}}
compare: {agents: [main]}
agents:
  echo: {prompt: echo}
"""
TRUNCATED = completion(None, "length")
REJECTED = Raw(503, "down")


def run(project, agents, scenarios=({"id": "only"},), exit_code=0, **sections):
    """The trials by scenario, after running `main`, one of the agents that follow `echo`."""
    sections.setdefault("models", {"default": project.provider.model(retries=0)})
    project.spec(ECHO + agents.strip("\n"), scenarios=list(scenarios), **sections)
    project.run(exit_code=exit_code)
    return {row["scenario_id"]: row for row in project.sql("from trials")}


def rows(project, query):
    return [tuple(row.values()) for row in project.sql(query)]


def echo_unless_told(request):
    return {"fail": TRUNCATED, "error": REJECTED}.get(request.prompt, request.prompt)


def test_each_keeps_the_shape_of_its_items_and_when_applies_to_each(project):
    agents = """
  main:
    steps:
      - name: all
        agent: echo
        each: "{{ scenario.things }}"
        when: "{{ item != 'skip' }}"
        with: {say: "{{ key }}={{ item }}"}
    result: "{{ steps.all }}"
"""
    cases = {
        "mapping": ({"a": "x", "b": "skip"}, {"a": "a=x", "b": None}),
        "list": (["skip", "y"], [None, "1=y"]),
        "count": (2, ["0=0", "1=1"]),
        "cell": ("2", ["0=0", "1=1"]),
        "empty": ([], []),
        "all skipped": (["skip"], [None]),
    }
    trials = run(project, agents, [{"id": k, "things": v} for k, (v, _) in cases.items()])
    assert {k: trials[k]["output"] for k in cases} == {k: v for k, (_, v) in cases.items()}
    query = """select path, item, s.status, input, s.output from steps s
               join trials using (trial_id) where scenario_id = 'mapping' order by path"""
    assert rows(project, query) == [
        ("all[a]", "a", "ok", {"say": "a=x"}, "a=x"),
        ("all[b]", "b", "skipped", None, None),
    ]


def test_items_run_side_by_side_and_latency_is_the_critical_path(project, provider):
    together = Barrier(3)

    def answer(request):
        if request.prompt == "item":
            together.wait(60)
        return "said"

    provider.answer = answer
    agents = """
  main:
    steps:
      - {name: wide, agent: echo, each: 3, with: {say: item}}
      - {name: user, agent: echo, with: {say: user}, role: environment}
      - {name: last, agent: echo, with: {say: last}}
"""
    trial = run(project, agents)["only"]
    slowest = dict(rows(project, "select step, max(latency_s) from calls group by all"))
    assert abs(trial["latency_s"] - slowest["wide"] - slowest["last"]) < 1e-9
    assert rows(project, "select start_s from calls where step = 'last'") == [(slowest["wide"],)]

    project.run()
    assert len(provider.requests) == 5
    assert rows(project, "select distinct latency_s from trials") == [(trial["latency_s"],)]


def test_the_output_is_that_of_the_last_step_that_ran(project):
    agents = """
  main:
    steps:
      - {name: first, value: {count: "{{ 1 + 1 }}"}}
      - {name: maybe, value: [a], when: "{{ scenario.more }}"}
      - {name: guarded, value: "{{ item }}!", each: "{{ steps.maybe }}", when: "{{ steps.maybe }}"}
      - {name: never, value: "{{ item }}", each: 2, when: false}
"""
    trials = run(project, agents, [{"id": "on", "more": "yes"}, {"id": "off", "more": "false"}])
    assert trials["on"]["output"] == ["a!"]
    assert trials["off"]["output"] == {"count": 2}
    assert trials["off"]["step_results"] == {
        "first": {"count": 2},
        "maybe": None,
        "guarded": None,
        "never": [None, None],
    }


def test_min_ok_forgives_failed_items_but_never_errors(project, provider):
    provider.answer = echo_unless_told
    agents = """
  main:
    steps:
      - name: all
        agent: echo
        each: "{{ scenario.say }}"
        min_ok: "{{ scenario.least }}"
        with: {say: "{{ item }}"}
"""
    scenarios = [
        {"id": "enough", "say": ["a", "fail", "c"], "least": 2},
        {"id": "too few", "say": ["a", "fail", "fail"], "least": 2},
        {"id": "outage", "say": ["a", "fail", "error"], "least": 1},
    ]
    trials = run(project, agents, scenarios, exit_code=3)
    assert trials["enough"]["output"] == ["a", None, "c"]
    assert [(t["status"], t["tokens"]) for t in map(trials.get, ("too few", "outage"))] == [
        ("failed", 45),
        ("error", 30),
    ]
    assert trials["too few"]["reason"].startswith("all: only 1 of the 2 items needed; all[1]: ")


def test_one_failed_item_fails_the_trial_which_keeps_what_it_had(project, provider):
    provider.answer = echo_unless_told
    agents = """
  main:
    steps:
      - {name: before, value: kept}
      - name: t
        steps: [{name: all, agent: echo, each: [a, fail], with: {say: "{{ item }}"}}]
      - {name: after, agent: echo, with: {say: unsaid}}
"""
    trial = run(project, agents)["only"]
    assert (trial["status"], trial["tokens"]) == ("failed", 30)
    assert trial["reason"] == "t/all[1]: the reply was truncated at the token limit"
    assert trial["step_results"] == {"before": "kept"}
    assert dict(rows(project, "select path, status from steps")) == {
        "before": "ok",
        "t": "failed",
        "t/all[0]": "ok",
        "t/all[1]": "failed",
    }


def test_rounds_see_the_whole_last_round_and_say_whether_they_converged(project):
    agents = """
  main:
    steps:
      - name: talk
        each: [a, b]
        rounds: 3
        until: "{{ output[0].round == scenario.stop }}"
        value:
          round: "{{ round }}"
          heard: "{{ previous | pluck('round') if previous else none }}"
          earlier: "{{ history | length }}"
"""
    trials = run(project, agents, [{"id": f"stop {n}", "stop": n} for n in (1, 3, 9)])
    assert trials["stop 1"]["output"] == [{"round": 1, "heard": None, "earlier": 0}] * 2
    last = [{"round": 3, "heard": [2, 2], "earlier": 2}] * 2
    assert trials["stop 3"]["output"] == trials["stop 9"]["output"] == last
    query = """select scenario_id, path, round, converged from steps join trials using (trial_id)
               where item = '1' order by all"""
    assert rows(project, query) == [
        ("stop 1", "talk@1[1]", 1, True),
        ("stop 3", "talk@1[1]", 1, None),
        ("stop 3", "talk@2[1]", 2, None),
        ("stop 3", "talk@3[1]", 3, True),
        ("stop 9", "talk@1[1]", 1, None),
        ("stop 9", "talk@2[1]", 2, None),
        ("stop 9", "talk@3[1]", 3, False),
    ]


def test_retry_goes_on_after_no_gain_or_a_failure_and_keeps_the_best(project, provider):
    """A reply's problems are its x's."""
    scripts = {
        "at once": ["good"],
        "no gain": ["xx1", "xx2", "good"],
        "failure": ["x1", TRUNCATED, "good"],
        "never": ["xx1", "x2", "x3", "xxx4"],
        "all fail": [TRUNCATED] * 4,
    }
    replies = {name: iter(script) for name, script in scripts.items()}
    provider.answer = lambda request: next(replies[json.loads(request.prompt)[0]])
    agents = """
  main:
    steps:
      - name: draft
        agent: echo
        with: {say: ["{{ scenario.id }}", "{{ problems }}", "{{ rejected }}"]}
        retry: {attempts: 4, problems: "{{ output | regex_findall('x') }}"}
"""
    run(project, agents, [{"id": name} for name in scripts])
    query = """select scenario_id, t.status, t.output, attempts, converged, problems
               from steps join trials t using (trial_id) order by all"""
    assert rows(project, query) == [
        ("all fail", "failed", None, 4, False, None),
        ("at once", "ok", "good", 1, True, []),
        ("failure", "ok", "good", 3, True, []),
        ("never", "ok", "x3", 4, False, ["x"]),
        ("no gain", "ok", "good", 3, True, []),
    ]
    query = """select path, a.input, a.output, a.reason is not null, kept, c.attempt
               from attempts a join trials using (trial_id) join calls c using (trial_id, path)
               where scenario_id = 'failure' order by a.attempt"""
    assert rows(project, query) == [
        ("draft", {"say": ["failure", [], None]}, "x1", False, False, 1),
        ("draft#2", {"say": ["failure", ["x"], "x1"]}, None, True, False, 2),
        ("draft#3", {"say": ["failure", ["x"], "x1"]}, "good", False, True, 3),
    ]


def test_retry_applies_to_each_item_and_equal_attempts_are_separate_calls(project, provider):
    agents = """
  main:
    steps:
      - name: all
        agent: echo
        each: [good, bad]
        with: {say: "{{ item }}"}
        retry: {attempts: 3, problems: ["{{ 'it is bad' if output == 'bad' else none }}"]}
"""
    run(project, agents)
    assert Counter(request.prompt for request in provider.requests) == {"good": 1, "bad": 3}
    assert rows(project, "select item, attempts, converged from steps order by all") == [
        ("0", 1, True),
        ("1", 3, False),
    ]


def test_switch_picks_an_agent_and_blames_whoever_gave_no_case(project):
    agents = """
  fixed: {steps: [{name: said, value: "fixed {{ input.say }}"}]}
  main:
    steps:
      - name: given
        agent: {switch: "{{ scenario.given }}", cases: {1: echo, two: fixed}}
        with: {say: "{{ scenario.said }}"}
      - name: lenient
        agent: {switch: "{{ steps.given }}", cases: {a: echo}, default: fixed}
        with: {say: b}
      - name: strict
        agent: {switch: "{{ steps.given }}", cases: {a: echo, fixed a: fixed}}
        with: {say: c}
"""
    scenarios = [
        {"id": "number", "given": 1, "said": "a"},
        {"id": "word", "given": "two", "said": "a"},
        {"id": "model", "given": 1, "said": "z"},
        {"id": "data", "given": "twoo", "said": "a"},
    ]
    trials = run(project, agents, scenarios, exit_code=3)
    assert trials["number"]["step_results"] == {"given": "a", "lenient": "b", "strict": "c"}
    assert list(trials["word"]["step_results"].values()) == ["fixed a", "fixed b", "fixed c"]
    assert (trials["model"]["status"], trials["data"]["status"]) == ("failed", "error")
    assert 'has no case "twoo". Did you mean "two"?' in trials["data"]["reason"]
    chosen = "select distinct agent from steps where name = 'lenient' order by all"
    assert rows(project, chosen) == [("echo",), ("fixed",)]


def test_nested_steps_see_those_around_them_and_an_agent_sees_only_its_input(project):
    agents = """
  inner: {steps: [{name: base, value: "{{ input.n * 10 }}"}]}
  main:
    steps:
      - {name: base, value: 1}
      - name: outer
        each: [2, 3]
        with: {own: "{{ item }}"}
        steps:
          - {name: sum, value: "{{ steps.base + input.own }}"}
          - {name: deep, agent: inner, with: {n: "{{ steps.sum }}"}}
        result: "{{ [steps.base, steps.sum, steps.deep] }}"
"""
    assert run(project, agents)["only"]["output"] == [[1, 3, 30], [1, 4, 40]]
    assert rows(project, "select output from steps where path = 'outer[1]/deep/base'") == [(40,)]


def test_bad_data_is_an_error_with_a_row_and_a_bad_reply_is_a_failure(project):
    agents = """
  main:
    steps:
      - {name: loop, value: "{% for word in scenario.words %}{{ word | int }}{% endfor %}"}
      - {name: given, value: 1, each: "{{ scenario.each }}"}
      - {name: counted, value: 1, rounds: "{{ scenario.rounds }}"}
      - {name: reply, agent: echo, with: {say: prose}}
      - {name: parsed, value: "{{ steps.reply | from_json }}"}
"""
    sound = {"words": [], "each": 1, "rounds": 1}
    flaws = {"words": ["x"], "each": 10**9, "rounds": 0}
    scenarios = [sound | {"id": key, key: flaw} for key, flaw in flaws.items()]
    trials = run(project, agents, [*scenarios, sound | {"id": "reply"}], exit_code=3)
    assert "`each` needs a mapping, a list or a count" in trials["each"]["reason"]
    assert "`rounds` needs a whole number from 1" in trials["rounds"]["reason"]
    query = """select scenario_id, t.status, path, s.status from steps s
               join trials t using (trial_id) where s.status != 'ok' order by all"""
    assert rows(project, query) == [
        ("each", "error", "given", "error"),
        ("reply", "failed", "parsed", "failed"),
        ("rounds", "error", "counted", "error"),
        ("words", "error", "loop", "error"),
    ]


def test_a_simulated_user_talks_through_messages_at_no_cost_to_the_agent(project, provider):
    provider.answer = echo_unless_told
    agents = """
  assistant: {prompt: echo, messages: "{{ input.earlier }}"}
  main:
    steps:
      - name: chat
        rounds: 2
        steps:
          - name: user
            agent: echo
            role: environment
            with: {say: "{{ scenario.say[round - 1] }}"}
          - name: reply
            agent: assistant
            with: {say: "re {{ steps.user }}", earlier: "{{ history | flatten }}"}
        result:
          - {role: user, content: "{{ steps.user }}"}
          - {role: "{{ scenario.role }}", content: "{{ steps.reply }}"}
"""
    scenarios = [
        {"id": "talk", "say": ["one", "two"], "role": "assistant"},
        {"id": "mute", "say": ["fail"], "role": "assistant"},
        {"id": "bad role", "say": ["a", "b"], "role": "bot"},
    ]
    trials = run(project, agents, scenarios, exit_code=3, limits={"trial_calls": 2})
    assert (trials["talk"]["status"], trials["talk"]["tokens"]) == ("ok", 30)
    (last,) = (r["messages"] for r in provider.requests if r.prompt == "re two")
    assert [(turn["role"], turn["content"]) for turn in last] == [
        ("user", "one"),
        ("assistant", "re one"),
        ("user", "re two"),
    ]
    assert [trials[name]["status"] for name in ("mute", "bad role")] == ["error", "error"]
    assert trials["mute"]["reason"].startswith("the environment failed: chat@1/user: ")
    assert "`messages` needs a list of {role, content}" in trials["bad role"]["reason"]
    assert rows(project, "select distinct step, purpose from calls order by all") == [
        ("reply", "agent"),
        ("user", "environment"),
    ]


STUBBORN = """
  main:
    steps:
      - name: all
        agent: echo
        each: 2
        min_ok: 0
        rounds: 5
        with: {say: hi}
        retry: {attempts: 5}
"""


def test_no_retry_or_quorum_gets_round_the_limit_on_calls(project, provider):
    trial = run(project, STUBBORN, limits={"trial_calls": 3})["only"]
    assert (trial["status"], trial["tokens"], len(provider.requests)) == ("failed", 45, 3)
    assert trial["reason"].endswith("passed the limit of 3 model calls")


def test_the_time_limit_fails_a_trial_again_when_its_calls_are_reused(project, provider):
    run(project, STUBBORN, limits={"trial_seconds": 1e-6})
    project.run()
    assert len(provider.requests) == 2
    assert rows(project, "select status, tokens, reason from trials") == 2 * [
        ("failed", 30, "all@1[0]: passed the time limit of 1e-06 s")
    ]


def test_a_matrix_reaches_models_and_steps_and_compares_within_each_cell(project, provider):
    provider.answer = lambda request: request["model"]
    project.spec(
        """
        matrix: {model: [a, b], width: [2, 3]}
        prompts: {ask: Hello}
        agents:
          solo: {prompt: ask, model: "{{ matrix.model }}"}
          panel: {steps: [{name: votes, agent: solo, each: "{{ matrix.width }}"}]}
        scenarios: [{id: 1}, {id: 2}]
        metrics: {tokens: {value: "{{ trial.tokens }}"}}
        compare: {agents: [solo, panel]}
        """,
        models={name: provider.model(model=f"openai/{name}") for name in "ab"},
    )
    comparisons = project.run()["comparisons"]
    assert [(c["agent"], c["baseline"], c["diff"]) for c in comparisons] == [
        (f"panel[model={model},width={n}]", f"solo[model={model},width={n}]", 15 * (n - 1))
        for model in "ab"
        for n in (2, 3)
    ]
    query = "select distinct variant, output from trials where agent = 'panel[model=b,width=3]'"
    assert rows(project, query) == [("model=b,width=3", ["b"] * 3)]


def test_an_empty_list_written_as_text_is_no_problem(project):
    agents = """
  main:
    steps:
      - name: tries
        value: "{{ rejected | default(0) + 1 }}"
        retry: {attempts: 5, problems: "{% if output < 2 %}small{% else %}[]{% endif %}"}
"""
    run(project, agents)
    assert rows(project, "select attempts, converged from steps") == [(2, True)]


def test_a_fault_on_values_that_no_agent_made_is_the_specs(project):
    agents = """
  main:
    steps:
      - {name: first, when: "{{ scenario.id == 1 }}", rounds: 2, value: "{{ previous.x }}"}
      - {name: listed, when: "{{ scenario.id == 2 }}", each: [1], value: "{{ 'Q' + item }}"}
      - {name: said, agent: echo, with: {say: word}}
      - {name: made, each: ["{{ steps.said }}"], value: "{{ item + 1 }}"}
"""
    trials = run(project, agents, [{"id": n} for n in (1, 2, 3)], exit_code=3)
    assert [trials[key]["status"] for key in "123"] == ["error", "error", "failed"]
