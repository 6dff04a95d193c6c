"""Commands for writing a spec. None needs a key or calls a model."""

import inspect
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from evalspec.cli import options
from evalspec.errors import SpecError
from evalspec.plugins import Finding
from evalspec.values import count


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a starter project that runs as it is."""
    from evalspec.cli.starter import write_starter

    for path, written in write_starter(folder).items():
        click.echo(f"{'wrote' if written else 'kept '} {path}")
    there = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    click.echo(f"\nNext: {there}evalspec run specs/quickstart.yaml")


@click.command()
@options.spec
@options.overriding
@options.formats("text", "json")
@options.strict
@options.db
def validate(spec: Path, kind: str, strict: bool, db: Path | None, **given: Any) -> None:
    """Check a spec, try its metrics' examples, and audit it."""
    from evalspec.report.rows import as_json
    from evalspec.report.text import render_findings
    from evalspec.runner.prepare import prepare
    from evalspec.runner.scheduling import wait_for
    from evalspec.store.database import Store

    try:
        with options.users_code():
            prepared = prepare(spec, options.overrides(given), Store(db), "check")
            findings, not_probed = wait_for(prepared.audit())
    except SpecError as error:
        if kind == "json":
            click.echo(as_json(_invalid(error)))
        raise
    if kind == "json":
        found = {"findings": [item.to_dict() for item in findings], "not_probed": not_probed}
        click.echo(as_json({"valid": True, "errors": [], **found}))
    else:
        agents = count(len(prepared.spec.compare.agents), "agent")
        scenarios = count(len(prepared.spec.scenarios.rows), "scenario")
        held = f"{agents}, {scenarios}, {count(len(prepared.scorers), 'metric')}"
        left = f"Not probed with made-up outputs: {', '.join(not_probed)}." * bool(not_probed)
        click.echo(f"{spec} is valid: {held}.\n\n{render_findings(findings, left)}")
    sys.exit(int(strict and any(finding.severity == "warning" for finding in findings)))


def _invalid(error: SpecError) -> dict[str, Any]:
    """Problems that the audit has a name for are listed as findings too."""
    errors = [{**asdict(p.where), "code": p.code, "message": p.message} for p in error.problems]
    named = [Finding(str(p), code=p.code) for p in error.problems if p.code != "spec-error"]
    return {"valid": False, "errors": errors, "findings": [item.to_dict() for item in named]}


@click.command()
@options.spec
@options.overriding
@options.formats("text", "json")
@options.db
def plan(spec: Path, kind: str, db: Path | None, **given: Any) -> None:
    """Show the trials, calls, rough cost and prompts of a run."""
    from evalspec.report.rows import as_json
    from evalspec.runner.prepare import prepare
    from evalspec.runner.preview import preview
    from evalspec.runner.scheduling import wait_for
    from evalspec.store.database import Store

    with options.users_code():
        planned = wait_for(preview(prepare(spec, options.overrides(given), Store(db), "check")))
    click.echo(as_json(planned.to_dict()) if kind == "json" else planned.to_text())


@click.command()
@click.argument("spec", type=options.FILE, required=False)
def metrics(spec: Path | None) -> None:
    """List the functions that `use` can name; with SPEC, its plugins' too."""
    from evalspec.metrics.registry import load_registry
    from evalspec.report.text import paragraph
    from evalspec.spec.declarations import Overrides
    from evalspec.spec.loader import load

    with options.users_code():
        plugins = load(spec, Overrides())[0].plugins if spec else ()
        registry, problems = load_registry(plugins)
    if problems:
        raise SpecError(problems)
    for name, entry in sorted(registry.metrics.items()):
        taken = inspect.signature(entry.function).parameters.values()
        arguments = ", ".join(str(each.replace(annotation=each.empty)) for each in taken)
        bounds = f"{entry.range[0]:g} to {entry.range[1]:g}, " if entry.range else ""
        about = (inspect.getdoc(entry.function) or "").partition("\n\n")[0]
        click.echo(f"{name}({arguments}): {bounds}better: {entry.better}\n{paragraph(about, '  ')}")


@click.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from evalspec.report.rows import as_json
    from evalspec.spec.structure import spec_schema

    click.echo(as_json(spec_schema()))
