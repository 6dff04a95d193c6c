"""What a provider may answer, and what becomes of it: the same over direct HTTP and litellm."""

import json
import subprocess
import sys
import time
from collections import Counter

import pytest

from tests.provider import DROP, Provider, Raw, calling, completion

KEY = "sk-test/0123456789abcdefghij"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def error(status, message, code=None, **headers):
    return Raw(status, {"error": {"message": message, "code": code}}, headers)


def changed(reply, **fields):
    reply.body.update(fields)
    return reply


def with_message(**fields):
    reply = completion(None)
    reply.body["choices"][0]["message"].update(fields)
    return reply


@pytest.fixture(params=[{}, {"transport": "litellm"}], ids=["direct", "litellm"])
def route(request):
    return request.param


@pytest.fixture
def script(project, provider, route):
    """Writes a spec with a scenario per case. A case is its answers in turn; the last repeats."""

    def script(cases, agent=None, **model):
        asked = Counter()

        def answer(request):
            name = next(m["content"] for m in request["messages"] if m["role"] == "user")
            asked[name] += 1
            return cases[name][min(asked[name], len(cases[name])) - 1]

        provider.answer = answer
        project.spec(
            prompts={"ask": "{{ scenario.id }}"},
            schemas={"count": SCHEMA},
            agents={"solo": {"prompt": "ask", **(agent or {})}},
            scenarios=[{"id": name} for name in cases],
            models={"default": provider.model(**{"retries": 2} | route | model)},
        )
        return asked

    return script


def trials(project, *columns):
    rows = project.sql("from trials")
    return {row["scenario_id"]: tuple(row[column] for column in columns) for row in rows}


def test_odd_replies_are_stored_and_unknown_usage_is_null(project, script):
    cases = {
        "plain": ["a"],
        "surrogate": ["a\ud83d"],
        "nul": ["a\0b"],
        "thinking": ["<think>hm</think>a"],
        "empty": [completion(None)],
        "no usage": [completion("a", usage=None)],
        "absurd usage": [completion("a", usage=(10**20, -1))],
    }
    asked = script(cases, price={"input": 1000, "output": 2000})
    project.run()
    assert trials(project, "status", "output", "tokens", "cost_usd") == {
        "plain": ("ok", "a", 15, 0.02),
        "surrogate": ("ok", "a\ufffd", 15, 0.02),
        "nul": ("ok", "a\0b", 15, 0.02),
        "thinking": ("ok", "a", 15, 0.02),
        "empty": ("ok", "", 15, 0.02),
        "no usage": ("ok", "a", None, None),
        "absurd usage": ("ok", "a", None, None),
    }
    assert set(asked.values()) == {1}


def test_your_own_server_has_no_price_whatever_its_model_is_called(project, script):
    script({"plain": ["a"]}, model="openai/gpt-4o")
    assert project.run()["agents"]["solo"]["cost_usd"] is None
    assert trials(project, "tokens", "cost_usd") == {"plain": (15, None)}


def test_the_models_own_failures_are_not_retried_and_their_tokens_count(project, script):
    cases = {
        "truncated": [completion(None, "length")],
        "filter": [completion("", "content_filter")],
        "refused": [with_message(refusal="No.")],
        "overflowed": [error(400, "too big", "context_length_exceeded")],
    }
    asked = script(cases)
    project.run()
    for name, (status, reason, tokens) in trials(project, "status", "reason", "tokens").items():
        assert (status, asked[name], name in reason) == ("failed", 1, True)
        assert tokens == (0 if name == "overflowed" else 15)
    assert len(asked) == len(cases)


def test_a_fault_costs_one_request_a_try_and_ends_as_an_error(project, script):
    faults = {
        "no choices": changed(completion("a"), choices=[]),
        "html": Raw(200, "<html>Welcome</html>", {"Content-Type": "text/html"}),
        "error with 200": error(200, "upstream"),
        "broken off": completion("half", "error"),
        "500": error(500, "oops"),
        "503": Raw(503, "busy"),
        "429": error(429, "slow down"),
        "dropped": DROP,
    }
    lasting = {name: [fault] for name, fault in faults.items()}
    passing = {f"{name}, once": [fault, "a"] for name, fault in faults.items()}
    asked = script(lasting | passing | {"400": [error(400, "bad request")]})
    project.run(exit_code=3)
    assert {name: (*row, asked[name]) for name, row in trials(project, "status").items()} == {
        **dict.fromkeys(lasting, ("error", 3)),
        **dict.fromkeys(passing, ("ok", 2)),
        "400": ("error", 1),
    }


def test_retry_after_is_waited_for_and_is_not_latency(project, provider, script):
    script({"a": [error(429, "slow down", **{"Retry-After": 1}), "a"]})
    scripted, arrivals = provider.answer, []
    provider.answer = lambda request: (arrivals.append(time.monotonic()), scripted(request))[1]
    project.run()
    finished = time.monotonic()
    ((status, latency_s),) = trials(project, "status", "latency_s").values()
    assert status == "ok"
    assert arrivals[1] - arrivals[0] >= 1
    assert 0 < latency_s <= finished - arrivals[0] - 1


@pytest.mark.parametrize(
    "refusal", [error(401, "The cause"), error(429, "The cause", "insufficient_quota")]
)
def test_a_bad_key_or_spent_quota_stops_the_run_at_once_and_it_resumes(project, script, refusal):
    cases = {str(n): ["a"] for n in range(20)} | {"1": [refusal, "a"]}
    asked = script(cases, concurrency=1)
    stopped = project.cli("run", "spec.yaml")
    assert (stopped.exit_code, asked.total()) == (3, 2)
    assert "The cause" in " ".join(stopped.output.split())
    assert project.run("--resume")["status"] == "complete"
    assert asked.total() == 21


