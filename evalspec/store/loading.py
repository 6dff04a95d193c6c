"""From a journal's files into tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from evalspec.store.schema import STORED, TABLES, Connection, keeping_views, literal, stored_name

State = Literal["alive", "ended", "damaged"]

_IDENTITY = ("trial_id", "run_id", "agent", "variant", "scenario_id", "repeat")
PLAN = {column: kind for column, kind in TABLES["trials"].items() if column in _IDENTITY}
SCORED_MARK = "scored"
"""A scoring counts only once a row of this name follows it, so half of one is never seen."""

_LINE_BUFFER = 1 << 20

_RUNS = """
    select * replace (if(status = 'running', {unfinished}, status) as status) from {rows}
    qualify row_number() over (order by finished_at desc nulls last, planned desc) = 1
"""
_UNFINISHED = """
    insert into {prefix}packed_trials by name
    select planned.*, 'error' as status, spent.tokens, spent.cost_usd,
      coalesce((select any_value(reason) from {prefix}runs where run_id = planned.run_id),
               'the run ended before this trial did') as reason
    from {plan} as planned
    anti join (select trial_id from {prefix}packed_trials where run_id = $run) using (trial_id)
    left join (
      select trial_id, try_cast(sum(input_tokens::hugeint + output_tokens) as bigint) as tokens,
        sum(cost_usd) as cost_usd
      from {prefix}packed_call_log where run_id = $run and purpose = 'agent' group by all
    ) as spent using (trial_id)
"""


def rows_of(folder: Path, table: str, state: State = "ended") -> str | None:
    """An SQL source for the journal's rows of a table, if it has any."""
    if not (files := _files(folder, table)):
        return None
    kinds = STORED.get(stored_name(table), PLAN)
    columns = ", ".join(f"{literal(column)}: '{kind}'" for column, kind in kinds.items())
    # A live file may end in half a line, which then reads as a row of NULLs.
    longest = max(map(_longest_line, files)) + (64 << 20 if state == "alive" else 0)
    return f"""(
        from read_json([{", ".join(map(literal, files))}], format = 'newline_delimited',
          columns = {{{columns}}}, ignore_errors = {state != "ended"}, hive_partitioning = false,
          maximum_object_size = {longest + _LINE_BUFFER})
        where {"run_id" if "run_id" in kinds else "hash"} is not null
    )"""


def _files(folder: Path, table: str) -> list[Path]:
    """In format 1, a table may have several."""
    return [path for path in sorted(folder.glob(f"{table}.*jsonl")) if path.stat().st_size]


def _lines(folder: Path, table: str) -> int:
    total = 0
    for path in _files(folder, table):
        with path.open("rb") as file:
            total += sum(1 for _ in file)
    return total


def _longest_line(path: Path) -> int:
    if (size := path.stat().st_size) < _LINE_BUFFER:
        return size
    with path.open("rb") as file:
        return max(map(len, file))


def load(db: Connection, folder: Path) -> None:
    """Into a workspace."""
    with keeping_views(db):
        insert_journal(db, folder)


def insert_journal(
    db: Connection, folder: Path, state: State = "ended", prefix: str = "", scored: bool = False
) -> None:
    """Once a journal has ended, each planned trial that has no row becomes an `error`."""
    scored = scored or rows_of(folder, SCORED_MARK) is not None
    # A trial's row is written last and read first, so that none is seen without its trace.
    for table in sorted(TABLES, key=lambda name: name != "trials"):
        if scored or "scoring_id" not in TABLES[table]:
            _load_rows(db, folder, table, state, prefix)
    _load_texts(db, folder, state, prefix)
    all_ended = state == "ended" and _lines(folder, "trials") == _lines(folder, "plan")
    if state != "alive" and not all_ended and (plan := rows_of(folder, "plan", state)):
        db.execute(_UNFINISHED.format(prefix=prefix, plan=plan), {"run": run_of(folder)})


def load_tables(db: Connection, folder: Path, tables: Iterable[str]) -> None:
    """Into a workspace."""
    with keeping_views(db):
        for table in tables:
            _load_rows(db, folder, table, "ended", "")
        _load_texts(db, folder, "ended", "")


def _load_rows(db: Connection, folder: Path, table: str, state: State, prefix: str) -> None:
    if rows := rows_of(folder, table, state):
        if table == "runs":
            unfinished = "status" if state == "alive" else "'interrupted'"
            rows = f"({_RUNS.format(rows=rows, unfinished=unfinished)})"
        db.execute(f"insert into {prefix}{stored_name(table)} by name from {rows}")


def _load_texts(db: Connection, folder: Path, state: State, prefix: str) -> None:
    """Those that are new. One that lacks a chunk is left out, so that none is ever read wrong."""
    texts = rows_of(folder, "packed_texts", state)
    new = f"(from {texts} anti join packed_texts using (hash))"
    if not texts or not db.execute(f"select hash from {new} limit 1").fetchall():
        return
    if chunks := rows_of(folder, "packed_chunks", state):
        db.execute(f"""
            insert into {prefix}packed_chunks from {chunks} anti join packed_chunks using (hash);
            insert into {prefix}packed_texts from {new} where hash not in (
              select owner from (select hash as owner, unnest(chunks) as hash from {new})
              anti join packed_chunks using (hash))
        """)


def run_of(folder: Path) -> str:
    return folder.name.partition(".")[0]
