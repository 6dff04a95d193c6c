import csv
import gzip
import io
import json
from pathlib import Path

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.errors import SpecError
from evalspec.spec.data_file import DataFile
from evalspec.spec.delimited import read_delimited
from evalspec.spec.documents import Node
from evalspec.spec.scenarios import load_scenarios

ROWS = [
    {"id": "007", "question": 'Café, "two"\nlines', "answer": "N/A"},
    {"id": "#2", "question": "a; b", "answer": "1.10"},
    {"id": "3", "question": "{{ 7*7 }}", "answer": "no"},
]
CSV = 'id,question,answer\n007,"Café, ""two""\nlines",N/A\n#2,a; b,1.10\n3,{{ 7*7 }},no\n'
YAML = """\
- {id: 007, question: "Café, \\"two\\"\\nlines", answer: N/A}
- {id: "#2", question: a; b, answer: "1.10"}
- {id: "3", question: "{{ 7*7 }}", answer: no}
"""
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def table(rows=ROWS, **dialect):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(name, content=None, **options):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / name).write_bytes(data)
        node = Node({"file": name, **options}, "spec.yaml")
        return load_scenarios(node, ["question", "answer", "task_id"]).rows

    return read


SAME = {
    "clean.csv": CSV,
    "excel.CSV": "\ufeff" + table(delimiter=";") + ";;\r\n;;\r\n\r\n",
    "crlf_within_cells.csv": CSV.replace("\n", "\r\n"),
    "old_mac.csv": CSV.replace("\n", "\r"),
    "declared.csv": "sep=;\r\n" + table(delimiter=";"),
    "all_quoted.csv": table(quoting=csv.QUOTE_ALL),
    "title.csv": "Our test cases\n\n" + CSV,
    "padded_title.csv": "Cases,,\n" + CSV,
    "headings.csv": CSV.replace("id,question,answer", "ID, Question,ANSWER "),
    "typed.csv": 'id, question, answer\n007, "Café, ""two""\nlines", N/A\n#2, a; b, 1.10\n'
    "3, {{ 7*7 }}, no",
    "empty_column.csv": table([row | {"": ""} for row in ROWS]),
    "tabs.tsv": table(delimiter="\t"),
    "rows.jsonl": JSONL,
    "joined.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n\ufeff"),
    "rows.json": json.dumps(ROWS, indent=2),
    "rows.yaml": YAML,
    "rows.jsonl.gz": gzip.compress(JSONL.encode(), mtime=0),
    "table.CSV.GZ": gzip.compress(CSV.encode(), mtime=0),
    "comments.jsonl": "# canary GUID 26b5\n" + JSONL.replace("\n", "\n  // note\n"),
    "wrapped.json": json.dumps({"canary": "x", "id": "set", "tags": [], "examples": ROWS}),
    "nested.json": json.dumps({"data": {"count": 3, "items": ROWS}}, indent=1),
    "wrapped.yaml": "version: 2\ncases:\n" + YAML,
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_scenarios(read, name):
    assert read(name, SAME[name]) == {row["id"]: row for row in ROWS}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    with pytest.raises(SpecError, match=r"s\.csv:[12]: is not utf-8 text.*`encoding`"):
        read("s.csv", CSV.encode(encoding))
    assert list(read("s.csv", encoding=encoding).values()) == ROWS


def test_parquet_keeps_types_whatever_its_name_or_columns(read):
    rows = "select 1 id, 'x' t, [1, 2] votes, date '2026-01-05' as day, 'nan'::double score"
    duckdb.execute(f"copy ({rows}) to 's[1].parquet'; copy (select 2 id) to 's1.parquet'")
    wanted = {"id": 1, "t": "x", "votes": [1, 2], "day": "2026-01-05", "score": None}
    assert read("s[1].parquet") == {"1": wanted}


