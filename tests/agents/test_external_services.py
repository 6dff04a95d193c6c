"""An HTTP service as an agent."""

import json
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.provider import DROP, Raw


def run_cases(project, http, cases, exit_code, **agent):
    agent = {"http": http, "request": {"case": "{{ scenario.id }}"}, **agent}
    project.spec(agents={"a": agent}, scenarios=[{"id": case} for case in cases])
    project.run(exit_code=exit_code)
    return {row["scenario_id"]: row for row in project.sql("from trials")}


def test_faults_are_sorted_by_whose_doing_they_are_and_a_post_is_sent_once(project, provider):
    failed, errors = [400, 404, 422, 500], [307, 401, 403, 429, 502, 503, 504]
    answers = {str(code): Raw(code, "why", {"Location": provider.url}) for code in failed + errors}
    answers |= {"json": Raw(201, {"a": 1}), "text": Raw(200, "plain"), "dropped": DROP}
    provider.answer = lambda request: answers[request["case"]]
    trials = run_cases(project, {"url": provider.url}, answers, 3)
    assert {case: row["status"] for case, row in trials.items()} == {
        **dict.fromkeys(map(str, failed), "failed"),
        **dict.fromkeys([*map(str, errors), "dropped"], "error"),
        **dict.fromkeys(["json", "text"], "ok"),
    }
    assert (trials["json"]["output"], trials["text"]["output"]) == ({"a": 1}, "plain")
    assert trials["500"]["reason"] == "the service answered 500: why"
    assert len(provider.requests) == len(answers)


def test_a_service_that_is_down_is_an_error(project):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        trials = run_cases(project, {"url": url}, ["one"], 3)
    assert trials["one"]["reason"].startswith("the service did not answer")


def test_retries_are_for_passing_faults_only(project, provider):
    tries = Counter()

    def answer(request):
        tries[case := request["case"]] += 1
        recovered = case == "503" and tries[case] == 2
        return Raw(200 if recovered else int(case), "", {"Retry-After": 0})

    provider.answer = answer
    trials = run_cases(
        project, {"url": provider.url, "retries": 2}, ["503", "429", "500", "401"], 3
    )
    assert tries == {"503": 2, "429": 3, "500": 1, "401": 1}
    assert trials["503"]["status"] == "ok"


def test_a_token_reaches_the_service_and_no_file(project, provider, monkeypatch):
    monkeypatch.setenv("DESK_PASS", "s3cret-of-the-desk")
    provider.answer = lambda request: Raw(400, f"bad {request.headers['Authorization']}")
    http = {"url": provider.url, "headers": {"Authorization": "Bearer ${DESK_PASS}"}}
    trials = run_cases(project, http, ["one"], 0)
    assert provider.requests[0].headers["Authorization"] == "Bearer s3cret-of-the-desk"
    assert trials["one"]["reason"].endswith("bad Bearer [redacted]")
    assert "s3cret" not in str([project.sql(f"from {t}") for t in ("runs", "exchanges")])


class Jobs(BaseHTTPRequestHandler):
    def do_POST(self):
        case = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["case"]
        self.server.seen["POST", case] += 1
        self.send(202, {"at": self.server.elsewhere if case == "elsewhere" else f"/jobs/{case}"})

    def do_GET(self):
        case = self.path.rpartition("/")[2]
        self.server.seen["GET", case] += 1
        polls = self.server.seen["GET", case]
        if case == "lost" or (case == "flaky" and polls == 1):
            return self.send(404 if case == "lost" else 503, {})
        done = polls >= 3 and case != "endless"
        error = "out of memory" if case == "crashes" else None
        return self.send(200, {"done": done, "error": error, "result": case})

    def send(self, status, body):
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def jobs(provider):
    with ThreadingHTTPServer(("127.0.0.1", 0), Jobs) as server:
        server.seen, server.elsewhere = Counter(), provider.url
        poll = {"url": "{{ reply.at }}", "until": "{{ reply.done }}", "every": 0.01}
        server.http = {"url": f"http://127.0.0.1:{server.server_port}/jobs", "poll": poll}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_job_is_followed_to_its_end_but_never_to_another_host(project, jobs):
    cases = ["slow", "flaky", "crashes", "lost", "elsewhere"]
    read = {"error": "{{ reply.error }}", "output": "{{ reply.result }}"}
    trials = run_cases(project, jobs.http, cases, 3, map=read)
    assert [trials[case]["status"] for case in cases] == ["ok", "ok", "failed", "failed", "error"]
    assert (trials["slow"]["output"], trials["crashes"]["reason"]) == ("slow", "out of memory")
    assert "which the spec does not name" in trials["elsewhere"]["reason"]
    assert (jobs.seen["POST", "flaky"], jobs.seen["GET", "flaky"]) == (1, 3)


def test_the_time_limit_covers_polling(project, jobs):
    trial = run_cases(project, jobs.http | {"timeout": 0.2}, ["endless"], 0)["endless"]
    assert (trial["status"], trial["reason"]) == ("failed", "passed the time limit of 0.2 s")


class Charsets(BaseHTTPRequestHandler):
    def do_POST(self):
        case = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["case"]
        self.send_response(200)
        self.send_header("Content-Type", f"text/plain; charset={case}")
        self.end_headers()
        self.wfile.write("café".encode("utf-8" if case == "iso-8859-1" else "latin-1"))


def test_a_reply_is_read_in_the_charset_that_it_names_unless_it_is_utf8(project):
    cases = ["latin-1", "iso-8859-1", "unheard-of"]
    with ThreadingHTTPServer(("127.0.0.1", 0), Charsets) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        trials = run_cases(project, {"url": f"http://127.0.0.1:{server.server_port}"}, cases, 0)
        server.shutdown()
    assert [trials[case]["output"] for case in cases] == ["café", "café", "caf\ufffd"]
