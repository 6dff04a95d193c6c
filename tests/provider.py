"""A real OpenAI-compatible server on loopback, whose answers a test scripts."""

import json
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()
"""As an answer: close the connection without a reply."""


@dataclass
class Raw:
    """As an answer: this status, body and headers, in place of a completion."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", tool_calls=None, usage=(10, 5)):
    message = {"role": "assistant", "content": content}
    if tool_calls:
        message["tool_calls"] = tool_calls
    body = {
        "id": "scripted",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
    }
    if usage:
        sent, back = usage
        body["usage"] = {
            "prompt_tokens": sent,
            "completion_tokens": back,
            "total_tokens": sent + back,
        }
    return Raw(200, body)


def calling(*calls):
    """A completion that calls tools, each given as (name, arguments); text is sent as it is."""
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for number, (name, arguments) in enumerate(calls)
    ]
    return completion(None, "tool_calls", tool_calls)


class Request(dict):
    """A request's JSON body, with its `headers` and `path`."""

    @property
    def prompt(self):
        return self["messages"][-1]["content"]

    @property
    def schema(self):
        """The name of the schema that it asks for, if any."""
        return self.get("response_format", {}).get("json_schema", {}).get("name")


class Provider:
    """Set `answer` to a function of the Request. It gives text, data to send as JSON, or a Raw."""

    def __init__(self, port=0):
        self.answer = lambda request: request.prompt
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def model(self, **settings):
        """Its entry under a spec's `models`."""
        return {"model": "openai/scripted", "api_base": self.url, "backoff": 0.001, **settings}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients get killed on purpose
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server.provider
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionError
        request = Request(json.loads(body))
        request.headers, request.path = self.headers, self.path
        with provider.lock:
            provider.requests.append(request)
            provider.in_flight += 1
            provider.most_in_flight = max(provider.most_in_flight, provider.in_flight)
        try:
            answer = provider.answer(request)
        finally:
            with provider.lock:
                provider.in_flight -= 1
        self.close_connection = answer is DROP
        if answer is not DROP:
            self._send(answer if isinstance(answer, Raw) else completion(_text(answer)))

    def _send(self, raw):
        data = _text(raw.body).encode()
        self.send_response(raw.status)
        for name, value in {"Content-Type": "application/json", **raw.headers}.items():
            self.send_header(name, str(value))
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)