REFUSED = [
    ("s.csv", "id,q\n1,a\n2,b,c\n3,d", "s.csv:3: this row has 3 cells"),
    ("s.csv", "id,q\n1,a\n2,b\n3,d,e", "s.csv:4: this row has 3 cells"),
    ("s.csv", 'id,q\n1,"a\nb"\n2\n', "s.csv:4: this row has 1 cells"),
    ("s.csv", 'id,q\n1,a\n2,"b\n3,c', "s.csv:3: the quotes of this row do not pair up"),
    ("s.csv", "id,q,q\n1,a,b", 's.csv:1: two columns are named "q"'),
    ("s.csv", ",q\n0,a\n1,b", "s.csv:1: column 1 holds data but has no name"),
    ("s.csv", "id,q,n\n1,a,2\n2,b,3\nTotal,,5", "s.csv:4: this looks like a row of totals"),
    ("s.csv", "q,mass\n,kg\na,2\nb,3.5", "s.csv:2: this looks like a row of units"),
    ("s.csv", "id,q\n1,a\n1,b", 's.csv:3: scenario 2: the id "1" is already taken'),
    ("s.csv", "id,q\n1,a\n,b", "s.csv:3: scenario 2: has no id"),
    ("s.csv", "id,q\n", "s.csv: there are no scenarios"),
    ("s.csv", "```csv\nid,q\n1,a\n```", "s.csv:1: remove the Markdown code fence"),
    ("s.csv", "id,q\n1,a".encode("utf-16-le"), "s.csv:1: looks like UTF-16"),
    ("s.jsonl", '{"id": 1}\n{"id": 2\n{"id": 3}', "s.jsonl:2: not valid JSON"),
    ("s.jsonl", '{"id": 1}\n{"id": 1.0}', 's.jsonl:2: scenario 2: the id "1" is already taken'),
    ("s.jsonl", '{"id": 1, "id": 2}', 's.jsonl:1: the key "id" is given twice'),
    ("s.json", '{\n# note\n"id": 1}', "s.json:2: not valid JSON: JSON has no comments"),
    ("s.jsonl", '{"id": 1}\n"text"', "s.jsonl:2: a row must be a mapping"),
    ("s.jsonl", '{"a":' * 101 + "[]" + "}" * 101, "s.jsonl:1: data is nested more than 100"),
    ("s.json", "[" * 100_000, "s.json:1: nested more than 100 deep"),
    ("s.json", '[\n{"id": 1},\n{"id": 1}\n]', "s.json:3: scenario 2"),
    ("s.json", '[\n{"id": 1},\n]', "s.json:3: not valid JSON: remove the extra comma"),
    ("s.json", '[\n{"id": 1}', "s.json:2: not valid JSON"),
    ("s.json", "[ ]", "s.json: there are no scenarios"),
    ("s.yaml", "cases: [1]", "s.yaml:1: expected a list of rows"),
    ("s.parquet", "not parquet", "s.parquet: cannot be read as Parquet"),
    ("s.xls", "PK", "s.xls: cannot read .xls files"),
    ("gone.parquet", None, "gone.parquet: there is no such file"),
]


@pytest.mark.parametrize(("name", "content", "said"), REFUSED, ids=[c[2] for c in REFUSED])
def test_a_doubtful_file_is_refused_with_line_and_cause(read, name, content, said):
    with pytest.raises(SpecError) as caught:
        read(name, content)
    assert str(caught.value).startswith(said)


def test_rows_without_ids_are_numbered_and_absent_fields_are_none(read):
    assert read("s.jsonl", '{"tags": ["a", "b"]}\n{"note": "x"}') == {
        "1": {"id": "1", "tags": ["a", "b"], "note": None},
        "2": {"id": "2", "tags": None, "note": "x"},
    }


def test_a_heading_takes_the_spelling_of_the_spec_unless_that_would_lose_a_field(read):
    text = '{"Task ID": 1, "Answer": "a"}\n{"Task ID": 2, "Answer": "b", "answer": "c"}'
    rows = read("s.jsonl", text, id="task_id")
    assert rows["1"]["answer"] == "a"
    assert rows["2"] == {"task_id": 2, "Answer": "b", "answer": "c"}


def test_a_misspelt_id_or_expected_field_gets_a_suggestion(read):
    with pytest.raises(SpecError, match=r'no scenario has "anser"\. Did you mean "answer"'):
        read("s.csv", CSV, expected=["anser"])


_CELL = st.text('ab1 ,;|\t"\n#é', max_size=6)


@given(st.lists(st.tuples(_CELL, _CELL), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_table_that_a_csv_writer_saves_is_read_back(cells, separator):
    rows = [{"id": str(n), "q": q, "a": a} for n, (q, a) in enumerate(cells)]
    read = read_delimited(table(rows, delimiter=separator), DataFile(Path("s.csv")))
    assert [row for _, row in read] == rows


def test_scenario_text_is_sent_and_stored_exactly_as_written(project, provider):
    texts = ["{# x", "{{ 7*7 }}", "${HOME}", "{% raw %}", "a\0b", "=1+1"]
    rows = [{"id": n, "items": text, "keys": [1], "values": {}} for n, text in enumerate(texts)]
    project.write("s.jsonl", "\n".join(map(json.dumps, rows)))
    project.spec("""
        scenarios: s.jsonl
        prompts: {ask: "{{ input.text }}|{{ scenario.keys }}|{{ scenario.values }}"}
        agents:
          echo: {prompt: ask}
          flow: {steps: [{name: say, agent: echo, with: {text: "{{ scenario.items }}"}}]}
    """)
    project.run()
    sent = [f"{text}|[1]|{{}}" for text in texts]
    assert sorted(request.prompt for request in provider.requests) == sorted(sent)
    stored = project.sql("from trials join scenarios using (scenario_id) order by scenario_id")
    assert [(row["data"], row["output"]) for row in stored] == list(zip(rows, sent, strict=True))
