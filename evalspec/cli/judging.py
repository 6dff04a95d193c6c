"""Commands for judges: collect their labels, and read the rubrics."""

import sys
from pathlib import Path

import click

from evalspec.cli import options


@click.command()
@click.argument("run", required=False)
@click.option("--metric", help="The judge to label for. Needed if the run has several.")
@click.option(
    "--count",
    "size",
    type=click.IntRange(1),
    default=30,
    help="Trials to label for each agent, with those labelled before. 30 by default.",
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one is picked."
)
@options.db
def label(run: str | None, metric: str | None, size: int, port: int, db: Path | None) -> None:
    """Label a random sample of a judge's trials in the browser, to correct its figures."""
    import asyncio

    from evalspec.labelling.server import Page
    from evalspec.labelling.session import Session
    from evalspec.loopback import listen
    from evalspec.report.sections.corrections import estimates_table, shortfall
    from evalspec.report.text import lay_out, paragraph
    from evalspec.store.database import Store
    from evalspec.values import count, printable

    session = Session(Store(db), run, metric, size)
    path = printable(str(session.file.path))

    def announce(url: str) -> None:
        click.echo(url)
        left = count(len(session.waiting), "trial")
        click.echo(f"{left} to label. Each label is saved in {path}. Ctrl-C stops.", err=True)
        if sys.stdout.isatty():
            click.launch(url)

    asyncio.run(listen(Page(session).application(), port, announce))
    found, run_id = session.calibration, session.scoring.run_id
    blocks = [
        lay_out(estimates_table(found, session.scoring.pairs)),
        paragraph(shortfall(found) or ""),
        f"Added {count(len(session.given), 'label')} to {path}.\n"
        f"`evalspec rescore SPEC --run {run_id}` puts them in the report, at no cost.",
    ]
    click.echo("\n" + "\n\n".join(filter(None, blocks)))


@click.command()
@click.argument("name", required=False)
def rubric(name: str | None) -> None:
    """Print a built-in rubric, to read or to copy into `prompts`. Without NAME, list them."""
    from evalspec.errors import EvalspecError, suggest
    from evalspec.spec.judges import RUBRICS, rubric_text

    if name is None:
        for each, needs in RUBRICS.items():
            click.echo(f"{each}({', '.join(needs)}): {rubric_text(each).splitlines()[0]}")
    elif name in RUBRICS:
        click.echo(rubric_text(name), nl=False)
    else:
        raise EvalspecError(f'there is no rubric "{name}". {suggest(name, RUBRICS)}')
