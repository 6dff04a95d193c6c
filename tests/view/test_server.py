"""The viewer stays local, changes nothing, and gets in nobody's way."""

import threading
from urllib.parse import urlsplit

import duckdb
import pytest


@pytest.mark.parametrize(
    "host", ["other.test", "127.0.0.1.other.test", "localhost:1@other.test", ""]
)
def test_other_host_headers_are_refused(site, world, host):
    reply = site.get("/", Host=host)
    assert reply.status == 403
    assert world.first not in reply.html


def test_a_tunnel_from_another_local_port_is_let_in(site, world):
    assert urlsplit(site.url).hostname == "127.0.0.1"
    assert world.first in site.get("/", Host="localhost:9000").text


def test_every_reply_forbids_scripts_and_frames(site):
    for path in ("/", "/nowhere"):
        policy = site.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy


def test_it_only_reads(site, world):
    before = world.db.read_bytes()
    for path in (f"/runs/{world.first}", f"/diff?before={world.first}&after={world.second}"):
        assert site.get(path).status == 200
        assert {site.get(path, method).status for method in ("POST", "PUT", "DELETE")} == {405}
    assert world.db.read_bytes() == before


def test_a_writer_gets_the_file_between_requests_and_pages_still_load(site, world):
    assert site.get(f"/runs/{world.first}/trials").status == 200
    with duckdb.connect(world.db):
        assert world.first in site.get("/").text


def test_a_port_in_use_and_a_file_that_is_no_store_are_explained(site, project):
    for arguments, said in (
        (["--port", urlsplit(site.url).port], "Give another with --port"),
        (["--port", 0, "--db", project.write("notes.duckdb", "Not a database.")], "cannot read"),
    ):
        with project.start("view", *arguments) as process:
            assert said in process.stderr.read()
        assert process.returncode == 2


SLOW = """
prompts: {ask: "{{ scenario.id }} {{ input.part }}"}
agents:
  one: {prompt: ask}
  two:
    steps:
      - name: outer
        steps:
          - {name: draft, agent: one, with: {part: first}}
          - {name: polish, agent: one, with: {part: second}}
compare: {agents: [two]}
scenarios: [{id: quick}, {id: slow}]
metrics: {size: {value: "{{ output | length }}"}}
"""


def test_a_run_is_seen_from_before_it_starts_until_it_is_rescored(project, provider, view):
    held, release = threading.Event(), threading.Event()

    def answer(request):
        if request.prompt == "slow second":
            held.set()
            release.wait(120)
        return f"Reply to {request.prompt}"

    provider.answer = answer
    project.spec(SLOW)
    with view(project) as site:
        assert "There are no runs" in site.get("/").text
        assert not (project.folder / "results").exists()
        with project.start("run", "spec.yaml") as run:
            try:
                assert held.wait(120)
                while "1 of 2 trials have finished" not in (live := site.get("/runs/spec")).text:
                    assert run.poll() is None
                assert "running" in site.get("/").text
                assert 'http-equiv="refresh"' in live.html
                assert 'http-equiv="refresh"' not in site.get("/runs/spec?paused=1").html
                href = next(h for h in live.links if h.startswith("/trials/"))
                under_way = site.get(href)
                assert "outer … unfinished" in under_way.text
                assert "Reply to slow first" in under_way.text
                assert "Reply to quick second" in site.get("/runs/spec/scenarios").text
                assert "under way" in project.cli("show", href.split("/")[-1]).stdout
            finally:
                release.set()
            run.communicate()
        assert "two scores 20.5 on size" in site.get("/runs/spec").text
        project.spec(SLOW.replace("| length", "| length * 2"))
        project.json("rescore", "spec.yaml")
        assert "two scores 41.0 on size" in site.get("/runs/spec").text
