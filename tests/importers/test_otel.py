import json
import random

import pytest

from evalspec.trace import ModelCall, Step, ToolCall
from tests.importers.logs import FIXTURES, data_of, lines, samples, write_lines

LOGS = FIXTURES / "otel"
TOTALS = json.loads((LOGS / "totals.txt").read_text())
ASKED = [{"role": "user", "parts": [{"type": "text", "content": "Hello?"}]}]


def span(key, parent=None, at=0, trace="t", events=(), **attributes):
    def pairs(held):
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in held.items()}
        return [
            {"key": k.replace("__", "."), "value": {"stringValue": v}} for k, v in texts.items()
        ]

    times = {"startTimeUnixNano": str(at * 10**9), "endTimeUnixNano": str((at + 1) * 10**9)}
    named = {"traceId": trace, "spanId": key, "parentSpanId": parent or "", "name": key}
    events = [{"name": name, "attributes": pairs(held)} for name, held in events]
    return named | times | {"attributes": pairs(attributes), "events": events}


def call(key, parent=None, at=0, asked=ASKED, reply="Hi.", model="m", **rest):
    said = [{"role": "assistant", "parts": [{"type": "text", "content": reply}]}]
    return span(
        key, parent, at, gen_ai__operation__name="chat", gen_ai__request__model=model,
        gen_ai__input__messages=asked, gen_ai__output__messages=said,
        gen_ai__usage__input_tokens="10", gen_ai__usage__output_tokens="5", **rest,
    )  # fmt: skip


def agent(key, name, parent=None, at=0, **rest):
    return span(
        key, parent, at, gen_ai__operation__name="invoke_agent", gen_ai__agent__name=name, **rest
    )


def export(path, *spans):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    return write_lines(
        path, [{"resourceSpans": [{"scopeSpans": [{"spans": spans}], "resource": resource}]}]
    )


@pytest.mark.parametrize("name", TOTALS)
def test_tokens_and_calls_are_those_that_the_agent_counted(name):
    found = samples(LOGS / name)

    assert {
        "tokens": sum(sample.usage.tokens or 0 for sample in found),
        "calls": sum(len(data_of(sample, ModelCall)) for sample in found),
        "tool_calls": sum(len(data_of(sample, ToolCall)) for sample in found),
    } == TOTALS[name]


def test_two_conventions_are_paired_by_the_first_user_message(project):
    files = (LOGS / "pydantic_ai.jsonl", LOGS / "openinference.jsonl")

    result = project.cli("import", *files)

    assert "Imported 6 trials of helper and forecaster, with 2 tool calls and no" in result.stdout
    paris = project.sql("from trials where scenario_id = 'What is the weather in Paris?'")
    assert [row["output"] for row in paris] == ["It is mild there today."] * 2
    for row in paris:
        assert [m["role"] for m in row["messages"]][-4:] == [
            "user",
            "assistant",
            "tool",
            "assistant",
        ]
    assert project.sql("select distinct tool, arguments, result from tool_calls") == [
        {"tool": "weather", "arguments": {"city": "Paris"}, "result": "It is 18 degrees in Paris."}
    ]
    narnia = project.sql("select status, reason from trials where scenario_id like '%Narnia%'")
    assert [(row["status"], "no such country" in row["reason"]) for row in narnia] == [
        ("error", True)
    ] * 2


def test_spans_may_come_in_any_order_in_any_file_and_twice(tmp_path):
    def seen(*paths):
        return sorted(repr((s.input, s.messages, s.spans, s.usage)) for s in samples(*paths))

    batches = lines(LOGS / "pydantic_ai.jsonl")
    spans = [s for batch in batches for s in batch["resourceSpans"][0]["scopeSpans"][0]["spans"]]
    random.Random(1).shuffle(spans)
    export(tmp_path / "a.jsonl", *spans[:5])
    export(tmp_path / "b.jsonl", *spans[3:])

    assert seen(tmp_path) == seen(LOGS / "pydantic_ai.jsonl")


def test_content_that_was_not_recorded_is_unknown():
    first, second = samples(LOGS / "no_content.json")

    assert (first.input, first.output, first.messages, first.observed) == (
        None,
        None,
        None,
        {"tool_calls"},
    )
    assert first.id != second.id


