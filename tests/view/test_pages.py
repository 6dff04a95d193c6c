"""What the pages list, and that their links lead somewhere."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest


def scenarios(reply):
    links = [urlsplit(href) for href in reply.links]
    return [parse_qs(url.query)["id"][0] for url in links if url.path.endswith("/scenario")]


def trials(reply):
    return [href.removeprefix("/trials/") for href in reply.links if href.startswith("/trials/")]


def test_scenarios_come_by_disagreement_and_pages_hold_each_once(site, world):
    first, second = (site.get(f"/runs/{world.first}/scenarios?page={n}") for n in (1, 2))
    assert "1 to 25 of 30 scenarios" in first.text
    assert f"/runs/{world.first}/scenarios?page=2" in first.links
    wordy, agreed = [f"q{n}" for n in range(10, 28)], [f"q{n}" for n in range(10)]
    assert scenarios(first) + scenarios(second) == ["q29", *wordy, world.hostile, *agreed]
    beyond = site.get(f"/runs/{world.first}/scenarios?page=9")
    assert (beyond.status, scenarios(beyond)) == (200, [])
    assert "30 scenarios" in beyond.text


@pytest.mark.parametrize(
    ("listing", "query", "expected"),
    [
        ("scenarios", "status=failed", "1 scenario"),
        ("scenarios", "status=failed&agent=panel", "0 scenarios"),
        ("scenarios", "slice=kind%3Dodd&agent=solo&max=0", "10 scenarios"),
        ("scenarios", "outcome=wins", "20 scenarios"),
        ("scenarios", "outcome=wins&metric=tokens", "0 scenarios"),
        ("scenarios", "text=SAY+2", "11 scenarios"),
        ("scenarios", "text=%27+or+true+--&min=&agent=", "0 scenarios"),
        ("scenarios", "outcome=losses&agent=solo", "20 scenarios"),
        ("trials", "agent=solo&min=1", "10 trials"),
        ("trials", "metric=polite&score=ok", "2 trials"),
        ("trials", "slice=kind%3Deven&status=ok", "28 trials"),
        ("trials", "repeat=2", "0 trials"),
    ],
)
def test_filters_narrow_a_listing(site, world, listing, query, expected):
    reply = site.get(f"/runs/{world.first}/{listing}?{query}")
    assert re.search(r"(\d+ \w+)</span>", reply.html.partition('class="pager"')[2])[1] == expected


def test_trials_sort_by_what_they_spent_and_paging_keeps_the_filter(site, world):
    reply = site.get(f"/runs/{world.first}/trials?sort=tokens&agent=panel")
    assert trials(reply)[0] == world.trial["panel", "q1"]  # the one that retried
    assert f"/runs/{world.first}/trials?sort=tokens&agent=panel&page=2" in reply.links


def test_every_kind_of_link_leads_to_a_page(site, world):
    def kind(href):
        url = urlsplit(href)
        return re.sub(r"r[0-9a-f]{7}|\d+", "", url.path), frozenset(parse_qs(url.query)) - {"page"}

    waiting = ["/", f"/runs/{world.second}"]
    waiting += [f"/trials/{world.trial[agent, 'q1']}" for agent in ("solo", "panel")]
    seen = {*map(kind, waiting)}
    while waiting:
        reply = site.get(href := waiting.pop())
        assert reply.status == 200, href
        for found in reply.links:
            if kind(found) not in seen:
                seen.add(kind(found))
                waiting.append(found)
    assert {"/diff", "/runs//spec", "/trials/-/tool-", "/trials/-/judge-"} <= {p for p, _ in seen}


def test_a_trial_shows_each_citation_and_the_judges_reason(site, world):
    text = site.get(f"/trials/{world.trial['solo', 'q1']}").text
    assert "✓ found look_up" in text
    assert "✕ not found look_down" in text
    assert "score 0.75 Civil enough." in text


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/nowhere", 404, "no such page"),
        ("/runs/%3Cb%3E", 404, '"<b>"'),
        ("/trials/r0-1", 404, 'no trial "r0-1"'),
        ("/runs/sums/scenario?id=nope", 404, 'no scenario "nope"'),
        ("/runs/sums/trials?metric=corect", 400, 'Did you mean "correct"?'),
        ("/runs/sums/trials?sort=1;drop", 400, "no sort"),
        ("/runs/sums/trials?page=0", 400, "whole number"),
        ("/runs/sums/trials?min=nan", 400, "not a number"),
        ("/runs/sums/findings/99", 404, 'no finding "99"'),
        ("/runs/sums/scenario?id=q1&scoring=s0", 404, 'no scoring "s0"'),
        ("/diff?before=sums&after=sums", 400, "choose two that differ"),
    ],
)
def test_a_wrong_address_is_explained(site, path, status, said):
    reply = site.get(path)
    assert reply.status == status
    assert said in reply.text


def test_a_huge_trial_is_cut_and_the_rest_is_a_link_away(project, view):
    project.spec(
        """
        agents:
          wide:
            steps:
              - {name: many, each: 130, value: "Item {{ key }}."}
              - {name: long, value: "{{ 'word ' * 4000 }}The end."}
              - {name: last, value: Done}
        scenarios: [{id: x}]
        """
    )
    trial = f"/trials/{project.run()['run_id']}-1"
    with view(project) as site:
        reply = site.get(trial)
        assert "Item 99." in reply.text
        for missing, title in (("Item 129.", "30 more"), ("The end.", "All 20,008 characters")):
            assert missing not in reply.text
            assert missing in site.get(re.search(rf'href="([^"]*)">{title}', reply.html)[1]).text
