"""Commands that show the evidence behind a report."""

from pathlib import Path

import click

from evalspec.cli import options


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=7575,
    help="7575 by default; 0 picks a free one.",
)
@options.db
def view(port: int, db: Path | None) -> None:
    """Browse runs, scenarios and traces, read-only, on 127.0.0.1."""
    import asyncio

    from evalspec.store.database import Store
    from evalspec.view.server import serve

    store = Store(db)

    def announce(url: str) -> None:
        click.echo(url)
        click.echo(f"Showing {store.path}. Ctrl-C stops.", err=True)

    asyncio.run(serve(store, port, announce))


@click.command()
@click.argument("trial")
@click.option("--full", is_flag=True, help="Give every text whole, and the judges' calls too.")
@click.option("--scoring", metavar="ID", help="As an earlier scoring of its run saw it.")
@options.formats("text", "json")
@options.db
def show(trial: str, full: bool, scoring: str | None, kind: str, db: Path | None) -> None:
    """Print one trial: its conversation, tool calls, steps and scores."""
    from evalspec.report.rows import as_json
    from evalspec.report.trace import read_trace
    from evalspec.report.trace_text import render_trace
    from evalspec.store.database import Store

    with Store(db).reader() as connection:
        trace = read_trace(connection, trial, scoring)
    click.echo(as_json(trace.to_dict()) if kind == "json" else render_trace(trace, full))