def test_a_call_reported_at_three_levels_counts_once(tmp_path):
    outer = span(
        "outer",
        "a",
        gen_ai__request__model="m",
        gen_ai__usage__input_tokens="10",
        gen_ai__usage__output_tokens="5",
        gen_ai__input__messages=ASKED,
    )
    spans = [agent("a", "clerk", "http"), span("http"), outer, span("retry", "outer")]
    spans += [span("middle", "retry", gen_ai__operation__name="generate_content")]
    spans += [
        span("inner", "middle", llm__request__type="chat", **{"gen_ai.completion.0.content": "Hi."})
    ]
    spans += [
        span("tool", "middle", 2, gen_ai__operation__name="execute_tool", gen_ai__tool__name="t")
    ]
    spans += [span("server", "tool", 2, gen_ai__tool__name="t"), agent("caller", "remote", "http")]

    (sample,) = samples(export(tmp_path / "log.json", *spans))

    assert (sample.agent, sample.input, sample.output, sample.usage.tokens) == (
        "clerk",
        "Hello?",
        "Hi.",
        15,
    )
    assert [type(span.data) for span in sample.spans] == [ModelCall, ToolCall]


def test_an_inner_agent_is_a_step_that_holds_its_calls(tmp_path):
    spans = [agent("a", "boss"), call("1", "a"), agent("b", "aide", "a", 1), call("2", "b", 1)]

    (sample,) = samples(export(tmp_path / "log.json", *spans))

    _, step, inner = sample.spans
    assert isinstance(step.data, Step) and (inner.parent_id, inner.path) == (step.id, "aide")
    assert (sample.agent, sample.usage.tokens) == ("boss", 30)


def test_a_loop_over_questions_in_one_trace_is_several_trials(tmp_path):
    spans = [span("loop")]
    for number in range(3):
        asked = [{"role": "user", "content": f"Q{number}"}]
        spans += [
            agent(f"a{number}", "clerk", "loop", number),
            call(f"c{number}", f"a{number}", number, asked),
        ]

    assert [s.input for s in samples(export(tmp_path / "log.json", *spans))] == ["Q0", "Q1", "Q2"]


def test_the_turns_of_a_conversation_are_one_trial_and_a_fresh_start_is_another(tmp_path):
    later = [*ASKED, {"role": "assistant", "content": "Hi."}, {"role": "user", "content": "More?"}]
    spans = [
        call("1", trace="x"),
        call("2", at=5, asked=later, reply="No.", trace="y"),
        call("3", at=9, trace="z"),
    ]

    found = samples(export(tmp_path / "log.json", *spans))

    assert [(s.agent, s.output, s.usage.tokens) for s in found] == [
        ("shop", "No.", 30),
        ("shop", "Hi.", 15),
    ]


def test_one_agent_with_two_models_is_two_agents(project, tmp_path):
    export(
        tmp_path / "log.json",
        call("1", model="big", trace="x"),
        call("2", model="small", trace="y"),
    )

    assert list(project.json("import", "log.json")["agents"]) == [
        "shop (model=big)",
        "shop (model=small)",
    ]


