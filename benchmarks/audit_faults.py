"""Plants one fault, in one of several forms, in a sound eval of audit_evals.py."""

from audit_evals import ANSWERS, FIELDS, TAGS, WORDS, copy, schema

FAULTS = {}


def fault(code, needs_run=True, **shape):
    """`shape` is what the eval must have for the fault to be possible; a list is drawn from."""

    def keep(plant):
        FAULTS[code] = (plant, needs_run, shape)

    return keep


def _some(ev, items, low, high, least=1):
    return ev.rng.sample(items, min(len(items), max(least, _share(ev, items, low, high))))


def _share(ev, items, low, high):
    return round(len(items) * ev.rng.uniform(low, high))


def _of(ev, agent):
    return [trial for trial in ev.trials if trial["agent"] == agent]


def _send(ev, agent, text):
    if agent in ev.spec["prompts"]:
        ev.spec["prompts"][agent] += text
    else:
        ev.spec["agents"].get(f"{agent}_writer", ev.spec["agents"][agent])["request"]["more"] = text


LIVE = ["python", "prompt", "retrying"]


@fault("unknown-field", needs_run=False)
def _(ev):
    ev.spec["prompts"]["misspelt"] = "Is {{ output.anwser }} right?"
    ev.metrics["planted"] = ev.rng.choice(
        [
            {"value": "{{ output.tag | default([]) | length }}"},
            {"value": "{{ output.get('score', 0) }}"},
            {"value": "{% set o = output %}{{ 1 if o.citations is defined else 0 }}"},
            {"use": "contains", "with": ANSWERS | {"actual": "{{ output['text'] }}"}},
            {"sql": "select trial_id, json_array_length(output, '$.cite') as value from trials"},
            {"judge": {"prompt": "misspelt", "model": "grader"}},
        ]
    )


@fault("unread-field", needs_run=False, style=LIVE)
def _(ev):
    name = ev.rng.choice(["claim", "question_2", "contexts"])
    for row in _some(ev, ev.scenarios, 0.05, 1):
        row[name] = ev.rng.choice(WORDS)
    _send(ev, "base", ev.rng.choice(["", f" {name}", f"{{# scenario.{name} #}}"]))


@fault("same-input", needs_run=False, style=LIVE)
def _(ev):
    """Two scenarios, or many, differ only in a field that is used but not sent."""
    twins = _some(ev, ev.scenarios, 0, 0.3, least=2)
    for number, row in enumerate(twins):
        row |= {"question": "the question", "context": "none", "answer": ev.answers[number % 2]}


@fault("answer-leak", needs_run=False, style=LIVE)
def _(ev):
    ev.spec["prompts"]["hint"] = "Hint: {{ scenario.answer[:3] }}"
    ev.spec["vars"]["shown"] = "answer"
    leaks = [
        "{{ scenario }}",
        "{% include 'hint' %}",
        "{{ scenario[vars.shown] }}",
        "{{ scenario.tags | length }} tags apply",
        "{% for key, value in scenario.items() %}{{ value }}{% endfor %}",
        "{% if scenario.answer == 'amber' %}Think of resin.{% endif %}",
    ]
    _send(ev, ev.rng.choice(ev.agents), ev.rng.choice(leaks))


@fault("cannot-vary", needs_run=False, least_agents=2)
def _(ev):
    ev.spec["schemas"]["reply"]["properties"] |= {
        "form": schema(**dict.fromkeys(TAGS, FIELDS["answer"])),
        "top": {"type": "array", "minItems": 3, "maxItems": 3, "items": {"type": "string"}},
        "label": {"enum": ["A", "B"]},
    }
    ev.spec["schemas"]["reply"]["required"] += ["form", "top", "label"]
    missed = {"actual": "{{ output.tags }}", "expected": "{{ baseline.output.form }}"}
    ev.metrics["planted"] = ev.rng.choice(
        [
            {"use": "set_extra", "with": missed, "better": "neither"},
            {"value": "{{ scenario.tags | difference(output.form) | length }}", "better": "lower"},
            {"value": "{{ output.top | length >= 3 }}"},
            {"value": "{{ output.grade > 50 }}"},
            {"value": "{{ output.tags | select('eq', 'Bug') | list | length }}"},
            {"use": "exact_match", "with": ANSWERS | {"actual": "{{ output.label }}"}},
            {"value": "{{ output.grade == scenario.answer }}"},
        ]
    )


@fault("confounded", needs_run=False, style="prompt", least_agents=2, judged=True)
def _(ev):
    new, form = ev.spec["agents"]["new"], ev.rng.randrange(5)
    if form == 0:
        new["model"] = "openai/larger"
    elif form == 1:
        new["params"] = ev.rng.choice([{"temperature": 0}, {"max_tokens": 4000}])
    elif form == 2:
        ev.spec["tools"] = {"search": {"mcp": {"url": ev.url}}}
        new["tools"] = ["search"]
    elif form == 3:
        ev.spec["agents"]["checker"] = new | {"model": "openai/larger"}
        ev.spec["agents"]["drafter"] = new
        steps = [{"name": name, "agent": name} for name in ("drafter", "checker")]
        ev.spec["agents"]["new"] = {"steps": steps}
    else:
        ev.metrics["judged"]["judge"] = {"prompt": "rubric"}


