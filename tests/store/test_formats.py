"""Results stored by a release open, whole, in every later one.

`formats/` holds one small store per released format, with a row in every table, and beside it the
rows and the report that the release itself gave.
"""

import gzip
import json
from pathlib import Path

import pytest

FORMATS = Path(__file__).with_name("formats")


def holds(now, then):
    """Whether `now` has all that `then` had. Columns and fields may be added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


@pytest.mark.parametrize("version", sorted({path.name[0] for path in FORMATS.iterdir()}))
def test_a_released_store_opens_whole(project, version):
    store, answers = (FORMATS / f"{version}.{kind}.gz" for kind in ("duckdb", "json"))
    (project.folder / "old.duckdb").write_bytes(gzip.decompress(store.read_bytes()))
    then = json.loads(gzip.decompress(answers.read_bytes()))
    for query, rows in then["queries"].items():
        assert rows, query
        assert holds(project.json("sql", query, "--db", "old.duckdb"), rows), query
    assert holds(project.json("report", "--db", "old.duckdb"), then["report"])
