"""A store in format 1, with a journal that waits, becomes one in format 2."""

import json
import tarfile

import duckdb
import pytest

from evalspec.store.database import Store
from evalspec.store.queries import fetch
from tests.release.make import HERE
from tests.release.test_release import in_order
from tests.store.killing import kill_before


@pytest.fixture
def rows(project):
    with tarfile.open(HERE / "1.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    return json.loads((project.folder / "read.json").read_text())["rows"]


def assert_whole(db, rows):
    for table, then in rows.items():
        columns = [c for c in (then[0] if then else ()) if not c.endswith(("_at", "_since"))]
        assert in_order(fetch(db, f"from {table}"), columns) == in_order(then, columns), table


@pytest.mark.parametrize("line", ["schema.create_tables", "insert into imports", "draft.replace"])
def test_a_kill_loses_nothing_and_the_next_command_finishes_the_work(rows, line):
    kill_before(line, "runs")
    assert Store().import_journals() is None
    with duckdb.connect(Store().path, read_only=True) as db:
        assert db.execute("from store_version").fetchall() == [(2,)]
        assert_whole(db, rows)
    assert not list(Store().journals.glob("r*"))


def test_it_is_read_whole_while_a_shell_keeps_it_in_format_1(rows):
    with duckdb.connect(Store().path, read_only=True) as shell, Store().reader() as db:
        assert_whole(db, rows)
        assert shell.execute("from store_version").fetchall() == [(1,)]


def test_what_was_stored_many_times_is_then_stored_once_and_the_users_own_tables_stay(
    project, rows
):
    with duckdb.connect(Store().path) as db:
        db.execute("""
            create table texts as
              select string_agg(md5(n::varchar), ' ') as text from range(9000) as r(n);
            insert into scenarios
              select 'r' || n, 'long', to_json({'text': text}) from texts, range(40) as r(n);
            create view sizes as
              select length(data->>'text') as size from scenarios where scenario_id = 'long'
        """)
    before = Store().path.stat().st_size
    assert project.sql("from sizes") == [{"size": 9000 * 33 - 1}] * 40
    assert project.sql("select length(text) as size from texts") == [{"size": 9000 * 33 - 1}]
    (held,) = project.sql("select sum(length(text)) as size from packed_chunks")
    assert held["size"] < 400_000
    assert Store().path.stat().st_size < before
