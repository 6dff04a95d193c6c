"""Findings from changing real outputs and scoring them again."""

import json

import pytest

from tests.audit.conftest import LETTERS, SIZE, TOWNS, knows, letter, matching, town, warned

EXACT = {"correct": matching("exact_match")}
PAGES = [[f"d{(7 * n + 13 * k) % 200}" for k in range(3)] for n in range(SIZE)]
CALLS = [
    {"name": f"f{n % 7}", "arguments": {"city": TOWNS[n], "nights": n % 4}} for n in range(SIZE)
]
LABELS = [("refund", "refund_failed", "top_up", "top_up_failed")[n % 4] for n in range(SIZE)]
PLUGINS = """
    import evalspec

    @evalspec.metric()
    def any_found(actual, expected):
        return float(any(page in expected for page in actual))

    @evalspec.metric()
    def zipped(actual, expected):
        return bool(actual) and all(a == b for a, b in zip(actual, expected))

    @evalspec.metric()
    def running(actual, expected, seen=[]):
        seen.append(actual == expected)
        return sum(seen) / len(seen)

    @evalspec.metric()
    def as_long(actual, expected):
        return len(actual) == len(expected)

    @evalspec.metric(slow=True)
    def costly(actual, expected):
        with open("calls.txt", "a") as log:
            log.write(actual + "\\n")
        return actual == expected
"""


def options(n):
    return {"choices": [TOWNS[(n + 7 * k) % SIZE] for k in range(4)]}


def found_pages(n, agent):
    return [page for k, page in enumerate(PAGES[n]) if knows(n + k, agent)] + [f"x{n}"]


def dressed(dress, plain=town):
    return lambda n, agent: dress(plain(n, agent), n) if agent == "new" else plain(n, agent)


def test_a_format_miss_gives_the_right_figure_a_fix_that_works_and_every_trial(recorded, project):
    output = dressed(lambda said, _: f"{said}.")
    (found,) = warned(recorded(output, EXACT))
    assert (found["code"], found["agent"], len(found["trials"])) == ("format-miss", "new", 20)
    effect = {"agent": "new", "reported": 0, "corrected": 0.8, "verdict": "inconclusive"}
    assert found["effect"] == effect
    assert (
        "new would score 0.80, not 0.00, and the verdict would be inconclusive" in found["message"]
    )
    assert '0: "Bramwick.", expected "Bramwick"' in found["message"]
    stored = project.sql("select corrected, output from finding_trials")
    assert (len(stored), stored[0]) == (24, {"corrected": 1, "output": "Bramwick"})
    assert project.sql("select max(value) as v from scores where agent = 'new'") == [{"v": 0}]
    assert "would score 0.80" in " ".join(project.cli("report").stdout.split())

    fix = found["message"].split('Fix: `actual: "')[1].split('"`')[0]
    assert warned(recorded(output, {"correct": matching("exact_match", fix)})) == []
    assert project.json("report")["agents"]["new"]["metrics"]["correct"]["mean"] == 0.8


