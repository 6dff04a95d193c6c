"""An MCP server that gives more than text: instructions, a link and structured content."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "abacus", "version": "1"},
        "instructions": "Add whole numbers only.",
    },
    "tools/list": {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]},
    "tools/call": {
        "content": [
            {"type": "text", "text": "Added."},
            {"type": "resource_link", "uri": "note://1", "name": "working"},
        ],
        "structuredContent": {"carried": 0},
    },
}

for line in sys.stdin:
    if "id" in (asked := json.loads(line)):
        result = RESULTS.get(asked["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}), flush=True)
