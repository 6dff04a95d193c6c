"""The manual's examples run, its links lead somewhere, and its references are current."""

import re
import runpy
import shlex
import shutil
from pathlib import Path
from textwrap import dedent

import duckdb
import pytest

import evalspec
from evalspec.spec.documents import parse_yaml
from evalspec.spec.structure import mistakes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w+)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")


def _name(page):
    return str(page.relative_to(ROOT))


each_page = pytest.mark.parametrize("page", PAGES, ids=_name)


def blocks(page):
    return [(kind, dedent(text)) for kind, text in BLOCK.findall(page.read_text())]


def write_if_named(project, text):
    """A block whose first line is a comment with a file's name is that file."""
    if named := FILE_NAME.match(text):
        project.write(named[1], text[named.end() :])
    return named and named[1]


@each_page
def test_a_pages_specs_are_valid(page, project):
    for folder in ("specs/data", "prompts"):
        shutil.copytree(ROOT / folder, project.folder / folder)
    specs = []
    for kind, text in blocks(page):
        name = write_if_named(project, text)
        if name and re.fullmatch(r"specs/[\w-]+\.yaml", name) and "\nagents:" in text:
            specs.append(name)
        elif kind == "yaml" and not name and "runs-on:" not in text:
            assert [message for _, message in mistakes(parse_yaml(text, page.name))] == [], text
    for name in specs:
        result = project.cli("validate", name)
        assert result.exit_code == 0, result.output


def test_the_tutorial_works_from_an_empty_folder(project, provider):
    provider.answer = lambda request: {"team": "billing"} if request.schema else "Noted."
    commands = 0
    for kind, text in blocks(ROOT / "docs/tutorial.md"):
        if kind == "yaml":
            text = re.sub("model: local/.*", f"model: openai/x\n    api_base: {provider.url}", text)
        if kind == "yaml" and text.startswith("metrics:"):  # "replace the metrics with these"
            spec = project.folder / "specs/tickets.yaml"
            spec.write_text(spec.read_text().partition("metrics:")[0] + text)
        write_if_named(project, text)
        for line in text.splitlines() if kind == "sh" else ():
            words = shlex.split(line, comments=True)
            if words[0] == "evalspec" and words[1] != "view" and "--model" not in words:
                result = project.cli(*words[1:])
                assert result.exit_code == 0, result.output
                commands += 1
    assert commands >= 6
    scored = {row["metric"] for row in project.sql("from scores")}
    assert scored == {"correct", "tokens", "exact_match"}
    assert "format-miss" in result.output


def test_a_plain_duckdb_client_answers_every_query_in_the_manual(project, provider):
    provider.answer = lambda request: {"topic": "food"}
    moved = {"model": "openai/scripted", "api_base": provider.url}
    evalspec.run(ROOT / "specs/quickstart.yaml", **moved, limit=8)
    evalspec.rescore(ROOT / "specs/quickstart.yaml")
    with duckdb.connect("results/evalspec.duckdb", read_only=True) as db:
        for page in PAGES:
            for query in (text for kind, text in blocks(page) if kind == "sql"):
                rows = db.execute(query).fetchall()
                assert rows or page.name != "README.md", query


def test_the_readme_shows_the_quickstart_as_it_ships():
    assert (ROOT / "specs/quickstart.yaml").read_text() in PAGES[0].read_text()


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/reference/*.md"))], ids=_name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_references_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run `make docs`"
