"""The viewer and the HTML report, as a person meets them."""

from urllib.parse import urlencode


def follow(page, locator):
    with page.expect_navigation():
        locator.click()


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def test_clicks_lead_from_the_run_list_down_to_one_tool_call(page, site, world):
    page.goto(site.url)
    follow(page, link(page.locator("tr", has_text=world.first), "sums"))
    assert page.locator("h1").inner_text().startswith("panel beats solo on correct")
    follow(page, link(page, "Scenarios"))
    page.get_by_label("slice").select_option("kind=odd")
    page.get_by_label("outcome").select_option("ties")
    follow(page, page.get_by_role("button", name="Apply"))
    assert page.locator("tbody th a").all_inner_texts() == ["q1", "q3", "q5", "q7", "q9"]
    follow(page, link(page, "q1"))
    follow(page, link(page.locator("article", has_text="solo"), "Trace →"))

    call = page.locator("[data-kind=tool]", has_text="look_up")
    assert not call.get_by_text("The entry for one").is_visible()
    call.locator("summary").click()
    assert call.get_by_text("The entry for one").is_visible()
    follow(page, link(call, "Open on its own page →"))
    assert page.url.startswith(f"{site.url}/trials/{world.trial['solo', 'q1']}/tool-")
    assert page.locator("h1").inner_text() == "look_up"
    assert "The entry for one" in page.locator(".result").inner_text()


def test_a_bar_of_a_histogram_leads_to_the_scenarios_that_it_counts(page, site, world):
    page.goto(f"{site.url}/runs/{world.first}")
    bar = page.locator("#spreads a", has_text="10 scenarios at 1.000").first
    follow(page, bar)
    assert page.locator("tbody th a").all_inner_texts() == [f"q{n}" for n in range(10)]


def test_rounds_read_as_a_conversation(page, site, world):
    page.goto(f"{site.url}/trials/{world.trial['panel', 'q1']}")
    talk = page.locator("#conversation")
    headings = talk.locator("h3").all_inner_texts()
    assert headings == ["debate · round 1", "debate · round 2", "verdict"]
    assert talk.locator("header b").all_inner_texts() == [*["pro", "con/tra"] * 2, *["chair"] * 2]
    assert talk.locator(".said").nth(3).inner_text() == "Seat con/tra, round 2 holds that it is 1."


def test_hostile_text_stays_text_and_no_page_overflows_a_phone(page, site, world, tmp_path):
    run, trial = f"{site.url}/runs/{world.first}", world.trial["solo", world.hostile]
    report = tmp_path / "report.html"
    report.write_text(world.cli("report", world.first, "--format", "html").stdout)
    page.set_viewport_size({"width": 380, "height": 700})
    for url in (
        report.as_uri(),
        run,
        f"{run}/scenarios?{urlencode({'text': '<script>alert(1)</script>'})}",
        f"{run}/scenario?{urlencode({'id': world.hostile})}",
        f"{run}/trials?sort=newest",
        f"{site.url}/trials/{world.trial['solo', 'q1']}",
        f"{site.url}/trials/{trial}",
    ):
        page.goto(url)
        said = page.locator("main").text_content()
        assert "<script>alert(1)</script>" in said, url
        assert not {"\x1b", "\u202e"} & set(said), url
        assert page.locator("script, img").count() == 0, url
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, url
    assert f"The entry for {world.spelt_out}" in said


def test_the_report_loads_nothing_and_follows_the_colour_scheme(page, world, tmp_path):
    report, fetched, backgrounds = tmp_path / "report.html", [], set()
    assert world.cli("report", world.first, "--save", report).exit_code == 0
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(report.as_uri())
    assert fetched == [report.as_uri()]
    assert page.locator("a:not([href^='#'])").count() == 0
    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert sections[:8] == [
        *("verdict", "warnings", "gates", "differences"),
        *("leaderboard", "costs", "spreads", "slices"),
    ]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
