"""Commands that look at stored results."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from evalspec.cli import options
from evalspec.errors import EvalspecError, suggest
from evalspec.values import count

_EXPORTS = ("csv", "jsonl", "parquet", "duckdb")
_run = click.argument("run", required=False)


@click.command()
@_run
@options.reporting
def report(run: str | None, db: Path | None, **given: Any) -> None:
    """Report on a run: its id, its spec's name, or by default the latest."""
    from evalspec.report.model import build_report
    from evalspec.store.database import Store

    with Store(db).reader() as connection:
        built = build_report(connection, run)
    options.finish(built, Store(db), given)


@click.command()
@click.argument("before")
@click.argument("after")
@click.option(
    "--limit", type=click.IntRange(1), default=20, help="Scenarios to list; 20 by default."
)
@options.formats("text", "json")
@options.db
def diff(before: str, after: str, limit: int, kind: str, db: Path | None) -> None:
    """Compare two runs, or two scorings of one: what was changed, and what got worse."""
    from evalspec.compare.changes import between, named_scoring
    from evalspec.report.rows import as_json
    from evalspec.report.text import render_diff
    from evalspec.store.database import Store

    with Store(db).reader() as connection:
        old, new = (named_scoring(connection, name) for name in (before, after))
        found = between(connection, old, new, limit)
    click.echo(as_json(asdict(found)) if kind == "json" else render_diff(found, limit))


def _print_rows(columns: list[str], rows: Iterable[dict[str, Any]], kind: str) -> None:
    from evalspec.report.rows import as_table, write_csv, write_json

    if kind == "csv":
        write_csv(sys.stdout, columns, rows)
    elif kind == "json":
        write_json(sys.stdout, rows)
    else:
        click.echo(as_table(columns, rows))


@click.command()
@options.formats("table", "json", "csv")
@options.db
def runs(kind: str, db: Path | None) -> None:
    """List the runs, newest first."""
    from evalspec.store.database import Store
    from evalspec.store.queries import column_names, list_runs

    with Store(db).reader() as connection:
        rows = list_runs(connection)
        _print_rows(column_names(connection), rows, kind)


@click.command()
@click.argument("spec")
@click.option("--tag", "tags", multiple=True, help="Only runs with this tag; may be repeated.")
@click.option("--metric", metavar="NAME", help="Show only this metric, and the verdict on it.")
@click.option(
    "--limit", type=click.IntRange(1), default=50, help="The latest runs to list; 50 by default."
)
@options.formats("table", "json", "csv")
@options.db
def history(
    spec: str, tags: tuple[str, ...], metric: str | None, limit: int, kind: str, db: Path | None
) -> None:
    """List each run's means and verdict, newest first. SPEC is a spec's file or its name."""
    from evalspec.report import history as past
    from evalspec.spec.includes import merge
    from evalspec.store.database import Store

    if (path := Path(spec)).is_file():
        spec = merge(path).one("name").value or path.stem
    with Store(db).reader() as connection:
        found = past.history(connection, spec, tags, limit)
    columns, rows = past.history_rows(found, metric)
    _print_rows(columns, found if kind == "json" else rows, kind)
    if len(found) == limit:
        click.echo(f"These are the latest {limit}; --limit lists more.", err=True)


@click.command()
@click.argument("wanted", metavar="[RUN]...", nargs=-1)
@click.option(
    "--older-than",
    type=click.FloatRange(0, 100_000),
    metavar="DAYS",
    help="Every run that started more than so many days ago.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.db
def delete(wanted: tuple[str, ...], older_than: float | None, yes: bool, db: Path | None) -> None:
    """Delete runs, and give their space back. Replies that other runs hold stay reusable."""
    from evalspec.report.rows import as_table
    from evalspec.store.database import Store
    from evalspec.store.queries import find_run, list_runs

    if bool(wanted) == (older_than is not None) or not all(wanted):
        raise click.UsageError("name the runs to delete, or else give --older-than DAYS")
    store = Store(db)
    with store.reader() as connection:
        every = {run["run_id"]: run for run in list_runs(connection)}
        ids = [name if name in every else find_run(connection, name)["run_id"] for name in wanted]
    if older_than is not None:
        now = datetime.now(UTC).replace(tzinfo=None)
        ages = {key: (now - run["started_at"]) / timedelta(days=1) for key, run in every.items()}
        ids = [key for key, days in ages.items() if days > older_than]
    for live in store.live_runs().intersection(ids):
        if wanted:
            raise EvalspecError(f"run {live} is still running; wait for it, or stop it")
        click.echo(f"Run {live} is still running, so it stays.", err=True)
        ids.remove(live)
    if not (chosen := [run for key, run in every.items() if key in ids]):
        click.echo("There is no run to delete.")
        return
    click.echo(as_table([*chosen[0]], chosen))
    if not yes:
        click.confirm(
            f"Delete {count(len(chosen), 'run')} for good? (--yes skips this)", abort=True
        )
    store.delete(ids)
    size = store.file.stat().st_size / 1e6
    click.echo(f"Deleted {count(len(chosen), 'run')}. {store.path} now takes {size:,.1f} MB.")


@click.command()
@click.argument("query", required=False)
@options.formats("table", "json", "csv")
@options.db
def sql(query: str | None, kind: str, db: Path | None) -> None:
    """Run one read-only SELECT. With no QUERY, read it from stdin, or list the tables."""
    from evalspec.store.database import Store
    from evalspec.store.guarded import TABLE_LIST, run_query

    if query in (None, "-"):
        query = ("" if sys.stdin.isatty() else sys.stdin.read()).strip() or TABLE_LIST
    store = Store(db)
    with store.reader() as connection:
        if not connection.execute("from runs limit 1").fetchall():
            click.echo(f"There are no runs in {store.path} yet.", err=True)
        with run_query(connection, query or "") as (columns, rows):
            _print_rows(columns, rows, kind)


@click.command()
@_run
@click.option("--table", default="results", help="A table or view; by default trials with scores.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(_EXPORTS),
    help="By default the file's ending, or csv.",
)
@click.option("--output", "-o", type=options.FILE, help="The file; by default stdout.")
@options.db
def export(
    run: str | None, table: str, kind: str | None, output: Path | None, db: Path | None
) -> None:
    """Write a run's rows as CSV, JSONL or Parquet, or the whole run as a DuckDB store."""
    from evalspec.report import rows
    from evalspec.store.database import Store
    from evalspec.store.queries import find_run
    from evalspec.store.schema import TABLES, VIEWS

    if table not in (known := ["results", *TABLES, *VIEWS]):
        raise EvalspecError(f'there is no table "{table}". {suggest(table, known)}')
    kind = kind or (output.suffix.lower().removeprefix(".") if output else "csv")
    if kind not in _EXPORTS or (kind in ("parquet", "duckdb") and not output):
        raise EvalspecError(
            "name a file with --output that ends in .csv, .jsonl, .parquet or .duckdb"
        )
    if kind == "duckdb" and table != "results":
        raise EvalspecError("a .duckdb file holds all of the run's tables; leave out --table")
    store = Store(db)
    if output and output.resolve() == store.path.resolve():
        raise EvalspecError(f"{output} is the store itself; name another file")
    with store.reader() as connection:
        found = find_run(connection, run)
        if output and kind == "duckdb":
            Store(output).replace_with(connection, found)
            return
        query = rows.export_query(connection, found["run_id"], table)
        if output:
            rows.export(connection, query, kind, output)
        else:
            rows.write_rows(connection, query, kind, sys.stdout)
