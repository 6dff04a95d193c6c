"""A run's overview with few agents and with many, in the viewer and as a saved report."""

import re
from itertools import pairwise

import pytest

from tests.recordings import FAILS, SCORE, flat, record
from tests.view.conftest import HOSTILE
from tests.view.layout import flaws

# Each agent's share of right answers, and what a trial costs.
AGENTS = {
    **{f"mid-{n}-instruct": (0.6 + n % 3 / 20, 0.0004 + n / 100_000) for n in range(9)},
    "dearest": (0.8, 0.3),
    "best-with-a-very-long-name-that-has-to-wrap": (0.95, 0.03),
    "cheap": (0.5, 0.00003),
    "cheapest": (0.4, 0.000003),
    "free": (0.2, 0),
    "unknown": (0.7, None),
    "value": (0.9, 0.0003),
}


def record_many(project, agents=AGENTS):
    def trial(n, share, usd):
        spent = {"cost_usd": usd, "tokens": 0 if usd is None else 900, "latency_s": 2 - share}
        return {"score": int(n < round(20 * share))} | spent

    scores = {name: [trial(n, *given) for n in range(20)] for name, given in agents.items()}
    kinds = {"kind": [("plain", HOSTILE)[n % 2] for n in range(20)]}
    record(project, scores, fields=kinds, compare={"slices": ["kind"]}, metrics={"again": SCORE})
    project.run("--save", "report.html")
    return (project.folder / "report.html").as_uri()


def board(page):
    rows = page.locator(".board tbody tr:visible")
    return [flat(text) for text in rows.all_inner_texts()]


def test_the_leaderboard_has_rank_score_cost_and_frontier_and_sorts(project, page):
    page.goto(record_many(project))
    assert "best-with-a-very-long-name-that-has-to-wrap ranks first of 16" in page.inner_text(
        "main"
    )
    rows = board(page)
    assert re.match(r"1 best-\S+ 0\.950 \[0\.\d+, \S+\] .* \$0\.0300 1\.05 s ★ frontier", rows[0])
    assert [row.split()[1] for row in rows if "frontier" in row][1:] == [
        *("value", "cheap", "cheapest", "free")
    ]
    assert re.search(r"unknown 0\.700 .* unknown 1\.30 s", " ".join(rows))
    page.locator(".board label", has_text="cost").click()
    names = [row.split()[1] for row in board(page)]
    assert (names[:4], names[-2:]) == (
        ["free", "cheapest", "cheap", "value"],
        ["dearest", "unknown"],
    )
    assert sorted(board(page)) == sorted(rows)
    page.keyboard.press("ArrowLeft")
    assert board(page) == rows


