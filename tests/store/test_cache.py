from contextlib import closing

import pytest

from evalspec.store.cache import Cache
from evalspec.store.database import Store

PAID, REUSED = False, True


@pytest.mark.parametrize(
    ("runs", "found"),
    [
        ([("k", 1, PAID), ("k", 2, PAID)], {"k": 2}),
        ([("k", 1, PAID), ("k", 2, PAID), ("k", 1, REUSED)], {"k": 2}),
        ([("k", 1, PAID), ("k", 2, PAID), ("k", 1, PAID)], {"k": 1}),
        ([("k", 1, PAID), ("k", 2, REUSED)], {"k": 2}),
        ([("old", 1, PAID), ("new id", 1, REUSED)], {"old": 1, "new": 1, "id": 1}),
        ([("a id", 1, PAID), ("b id", 2, PAID)], {"a": 1, "b": 2, "id": 2}),
    ],
    ids=["fresh", "late copy", "paid again", "payer deleted", "new key", "shared key"],
)
def test_the_reply_that_was_last_paid_for_is_found_under_each_key(project, runs, found):
    journal = Store().begin("r")
    for day, (key, reply, reused) in enumerate(runs, 1):
        run = {"run_id": f"r{day}", "name": "x", "started_at": f"2026-01-0{day}"}
        row = {"key": key, "reused": reused, "response": {"content": reply}, "latency_s": reply}
        journal.append("call_log", run | row)
        with closing(Store().begin(run["run_id"])) as own:
            own.append("runs", run)
    with closing(journal), Store().reader() as db, closing(Cache()) as cache:
        cache.add(db, "x", since=None)
        assert {key: cache.get(key)["response"]["content"] for key in found} == found


@pytest.mark.parametrize(
    ("table", "column"),
    [("call_log", "response"), ("tool_calls", "result"), ("tool_calls", "text")],
)
def test_a_long_reply_is_whole_though_the_reader_has_no_long_values(project, table, column):
    text = "word " * 1000
    value = {"content": text} if column == "response" else text
    with closing(Store().begin("r")) as journal:
        journal.append("runs", {"run_id": "r", "name": "spec", "started_at": "2026-01-01"})
        journal.append(table, {"run_id": "r", "key": "k", "reused": False, column: value})
    with Store().reader(long=False) as db, closing(Cache()) as cache:
        assert db.execute(f"select {column} from {table}").fetchall() == [(None,)]
        cache.add(db, "spec", since=None)
        assert cache.get("k")[column] == value
