"""One agent's spans in each convention, as an OTLP file exporter and the console write them."""

import base64
import json
from contextlib import suppress
from pathlib import Path

import openai
from google.protobuf.json_format import MessageToDict
from model import question, weather
from openinference.instrumentation import OITracer, TraceConfig
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.exceptions import ModelHTTPError

ASKED = ["What is the weather in Paris?", question("Kenya"), question("Narnia")]
TOTALS = {}


def recorder(service):
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": service}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def otlp(spans):
    """OTLP's JSON is protobuf's, but with ids in hexadecimal."""
    request = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for scope in request["resourceSpans"][0]["scopeSpans"]:
        for span in scope["spans"]:
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64decode(span[key]).hex()
            for event in span.get("events", []):  # a stack trace names the machine's folders
                event["attributes"] = [a for a in event["attributes"] if "stack" not in a["key"]]
    return json.dumps(request) + "\n"


def with_pydantic_ai(provider, name, asked=ASKED, **settings):
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, **settings))
    agent = Agent("openai-chat:plain", name="helper", instructions="Be brief.", tools=[weather])
    totals = TOTALS[name] = {"tokens": 0, "calls": 0, "tool_calls": 0}
    for text in asked:
        with suppress(ModelHTTPError):
            usage = agent.run_sync(text).usage
            totals["tokens"] += usage.total_tokens
            totals["calls"] += usage.requests
            totals["tool_calls"] += usage.tool_calls


def by_hand(provider, name):
    tracer = OITracer(provider.get_tracer("by_hand"), TraceConfig())
    look_up, client = tracer.tool(weather), openai.OpenAI()
    totals = TOTALS[name] = {"tokens": 0, "calls": 0, "tool_calls": 0}

    @tracer.agent(name="forecaster")
    def answer(text):
        messages = [{"role": "user", "content": text}]
        while True:
            reply = client.chat.completions.create(model="bold", messages=messages)
            totals["tokens"] += reply.usage.total_tokens
            totals["calls"] += 1
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = look_up(**json.loads(call.function.arguments))
                totals["tool_calls"] += 1
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    for text in ASKED:
        with suppress(openai.BadRequestError):
            answer(text)


def batches(name, exporter):
    spans = exporter.get_finished_spans()
    Path("out", name).write_text("".join(otlp(spans[n : n + 3]) for n in range(0, len(spans), 3)))


provider, exporter = recorder("shop")
with_pydantic_ai(provider, "pydantic_ai.jsonl")
batches("pydantic_ai.jsonl", exporter)

provider, exporter = recorder("shop")
with_pydantic_ai(provider, "no_content.json", ASKED[:2], include_content=False)
Path("out/no_content.json").write_text(otlp(exporter.get_finished_spans()))

provider, exporter = recorder("shop")
with_pydantic_ai(provider, "console.json", ASKED[:1])
Path("out/console.json").write_text("\n".join(s.to_json() for s in exporter.get_finished_spans()))

provider, exporter = recorder("desk")
OpenAIInstrumentor().instrument(tracer_provider=provider)
by_hand(provider, "openinference.jsonl")
batches("openinference.jsonl", exporter)

exporter.clear()  # both instrumentations at once report each model call twice
with_pydantic_ai(provider, "both.json", ASKED[:1])
Path("out/both.json").write_text(otlp(exporter.get_finished_spans()))

Path("out/totals.txt").write_text(json.dumps(TOTALS, indent=2) + "\n")
