"""The five code tools as an MCP server. One server serves any number of sources."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent

from evalspec.code import navigation, testing
from evalspec.code.files import source_folder


class CodeTools:
    """The docstrings of the five tools are what a model reads, so they are short."""

    def __init__(self, confine: Path | None, test_seconds: float) -> None:
        self.confine = confine
        self.test_seconds = test_seconds
        # Tests queue here, so a time limit is not spent waiting for a core and reads go on.
        self.runners = ThreadPoolExecutor(max(os.cpu_count() or 1, 2))
        self.running: set[Event] = set()

    def map_repository(self, source: str, path: str = ".") -> str:
        """List a folder's files with their main definitions, or outline one Python file."""
        with self._opened(source) as root:
            return navigation.map_repository(root, path)

    def find_definition(self, source: str, name: str) -> str:
        """Show where a class, function, attribute or constant is defined: name or Class.name."""
        with self._opened(source) as root:
            return navigation.find_definition(root, name)

    def find_references(self, source: str, name: str) -> str:
        """List the lines of code, tests included, that use a name."""
        with self._opened(source) as root:
            return navigation.find_references(root, name)

    def read_file(
        self, source: str, path: str, start_line: int | None = None, end_line: int | None = None
    ) -> str:
        """Read a file, or a range of its lines. The path is relative to the repository's root."""
        with self._opened(source) as root:
            return navigation.read_file(root, path, start_line, end_line)

    async def run_test(self, source: str, test: str) -> CallToolResult:
        """Run a pytest test, given as tests/test_x.py::test_name, or a whole test file."""
        stop = Event()
        self.running.add(stop)
        try:
            with self._opened(source) as root:
                run = await asyncio.wrap_future(
                    self.runners.submit(
                        testing.run_test, root, test, seconds=self.test_seconds, stop=stop
                    )
                )
        finally:
            stop.set()
            self.running.discard(stop)
        return CallToolResult(
            content=[TextContent(type="text", text=json.dumps(run.as_dict(), ensure_ascii=False))],
            structured_content=run.as_dict(),
            is_error=run.outcome == "environment_failed",
        )

    def close(self) -> None:
        """Kill the tests that are running and wait until their folders are removed."""
        for stop in list(self.running):
            stop.set()
        self.runners.shutdown(cancel_futures=True)

    @contextmanager
    def _opened(self, source: str) -> Iterator[Path]:
        """The source's folder. The SDK shows a model only the message of a ToolError."""
        try:
            root = (self.confine / source).resolve() if self.confine else source
            if self.confine and not Path(root).is_relative_to(self.confine):
                raise ValueError('source is outside the folder that is served. Use ".".')
            yield source_folder(root)
        except ValueError as error:
            raise ToolError(str(error)) from error
        except OSError as error:
            raise ToolError(f"The source could not be read: {error.strerror}") from error


def build_server(tools: CodeTools) -> MCPServer:
    server = MCPServer("evalspec-code-tools", log_level="WARNING")
    for tool in (
        tools.map_repository,
        tools.find_definition,
        tools.find_references,
        tools.read_file,
        tools.run_test,
    ):
        served = _with_default_source(tool) if tools.confine else tool
        server.add_tool(served, structured_output=False)
    return server


def _with_default_source(tool: Callable[..., Any]) -> Callable[..., Any]:
    fixed = partial(tool, source=".")
    vars(fixed).update(__name__=tool.__name__, __doc__=tool.__doc__)
    return fixed
