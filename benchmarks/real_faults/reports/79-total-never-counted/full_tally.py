import sqlite3
from contextlib import closing

import evalspec


def run(query, shops):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table shops (town, staff, sales)")
        db.executemany("insert into shops values (:town, :staff, :sales)", shops)
        db.execute("pragma query_only = on")
        try:
            return db.execute(str(query)).fetchall()
        except sqlite3.Error:
            return None


@evalspec.metric(range=(0, 1))
def execution(actual, expected, shops, level, column):
    """Execution accuracy, for one column of the table of results."""
    tally = {"easy": 0, "hard": 0, "all": 0}
    if run(actual, shops) == run(expected, shops):
        tally[level] += 1
        tally["all"] += 1
    return tally[column]
