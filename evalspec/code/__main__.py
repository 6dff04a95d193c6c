"""Serve the code tools over stdio: `evalspec code-tools` and `python -m evalspec.code`."""

import os
import signal
from pathlib import Path

import click

from evalspec.code.testing import TEST_SECONDS


@click.command()
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Serve only this folder. A call's source is then optional, and relative to it.",
)
@click.option(
    "--test-seconds",
    type=click.FloatRange(0, min_open=True),
    default=TEST_SECONDS,
    show_default=True,
    help="Time limit for each run_test, apart from building its environment.",
)
def main(source: Path | None, test_seconds: float) -> None:
    """An MCP server that reads Python projects and runs their tests, which runs their code."""
    from evalspec.code.server import CodeTools, build_server

    tools = CodeTools(source, test_seconds)

    def leave(number: int, _frame: object) -> None:
        tools.close()
        # An orderly exit would wait for the thread that is blocked reading stdin.
        os._exit(128 + number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, leave)
    try:
        build_server(tools).run()
    finally:
        tools.close()


if __name__ == "__main__":
    main(prog_name="evalspec code-tools")