FAULTS = {
    "an option by its text": (
        "format-miss",
        "how the option is named",
        0.8,
        dressed(lambda said, n: options(n)["choices"]["ABCD".index(said)], letter),
        EXACT,
        LETTERS,
        options,
    ),
    "a value template that reads the first letter": (
        "format-miss",
        "extracts something else",
        0.8,
        dressed(lambda said, _: f"Choice: {said}", letter),
        {"correct": {"value": "{{ output[0] == scenario.answer }}"}},
        LETTERS,
        options,
    ),
    "a number inside a longer one": (
        "lenient-metric",
        "longer word or number",
        0.8,
        lambda n, agent: (
            f"It is {n + 1}" + ("" if knows(n, agent) else "07" if agent == "new" else "08")
        ),
        {"correct": matching("contains")},
        [str(n + 1) for n in range(SIZE)],
    ),
    "a list cut short": (
        "lenient-metric",
        "leave out part",
        0.8,
        lambda n, agent: PAGES[n] if knows(n, agent) else PAGES[n][:1] if agent == "new" else ["x"],
        {"correct": matching("zipped")},
        PAGES,
    ),
    "an argument that is never compared": (
        "lenient-metric",
        "arguments.nights is 9",
        0.8,
        lambda n, agent: (
            CALLS[n]
            | (
                {}
                if knows(n, agent)
                else {"arguments": {"nights": 9}}
                if agent == "new"
                else {"name": "g"}
            )
        ),
        {"correct": {"value": "{{ output.name == scenario.answer.name }}"}},
        CALLS,
    ),
    "a copy of the passage": (
        "trivial-answer",
        "repeat the input",
        0.8,
        dressed(lambda said, n: f"We went on by way of {TOWNS[n]} to the sea. {said}"),
        {"correct": matching("contains")},
        TOWNS,
        lambda n: {"passage": f"We went on by way of {TOWNS[n]} to the sea."},
    ),
    "a dropped row": (
        "misaligned",
        "1 row later",
        None,
        lambda n, agent: town((n + 1) % SIZE if agent == "new" and n > 12 else n, agent),
        EXACT,
    ),
    "an outage as an answer": (
        "survivorship",
        "rate limit",
        1,
        lambda n, agent: (
            "Error: 429 Too Many Requests" if agent == "new" and n % 5 == 1 else town(n, agent)
        ),
        EXACT,
    ),
    "a recall that is a hit rate": (
        "misnamed-metric",
        "usual formula for recall",
        None,
        found_pages,
        {"recall": matching("any_found")},
        PAGES,
    ),
    "a metric with a memory": (
        "flaky-metric",
        "scores them again",
        None,
        town,
        {"correct": matching("running")},
    ),
    "a distance taken for a score": (
        "lenient-metric",
        "`better: lower`",
        None,
        lambda n, agent: 100 * n + (not knows(n, agent)) * (7 + (agent == "new")),
        {"error": {"value": "{{ (output - scenario.answer) | abs }}"}},
        [100 * n for n in range(SIZE)],
    ),
    "a label inside another": (
        "lenient-metric",
        "part of a longer word",
        None,
        lambda n, a: (
            LABELS[n]
            if knows(n, a)
            else f"{LABELS[n]}_failed"
            if a == "new" and n % 2 == 0
            else LABELS[n - 2]
            if n % 2
            else "other"
        ),
        {"correct": matching("contains")},
        LABELS,
    ),
    "a result that is worked on further": (
        "lenient-metric",
        "settle on another answer",
        0.8,
        lambda n, a: (
            f"{900 + n}"
            if knows(n, a)
            else f"{900 + n} less 50 is {850 + n}."
            if a == "new"
            else "7"
        ),
        {"correct": matching("contains")},
        range(900, 900 + SIZE),
    ),
    "a list that is only counted": (
        "lenient-metric",
        "anything would pass in their place",
        0.8,
        lambda n, a: (
            PAGES[n][: 1 + n % 3]
            if knows(n, a)
            else PAGES[n - 1][: 1 + n % 3]
            if a == "new"
            else []
        ),
        {"correct": matching("as_long")},
        [pages[: 1 + n % 3] for n, pages in enumerate(PAGES)],
    ),
    "an answer that no metric reads": (
        "lenient-metric",
        'city is "Nowherenew',
        0.8,
        lambda n, a: {
            "tool": f"f{n % 7}" if a == "new" or knows(n, a) else f"f{(n + 1) % 7}",
            "city": town(n, a),
        },
        {"correct": matching("exact_match", "{{ output.tool }}")},
        [f"f{n % 7}" for n in range(SIZE)],
        lambda n: {"place": TOWNS[n]},
    ),
    "a whole record against one value": (
        "format-miss",
        '`actual: "{{ output.answer }}"`',
        0.8,
        dressed(lambda said, _: {"why": "I know.", "answer": said}),
        EXACT,
    ),
    "an error with its sign": (
        "lenient-metric",
        "errors cancel out",
        None,
        lambda n, a: 100 * n + (not knows(n, a)) * (7 + (a == "new")) * (-1) ** n,
        {"error": {"value": "{{ output - scenario.answer }}", "better": "lower"}},
        [100 * n for n in range(SIZE)],
    ),
    "one file for two agents": (
        "same-output",
        "very same output",
        None,
        lambda n, _: town(n, "old"),
        EXACT,
    ),
    "a field that is not there": (
        "empty-output",
        "`map.output`",
        1,
        lambda n, agent: None if agent == "new" and n % 5 == 1 else town(n, agent),
        EXACT,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_one_warning_that_names_it(recorded, project, fault):
    code, words, corrected, *given = FAULTS[fault]
    project.write("checks.py", PLUGINS)
    found, *others = warned(recorded(*given, plugins="checks.py"))
    assert [other["message"] for other in others] == []
    assert found["code"] == code
    assert words in found["message"]
    if corrected:
        assert f"new would score {corrected:.2f}" in found["message"]


def test_sound_metrics_on_wordy_outputs_get_no_warning(recorded):
    def output(n, agent):
        slip = 0 if knows(n, agent) else 900 + (agent == "new")
        return {
            "prose": f"It is {town(n, agent)}, not {TOWNS[n - 3]}. I am sure.",
            "working": f"A is out. B might do, or C.\nAnswer: {letter(n, agent)}",
            "sum": f"First {100 + 37 * n} / 2, then more. So {100 + 37 * n + slip}",
            "pages": found_pages(n, agent),
            "hedge": town(n, agent) if knows(n, agent) else f"Either {TOWNS[n]} or {TOWNS[n - 1]}",
        }

    last_letter = "{{ output.working | regex_findall('Answer: ([A-D])') | last }}"
    metrics = {
        "named": matching("contains", "{{ output.prose }}"),
        "chosen": matching("exact_match", last_letter, "{{ scenario.letter }}"),
        "near": matching("numeric_match", "{{ output.sum }}", "{{ scenario.sum }}", tolerance=5),
        "recall": matching("set_recall", "{{ output.pages }}", "{{ scenario.pages }}"),
        "precision": matching("set_precision", "{{ output.pages }}", "{{ scenario.pages }}"),
        "decided": matching("exact_match", "{{ output.hedge }}"),
    }
    findings = recorded(
        output,
        metrics,
        fields=lambda n: {"letter": LETTERS[n], "sum": 100 + 37 * n, "pages": PAGES[n]},
    )
    assert warned(findings) == []
    assert [found["code"] for found in findings] == ["lenient-metric", "underpowered"]
    assert "denies the expected value" in findings[0]["message"]


def test_a_few_shared_mistakes_are_a_note_that_lists_them(recorded):
    def output(n, agent):
        return str(9 * n + (1 if n in (41, 77) else (n % 7 == len(agent)) * len(agent)))

    agents = ("a", "bb", "ccc")
    findings = recorded(
        output, {"correct": matching("numeric_match")}, range(0, 1080, 9), agents=agents
    )
    assert warned(findings) == []
    assert (findings[0]["code"], findings[0]["scenarios"]) == ("suspect-expected", ["41", "77"])


def test_doing_nothing_names_its_scenarios_and_is_allowed_with_rewards_nothing(recorded):
    def output(n, agent):
        return ([] if n < 10 else PAGES[n]) if knows(n, agent) else [agent]

    answers, allow = [[]] * 10 + PAGES[10:], {"rewards-nothing": "a third need no change"}
    found = recorded(output, EXACT, answers, allow=allow)[0]
    assert (found["code"], found["allowed"]) == ("trivial-answer", "a third need no change")
    assert found["scenarios"] == [str(n) for n in range(10)]


def test_a_slow_metric_is_not_run_again_and_the_report_says_so(recorded, project):
    project.write("checks.py", PLUGINS)
    recorded(dressed(lambda said, _: said), {"correct": matching("costly")}, plugins="checks.py")
    assert len((project.folder / "calls.txt").read_text().splitlines()) == 2 * SIZE
    assert "could not experiment on correct (slow)" in " ".join(
        project.cli("report").stdout.split()
    )


def test_results_that_share_the_scenarios_file_are_not_taken_for_the_question(project):
    rows = (
        {"id": n, "answer": name, "got": f"**{name}**" if n % 3 else "?"}
        for n, name in enumerate(TOWNS)
    )
    project.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    agents = {"solo": {"recorded": "rows.jsonl", "map": {"output": "{{ reply.got }}"}}}
    project.spec(agents=agents, scenarios="rows.jsonl", metrics=EXACT)
    (found,) = warned(project.run()["findings"])
    assert (found["code"], found["effect"]["corrected"]) == ("format-miss", pytest.approx(2 / 3))
