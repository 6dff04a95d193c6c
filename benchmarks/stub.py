"""A chat endpoint that takes almost no CPU, so that timings are the harness's own.

    python benchmarks/stub.py SECONDS

It prints its port, then answers "Double N." after that delay: rightly, unless N ends in 0 or 5.
After "Read N pages", it first calls the tool `page` that many times.
GET gives the number of replies so far, and the most requests that were ever open at once.
"""

import asyncio
import json
import re
import sys

DELAY = float(sys.argv[1])
TALLY = {"replies": 0, "open": 0, "most_open": 0}


def completion(body: bytes) -> dict:
    number = int(re.findall(rb"Double (\d+)", body)[-1])
    message = {"role": "assistant", "content": str(2 * number if number % 5 else -1)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    pages = re.search(rb"Read (\d+) pages", body[:500])
    if pages and (read := body.count(b'"tool_call_id"')) < int(pages[1]):
        function = {"name": "page", "arguments": json.dumps({"number": 1000 * number + read})}
        call = {"id": f"call_{read}", "type": "function", "function": function}
        message.update(content=None, tool_calls=[call])
        choice["finish_reason"] = "tool_calls"
    usage = {"prompt_tokens": 8, "completion_tokens": 2, "total_tokens": 10}
    named = {"id": "0", "object": "chat.completion", "created": 1, "model": "stub"}
    return named | {"choices": [choice], "usage": usage}


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        size = re.search(rb"(?i)content-length:\s*(\d+)", head)
        if not ended or (size and len(body) < int(size[1])):
            return
        self.received = b""
        if head.startswith(b"GET"):
            self.send(TALLY)
            return
        TALLY["open"] += 1
        TALLY["most_open"] = max(TALLY["most_open"], TALLY["open"])
        asyncio.get_running_loop().call_later(DELAY, self.answer, body)

    def answer(self, body):
        TALLY["open"] -= 1
        TALLY["replies"] += 1
        self.send(completion(body))

    def send(self, value):
        body = json.dumps(value)
        head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        self.transport.write(f"{head}\r\n\r\n{body}".encode())


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve())