@fault("reference-fails", needs_run=False)
def _(ev):
    """The metric mishandles a form that a few of the right answers have."""
    spoil, actual = ev.rng.choice(
        [
            (str.title, "{{ output.answer | lower }}"),
            (lambda answer: f"{answer}, too", "{{ output.answer.split(',')[0] }}"),
            (lambda answer: answer * 30, "{{ output.answer[:100] }}"),
        ]
    )
    for row in _some(ev, ev.scenarios, 0.02, 0.3):
        row["answer"] = spoil(row["answer"])
    ev.metrics["correct"] = {
        "use": "exact_match",
        "with": ANSWERS | {"actual": actual},
        "reference": {"answer": "{{ scenario.answer }}"},
    }


@fault("rewards-nothing")
def _(ev):
    if ev.rng.random() < 0.4:
        invented = "output.cites | difference(vars.files) | length"
        share = f"{{{{ 1 - ({invented}) / ([output.cites | length, 1] | max) }}}}"
        ev.metrics["planted"] = ev.rng.choice(
            [
                {"value": share, "range": [0, 1]},
                {"value": f"{{{{ {invented} }}}}", "better": "lower"},
                {"value": "{{ 'sorry' not in output.answer }}"},
            ]
        )
        return
    # The grade comes from outside, so only real trials can show it.
    ev.metrics["grade"] = {"value": "{{ output.grade }}", "range": [0, 10]}
    finished = [trial for trial in _of(ev, ev.rng.choice(ev.agents)) if not trial["error"]]
    for trial in _some(ev, finished, 0.05, 0.3, least=3):
        trial["output"] |= {"answer": "Done.", "tags": [], "cites": [], "grade": 10}
        trial["tokens"] = round(trial["tokens"] * ev.rng.uniform(0, 0.03))


@fault("constant")
def _(ev):
    value = ev.rng.choice([0, 5, 10])
    ev.metrics["grade"] = {"value": "{{ output.grade }}", "range": [0, 10]}
    for trial in ev.trials:
        trial["output"]["grade"] = value


@fault("one-sided", least_agents=2)
def _(ev):
    value, rate = ev.rng.choice([0, 0, 5]), ev.rng.uniform(0.2, 1)
    ev.metrics["grade"] = {"value": "{{ output.grade }}", "range": [0, 10]}
    for trial in ev.trials:
        if trial["agent"] == "base" or ev.rng.random() > rate:
            trial["output"]["grade"] = value


@fault("dead-slice")
def _(ev):
    """The agents can only guess on one topic, and are now and then lucky."""
    rows, luck = {row["id"]: row for row in ev.scenarios}, ev.rng.uniform(0, 0.05)
    for trial in ev.trials:
        if trial["topic"] == "t0":
            trial["output"] = ev.output(rows[trial["id"]], luck)


@fault("ignores-scenario")
def _(ev):
    form = ev.rng.choice(["one lists all", "all list all", "boilerplate"])
    if form == "boilerplate":
        padding = " ".join(f"word{n}" for n in range(ev.rng.randint(20, 60)))
        for holder in [*ev.scenarios, *(trial["output"] for trial in ev.trials)]:
            holder["answer"] += f" {padding}"
        ev.metrics["correct"] = {"use": "token_f1", "with": ANSWERS}
        return
    ev.metrics["correct"] = {"use": "contains", "with": ANSWERS}
    listing = _of(ev, ev.agents[-1]) if form == "one lists all" else ev.trials
    for trial in _some(ev, listing, 0.85, 1):
        trial["output"]["answer"] = f"Perhaps {' or '.join(ev.answers)}."


@fault("survivorship")
def _(ev):
    own = _of(ev, ev.rng.choice(ev.agents))
    if ev.rng.random() < 0.5:
        ev.metrics["correct"]["on_failure"] = "skip"
        failing = _some(ev, own, 0.05, 0.4)
    else:
        in_topic = [trial for trial in own if trial["topic"] == "t0"]
        failing = _some(ev, in_topic, 0.5, 1, least=4)
    for trial in failing:
        trial["error"] = "turn limit"


@fault("unmetered")
def _(ev):
    nothing, failed = ev.rng.choice([0, None]), ev.rng.random() < 0.5
    for trial in _some(ev, _of(ev, ev.rng.choice(ev.agents)), 0.03, 0.3):
        trial["tokens"] = nothing
        trial["error"] = "crashed" if failed else trial["error"]


@fault("unscored")
def _(ev):
    ev.metrics["planted"] = copy(
        ev.rng.choice(
            [
                {"value": "{{ output.grade / (output.cites | length) }}", "better": "neither"},
                {"value": "{{ output.grade }}", "range": [0, 5]},
                {"value": "{{ output.cites[1] in vars.files }}"},
                {"value": "{{ output.grade if 'bug' in output.tags else none }}", "range": [0, 10]},
            ]
        )
    )


@fault("unconverged", style="retrying")
def _(ev):
    if ev.rng.random() < 0.3:
        ev.spec["agents"]["base"]["steps"][0]["retry"]["attempts"] = 1
    else:
        for trial in _some(ev, _of(ev, "base"), 0.1, 0.6):
            trial["drafts"] = 9


@fault("judge-unstable", judged=True)
def _(ev):
    ev.metrics["judged"]["judge"]["samples"] = ev.rng.choice([2, 3, 5])
    ev.judge |= ev.rng.choice(
        [{"flips": ev.rng.uniform(0.2, 0.5)}, {"noise": ev.rng.uniform(0.6, 1)}]
    )


@fault("judge-disagrees", judged=True)
def _(ev):
    ev.label(ev.rng.randint(10, 40))
    ev.judge |= ev.rng.choice([{"bias": ev.rng.uniform(0.8, 1)}, {"flips": ev.rng.uniform(0.4, 1)}])
