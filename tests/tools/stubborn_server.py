"""An MCP server of the older protocol that does one thing at a time, and starts a child.

It and its child hold the file `alive` locked for as long as either lives.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

alive = Path("alive").open("a")  # noqa: SIM115
fcntl.flock(alive, fcntl.LOCK_SH)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
subprocess.Popen(["sleep", "300"], pass_fds=[alive.fileno()], **quiet)


def answer(method, params):
    if method == "initialize":
        about = {"name": "stubborn", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        return {"result": hello | {"serverInfo": about}}
    if method == "tools/list":  # in two pages
        names, more = (["pid"], {}) if params.get("cursor") else (["act"], {"nextCursor": "2"})
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        return {"result": {"tools": tools, **more}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "no such method"}}
    match params["arguments"].get("do"):
        case "die":
            os._exit(1)
        case "hang":
            Path("hanging").touch()
            time.sleep(300)
        case "refuse":
            return {"error": {"code": -32602, "message": "bad arguments"}}
        case "break":
            return {"error": {"code": -32603, "message": "the database is down"}}
    return {"result": {"content": [{"type": "text", "text": str(os.getpid())}]}}


for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        reply = answer(message["method"], message.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
