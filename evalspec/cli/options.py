"""Options that several commands share, and how they print a report."""

import atexit
import gc
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from evalspec.errors import EvalspecError

if TYPE_CHECKING:
    from evalspec.report.model import Report
    from evalspec.spec.declarations import Overrides
    from evalspec.store.database import Store

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
SUFFIXES = {".txt": "text", ".json": "json", ".md": "markdown", ".xml": "junit", ".html": "html"}


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def formats(*names: str) -> Callable[[Command], Command]:
    choice = click.Choice(names)
    return click.option("--format", "kind", type=choice, default=names[0], help="How to print.")


def _known_suffix(_: click.Context, __: click.Parameter, paths: tuple[Path, ...]) -> Any:
    for path in paths:
        if path.suffix.lower() not in SUFFIXES:
            raise click.BadParameter(f"{path} must end in one of {', '.join(SUFFIXES)}")
    return paths


spec = click.argument("spec", type=FILE)
db = click.option(
    "--db", type=FILE, envvar="EVALSPEC_DB", help="The store; by default results/evalspec.duckdb."
)
strict = click.option("--strict", is_flag=True, help="Exit 1 if the audit has a warning.")
reporting = together(
    formats(*SUFFIXES.values()),
    click.option("--full", is_flag=True, help="Print every table and note, not one screen."),
    click.option(
        "--save",
        type=FILE,
        multiple=True,
        callback=_known_suffix,
        help=f"Also write the report to this file, by its ending: {' '.join(SUFFIXES)}.",
    ),
    click.option(
        "--html-mb",
        type=click.FloatRange(0, 100),
        default=2,
        metavar="MB",
        help="An HTML report holds the traces that it cites, up to this size; 2 by default.",
    ),
    strict,
    db,
)
overriding = together(
    click.option("--model", multiple=True, metavar="[NAME=]ID", help="Replace a model."),
    click.option("--api-base", metavar="URL", help="The endpoint for --model, or for the default."),
    click.option("--concurrency", type=click.IntRange(1), help="Calls in flight, for each model."),
    click.option("--var", multiple=True, metavar="NAME=VALUE", help="Replace a var; read as YAML."),
    click.option("--repeats", type=click.IntRange(1, 10_000), help="Trials per scenario."),
    click.option("--limit", type=click.IntRange(1), help="Only the first so many scenarios."),
    click.option(
        "--sample", type=click.IntRange(1), help="So many, drawn with a seed from every slice."
    ),
    click.option(
        "--agent", multiple=True, metavar="NAME", help="Only this agent; may be repeated."
    ),
    click.option(
        "--stop-early/--no-stop-early", default=None, help="Stop as soon as there is a verdict."
    ),
)


def overrides(given: dict[str, Any]) -> "Overrides":
    from evalspec.spec.declarations import Overrides
    from evalspec.spec.documents import parse_yaml, scalar

    models, variables = {}, {}
    for text in given["model"]:
        name, _, model = text.rpartition("=")
        models[name or "default"] = model
    for text in given["var"]:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter(f'"{text}" is not NAME=VALUE', param_hint="--var")
        if value.startswith(("[", "{", '"', "'")):
            variables[name] = parse_yaml(value, "--var").value
        else:
            variables[name] = scalar(value) if value else ""
    plain = {
        key: given[key]
        for key in ("api_base", "repeats", "limit", "sample", "concurrency", "stop_early")
    }
    return Overrides(models=models, vars=variables, agents=given["agent"], **plain)


def load_engine() -> None:
    """Modules last for good, and a run makes few cycles, so most collections would find nothing."""
    gc.disable()
    import_module("evalspec.engine")
    gc.freeze()
    gc.enable()
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)


def users_code() -> redirect_stdout[Any]:
    """What plugins and Python agents print must not end up in the results on stdout."""
    return redirect_stdout(sys.stderr)


def finish(report: "Report", store: "Store", given: dict[str, Any]) -> None:
    """Print and save the report, and exit as it says."""
    from evalspec.report.formats import render

    settings = store, given["html_mb"], given["strict"]
    click.echo(render(report, given["kind"], *settings, given["full"]))
    for path in given["save"]:
        text = render(report, SUFFIXES[path.suffix.lower()], *settings)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n", encoding="utf-8", errors="replace")
        except OSError as error:
            raise EvalspecError(f"cannot write {path}: {error.strerror}") from None
        click.echo(f"Wrote {path}.", err=True)
    sys.exit(report.exit_code(given["strict"]))
