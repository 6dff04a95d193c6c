"""Two runs or two scorings, in the terminal, the JSON and the page."""

from urllib.parse import urlencode

import pytest

from tests.provider import Raw
from tests.recordings import SCORE, flat, record
from tests.view.layout import flaws

JUDGED = {"judge": {"prompt": "grade"}}
HOW = ("briefly", "at length")
ASKED = """
prompts:
  ask: "PROMPT {{ scenario.question }}"
  grade: "RUBRIC {{ output }}"
agents: {solo: {prompt: ask}}
metrics:
  correct: {use: exact_match, with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}}
  kind: {judge: {prompt: grade}}
"""


def asked(project, prompt="Answer briefly.", rubric="Gently:", answers="0123", **model):
    project.spec(
        ASKED.replace("PROMPT", prompt).replace("RUBRIC", rubric),
        scenarios=[
            {"id": f"q{n}", "question": f"Say {n}", "answer": a} for n, a in enumerate(answers)
        ],
        models={"default": project.provider.model(**model)},
    )


def answer(request):
    """Wordy on q1 if asked to be. A harsh judge fails q1, but gives the same reason."""
    prompt = request.prompt
    if prompt.startswith(("Gently", "Harshly")):
        return {
            "reasoning": "So so.",
            "score": int("Harshly" not in prompt or "\n1\n" not in prompt),
        }
    return "It is one." if "at length" in prompt and prompt[-1] == "1" else prompt[-1]


def follow(site, path, text):
    html = site.get(path).html
    return html[: html.index(f">{text}")].rpartition('href="')[2].rstrip('"').replace("&amp;", "&")


def test_a_comparison_starts_with_the_edits_and_shows_both_outputs(project, provider, view, page):
    provider.answer = answer
    asked(project)
    before = project.run()["run_id"]
    asked(project, "Answer at length.", answers="0124", params={"temperature": 0.5})
    after = project.run()["run_id"]

    found = project.json("diff", before, after)
    assert [(e["kind"], e["name"], e["before"], e["after"]) for e in found["edits"]] == [
        ("prompt", "ask", *(f"Answer {how}. {{{{ scenario.question }}}}" for how in HOW)),
        ("model", "default.params.temperature", None, 0.5),
        ("data", "answer", "3", "4"),
    ]
    correct = found["changes"][0]
    assert (correct["worse"], correct["better"], correct["direction"]) == (2, 0, "worse")
    outputs = [(row["output_before"], row["output_after"]) for row in correct["got_worse"]]
    assert outputs == [("1", "It is one."), ("3", "3")]
    said = flat(project.cli("diff", before, after).stdout)
    assert said.startswith("What was changed prompt ask: changed - Answer briefly. {{")
    assert "correct solo 1.000 0.500 2 worse" in said
    assert "before: 1 after: It is one." in said

    with view(project) as site:
        page.goto(f"{site.url}/diff?after={after}")
        assert page.locator("section").first.get_attribute("id") == "edits"
        assert page.locator("#edits pre del").inner_text() == "briefly"
        assert page.locator("#edits pre ins").inner_text() == "at length"
        assert "1.000 0.500 ▼ 2 worse" in flat(page.locator(".moves").inner_text())
        old, new, _ = page.locator(".case").first.locator(".panel").all()
        assert (old.locator(".text").inner_text(), new.locator(".text").inner_text()) == outputs[0]
        assert old.bounding_box()["y"] == new.bounding_box()["y"]


