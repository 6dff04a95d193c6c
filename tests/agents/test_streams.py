import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalspec.agents.event_stream import EventParser

STREAM = (
    '\ufeff: ping\r\n\r\ndata: {"role": "bot"}\r\n\r\ndata:{"text":\r\ndata: "Zoë\u2028"}\r\n\r\n'
    "event: note\rid: 1\rdata:  plain\r\rdata: last"
).encode()


@given(st.sets(st.integers(1, len(STREAM) - 1)))
def test_events_are_the_same_however_the_bytes_are_cut(cuts):
    parser, edges = EventParser(), [0, *sorted(cuts), len(STREAM)]
    chunks = [STREAM[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    assert [event for chunk in [*chunks, b""] for event in parser.feed(chunk)] == [
        ("message", '{"role": "bot"}'),
        ("message", '{"text":\n"Zoë\u2028"}'),
        ("note", " plain"),
        ("message", "last"),
    ]


class Handler(BaseHTTPRequestHandler):
    """Sends each text of the request as a chunk. It waits for a number, and hangs up at null."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        pieces = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        for piece in [*pieces, ""]:
            if piece is None:
                return
            if isinstance(piece, float):
                time.sleep(piece)
            else:
                self.wfile.write(f"{len(piece):x}\r\n{piece}\r\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stream(project):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def run(pieces, text="{{ event.text }}", **agent):
        http = {"url": f"http://127.0.0.1:{server.server_port}", "stream": {"text": text}}
        agents = {"bot": {"http": http, "request": "{{ scenario.pieces }}", **agent}}
        project.spec(agents=agents, scenarios=[{"pieces": pieces}], metrics={"m": {"value": 1}})
        project.cli("run", "spec.yaml")
        (trial,) = project.sql("from trials")
        return trial

    yield run
    server.shutdown()
    server.server_close()


def data(value):
    return f"data: {json.dumps(value)}\n\n"


def test_the_pieces_are_joined_and_the_first_is_timed(project, stream):
    pieces = [data({"role": "bot"}), 0.1, data({"text": "1."}), 0.2, data({"text": None})]
    pieces += [data({"text": "10"}), data({"used": 7}), "data: [DONE]\n\n"]
    trial = stream(pieces, map={"tokens": "{{ events[-1].used }}"})
    assert (trial["output"], trial["tokens"]) == ("1.10", 7)
    (exchange,) = project.sql("from exchanges")
    assert 0.1 <= exchange["first_token_s"] < exchange["latency_s"]


def test_plain_events_stay_as_they_were_written(stream):
    pieces = [f"data: {text}\n\n" for text in ("It is", " 42", " true", "null", '"a"')]
    assert stream(pieces, "{{ event }}")["output"] == 'It is 42 truenull"a"'


@pytest.mark.parametrize(
    ("pieces", "status", "reason"),
    [
        ([data({"text": "Half"}), None], "error", "did not answer"),
        ([data({"text": "Half"}), "event: error\ndata: too long\n\n"], "failed", "too long"),
        ([data({"text": "Half"}), data({"error": {"message": "busy"}})], "failed", "busy"),
        ([data({"text": "Half"}), data({"type": "error", "message": "busy"})], "failed", "busy"),
        ([data({"txt": "Hi"})], "failed", "fits none of the 1 event"),
        (['{"text": "Hi"}'], "error", "no server-sent events"),
    ],
)
def test_a_bad_stream_is_never_taken_for_a_reply(stream, pieces, status, reason):
    trial = stream(pieces)
    assert (trial["status"], reason in trial["reason"]) == (status, True), trial["reason"]
