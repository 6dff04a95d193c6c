"""Commands that make or score results."""

import runpy
import sys
from pathlib import Path
from typing import Any

import click

from evalspec.cli import options


@click.command()
@options.spec
@options.overriding
@click.option("--fresh", is_flag=True, help="Sample again instead of reusing stored calls.")
@click.option("--resume", is_flag=True, help="Keep the finished trials of the spec's latest run.")
@click.option("--dask", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
@click.option("--tag", multiple=True, help="A name to find this run by; may be repeated.")
@options.reporting
def run(
    spec: Path, db: Path | None, fresh: bool, resume: bool, dask: str | None, **given: Any
) -> None:
    """Run a spec, store its traces, score them and give the verdict."""
    options.load_engine()
    from evalspec import engine
    from evalspec.runner.prepare import prepare
    from evalspec.runner.run import Settings
    from evalspec.runner.scheduling import wait_for
    from evalspec.store.database import Store

    store = Store(db)
    settings = Settings(options.overrides(given), fresh, resume, dask, tags=given["tag"])
    with options.users_code():
        prepared = prepare(spec, settings.overrides, store, "run")
        report = wait_for(engine.run_spec(prepared, store, settings))
    options.finish(report, store, given)


@click.command()
@options.spec
@click.option("--run", "wanted", metavar="ID", help="The run; by default the spec's latest.")
@click.option("--judge", is_flag=True, help="Allow judge calls that are not stored yet.")
@options.reporting
def rescore(spec: Path, wanted: str | None, judge: bool, db: Path | None, **given: Any) -> None:
    """Score a stored run with today's metrics, and show what moved."""
    options.load_engine()
    from evalspec import engine
    from evalspec.runner.scheduling import wait_for
    from evalspec.store.database import Store

    with options.users_code():
        report = wait_for(engine.rescore(spec, Store(db), wanted, judge, quiet=False))
    options.finish(report, Store(db), given)


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def code_tools(arguments: tuple[str, ...]) -> None:
    """Serve five tools for reading and testing code, over MCP."""
    sys.argv = ["evalspec code-tools", *arguments]
    runpy.run_module("evalspec.code", run_name="__main__")
