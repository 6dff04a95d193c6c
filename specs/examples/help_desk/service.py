"""A rule-based help desk that keeps a conversation for each session, standing in for yours.

python specs/examples/help_desk/service.py [PORT]
"""

import json
import re
import sys
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

heard: dict[str, str] = defaultdict(str)


def respond(session: str, message: str) -> dict[str, object]:
    heard[session] += f" {message.lower()}"
    order = re.search(r"\b\d{5}\b", heard[session])
    wish = re.search(r"refund|replace|cancel", heard[session])
    if not order:
        return {"text": "What is your order number?", "ticket": None}
    if not wish:
        return {"text": "Shall I refund, replace or cancel it?", "ticket": None}
    return {"text": "That is done.", "ticket": f"{wish[0]} {order[0]}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(respond(request["session"], request["message"])).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8765), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
