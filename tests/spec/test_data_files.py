"""The reader's formats and options. test_scenarios.py has the ways in which files are saved."""

import datetime
import gzip
import hashlib
import json
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openpyxl
import pytest

from evalspec.errors import SpecError
from evalspec.spec.data_file import data_file
from evalspec.spec.documents import Node
from evalspec.spec.rows import read_rows

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n"
PROMPTFOO = {
    "evalId": "eval-1",
    "results": {
        "version": 3,
        "prompts": [{"raw": "{{q}}"}],
        "results": [{"id": n, "vars": {"q": f"q{n}"}, "response": {"output": "a"}} for n in (1, 2)],
    },
    "config": {"tests": [{"vars": {"q": "q1"}}]},
}
ASK = """
    prompts: {ask: "{{ scenario.question }}"}
    agents: {solo: {prompt: ask}}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(name, content=None, wanted=(), **options):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name).write_bytes(data)
        return dict(read_rows(data_file(Node({"file": name, **options}, "spec.yaml")), wanted))

    return read


def refusal(read, *arguments, **options):
    with pytest.raises(SpecError) as caught:
        read(*arguments, **options)
    return str(caught.value)


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cell, shown_as in dict(formats).items():
            sheet[cell].number_format = shown_as
    book.save("s.xlsx")
    return "s.xlsx"


def test_rows_under_a_key_keep_their_lines(read):
    text = '{"a": {"rows": [1]},\n "b": {"x": "]", "rows": [\n{"q": 1},\n\n{"q": 2}]}, "c": 3}'
    assert read("s.json", text, rows="b.rows") == {3: {"q": 1}, 5: {"q": 2}}
    assert read("s.yaml", "a: [{q: 0}]\nb.c:\n- q: 1", rows="b.c") == {3: {"q": 1}}
    assert read("s.jsonl", '{"b": [{"q": 1}]}\n{"b": []}\n{"b": [{"q": 2}]}', rows="b") == {
        1: {"q": 1},
        3: {"q": 2},
    }
    assert 'Did you mean "b.rows"' in refusal(read, "s.json", rows="b.row")


def test_one_object_is_one_row_if_the_spec_reads_its_own_fields(read):
    row = {"question": "q", "notes": {"turns": [{"role": "user"}]}, "shots": [{"a": 1}]}
    for wanted in (["question"], ["notes"]):
        assert read("s.json", json.dumps(row), wanted) == {1: row}
    assert read("s.jsonl", '{"shots": [{"a": 1}]}') == {1: {"shots": [{"a": 1}]}}


@pytest.mark.parametrize("spec", ["scenarios: out.json" + ASK, "recorded"])
def test_a_log_with_several_lists_gets_an_error_that_offers_rows(project, spec):
    project.write("out.json", json.dumps(PROMPTFOO))
    recorded = "scenarios: [{id: 1}]\nagents: {old: {recorded: out.json}}"
    project.spec(recorded if spec == "recorded" else "    " + spec)
    assert "{file: out.json, rows: results.results}" in project.errors()


def test_a_file_of_results_is_also_the_scenarios(project):
    rows = [
        {"task": task, "gold": "a", "said": said} for task, said in zip("xxyy", "abaa", strict=True)
    ]
    project.write("log.json", json.dumps({"runs": rows, "models": [{"name": "m"}]}))
    text = """
        scenarios: {file: log.json, rows: runs, id: task, repeated: true}
        agents:
          old: {recorded: {file: log.json, rows: runs}, map: {output: "{{ reply.said }}"}}
        metrics:
          right: {value: "{{ output == scenario.gold }}"}
    """
    project.spec(text)
    project.run()
    means = project.sql("select scenario_id, avg(value) mean from scores group by all order by 1")
    assert [tuple(row.values()) for row in means] == [("x", 0.5), ("y", 1.0)]
    assert [row["data"] for row in project.sql("from scenarios order by scenario_id")] == rows[::2]
    project.spec(text.replace(", repeated: true", ""))
    assert "add `repeated: true`" in project.errors()
    project.spec(text.replace(" id: task,", ""))
    assert "`repeated` needs `id`" in project.errors()


@pytest.mark.parametrize("text", ["France,Paris\nPeru,Lima", "2+2?,4,4\n1+2?,3,4", "Why?,\na,b"])
def test_a_table_without_a_header_gets_an_error_that_offers_columns(project, text):
    project.write("s.csv", text)
    for scenarios in ("s.csv", "{file: s.csv, expected: answer}"):
        project.spec(f"    scenarios: {scenarios}{ASK}")
        assert "columns: [" in project.errors()
    project.spec("scenarios: [{id: 1}]\nagents: {old: {recorded: s.csv}}")
    assert "columns: [" in project.errors()


def test_a_misspelt_field_is_not_blamed_on_the_header(project):
    project.write("s.csv", "questions\nWhy?")
    project.spec("    scenarios: s.csv" + ASK)
    assert "columns" not in project.errors()


def test_columns_name_a_table_without_a_header(read):
    rows = [{"q": "a, b, c", "a": ""}, {"q": "d, e, f", "a": "4"}]
    for header in ("", "Q;A\n"):
        found = read("s.csv", header + "a, b, c;\nd, e, f;4", columns=["q", "a"])
        assert list(found.values()) == rows
    assert list(read(workbook(s=[["x"], ["y", 4]]), columns=["q", "a"]).values()) == [
        {"q": "x", "a": ""},
        {"q": "y", "a": "4"},
    ]
    said = refusal(read, "s.csv", "a,b,c", columns=["q", "a"])
    assert said.startswith("s.csv:1: this row has 3 cells, but `columns` names 2")


@pytest.mark.parametrize("last", ["sum,5", "Average,2.5", "total,7"])
def test_a_last_row_that_only_starts_like_totals_is_data(read, last):
    assert len(read("s.csv", f"word,n\nmin,2\nmax,3\n{last}")) == 3


def test_a_last_row_of_real_totals_is_refused(read):
    assert "row of totals" in refusal(read, "s.csv", "word,n\nmin,2\nmax,3\nTotal,5")


def test_a_workbook_gives_the_text_that_was_typed(read):
    cells = {
        "007": 7,
        "50%": 0.5,
        "0.3": 0.1 + 0.2,
        "1234.567": 1234.567,
        "42": 42.0,
        "TRUE": True,
        "2026-01-05": datetime.date(2026, 1, 5),
        "2026-01-05 09:30:00": datetime.datetime(2026, 1, 5, 9, 30),
        "1.10": "1.10",
        "a\nb": "a_x000D_\nb",
        "2.50": 2.5,
        "2.125": 2.125,
        "-007": -7,
        "0.00001": 1e-5,
    }
    rows = [["Our cases"], [], [None, "id", "Answer"]]
    rows += [[None, number, value] for number, value in enumerate(cells.values())]
    formats = {"C4": "000", "C5": "0%", "C7": "#,##0.0", "C14": "0.00", "C15": "0.00", "C16": "000"}
    name = workbook(formats | {"F30": "0"}, s=rows, hidden=[["x"]])
    assert read(name, wanted=["answer"]) == {
        number + 4: {"id": str(number), "answer": text} for number, text in enumerate(cells)
    }


def test_a_workbook_of_several_sheets_needs_sheet_unless_one_alone_fits(read):
    name = workbook(**{"Read me": [["Hello"]], "2026": [["q"], ["a"]]})
    assert '"Read me" and "2026". Say which' in refusal(read, name)
    assert read(name, sheet=2026) == read(name, wanted=["id", "q"]) == {2: {"q": "a"}}
    assert 'Did you mean "2026"' in refusal(read, name, sheet="2025")


@pytest.mark.parametrize(
    ("cell", "said"), [("=1+1", "a formula without its result"), ("#REF!", "the error #REF!")]
)
def test_a_cell_without_a_true_value_is_refused(read, cell, said):
    name = workbook(s=[["q", "a"], ["x", cell]])
    assert refusal(read, name).startswith(f"s.xlsx:2: cell B2 holds {said}")


REFUSED = [
    *((f"s.{kind}", LFS, {}, "run `git lfs pull`") for kind in ("csv", "parquet", "jsonl.gz")),
    ("s.xlsx", "id,q", {}, "cannot be read as a workbook"),
    ("s.csv", "<!DOCTYPE html>\n<html>", {}, "is a web page"),
    ("s.jsonl", gzip.compress(b"{}", mtime=0), {}, "add .gz"),
    ("s.jsonl.gz", "{}", {}, "cannot be unpacked"),
    ("s.jsonl.gz", gzip.compress(b'{"q": 1}', mtime=0)[:-9], {}, "cannot be unpacked"),
    ("s.csv.gz", gzip.compress(b"q\n\xe9", mtime=0), {}, "s.csv.gz:2: is not utf-8"),
    ("s.csv", "q\na", {"sheet": "a"}, "`sheet` is only for .xlsx and .xlsm files"),
    ("s.csv", "q,a\n1,2\nq,a\n3,4", {}, "s.csv:3: this row repeats the header"),
    ("s.json", '{"q": {"0": "a", "1": "b"}, "a": {"0": 1, "1": 2}}', {}, "by column"),
    ("s.json", '{"q": ["a", "b"], "a": [1, 2]}', {}, "by column"),
    ("s.json", "[{}]", {"rows": "a"}, "Remove `rows`"),
]


@pytest.mark.parametrize(("name", "content", "options", "said"), REFUSED, ids=lambda x: str(x)[:20])
def test_a_file_that_is_not_what_it_seems_is_refused(read, name, content, options, said):
    assert said in refusal(read, name, content, **options)


def test_what_unpacks_to_over_the_limit_is_refused(read, monkeypatch):
    for module in ("rows", "workbook"):
        monkeypatch.setattr(f"evalspec.spec.{module}.MAX_DATA_BYTES", 10**6)
    assert read("s.jsonl.gz", gzip.compress(b"{}".ljust(10**6))) == {1: {}}
    big = b" " * (10**6 + 1)
    assert "over the limit of 1 MB" in refusal(read, "s.jsonl.gz", gzip.compress(big))
    with zipfile.ZipFile(workbook(s=[["q"]]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", big)
    assert "over the limit of 1 MB" in refusal(read, "s.xlsx")


def test_a_stray_cell_far_from_a_long_table_is_refused(read):
    name = workbook(s=[["q"]] * 400 + [{"XFD": "note"}])
    assert "spans over 5,000,000 cells" in refusal(read, name)


COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    """Serves files by name, as the hub's `resolve` route does, and no listing."""

    body = gzip.compress(b'{"question": "Why?"}\n')

    def do_HEAD(self):
        self.server.asked.append(self.path)
        found = self.path.startswith("/datasets/acme/quiz/resolve/") and "gone" not in self.path
        self.send_response(200 if found else 404)
        self.send_header("X-Error-Code", "EntryNotFound" if "quiz" in self.path else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(self.body).hexdigest())
        self.send_header("Content-Length", str(2 * 10**9 if "big" in self.path else len(self.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """A process of its own reads from it, since the client takes its settings on import."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        server.env = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_file_on_the_hub_is_fetched_once_when_pinned(project, provider, hub):
    project.spec(f"    scenarios: hf://datasets/acme/quiz@{COMMIT}/data/test.jsonl.gz{ASK}")
    assert project.start("run", "spec.yaml", env=hub.env).wait() == 0
    assert [request.prompt for request in provider.requests] == ["Why?"]
    assert f"/datasets/acme/quiz/resolve/{COMMIT}/data/test.jsonl.gz" in hub.asked
    hub.asked.clear()
    assert project.start("validate", "spec.yaml", env=hub.env).wait() == 0
    assert hub.asked == []


def test_what_the_hub_lacks_is_an_error_at_the_line_that_names_it(project, hub):
    causes = {
        "datasets/acme/quiz@main/gone.csv": "the data set has no such file",
        "datasets/acme/other/a.csv": "does not exist, or it is private",
        "datasets/acme/quiz/big.csv": "is over the limit of 1,000 MB",
        "acme/quiz/a.csv": "write it as hf://datasets/OWNER/NAME@REV/PATH",
    }
    agents = {f"a{n}": {"recorded": f"hf://{url}"} for n, url in enumerate(causes)}
    project.spec(scenarios=[{"id": 1}], agents=agents)
    said = project.start("validate", "spec.yaml", env=hub.env).communicate()[1].splitlines()
    for line, (url, cause) in zip(said, causes.items(), strict=True):
        assert line.startswith("spec.yaml:") and f"hf://{url}: " in line and cause in line