@pytest.mark.parametrize("width", [1280, 390])
def test_the_chart_names_each_point_on_a_log_axis_and_leaves_unknown_cost_out(project, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(record_many(project))
    chart = page.locator(".scatter > svg:visible")
    assert chart.locator(".name").count() == chart.locator(".mark").count() == 15
    assert "with unknown cost or score: unknown." in page.inner_text(".scatter figcaption")

    def across(name):
        point = chart.locator("g", has_text=re.compile(rf"^{name}[^: ]*: "))
        box = point.first.locator(".mark").bounding_box()
        return box["x"] + box["width"] / 2

    xs = [across(name) for name in ("free", "cheapest", "cheap(?!e)", "value", "best", "dearest")]
    steps = [after - before for before, after in pairwise(xs)]
    assert steps[0] > 20 and [round(step / steps[1], 1) for step in steps[1:]] == [1, 1, 2, 1]
    assert "cheapest: 0.400 [" in (tips := " ".join(chart.locator("title").all_text_contents()))
    assert "at $0.0000030 per trial" in tips and "at $0.000030 per trial" in tips


@pytest.mark.parametrize("size", [2, 16])
def test_nothing_is_cut_off_or_overlaps(project, view, page, size):
    saved = record_many(project, dict(list(AGENTS.items())[-size - 4 :][:size]))
    with view(project) as site:
        for path in ("/?paused=1", "/runs/spec", "/runs/spec/spec", "/history", None):
            page.goto(site.url + path if path else saved)
            assert flaws(page) == [], path
            assert page.locator("script, img").count() == 0
    assert page.locator("#costs th ~ [data-label=cost]:visible").count() == size
    assert "<script>alert(1)</script>" in page.inner_text("#slices")


def over_a_matrix(values, score, **metric):
    step = {"name": "out", "value": {"score": score}}
    return {
        "matrix": {"cell": values},
        "agents": {"solo": {"steps": [step]}},
        "scenarios": [{"id": n} for n in range(4)],
        "metrics": {"a_metric_with_quite_a_long_name": {"value": "{{ output.score }}"} | metric},
    }


AWKWARD = {
    "huge": over_a_matrix([1, 2, 3], "{{ (scenario.id - 2) * matrix.cell * 1234567 }}"),
    "tiny": over_a_matrix([1, 2, 3], "{{ scenario.id * matrix.cell / 7e6 }}", better="lower"),
    "unranked": over_a_matrix([1, 2, 3], "{{ scenario.id * matrix.cell }}", better="neither"),
    "unscored": over_a_matrix([1, 2, 3], "{{ none }}"),
}


def test_awkward_runs_and_hostile_names_have_sound_pages(project, view, page):
    for name, sections in AWKWARD.items():
        project.spec(name=f"{name}.yaml", **sections)
        project.run(spec=f"{name}.yaml")
    names = [f"{n}<img src=x onerror=alert(1)>{'模型' * 9}" for n in range(3)]
    project.spec(
        name="hostile.yaml",
        matrix={"cell": names},
        prompts={"ask": "{{ matrix.cell }} {{ scenario.id }}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{"id": n} for n in range(4)],
        metrics={"same": {"value": "{{ output | length }}"}},
    )
    project.run(spec="hostile.yaml")
    found = []
    with view(project) as site:
        for name in (*AWKWARD, "hostile"):
            for path in (f"/history?spec={name}", f"/runs/{name}"):
                page.goto(site.url + path)
                found += [f"{path}: {flaw}" for flaw in flaws(page)]
                assert page.locator("script, img").count() == 0
            assert len(board(page)) == 3
        assert page.locator(".narrow .name").count() == 3
        assert names[0] in page.inner_text(".board")
    assert found == []


def test_one_agent_over_a_matrix_is_ranked_and_a_shared_note_is_given_once(project, view):
    project.provider.answer = lambda request: request.prompt
    project.spec(
        matrix={"size": list(range(1, 10))},
        prompts={"ask": "{{ 'x' * matrix.size }}{{ 'y' * scenario.id }}"},
        agents={"solo": {"prompt": "ask"}},
        scenarios=[{"id": n} for n in range(4)],
        metrics={"long": {"value": "{{ output | length }}"}},
    )
    project.run()
    with view(project) as site:
        text = site.get("/runs/spec").text
    assert "1 solo[size=9] 10.5" in text and "9 solo[size=1] 2.500" in text
    record(project, {f"a{n}": [FAILS, *[n % 2, 1 - n % 2] * 4] for n in range(9)}, file="b.yaml")
    said = project.cli("run", "b.yaml", "--format", "html", "--html-mb", 0).stdout
    assert (said.count("gave up"), said.count("cannot tell")) == (1, 1)


def test_two_means_of_one_agent_are_explained(project):
    record(project, {"old": [0, 0, 1, 1, 1], "new": [1, 0, 1, 1, {"score": None}]})
    project.run()
    why = (
        "old has 0.500 on the 4 scenarios where new has a score too, which the comparison uses, "
        "and 0.600 on all 5 scenarios of its own."
    )
    for flags in ([], ["--full"], ["--format", "html"]):
        assert flat(project.cli("report", *flags).stdout).count(why) == 1, flags


def test_a_disagreement_quotes_the_repeat_that_disagrees_and_the_fields_that_matter(project, page):
    def said(answer):
        return {"thoughts": "Let me think. " * 30, "answer": answer}

    scores = {
        "old": [[said("yes"), said("nope")], [said("yes")] * 2],
        "new": [[said("yes")] * 2] * 2,
    }
    fields = {"rules": ["Be kind. " * 40] * 2, "question": ["Is it so?", "Is it not?"]}
    record(project, scores, {"value": "{{ output.answer == 'yes' }}"}, fields, repeats=2)
    project.run("--save", "report.html")
    page.goto((project.folder / "report.html").as_uri())
    assert flat(page.inner_text(".dispute")) == (
        "0 Is it so? new 1.000 repeat 1 of 2 yes old 0.500 repeat 2 of 2 nope"
    )


def test_a_saved_report_opens_the_traces_that_it_cites(world, page, tmp_path):
    world.cli("report", world.first, "--save", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    ids = page.locator("[id]").evaluate_all("all => all.map(each => each.id)")
    targets = page.locator("a").evaluate_all("all => all.map(each => each.getAttribute('href'))")
    assert len(ids) == len(set(ids)) and {href[1:] for href in targets} <= set(ids)
    assert {f"trial-{t}" for finding in world.findings for t in finding["trials"]} <= set(ids)
    assert "Of every trial that this report cites" in page.inner_text("#traces")
    held = page.locator(f"#trial-{world.trial['panel', 'q10']}")
    assert not held.is_visible()
    page.locator(".dispute", has_text="q10").get_by_role("link").first.click()
    assert "Seat pro, round 2 holds that it is 10." in held.inner_text()
    assert page.locator("script, img").count() == 0


def test_traces_keep_within_the_size_that_is_asked_for(project):
    rows = [{"score": 0, "text": f"Secret {n} " + "é word " * 1500} for n in range(8)]
    record(project, {"old": rows, "new": [1] * 8})
    project.run()

    def saved(megabytes):
        html = project.cli("report", "--format", "html", "--html-mb", megabytes).stdout
        return html, len(re.findall('id="trial-', html))

    (whole, cited), (html, held), (bare, none) = map(saved, (2, 0.12, 0))
    assert len(html) <= 120_000 < len(whole) and none == 0 < held < cited
    assert f"Of {held} of the {cited} trials that this report cites, within 0.12 MB." in html
    assert "Secret" in html and "Secret" not in bare
