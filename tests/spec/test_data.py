"""Top-level `data`, and the filters that draw from it by the scenario's id."""

from collections import Counter

import pytest

from evalspec.errors import Location
from evalspec.spec.templates import RenderError, Snippet

ORDER = [3, 5, 2, 0, 4, 1]
SPEC = """
    data: {shots: shots.csv, unread: shots.csv}
    prompts:
      ask: "{{ data.shots | sample(2) | pluck('question') | join }}"
    agents: {one: {prompt: ask}, two: {prompt: ask}}
    scenarios: {file: cases.csv, id: ticket}
    repeats: 2
    metrics:
      same: {value: "{{ output == data.shots | sample(2) | pluck('question') | join }}"}
"""


def render(source, id=1):
    return Snippet(source, Location("spec.yaml")).render({"scenario": {"id": id}})


@pytest.fixture
def shots(project):
    project.write("shots.csv", "question\n" + "\n".join("abcdefghij"))
    project.write("cases.csv", "ticket\n" + "\n".join("uvwxyz"))
    project.spec(SPEC)


def test_every_agent_repeat_metric_and_rerun_sees_the_same_draw(project, provider, shots):
    project.run()
    drawn = project.sql("select distinct scenario_id, output from trials")
    assert len(drawn) == 6 and len({row["output"] for row in drawn}) > 3
    project.write("cases.csv", "ticket\n" + "\n".join("zyxwvu"))
    provider.requests.clear()
    project.run()
    project.json("rescore", "spec.yaml")
    assert provider.requests == []
    assert {row["value"] for row in project.sql("from score_history")} == {1}


def test_resume_refuses_once_data_that_agents_read_has_changed(project, shots):
    project.run()
    project.write("other.csv", "question\nq")
    project.spec(SPEC.replace("unread: shots.csv", "unread: other.csv"))
    project.run("--resume")
    project.write("shots.csv", "question\n" + "\n".join("abcdefghiJ"))
    refused = project.cli("run", "spec.yaml", "--resume")
    assert (refused.exit_code, "`data`" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("data.shots", "data.shot", 'Did you mean "shots"'),
        ("'question'", "'questoin'", 'Did you mean "question"'),
        ("{shots: shots.csv", "{shots: gone.csv", "spec.yaml:1: gone.csv: there is no such file"),
    ],
)
def test_a_mistake_about_data_is_found_before_the_run(project, shots, old, new, said):
    project.spec(SPEC.replace(old, new, 1))
    assert all(said in line for line in project.errors().splitlines())


def test_an_order_never_changes_since_stored_replies_depend_on_it():
    assert render("{{ range(6) | shuffle }}") == render("{{ range(6) | shuffle }}", "1") == ORDER
    assert render("{{ 'abcdef' | list | shuffle }}") == ["abcdef"[n] for n in ORDER]
    assert render("{{ range(99) | sample(5) }}")[:3] == render("{{ range(99) | sample('3') }}")


def test_every_order_is_about_as_likely():
    snippet = Snippet("{{ range(3) | shuffle | join }}", Location("spec.yaml"))
    orders = Counter(snippet.render({"scenario": {"id": n}}) for n in range(1200))
    assert len(orders) == 6 and all(160 < times < 240 for times in orders.values())


@pytest.mark.parametrize("source", ["[1] | sample(2)", "[1] | sample(-1)", "'ab' | shuffle"])
def test_what_cannot_be_drawn_is_an_error(source):
    with pytest.raises(RenderError, match=r"`s\w+` (cannot take|expected a list)"):
        render("{{ " + source + " }}")
