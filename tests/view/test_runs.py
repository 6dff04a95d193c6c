"""The run list, a live run and a spec's history."""

import json
import re
import subprocess
import threading

import pytest

from tests.provider import Raw, completion
from tests.recordings import SCORE, record
from tests.runner.trouble import Stall, ended, until
from tests.view.conftest import HOSTILE
from tests.view.layout import flaws

JUDGED = """
prompts: {ask: "Say {{ scenario.id }}", grade: "Grade {{ output }}"}
agents: {solo: {prompt: ask}}
"""
PRICE = {"input": 100, "output": 100}
TAG = '<script>alert(1)</script> & "more"'
VERDICT = json.dumps({"reasoning": "Fine.", "score": 1})


def write_judged(project, size, judge=None, **sections):
    project.spec(
        JUDGED,
        models={"default": project.provider.model(price=PRICE, concurrency=64)},
        scenarios=[{"id": n} for n in range(size)],
        metrics={"good": {"judge": {"prompt": "grade"}} | (judge or {})},
        **sections,
    )


def words(locator):
    return " ".join(locator.inner_text().split())


def test_the_list_counts_judges_marks_partial_totals_and_shows_a_failed_gate(project, view, page):
    def answer(request):
        if request.prompt.startswith("Say"):
            return completion("Hi", usage=None if request.prompt == "Say 10" else (10, 5))
        return completion(VERDICT, usage=(1000, 500))

    project.provider.answer = answer
    write_judged(project, 10)
    assert project.run()["cost"] == pytest.approx({"usd": 1.515, "unpriced": 0, "reused_usd": 0})
    write_judged(project, 11, gates=[{"metric": "good", "max": 0.5}])
    project.run(exit_code=1)
    with view(project) as site:
        page.goto(f"{site.url}/?paused=1")
        later, earlier = page.locator("tbody tr").all()
        assert re.search(r"✓ complete .* \$1\.5[12] judges \$1\.50 History", words(earlier))
        assert re.search(r"≥ \$1\.6[67] judges \$1\.65 reused \$1\.5[12]", words(later))
        assert words(later.locator(".bad")) == "✕ 1 gate failed"
        assert later.locator(".good").count() == 0
        assert flaws(page) == []
        later.get_by_role("link", name="spec", exact=True).click()
        assert page.locator("header .good").count() == 0
        assert "1 gate failed: good of solo at most 0.5" in words(page.locator("#verdict"))


def test_a_live_run_shows_errors_retries_judging_and_what_ended_last(project, view, page):
    first_may_end, judge_may_answer, refusals = threading.Event(), threading.Event(), [429] * 3

    def answer(request):
        if "Grade" in request.prompt:
            judge_may_answer.wait(120 * ("Reply 1" not in request.prompt))
            return VERDICT
        number = int(request.prompt.split()[1])
        if number == 0:
            first_may_end.wait(120)
        if number == 2 and refusals:
            return Raw(refusals.pop(), {"error": {"message": "Slow down"}})
        return Raw(400, {"error": {"message": HOSTILE}}) if number > 5 else f"Reply {number}"

    def shown(text):
        page.goto(f"{site.url}/runs/spec?paused=1")
        return text in words(page.locator("main"))

    def bar():
        return [rect.bounding_box()["width"] for rect in page.locator(".progress rect").all()]

    project.provider.answer = answer
    write_judged(project, 8)
    with view(project) as site, project.start("run", "spec.yaml") as run:
        try:
            until(lambda: "5 of 8" in site.get("/runs/spec").text)
            until(lambda: shown("5 of 8 trials have finished, and 2 more ended in an error."))
            eighth = page.locator(".progress").bounding_box()["width"] / 8
            assert [round(width / eighth, 1) for width in bar()] == [5, 2]
            assert shown("Model calls were sent again 3 times: 3× HTTP 429 (default).")
            first_may_end.set()
            until(lambda: shown("It is being scored."))
            until(lambda: shown("The judge of good has read 1 of the 6 answers so far, in 1 call."))
            assert words(page.locator("#finished tbody th").first).endswith("-1")
            assert "<script>alert(1)</script>" in words(page.locator("#verdict"))
            assert flaws(page) == []
        finally:
            first_may_end.set()
            judge_may_answer.set()
        ended(run)
    retries = project.json("report", exit_code=3)["retries"]
    assert retries == [{"model": "default", "fault": "HTTP 429", "times": 3}]