def test_a_changed_judge_is_set_against_its_last_paid_scoring(project, provider, view):
    provider.answer = answer
    asked(project)
    first = project.run()
    asked(project, rubric="Harshly:")
    unpaid = project.json("rescore", "spec.yaml", exit_code=3)
    assert [(c["moved"], c["errors_after"]) for c in unpaid["changes"]] == [(0, 0), (0, 4)]
    paid, trial = project.json("rescore", "spec.yaml", "--judge"), f"/trials/{first['run_id']}-2"
    assert [c["moved"] for c in paid["changes"]] == [0, 1]
    assert [(e["kind"], e["name"]) for e in paid["edits"]] == [("prompt", "of the judge of kind")]

    def judged(text):
        return [word for word in ("Gently", "Harshly") if word in text.partition("Judge calls")[2]]

    with view(project) as site:
        moved = site.get(follow(site, "/runs/spec", "See what it moved"))
        assert "kind solo 1.000 0.750 ▼ 1 worse" in moved.text
        assert judged(site.get(trial).text) == ["Harshly"]
        assert judged(site.get(f"{trial}?scoring={unpaid['scoring_id']}").text) == []

        asked(project)  # undone, so the first verdicts are reused
        project.json("rescore", "spec.yaml")
        assert judged(site.get(trial).text) == ["Gently"]
        older = site.get(f"/diff?before={first['scoring_id']}&after={paid['scoring_id']}")
        old, new = (site.get(href).text for href in older.links if href.startswith(f"{trial}?"))
        assert "kind 1.000" in old and judged(old) == ["Gently"]
        assert "kind 0.000" in new and "an earlier scoring" in new


def test_a_run_against_its_own_resumption_has_errors_and_no_moves(project, provider, view):
    seen = []

    def flaky(request):
        seen.append(request)
        return Raw(400, "Out of order") if 3 < len(seen) <= 8 else str(len(seen) % 2)

    provider.answer = flaky
    project.spec(
        "prompts: {p: '{{ scenario.id }}'}\nagents: {a: {prompt: p}}\nrepeats: 2",
        scenarios=[{"id": n} for n in range(4)],
        metrics={"one": {"value": "{{ output | int }}", "range": [0, 1]}},
        models={"default": provider.model(concurrency=1)},
    )
    before, after = project.run(exit_code=3)["run_id"], project.run("--resume")["run_id"]
    (change,) = project.json("diff", before, after)["changes"]
    assert (change["moved"], change["errors_before"], change["errors_after"]) == (0, 5, 0)
    assert change["before"] == change["after"]
    with view(project) as site:
        page = site.get(f"/diff?before={before}&after={after}").text
    for said in (page, flat(project.cli("diff", before, after).stdout)):
        assert "Errors on one: 5 trials before and 0 after" in said
        assert "Out of order" in said
    assert "What has errors on one" in page


def test_a_metric_that_crashes_does_not_read_as_a_gain(project, view):
    record(project, {"a": [1, 1, 0.5, 0, 0]})
    first = project.run()["scoring_id"]
    record(
        project,
        {"a": [1, 1, 0.5, 0, 0]},
        SCORE | {"value": "{{ output.score ** 2 / output.score }}"},
    )
    report = project.json("rescore", "spec.yaml", exit_code=3)
    (change,) = report["changes"]
    figures = [change[key] for key in ("before", "after", "overall_before", "moved", "errors")]
    assert figures == pytest.approx([2.5 / 3, 2.5 / 3, 0.5, 0, 2])
    with view(project) as site:
        page = site.get(f"/diff?after={report['scoring_id']}").text
    assert "score a 0.833 0.833 ! 2 with errors" in page
    said = flat(project.cli("diff", first, report["scoring_id"]).stdout)
    assert "Errors on score: 0 trials before and 2 after" in said
    assert "score of a would read 0.500 and 0.833" in said
    again = project.cli("rescore", "spec.yaml").stdout
    assert "No prompt, model, metric or data was changed." in again


@pytest.mark.parametrize(
    ("better", "counts", "listed"),
    [("higher", (1, 2, 0), ["2"]), ("lower", (2, 1, 0), ["0", "1"]), ("neither", (0, 0, 3), [])],
)
def test_worse_and_better_follow_the_metrics_direction(project, better, counts, listed):
    runs = []
    for scores in ([0, 0.5, [1, 0.5], 1], [1, 1, [0.5, 0], 1]):
        record(project, {"a": scores}, SCORE | {"better": better})
        runs.append(project.run()["run_id"])
    (change,) = project.json("diff", *runs)["changes"]
    assert (change["worse"], change["better"], change["changed"]) == counts
    assert [row["scenario_id"] for row in change["got_worse"]] == listed
    (repeated,) = (row for row in change["most_moved"] if row["scenario_id"] == "2")
    assert (repeated["repeat_before"], repeated["repeat_after"]) == (1, 2)  # 1 against 0


