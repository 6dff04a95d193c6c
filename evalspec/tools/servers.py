"""An MCP server over stdio or streamable HTTP, started again if it dies or stops answering."""

import asyncio
import logging
import os
import re
import tempfile
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import IO, Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult

from evalspec.errors import TrialError, describe
from evalspec.redaction import redact_message
from evalspec.spec.declarations import Tool
from evalspec.spec.variables import expand, expand_table, expand_url
from evalspec.tools.definitions import ToolDefinition, ToolResult
from evalspec.tools.programs import locate, tethered
from evalspec.values import clean, parse_json, shorten, to_text

_START_SECONDS = 60
_PULSE_SECONDS = 10
_STOP_SECONDS = 10  # more than the SDK gives a server
_CALLERS_MISTAKES = (-32601, -32602)  # JSON-RPC: no such method, invalid parameters
_RESOURCE_FIELDS = ("uri", "name", "title", "description", "mime_type")
# What evalspec's own server needs to install a source's test dependencies.
_INSTALL_SETTINGS = re.compile(
    r"PIP_\w+|SSL_CERT_\w+|REQUESTS_CA_BUNDLE|\w+_PROXY|XDG_\w+|EVALSPEC_CACHE", re.IGNORECASE
)

logging.getLogger("mcp").addHandler(logging.NullHandler())  # its faults reach us as exceptions


class Server:
    """The SDK's client must be entered and left by one task, so each connection has an owner."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self._shown: list[str] = (tool.mcp or {}).get("show", [])
        self._client: asyncio.Future[Client] | None = None
        self._done = asyncio.Event()
        self._owners: list[asyncio.Task[None]] = []
        self._tethers = ExitStack()

    async def definitions(self) -> list[ToolDefinition]:
        client = await asyncio.shield(self._connection())
        cursor, found = None, []
        try:
            async with asyncio.timeout(self.tool.timeout):
                while True:
                    page = await client.list_tools(cursor=cursor)
                    found += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise self._fault(f"did not list its tools: {describe(error)}") from None
        advice = clean(client.instructions or "").strip() if "instructions" in self._shown else ""
        return [
            ToolDefinition(t.name, t.description or "", t.input_schema, self.tool, advice)
            for t in found
        ]

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        connection = self._connection()
        client = await asyncio.shield(connection)
        try:
            async with asyncio.timeout(self.tool.timeout):
                result = await client.call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code in _CALLERS_MISTAKES:
                return ToolResult.error(str(error))
            if not await self._responds(client):
                self._drop(connection)
            if isinstance(error, TimeoutError):
                raise self._fault(f"did not answer {name} within {self.tool.timeout:g} s") from None
            raise self._fault(f"broke down during {name}: {describe(error)}") from None
        return _read(result, self._shown)

    async def _responds(self, client: Client) -> bool:
        """One bad call must not end the others in flight, nor a stuck server all later ones."""
        try:
            async with asyncio.timeout(min(_PULSE_SECONDS, self.tool.timeout)):
                await client.list_tools(cache_mode="refresh")
        except Exception:
            return False
        return True

    def _drop(self, connection: asyncio.Future[Client]) -> None:
        if self._client is connection:
            self._client = None
            self._done.set()

    def _fault(self, what: str) -> TrialError:
        return TrialError(clean(f'the MCP server "{self.tool.name}" {what}'))

    def _connection(self) -> asyncio.Future[Client]:
        if self._client is None:
            self._client, self._done = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._owners.append(asyncio.create_task(self._own(self._client, self._done)))
        return self._client

    async def _own(self, ready: asyncio.Future[Client], done: asyncio.Event) -> None:
        seconds = min(_START_SECONDS, max(self.tool.timeout, 20))
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(seconds) as deadline, AsyncExitStack() as stack:
                    transport = await self._transport(stack, log)
                    ready.set_result(await stack.enter_async_context(Client(transport)))
                    deadline.reschedule(None)
                    await done.wait()
            except Exception as error:
                if not ready.done():
                    log.seek(0)
                    said = shorten(redact_message(log.read())[-300:], 300)
                    reason = (
                        f"no answer in {seconds:g} s" if deadline.expired() else describe(error)
                    )
                    reason += f". It said: {said}" if said else ""
                    ready.set_exception(self._fault(f"did not start: {reason}"))
            finally:
                ready.cancel()
                if self._client is ready:
                    self._client = None

    async def _transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        settings = self.tool.mcp or {}
        if "url" in settings:
            http = httpx2.AsyncClient(
                headers=expand_table(settings.get("headers", {})), timeout=None
            )
            return streamable_http_client(
                expand_url(settings["url"]),
                http_client=await stack.enter_async_context(http),
                keep_open_on_network_error=True,
            )
        argv = [expand(str(part)) for part in settings["command"]]
        env = expand_table(settings.get("env", {}))
        if argv[0] == "evalspec":
            env = {k: v for k, v in os.environ.items() if _INSTALL_SETTINGS.fullmatch(k)} | env
        tether = self._tethers.enter_context(stack.enter_context(ExitStack()))
        program, *args = tether.enter_context(tethered(locate(argv, self.tool.folder)))
        server = StdioServerParameters(command=program, args=args, env=env, cwd=self.tool.folder)
        return stdio_client(server, errlog=log)  # type: ignore[arg-type]

    async def close(self) -> None:
        """Cancelling this kills the server. It must not reach the SDK, which would leave off
        stopping the server and wait for ever for the end of its output."""
        self._done.set()
        if self._client and not self._client.done():
            self._owners[-1].cancel()
        ended = asyncio.gather(*self._owners, return_exceptions=True)
        try:
            await asyncio.wait([ended], timeout=_STOP_SECONDS)
        finally:
            self._tethers.close()
            await ended


def _read(result: CallToolResult, shown: list[str]) -> ToolResult:
    texts = [_text(part, "resource_links" in shown) for part in result.content]
    text, value = "\n".join(texts), result.structured_content
    if isinstance(value, dict) and list(value) == ["result"]:  # how MCP wraps what is no object
        value = value["result"]
    try:
        value = clean(text if value is None else value)
        if text and "structured_content" in shown and not _says_it_all(clean(texts), value):
            text += f"\n{to_text(value)}"
    except ValueError as error:
        return ToolResult.error(str(error))
    return ToolResult(value, clean(text) or to_text(value), bool(result.is_error))


def _says_it_all(texts: list[str], value: Any) -> bool:
    """Most servers repeat their structured content as text, whole or an item to a block."""
    if value == "\n".join(texts) or any(_spells(text, value) for text in texts):
        return True
    return isinstance(value, list) and len(value) == len(texts) and all(map(_spells, texts, value))


def _spells(text: str, value: Any) -> bool:
    with suppress(ValueError):
        return text == value or bool(parse_json(text) == value)
    return False


def _text(part: Any, describe_links: bool) -> str:
    """The text of a block or of the resource in it. The rest is named, or described."""
    inner = getattr(part, "resource", part)
    if hasattr(inner, "text"):
        return str(inner.text)
    if not (describe_links and hasattr(inner, "uri")):
        return f"[{part.type}]"
    known = {name: getattr(inner, name, None) for name in _RESOURCE_FIELDS}
    return f"[{part.type}] {to_text({name: str(said) for name, said in known.items() if said})}"
