import shutil

import duckdb
import pytest

import evalspec
from evalspec.store import schema
from evalspec.store.database import Store
from evalspec.store.queries import fetch, list_runs

RUN = {"run_id": "r1", "name": "x", "status": "running", "started_at": "2026-01-01", "planned": 2}
PLAN = [{"trial_id": f"r1-{n}", "run_id": "r1", "agent": "a", "repeat": n} for n in (1, 2)]
CALL = {"trial_id": "r1-2", "run_id": "r1", "purpose": "agent"}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "it's [my] store" / "evalspec.duckdb")


@pytest.fixture
def journal(store):
    """Of a run that finished one trial of two, and made one call of the other."""
    journal = store.begin("r1")
    journal.append("runs", RUN)
    journal.extend("plan", PLAN)
    journal.append("trials", PLAN[0] | {"status": "ok", "output": "nul \0 and \ud800"})
    journal.append("call_log", CALL | {"input_tokens": 3, "output_tokens": 4})
    yield journal
    journal.close()


def trials(store):
    rows = evalspec.query("select status, tokens from trials order by trial_id", db=store.path)
    return [tuple(row.values()) for row in rows]


def test_a_live_journal_is_read_up_to_its_last_whole_line(store, journal):
    with (journal.folder / "trials.jsonl").open("a") as file:
        file.write('{"trial_id": "r1-2", "run_id": "r1", "sta')
    assert trials(store) == [("ok", None)]
    assert evalspec.query("select status from runs", db=store.path) == [{"status": "running"}]
    assert not store.path.exists()


def test_a_crashed_journal_is_imported_with_its_unfinished_trials_as_errors(store, journal):
    with (journal.folder / "trials.jsonl").open("a") as file:
        file.write('{"trial_id": "r1-2", "run_id": "r1", "sta')
    journal.close()
    assert trials(store) == [("ok", None), ("error", 7)]
    assert evalspec.query("select status from runs", db=store.path) == [{"status": "interrupted"}]
    assert not journal.folder.exists()


def test_a_journal_that_outlived_its_import_is_not_imported_twice(store, journal, tmp_path):
    journal.close()
    kept = shutil.copytree(journal.folder, tmp_path / "kept")
    assert store.import_journals() is None
    shutil.copytree(kept, journal.folder)
    assert len(trials(store)) == 2


def test_a_damaged_journal_is_kept_and_read_and_holds_up_no_other(store, journal):
    with (journal.folder / "trials.jsonl").open("a") as file:
        file.write("not JSON\n")
    journal.close()
    other = store.begin("r2")
    other.append("runs", RUN | {"run_id": "r2"})
    other.close()
    assert store.import_journals()
    assert (journal.folder.exists(), other.folder.exists()) == (True, False)
    assert trials(store) == [("ok", None), ("error", 7)]


def test_half_a_scoring_is_never_seen(store, journal):
    journal.append("score_history", {"scoring_id": "s1", "run_id": "r1", "value": 1})
    journal.append("scoring_log", {"scoring_id": "s1", "run_id": "r1"})
    journal.close()
    assert evalspec.query("from score_history", db=store.path) == []


def test_a_row_larger_than_duckdbs_default_buffer_is_stored_whole(store, journal):
    journal.append("trials", PLAN[1] | {"status": "ok", "output": "x" * 20_000_000})
    journal.close()
    longest = "select max(length(output->>'$')) as size from trials"
    assert evalspec.query(longest, db=store.path) == [{"size": 20_000_000}]


def test_the_file_is_in_a_format_that_duckdb_1_4_opens(store, journal):
    journal.close()
    store.import_journals()
    with duckdb.connect(store.path, read_only=True) as db:
        tags = "select tags['storage_version'] from duckdb_databases() where not internal"
        assert db.execute(tags).fetchall() == [("v1.4.0+",)]


def test_an_older_store_is_read_as_it_is_and_migrated_by_the_next_import(
    store, journal, monkeypatch
):
    journal.close()
    store.import_journals()
    monkeypatch.setitem(schema.TABLES["trials"], "mood", "VARCHAR")
    monkeypatch.setitem(schema.STORED["packed_trials"], "mood", "VARCHAR")
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)
    moods = "select distinct mood from trials"
    before = store.path.read_bytes()
    assert evalspec.query(moods, db=store.path) == [{"mood": None}]
    assert store.path.read_bytes() == before

    store.begin("r2").close()
    store.import_journals()
    with duckdb.connect(store.path, read_only=True) as db:
        assert db.execute(moods).fetchall() == [(None,)]

    monkeypatch.undo()
    with pytest.raises(evalspec.EvalspecError, match="from a newer evalspec"):
        trials(store)


def test_an_empty_file_that_a_shell_made_becomes_the_store(store, journal):
    duckdb.connect(store.path).close()
    journal.close()
    assert len(trials(store)) == 2


def test_a_file_that_is_no_database_is_refused_and_left_alone(store, journal):
    store.path.write_text("my notes\n" * 1000)
    journal.close()
    with pytest.raises(evalspec.EvalspecError, match="cannot read"):
        trials(store)
    assert store.path.read_text() == "my notes\n" * 1000
    assert journal.folder.exists()


@pytest.mark.parametrize("live", [True, False], ids=["journal", "file"])
def test_a_query_can_neither_write_nor_reach_files(store, journal, live, tmp_path):
    if not live:
        journal.close()
    (tmp_path / "secret.txt").write_text("secret")
    for query in (
        "delete from trials",
        "select 1; select 2",
        "with gone as (delete from trials returning 1) from gone",
        f"from read_text('{tmp_path}/secret.txt')",
        f"copy trials to '{tmp_path}/out.csv'",
    ):
        with pytest.raises(evalspec.EvalspecError):
            evalspec.query(query, db=store.path)
    assert trials(store)[0] == ("ok", None)


@pytest.mark.parametrize("cost", [None, 0.25])
def test_a_trial_that_spent_nothing_does_not_make_an_unknown_cost_zero(store, cost):
    journal = store.begin("r1")
    journal.append("runs", RUN)
    journal.append("trials", PLAN[0] | {"status": "ok", "tokens": 600, "cost_usd": cost})
    journal.append("trials", PLAN[1] | {"status": "error", "tokens": 0, "cost_usd": 0})
    journal.close()
    with store.reader() as db:
        assert [run["cost_usd"] for run in list_runs(db)] == [cost]


def test_a_parameter_is_not_mistaken_for_the_start_of_another():
    with duckdb.connect() as db:
        assert fetch(db, "select $olds as n", old=1, olds=2) == [{"n": 2}]