def test_the_list_keeps_refreshing_and_a_run_can_be_opened_as_it_starts(project, view, page):
    project.provider.answer = lambda request: VERDICT if "Grade" in request.prompt else "Hi"
    write_judged(project, 2)
    project.run()
    write_judged(project, 2, {"examples": [{"output": "Hello", "expect": 1}]})
    stall = Stall(project.provider, after=0)
    with view(project) as site:
        page.goto(site.url)
        assert page.locator("tbody tr").count() == 1
        with project.start("run", "spec.yaml") as run:
            try:
                starting = page.locator("tbody tr", has_text="starting")
                starting.get_by_role("link", name="spec", exact=True).click()
                assert words(page.locator("h1")).startswith("The run is starting.")
                for tab in ("scenarios", "trials", "spec"):
                    assert site.get(f"/runs/latest/{tab}").status == 200
            finally:
                stall.lift()
            page.get_by_text("solo scores 1.000").wait_for()
            ended(run)


def test_a_run_that_was_cut_short_leads_to_its_resumption_and_back(project, view):
    project.provider.answer = lambda request: VERDICT if "Grade" in request.prompt else "Hi"
    write_judged(project, 30, limits={"tokens": 200})
    cut = project.run(exit_code=3)["run_id"]
    with view(project) as site:
        assert "--resume" in site.get(f"/runs/{cut}").text
        write_judged(project, 30)
        resumed = project.run("--resume")["run_id"]
        now = site.get(f"/runs/{cut}")
        assert f"/runs/{resumed}" in now.links and "--resume" not in now.text
        assert f"/runs/{cut}" in site.get(f"/runs/{resumed}").links
        assert f"resumed by {resumed}" in site.get("/").text
    assert f"Run {resumed} resumed it." in " ".join(project.cli("report", cut).stdout.split())


def commit(message):
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@example.test"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", message], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:7]


def test_a_history_draws_each_run_under_its_commit(project, view, page):
    def run(mean, *flags, metric=SCORE):
        record(project, {"old": [0.4, 0.6] * 3, "new": [mean - 0.1, mean + 0.1] * 3}, metric)
        return project.run(*flags)["run_id"]

    commits = [commit("one")]
    runs = [run(0.2, "--tag", TAG), run(0.3, "--limit", 4)]
    commits.append(commit("two"))
    runs.append(run(0.8, "--tag", TAG, metric=SCORE | {"value": "{{ output.score * 1 }}"}))
    with view(project) as site:
        page.goto(f"{site.url}/runs/spec")
        page.get_by_role("link", name="History").click()
        chart = page.locator("#chart")
        names = sorted(chart.locator(".commit").all(), key=lambda name: name.bounding_box()["x"])
        assert [name.text_content() for name in names] == commits
        marks = [chart.locator("a", has_text=f"new in {run}").locator(".mark") for run in runs]
        xs, ys = ([mark.bounding_box()[axis] for mark in marks] for axis in "xy")
        assert xs == sorted(xs) and round((ys[0] - ys[2]) / (ys[0] - ys[1]), 1) == 6
        assert chart.locator("a:has(.hollow)").all_text_contents()[0].count(runs[1]) == 1
        assert (chart.locator(".trend").count(), chart.locator(".frontier").count()) == (2, 1)
        assert flaws(page) == []
        page.get_by_label("tag").select_option(index=1)
        page.get_by_role("button", name="Apply").click()
        page.get_by_text("2 runs").wait_for()
        assert page.locator("script, img").count() == 0
        page.get_by_role("link", name="Changes").click()
        assert page.url.endswith(f"/diff?before={runs[0]}&after={runs[2]}")
        assert site.get("/history?spec=spek").status == 404
        assert "No run here has scores of none" in site.get("/history?metric=none").text