def test_the_form_offers_runs_with_an_agent_in_common_and_never_reloads(project, view, page):
    reports = []
    for name, agents in (("one", "ab"), ("two", "bc"), ("three", "x"), ("four", "yz")):
        record(project, {agent: [1, 0] for agent in agents}, file=f"{name}.yaml")
        reports.append(project.run(spec=f"{name}.yaml"))
    with view(project) as site:
        page.goto(site.url)
        page.get_by_role("link", name="Compare two runs").click()
        chosen = [page.locator(f"[name={side}]").input_value() for side in ("before", "after")]
        assert chosen == [report["scoring_id"] for report in reports[:2]]
        assert page.locator("meta[http-equiv=refresh]").count() == 0
        page.get_by_role("button", name="Compare").click()
        assert "Left out, being in one run only: a, c." in page.locator("#verdict").inner_text()


@pytest.mark.parametrize("size", [2, 16])
def test_hostile_text_stays_text_and_nothing_is_cut_off(project, provider, view, page, world, size):
    def wordy(request):
        if request.prompt.startswith("Grade"):
            return {"reasoning": world.hostile, "score": int("again" in request.prompt)}
        city = request.prompt.split()[-1]
        if "Politely" not in request.prompt:
            return city
        return {"Lima": Raw(400, world.hostile), "Oslo": world.hostile}.get(city, f"**{city}**")

    def write(prompt, rubric):
        match = {"actual": "{{ output }}", "expected": "{{ scenario.city }}"}
        project.spec(
            prompts={"ask": prompt + " {{ scenario.question }}", "grade": rubric},
            agents={f"plan_and_execute_number_{n}": {"prompt": "ask"} for n in range(size)},
            scenarios=[
                {"id": city + world.hostile, "question": f"{world.hostile} {city}", "city": city}
                for city in ("Lima", "Oslo", "Rome", "Bern", "Kyiv")
            ],
            metrics={"right": {"use": "exact_match", "with": match}, "fair": JUDGED},
        )

    provider.answer = wordy
    write("Say:", "Grade")
    first = project.run()["run_id"]
    write("Politely <script>alert(1)</script>:", "Grade")
    run = project.run(exit_code=3)["run_id"]
    write("Politely <script>alert(1)</script>:", "Grade again <script>alert(1)</script>")
    report = project.json("rescore", "spec.yaml", "--judge", exit_code=3)
    finding = next(n for n, found in enumerate(report["findings"], 1) if found["trials"])
    trial = f"/trials/{run}-{size + 1}"
    with view(project) as site:
        for path in (
            *(f"/diff?after={run}", f"/diff?after={run}&show=errors"),
            *(f"/diff?after={report['scoring_id']}", f"/runs/{run}/findings/{finding}"),
            *(f"/runs/{run}/scenarios", f"/runs/{run}/trials", trial, f"{trial}/raw"),
            f"/runs/{run}/scenario?{urlencode({'id': 'Oslo' + world.hostile})}",
        ):
            page.goto(site.url + path)
            said = page.locator("main").text_content()
            assert "<script>alert(1)</script>" in said, path
            assert not {"\x1b", "\u202e"} & set(said), path
            assert page.locator("script, img").count() == 0, path
            assert flaws(page, (1280, 390)) == [], path
    assert not {"\x1b", "\u202e"} & set(project.cli("diff", first, run).stdout)


def test_a_renamed_metric_and_a_judges_new_model_are_named(project, provider):
    provider.answer = answer
    asked(project)
    project.run()
    asked(project, model="openai/other")
    (edit,) = project.json("rescore", "spec.yaml", "--judge")["edits"]
    assert (edit["kind"], edit["before"], edit["after"]) == (
        "model",
        "openai/scripted",
        "openai/other",
    )
    spec = project.folder / "spec.yaml"
    spec.write_text(spec.read_text().replace("correct:", "right:").replace("kind:", "nice:"))
    report = project.json("rescore", "spec.yaml", "--judge")
    what = {edit["name"]: edit["what"] for edit in report["edits"]}
    assert what == {"right": "added", "nice": "added", "correct": "removed", "kind": "removed"}
    assert [(c["before"], c["after"]) for c in report["changes"]][::2] == [(1, None), (None, 1)]