@pytest.mark.parametrize("key", ["not-needed", "NOT_NEEDED"])
def test_a_placeholder_key_is_left_in_a_reply(project, script, key):
    script({"says it": [f"A key is {key}"]}, api_key=key)
    project.run()
    assert project.sql("select output from trials") == [{"output": f"A key is {key}"}]


@pytest.mark.parametrize("given", ["in place", "variable", "default", "environment"])
def test_an_echoed_key_is_in_no_file_and_no_message(project, provider, script, monkeypatch, given):
    key = f"{KEY}{len(given)}{given[0]}"
    monkeypatch.setenv("OPENAI_API_KEY" if given == "environment" else "PASS_PHRASE", key)
    written = {"in place": key, "variable": "${PASS_PHRASE}", "default": f"${{UNSET:-{key}}}"}
    cases = {
        "content": [f"Your key is {key}"],
        "escaped": [Raw(400, json.dumps({"error": {"message": key}}).replace("/", "\\/"))],
        "html": [Raw(200, f"<p>{key}</p>")],
        **{f"cut {n}": [error(400, "." * n + key)] for n in range(200, 300, 10)},
        "refused": [error(401, f"Incorrect API key: {key}")],
    }
    script(
        cases, concurrency=1, retries=0, **{"api_key": written[given]} if given in written else {}
    )
    result = project.cli("run", "spec.yaml", "--save", "out/report.html")
    assert {request.headers["Authorization"] for request in provider.requests} == {f"Bearer {key}"}
    assert len(provider.requests) == len(cases)
    stored = [project.sql(f"from {table}") for table in ("runs", "trials", "calls")]
    files = [path.read_bytes() for path in project.folder.glob("*/**/*") if path.is_file()]
    assert "[redacted]" in str(stored)
    for text in (result.output, stored, *files):
        assert key[8:18] not in str(text)
        assert key[:7] not in str(text)


def test_structured_output_is_asked_for_checked_and_repaired(project, provider, script):
    cases = {
        "fenced": ['```json\n{"n": 1}\n```'],
        "wordy": ['Here you are: {"n": 1}'],
        "repaired": ['{"n": "one"}', '{"n": 1}'],
        "hopeless": ["One."],
    }
    asked = script(cases, {"output": "count"})
    project.run()
    results = trials(project, "status", "output", "tokens")
    assert results.pop("hopeless")[::2] == ("failed", 45)
    assert results == {name: ("ok", {"n": 1}, 15 * asked[name]) for name in results}
    assert asked == {"fenced": 1, "wordy": 1, "repaired": 2, "hopeless": 3}
    assert all(r["response_format"]["json_schema"]["schema"] == SCHEMA for r in provider.requests)
    assert any("'one' is not of type 'integer'" in r.prompt for r in provider.requests)


def test_without_structured_output_the_schema_goes_in_the_prompt(project, provider, script):
    script({"a": ['{"n": 1}']}, {"output": "count"}, structured_output=False)
    project.run()
    (request,) = provider.requests
    assert "response_format" not in request
    assert '"required":["n"]' in request["messages"][0]["content"]


def test_an_agents_params_are_laid_over_the_models(project, provider, script):
    params = {"temperature": 1, "seed": 3, "top_p": 0.5, "extra_body": {"own": True}}
    script({"a": ["a"]}, {"params": {"temperature": 0, "top_p": None}}, params=params)
    project.run()
    (request,) = provider.requests
    del request["messages"]
    assert request == {"model": "scripted", "temperature": 0, "seed": 3, "own": True}


def test_tool_arguments_that_are_not_json_reach_the_loop(project, provider, script):
    project.write("kit.py", "def add(a: int) -> int:\n    'Add one.'\n    return a + 1")
    script({"a": [calling(("add", "{oops"), ("add", {"a": 1})), "done"]}, {"tools": ["add"]})
    with (project.folder / "spec.yaml").open("a") as spec:
        spec.write("tools: {add: {python: 'kit:add'}}")
    project.run()
    assert trials(project, "output") == {"a": ("done",)}
    told = [message["content"] for message in provider.requests[1]["messages"][-2:]]
    assert "JSON" in told[0]
    assert told[1] == "2"


def test_repeats_and_other_models_or_endpoints_are_new_calls(project, provider, script):
    script({"a": ["a"]})
    for flags, total in [([], 3), ([], 3), (["--model", "openai/other"], 6)]:
        project.run("--repeats", 3, *flags)
        assert len(provider.requests) == total
    other = Provider()
    try:
        project.run("--api-base", other.url)
    finally:
        other.close()
    assert len(other.requests) == 1


def test_litellm_is_imported_only_when_a_call_needs_it(project, provider):
    sections = {"prompts": {"ask": "a"}, "agents": {"solo": {"prompt": "ask"}}, "scenarios": [{}]}
    project.spec(name="direct.yaml", **sections)
    project.spec(**sections, models={"default": provider.model(transport="litellm")})
    project.run()
    program = """if True:
        import sys, evalspec
        from evalspec.cli import main
        evalspec.run("direct.yaml"), evalspec.run("spec.yaml")
        main(["plan", "spec.yaml", "--model", "anthropic/claude-haiku-4-5"], standalone_mode=False)
        sys.exit("litellm" in sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(provider.requests) == 2
