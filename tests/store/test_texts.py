"""Long values are stored once, and read back whole by evalspec and by a plain DuckDB client."""

import json
import random

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.store import texts, traces
from evalspec.store.database import Store
from evalspec.store.queries import fetch
from evalspec.store.scratch import narrow
from tests.provider import calling

LETTERS = {"words": "abcdefgh   ", "chinese": "天地玄黄宇宙洪荒", "escapes": 'a"\\\n\x00\x01😀'}


def document(letters="words", size=40_000, seed=0):
    return "".join(random.Random(seed).choices(LETTERS[letters], k=size))


@given(st.text(max_size=9), st.integers(0, 3000))
def test_chunks_are_whole_characters_of_bounded_size_that_make_up_the_text(piece, times):
    chunks = list(texts.chunks_of((piece * times).encode()))
    assert "".join(chunk.decode() for chunk in chunks) == piece * times
    assert all(len(chunk) < texts.LONGEST_CHUNK + 4 for chunk in chunks)


@pytest.mark.parametrize("letters", LETTERS)
def test_a_document_is_cut_alike_whatever_stands_around_it(letters):
    alone = set(texts.chunks_of(document(letters).encode()))
    for n in range(1, 20):
        prompt = document(size=53 * n, seed=n) + document(letters) + "Why?"
        assert sum(map(len, alone - set(texts.chunks_of(prompt.encode())))) < 5000


def both(query):
    """The rows, which evalspec and a plain client must agree on."""
    with Store().reader() as db:
        rows = fetch(db, query)
    with duckdb.connect(Store().path, read_only=True) as db:
        assert fetch(db, query) == rows
    return rows


def test_values_come_back_the_same_from_a_journal_a_workspace_and_the_file(project, monkeypatch):
    monkeypatch.setattr(texts, "_BATCH_BYTES", 50_000)
    long = [document(letters, seed=seed) for letters in LETTERS for seed in (0, 1, 0)]
    values = [*long, None, "short", long, {"n": list(range(999))}, "a" * 9000, "\x01" + "0" * 36]
    rows = [
        {"run_id": "r1", "seq": seq, "result": value, "text": value if seq < 11 else None}
        for seq, value in enumerate(values)
    ]
    query = "select run_id, seq, result, text from tool_calls order by seq"
    journal = Store().begin("r1")
    journal.extend("tool_calls", rows)
    with Store().reader() as db:
        assert fetch(db, query) == rows
    journal.close()
    assert both(query) == rows
    with Store().reader() as db:
        narrow(db, "r1")
        assert fetch(db, query) == rows


def test_a_value_that_lost_a_chunk_is_null_rather_than_wrong(project):
    journal = Store().begin("r1")
    journal.extend("trials", [{"run_id": "r1", "output": document(seed=n)} for n in (0, 1)])
    journal.close()
    chunks = journal.folder / "packed_chunks.jsonl"
    chunks.write_bytes(chunks.read_bytes()[:-3000])
    outputs = both("select output from trials order by all")
    assert outputs == [{"output": document()}, {"output": None}]


def test_one_document_is_stored_once_for_scenarios_prompts_tools_outputs_and_runs(
    project, provider
):
    project.write("rows.jsonl", json.dumps({"id": "a", "text": document()}))
    project.write("shelf.py", f'def read() -> str:\n    """Read."""\n    return {document()!r}')
    provider.answer = lambda request: (
        calling(("read", {})) if "tools" in request and len(request["messages"]) < 5 else document()
    )
    project.spec(
        scenarios="rows.jsonl",
        tools={"read": {"python": "shelf:read", "max_chars": 50_000}},
        prompts={"a": "Sum up: {{ scenario.text }}", "b": "{{ scenario.text }}\nAnd so?"},
        agents={"a": {"prompt": "a"}, "b": {"prompt": "b", "tools": ["read"]}},
        metrics={
            "size": {"sql": "select trial_id, max(length(request)) as value from calls group by 1"}
        },
    )
    for _ in range(2):
        report = project.run()
    assert report["agents"]["b"]["metrics"]["size"]["mean"] > 3 * len(document())
    (held,) = both("select sum(length(text)) as size from packed_chunks")
    assert held["size"] < 1.3 * len(document())
    stored = [row["request"]["messages"] for row in both("from calls order by all")]
    sent = [request["messages"] for request in provider.requests]
    assert sorted(stored, key=str) == sorted(2 * sent, key=str)
    assert both("select distinct output from trials") == [{"output": document()}]
    assert not any("packed" in row["table"] for row in project.json("sql"))


def test_traces_are_the_same_when_they_are_read_in_batches(project, provider, monkeypatch):
    provider.answer = lambda request: request.prompt[::-1]
    project.spec(
        "prompts: {ask: '{{ scenario.text }}'}\nagents: {a: {prompt: ask}, b: {prompt: ask}}",
        scenarios=[{"id": n, "text": document(size=2000, seed=n)} for n in range(6)],
        metrics={"size": {"value": "{{ output | length }}"}},
    )
    run_id = project.run()["run_id"]
    with Store().reader() as db:
        whole = list(traces.read_traces(db, run_id, {}, where="t.scenario_id != '2'"))
        monkeypatch.setattr(traces, "_BATCH_BYTES", 15_000)
        assert list(traces.read_traces(db, run_id, {}, where="t.scenario_id != '2'")) == whole
    assert [len(trace.spans) for trace in whole] == [1] * 10


def test_values_at_the_edge_of_json_are_stored(project):
    results = [10**30, 1e-7, 1e300, "\x7f\u2028\x00", {"1": None}]
    journal = Store().begin("r1")
    for seq, result in enumerate([*results, "half \ud83d"]):
        journal.append("tool_calls", {"run_id": "r1", "seq": seq, "result": result})
    journal.append("runs", {"run_id": "r1", "spec": {"range": [0, float("inf")]}})
    journal.close()
    stored = both("select result from tool_calls order by seq")
    assert [row["result"] for row in stored] == [*results, "half ?"]
    assert both("select spec from runs") == [{"spec": {"range": [0, float("inf")]}}]
