"""One store with a bit of everything, a viewer on it, and a browser."""

import http.client
import json
import re
import shutil
from contextlib import contextmanager
from html import unescape
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.conftest import Project
from tests.provider import Provider, calling, completion

HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>\"'{{ 7*7 }}\x1b[31m\u202e/../#?"
SIZE = 30

TOOLS = '''
def look_up(term: str) -> str:
    """Look a term up."""
    return f"The entry for {term}"
'''
SPEC = """
name: sums
description: Does a panel add better than one call?
prompts:
  ask: "Solo: {{ scenario.question }}"
  argue: "Seat {{ input.seat }}, round {{ input.round }}: {{ scenario.question }}"
  sum_up: "Sum up: {{ scenario.question }} {{ input.mend }}"
  help: "Help: {{ input.task }}"
  grade: "Grade: {{ output }}"
tools:
  look_up: {python: "library:look_up"}
  consult: {agent: helper, description: Ask a colleague.}
agents:
  solo: {prompt: ask, tools: [look_up, consult]}
  helper: {prompt: help}
  debater: {prompt: argue}
  chair: {prompt: sum_up}
  panel:
    steps:
      - {name: debate, agent: debater, each: {pro: 1, con/tra: 2}, rounds: 2,
         with: {seat: "{{ key }}", round: "{{ round }}"}}
      - name: verdict
        agent: chair
        with: {mend: "{{ problems }}"}
        retry: {attempts: 2, problems: "{{ ['too vague'] if output == 'Hmm.' else [] }}"}
sources: {library: {path: source}}
metrics:
  correct: {use: MATCH, with: {actual: "{{ output }}", expected: "{{ scenario.answer }}"}}
  polite: {judge: {prompt: grade}, when: "{{ scenario.answer == '1' }}"}
  grounded:
    use: citation_grounding
    with: {text: "See `look_up` and `look_down`.", source: "{{ sources.library }}"}
  tokens: {value: "{{ trial.tokens }}", better: lower}
compare: {agents: [solo, panel], slices: [kind]}
gates: [{metric: correct, min: 0.5}]
"""


def answer(request):
    """solo is right on 0 to 9, right but wordy on 10 to 27, wrong on 28 and cut off on 29."""
    first = next(m["content"] for m in request["messages"] if m["role"] == "user")
    if first.startswith(("Grade", "Help")):
        return {"reasoning": f"Civil enough. {HOSTILE}", "score": 0.75}
    number = int(re.search(r"Say (\d+)", first)[1])
    if first.startswith("Seat"):
        return f"{first.partition(':')[0]} holds that it is {number}."
    if first.startswith("Sum up"):
        return "Hmm." if number == 1 and "vague" not in first else str(number)
    if number in (1, 28) and len(request["messages"]) == 1:
        term = "one" if number == 1 else HOSTILE
        return calling(("look_up", {"term": term}), ("consult", {"task": "Is it so?"}))
    if number > 27:
        return HOSTILE if number == 28 else completion(None, "length")
    return str(number) if number < 10 else f"It is {number}."


def write_spec(project, match):
    project.write("library.py", TOOLS)
    project.write("source/library.py", TOOLS)
    rows = [
        {"id": f"q{n}", "question": f"Say {n}", "answer": str(n), "kind": ("even", "odd")[n % 2]}
        for n in range(SIZE)
    ]
    rows[28] |= {"id": HOSTILE, "question": f"Say 28 {HOSTILE}", "kind": HOSTILE}
    project.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    project.spec(SPEC.replace("MATCH", match), scenarios="rows.jsonl")


class Site:
    def __init__(self, url):
        self.url = url

    def get(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        try:
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            html = reply.read().decode()
        finally:
            connection.close()
        body = re.sub(r"<[^>]*>", " ", html.rpartition("</head>")[2])
        return SimpleNamespace(
            status=reply.status,
            headers=reply.headers,
            html=html,
            text=" ".join(unescape(body).split()),
            links=[unescape(href) for href in re.findall(r'href="(/[^"#]*)', html)],
        )


@contextmanager
def viewing(project):
    with project.start("view", "--port", 0, stderr=None) as process:
        try:
            yield Site(process.stdout.readline().strip().removesuffix("/"))
        finally:
            process.terminate()


@pytest.fixture
def view():
    return viewing


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Run `first` is scored exactly; `second` was too, and was then rescored by number."""
    provider = Provider()
    provider.answer = answer
    project = Project(tmp_path_factory.mktemp("world"), provider)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        patch.delenv("EVALSPEC_DB", raising=False)
        write_spec(project, "exact_match")
        first, second = project.run(), project.run()
        write_spec(project, "numeric_match")
        rescored = project.json("rescore", "spec.yaml")
        trials = project.sql(f"from trials where run_id = '{first['run_id']}'")
    provider.close()
    db = project.folder / "results/evalspec.duckdb"
    return SimpleNamespace(
        project=project,
        db=db,
        cli=lambda *arguments: project.cli(*arguments, "--db", db),
        first=first["run_id"],
        second=second["run_id"],
        scorings=(second["scoring_id"], rescored["scoring_id"]),
        findings=first["findings"],
        trial={(row["agent"], row["scenario_id"]): row["trial_id"] for row in trials},
        hostile=HOSTILE,
        spelt_out=HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e"),
    )


@pytest.fixture(scope="session")
def site(world):
    with viewing(world.project) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no `chromium` on PATH; on Debian, apt-get install chromium")
    quiet = "gpu quic background-networking component-update sync"
    flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet.split())]
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A tab. The test fails if a page breaks its own policy or opens a dialog."""
    tab, complaints = browser.new_page(), []
    tab.set_default_timeout(120_000)
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    yield tab
    tab.close()
    assert complaints == []
