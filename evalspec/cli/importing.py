"""`evalspec import`."""

import sys
from pathlib import Path
from typing import Any

import click

from evalspec.cli import options


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--name", help="The run's name; by default that of the file or folder.")
@click.option(
    "--task", "tasks", multiple=True, metavar="PATTERN", help="Only such tasks, as in 'mmlu_*'."
)
@click.option(
    "--baseline", metavar="AGENT", help="The agent to compare with; by default the first."
)
@click.option("--primary", metavar="METRIC", help="The metric that gives the verdict.")
@click.option(
    "--plugin", "plugins", multiple=True, metavar="FILE", help="Your own importers or findings."
)
@click.option("--write-spec", type=options.FILE, help="Also write a spec that scores these logs.")
@options.reporting
def import_logs(db: Path | None, **given: Any) -> None:
    """Give a verdict and an audit for evals that were run elsewhere.

    PATHS are files or folders of logs from Inspect AI, lm-evaluation-harness or promptfoo,
    OpenTelemetry traces, or chat transcripts.
    """
    options.load_engine()
    from evalspec import engine
    from evalspec.runner.importing import ImportSettings
    from evalspec.store.database import Store

    keys = ("paths", "name", "tasks", "baseline", "primary", "plugins", "write_spec")
    settings, store = ImportSettings(**{key: given[key] for key in keys}), Store(db)
    try:
        with options.users_code():
            report = engine.import_logs(settings, store)
    except KeyboardInterrupt:
        click.echo("\nStopped. An import is stored whole or not at all.", err=True)
        sys.exit(3)
    options.finish(report, store, given)