def test_messages_are_read_from_events_log_records_and_numbered_attributes(tmp_path):
    events = [
        ("gen_ai.user.message", {"content": "One?"}),
        ("gen_ai.choice", {"message": {"content": "1"}}),
    ]
    numbered = {"prompt.0.role": "user", "prompt.0.content": "Two?", "completion.0.content": "2"}
    export(
        tmp_path / "spans.json",
        span("a", trace="x", events=events, gen_ai__operation__name="chat"),
        span(
            "b",
            trace="y",
            llm__request__type="chat",
            **{f"gen_ai.{k}": v for k, v in numbered.items()},
        ),
        span("c", trace="z", gen_ai__operation__name="chat"),
    )
    body = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "Three?"}}]}}
    record = {"traceId": "z", "spanId": "c", "eventName": "gen_ai.user.message", "body": body}
    write_lines(
        tmp_path / "z.json", [{"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}]
    )

    found = samples(tmp_path)

    assert [(s.input, s.output) for s in found] == [("One?", "1"), ("Two?", "2"), ("Three?", None)]
    assert {s.usage.tokens for s in found} == {None}


def test_jaegers_export_gives_what_otlp_does(tmp_path):
    def as_jaeger(span):
        tags = [{"key": a["key"], "value": a["value"]["stringValue"]} for a in span["attributes"]]
        parent = {"refType": "CHILD_OF", "spanID": span["parentSpanId"]}
        named = {"traceID": "t", "spanID": span["spanId"], "operationName": "x", "processID": "p"}
        return named | {"references": [parent], "startTime": 0, "duration": 10**6, "tags": tags}

    spans = [agent("a", "clerk"), call("1", "a")]
    trace = {
        "traceID": "t",
        "spans": [*map(as_jaeger, spans)],
        "processes": {"p": {"serviceName": "shop"}},
    }

    (ours,) = samples(write_lines(tmp_path / "log.json", [{"data": [trace], "errors": None}]))

    assert [ours] == samples(export(tmp_path / "log.json", *spans))


def tool(key, name, parent, at, **rest):
    named = {"gen_ai__operation__name": "execute_tool", "gen_ai__tool__name": name}
    return span(key, parent, at, **named, **rest)


def test_content_that_adk_withholds_is_unknown_and_its_summary_is_no_tool_call(tmp_path):
    withheld = [
        (name, {"content": "<elided>"}) for name in ("gen_ai.user.message", "gen_ai.choice")
    ]
    empty = {"gcp__vertex__agent__tool_call_args": "{}", "gcp__vertex__agent__tool_response": "{}"}
    spans = [
        agent("a", "clerk"),
        span("c", "a", 1, events=withheld, gen_ai__operation__name="generate_content"),
        tool("t", "look", "a", 2, **empty),
        tool("m", "(merged tools)", "a", 3),
    ]

    (sample,) = samples(export(tmp_path / "spans.json", *spans))

    assert (sample.input, sample.output, sample.messages) == (None, None, None)
    assert [(c.tool, c.arguments) for c in data_of(sample, ToolCall)] == [("look", None)]


def test_events_may_hold_geminis_content(tmp_path):
    def said(role, text):
        part = {"text": text, "thought": None, "inline_data": None, "function_call": None}
        return {"gen_ai.event.content": {"content": {"role": role, "parts": [part]}}}

    events = [
        ("gen_ai.user.message", said("user", "Hello?")),
        ("gen_ai.choice", said("model", "Hi.")),
    ]
    asking = span("c", events=events, gen_ai__operation__name="generate_content")

    (sample,) = samples(export(tmp_path / "spans.json", asking))

    assert (sample.input, sample.output) == ("Hello?", "Hi.")


def test_a_tools_span_gets_the_arguments_of_this_traces_request_whatever_its_id(tmp_path):
    def asks(city):
        part = {"type": "tool_call", "id": "0", "name": "look", "arguments": {"city": city}}
        return {"role": "assistant", "parts": [part]}

    earlier = [*ASKED, asks("Rome"), *ASKED]
    spans = [
        call("c1", at=1, asked=earlier),
        tool("t", "look", None, 2, gen_ai__tool__call__id="other"),
        call("c2", at=3, asked=[*earlier, asks("Oslo")]),
    ]

    (sample,) = samples(export(tmp_path / "spans.json", *spans))

    assert [c.arguments for c in data_of(sample, ToolCall)] == [{"city": "Oslo"}]


def test_a_span_that_only_names_a_model_is_no_call_and_an_agent_may_hold_the_output(tmp_path):
    said = [{"role": "assistant", "parts": [{"type": "text", "content": "Done."}]}]
    spans = [
        agent("a", "clerk", gen_ai__output__messages=said),
        call("c", "a", 1, reply=""),
        span("waiting", "a", 2, gen_ai__request__model="m"),
    ]

    (sample,) = samples(export(tmp_path / "spans.json", *spans))

    assert (len(data_of(sample, ModelCall)), sample.usage.tokens, sample.output) == (1, 15, "Done.")
