"""The `evalspec` command. Commands parse, delegate and print, and import the engine lazily."""

import io
import sys
from typing import Any

import click

from evalspec.cli import auditing, authoring, importing, judging, results, running, viewing
from evalspec.errors import STOPPED, EvalspecError
from evalspec.spec.env_file import load_env_file
from evalspec.values import clean, printable


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # The locale says what a terminal can show, not what a file or a program can take.
            encoding = None if sys.stdout.isatty() else "utf-8"
            sys.stdout.reconfigure(encoding=encoding, errors="replace")
        try:
            load_env_file()
            return super().invoke(ctx)
        except EvalspecError as error:
            click.echo(printable(clean(str(error))), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo(f"\n{STOPPED}", err=True)
            ctx.exit(3)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="evalspec")
def main() -> None:
    """Does this agent beat a simpler one, at what cost, and can the number be trusted?

    Exit codes: 0 done, 1 a gate failed, 2 bad spec or usage, 3 incomplete.
    """


for _command in (
    authoring.init,
    authoring.validate,
    authoring.plan,
    running.run,
    running.rescore,
    importing.import_logs,
    results.report,
    auditing.audit,
    results.diff,
    results.runs,
    results.history,
    viewing.show,
    viewing.view,
    judging.label,
    results.sql,
    results.export,
    results.delete,
    authoring.metrics,
    judging.rubric,
    authoring.schema,
    running.code_tools,
):
    main.add_command(_command)
