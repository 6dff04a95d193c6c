"""`evalspec label`, in a real browser and over plain HTTP."""

import http.client
import json
import re
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest

from evalspec.errors import EvalspecError
from evalspec.labelling.session import Session
from evalspec.store.database import Store
from tests.metrics.test_corrections import LENIENT, set_up
from tests.view.conftest import HOSTILE
from tests.view.conftest import browser as browser
from tests.view.conftest import page as page


@contextmanager
def labelling(project, *flags):
    with project.start("label", *flags) as process:
        try:
            process.url = process.stdout.readline().strip()
            yield process
        finally:
            process.terminate()


def rows(project):
    return [*map(json.loads, (project.folder / "labels.jsonl").read_text().splitlines())]


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_a_sample_is_labelled_by_keyboard_across_a_closed_tab_and_a_restart(project, page):
    set_up(project, {"secret_name": [f"{x} {HOSTILE}" for x in LENIENT * 3]})
    project.run()

    def label_one():
        assert not re.search("secret_name|Hidden reasons", page.content())
        shown = page.inner_text(".graded")
        assert "<script>alert(1)</script>" in shown and "done well?" in page.inner_text("#asked")
        press(page, "1" if shown.startswith("right") else "0")

    with labelling(project, "--metric", "good", "--count", 12) as process:
        page.goto(process.url)
        first = page.inner_text("main")
        press(page, "s")
        assert [row["score"] for row in rows(project)] == [0.5]
        press(page, "u")
        assert (rows(project), page.inner_text("main")) == ([], first)
        for _ in range(3):
            label_one()
        page.goto("about:blank")
        process.kill()
    with labelling(project, "--count", 12) as process:
        page.goto(process.url)
        assert page.inner_text("#progress") == "3 of 12 labelled"
        for _ in range(9):
            label_one()
        estimate = re.search(r"0\.\d+ \[.*?\]", page.inner_text("main"))[0]
        process.terminate()
        assert estimate in process.stdout.read()
    assert len({row["scenario"] for row in rows(project)}) == 12
    assert estimate in " ".join(project.cli("rescore", "spec.yaml").stdout.split())


def test_only_the_pages_own_form_writes_and_only_once(project):
    set_up(project, {"solo": LENIENT})
    project.run()
    with labelling(project) as process:

        def send(method, form=(), **headers):
            connection = http.client.HTTPConnection(urlsplit(process.url).netloc, timeout=60)
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            connection.request(method, "/", urlencode(form), headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

        secret = re.search(r'name="secret" value="(.*?)"', send("GET")[1])[1]
        form = {"secret": secret, "step": 0, "key": "1"}
        assert send("GET", Host="example.test")[0] == 403
        assert send("POST", form, Origin="http://example.test")[0] == 403
        assert send("POST", form | {"secret": "é"})[0] == 403
        assert send("POST", form | {"key": "7"})[0] == 400
        assert not (project.folder / "labels.jsonl").exists()
        assert [send("POST", form)[0], send("POST", form)[0]] == [303, 303]
        assert len(rows(project)) == 1


def session(size=30):
    return Session(Store(None), None, None, size)


def test_the_sample_is_paired_blind_spread_over_clusters_and_asks_again_when_outputs_change(
    project,
):
    outputs = {"a": ["right"] * 40, "b": ["wrong"] * 39 + [None]}
    set_up(project, outputs, compare={"cluster": "group"})
    project.run()
    first = session(8)
    of_a = [trial for trial in first.sample if trial.agent == "a"]
    assert len({trial.unit for trial in of_a}) == 8
    assert {trial.agent for trial in first.sample[::2]} == {"a", "b"}
    assert len({trial.scenario_id for trial in first.sample}) <= 9
    assert session(10).sample[:14] == first.sample[:14]
    for trial in first.sample:
        first.label(trial, 1)
    set_up(project, outputs | {"a": ["right, anew"] * 40}, compare={"cluster": "group"})
    project.run()
    assert [t.scenario_id for t in session(2).waiting] == [t.scenario_id for t in of_a]


@pytest.mark.parametrize(
    "held", [None, "scenario,score\n0,1", "\ufeffScenario;Score;Note\r\n0;1;Zoë\r\n"]
)
def test_a_table_gains_columns_and_keeps_what_it_held(project, held):
    file = project.folder / "labels.csv"
    if held:
        file.write_bytes(held.encode())
    set_up(project, {"solo": ["right"] * 2}, judge={"labels": "labels.csv"})
    for name in ("spec.yaml", "solo.jsonl"):
        path = project.folder / name
        path.write_text(re.sub(r'(id"?): 1\b', r'\1: "=1+1"', path.read_text()))
    project.run()
    labeller = session()
    for trial in labeller.waiting:
        labeller.label(trial, 0)
    project.json("rescore", "spec.yaml")
    found = project.sql("select scenario_id, label from labels where status = 'trial' order by 1")
    assert [tuple(row.values()) for row in found] == [("0", int(bool(held))), ("=1+1", 0)]
    assert "'=1+1" in file.read_text() and ("Zoë" in file.read_text()) == ("Zoë" in (held or ""))


def test_a_label_on_structured_output_holds_in_the_next_run_and_undo_can_empty_a_table(project):
    output = {"z": [1.0, 1e-7, 10**30], "a": "é\u0000" + "long " * 2000, "n": None}
    set_up(project, {"solo": [output]}, judge={"labels": "labels.csv"})
    project.run()
    labeller = session()
    labeller.label(labeller.waiting[0], 1)
    assert project.run()["labels"][0]["labelled"] == 1
    labeller.undo()
    assert project.run()["labels"][0]["labelled"] == 0


def test_what_cannot_be_labelled_says_why(project):
    project.write("labels.yaml", "- {scenario: 0, score: 1}")
    set_up(project, {"solo": ["right"]}, judge={"labels": "labels.yaml"})
    project.run()
    with pytest.raises(EvalspecError, match=r"plain \.jsonl or \.csv"):
        session()
    assert 'Did you mean "good"?' in project.cli("label", "--metric", "god").stderr
    spec = project.folder / "spec.yaml"
    spec.write_text(spec.read_text().replace("labels: labels.yaml", ""))
    project.run()
    assert "Put `labels: good.labels.jsonl`" in project.cli("label").stderr
