"""An MCP server made with the official SDK: over stdio, or over HTTP on a socket it inherits."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import (
    CallToolResult,
    EmbeddedResource,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

server = MCPServer("test", log_level="ERROR", instructions="Orders are numbered from 1.")
pair = asyncio.Barrier(2)


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
async def meet(name: str) -> str:
    await pair.wait()
    return name


@server.tool(name="orders.find")
def find(shop: str, number: int) -> dict[str, str | int]:
    if number < 0:
        raise ToolError("no such order")
    return {"shop": shop, "number": number}


@server.tool(structured_output=False)
def page():
    text = TextResourceContents(uri="note://1", text="the note")
    return EmbeddedResource(type="resource", resource=text)


@server.tool(structured_output=False)
def search():
    said = TextContent(type="text", text="One match.")
    link = ResourceLink(type="resource_link", uri="note://2", name="plan", description="The plan")
    return CallToolResult(content=[said, link], structured_content={"rank": 0.5})


@server.tool()
def sizes() -> list[int]:
    return [1, 2]


@server.tool()
def given(name: str, context: Context) -> str:
    """A header of the request, or over stdio a variable of the environment."""
    request = context.request_context.request
    return (request.headers if request else os.environ).get(name, "unset")


@server.tool()
def die() -> None:
    os._exit(1)


if len(sys.argv) > 1:
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
