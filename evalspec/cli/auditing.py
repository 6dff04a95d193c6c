"""`evalspec audit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from evalspec.cli import options
from evalspec.errors import EvalspecError, TrialError

if TYPE_CHECKING:
    from evalspec.store.database import Store


@click.command()
@click.argument("run", required=False)
@click.option("--judge", is_flag=True, help="Pay for judge calls, to try changed outputs on them.")
@click.option("--spec", type=options.FILE, help="For --judge, if the run's spec has moved.")
@click.option("--review", metavar="MODEL", help="Have this model read the metrics and some trials.")
@click.option("--api-base", metavar="URL", help="The endpoint for --review.")
@options.formats("text", "json")
@options.strict
@options.db
def audit(
    run: str | None,
    judge: bool,
    spec: Path | None,
    review: str | None,
    api_base: str | None,
    kind: str,
    strict: bool,
    db: Path | None,
) -> None:
    """Show what may be wrong with a run's eval, and how to fix it."""
    from evalspec.audit.coverage import not_examined
    from evalspec.report.model import build_report
    from evalspec.report.rows import as_json
    from evalspec.report.text import render_findings
    from evalspec.store.database import Store

    if (spec and not judge) or (api_base and not review):
        raise click.UsageError("--spec goes with --judge, and --api-base with --review")
    if judge or review:
        _call_models(Store(db), run, judge, spec, review, api_base)
    with Store(db).reader() as connection:
        built = build_report(connection, run)
    if built.scoring is None:
        raise EvalspecError(f"run {built.run_id} is not scored yet; `evalspec rescore` scores it")
    if kind == "json":
        whole = built.to_dict()
        click.echo(as_json({key: whole[key] for key in ("run_id", "findings", "not_probed")}))
    else:
        left = not_examined(built.scoring, built.findings, judge)
        click.echo(render_findings(built.findings, left))
    sys.exit(int(strict and bool(built.warnings)))


def _call_models(
    store: "Store",
    run: str | None,
    judge: bool,
    spec: Path | None,
    reviewer: str | None,
    api_base: str | None,
) -> None:
    from evalspec.runner import auditing
    from evalspec.runner.scheduling import wait_for

    try:
        with options.users_code():
            if judge:
                wait_for(auditing.cross_examine(store, run, spec))
            if reviewer:
                wait_for(auditing.review(store, run, reviewer, api_base))
    except TrialError as fault:
        unfinished = EvalspecError(f"The audit could not finish: {fault}")
        unfinished.exit_code = 3
        raise unfinished from None
