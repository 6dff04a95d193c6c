"""What a span's attributes mean, in the GenAI conventions old and new, and in OpenInference's."""

import json
from collections import defaultdict
from contextlib import suppress
from itertools import chain
from typing import Any

from evalspec.importers.otel_spans import RawSpan
from evalspec.importers.spans import text_of, usage_of
from evalspec.trace import Message, ModelCall, ToolCall, Usage
from evalspec.transcripts import is_message, read_transcript
from evalspec.values import Row, first

_KINDS = {
    **dict.fromkeys(["llm", "chat", "completion", "text_completion", "generate_content"], "model"),
    **dict.fromkeys(["tool", "execute_tool"], "tool"),
    **dict.fromkeys(["agent", "invoke_agent"], "agent"),
}
_KIND_KEYS = (
    "openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind",
)  # fmt: skip
_MODELS = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_OF_CALLS = ("gen_ai.system", "gen_ai.usage", "gen_ai.input", "gen_ai.prompt", "llm.")
_USAGE = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total"),
    ("gen_ai.usage.cost", "operation.cost", "llm.cost.total"),
    (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
)
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "tool_arguments", "gcp.vertex.agent.tool_call_args",
    "input.value", "traceloop.entity.input",
)  # fmt: skip
_RESULTS = (
    "gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response", "final_result",
    "output.value", "traceloop.entity.output",
)  # fmt: skip
_FINISH_REASONS = (
    "gen_ai.completion.0.finish_reason", "llm.finish_reason", "gen_ai.response.finish_reasons",
)  # fmt: skip
_KEPT = frozenset([*chain(*_USAGE), "gen_ai.agent.name"])
_WITHHELD = ("__REDACTED__", "<elided>", "<not specified>")  # what stands for unrecorded content
_WRAPPERS = ("message.", "message_content.", "tool_call.")
_decode = json.JSONDecoder(parse_constant=lambda _: None).decode


def kind_of(span: RawSpan) -> str | None:
    """ "model", "tool" or "agent"; None for a span that is about something else."""
    attributes = span.attributes
    if attributes.get("gen_ai.tool.name") == "(merged tools)":  # ADK's summary of parallel calls
        return None
    if declared := [str(attributes[key]).lower() for key in _KIND_KEYS if key in attributes]:
        return next((_KINDS[name] for name in declared if name in _KINDS), None)
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if "agent_name" in attributes:
        return "agent"
    # A model's name alone may be copied to every span of a trace.
    is_call = first(attributes, *_MODELS) and any(key.startswith(_OF_CALLS) for key in attributes)
    return "model" if is_call and "embed" not in (span.name or "") else None


def agent_name(span: RawSpan) -> str | None:
    keys = ("gen_ai.agent.name", "agent.name", "agent_name", "traceloop.entity.name")
    own = span.name if "openinference.span.kind" in span.attributes else None
    name = first(span.attributes, *keys) or own
    return str(name) if name else None


def usage(span: RawSpan) -> Usage:
    return usage_of(*(first(span.attributes, *keys) for keys in _USAGE))


def result_of(span: RawSpan) -> Any:
    """What an agent's own span says that it answered."""
    said = text_of(_replies(span), "assistant", last=True)
    return said or _parsed(first(span.attributes, *_RESULTS))


def forget_messages(span: RawSpan) -> None:
    """Once they are read, since they are most of a span."""
    span.attributes = {key: value for key, value in span.attributes.items() if key in _KEPT}
    span.events = []


def asked_of(span: RawSpan) -> list[Message]:
    """What an agent's own span says that it was asked."""
    given = _parsed(first(span.attributes, "pydantic_ai.all_messages", "input.value"))
    return _sent(span) or _transcript(given, "user")


def tool_call(span: RawSpan) -> ToolCall:
    attributes = span.attributes
    if attributes.get("gcp.vertex.agent.tool_response") == "{}":  # ADK recorded no content
        attributes = {k: v for k, v in attributes.items() if not k.startswith("gcp.")}
    name = first(attributes, "gen_ai.tool.name", "tool.name", "traceloop.entity.name") or span.name
    result = _parsed(first(attributes, *_RESULTS))
    return ToolCall(
        str(name),
        _parsed(first(attributes, *_ARGUMENTS)),
        span.error if result is None else result,
        is_error=span.error is not None,
        tool_call_id=_parsed(first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")),
    )


def model_call(span: RawSpan) -> ModelCall:
    attributes = span.attributes
    for name, held in span.events:
        if name == "gen_ai.client.inference.operation.details":
            span.attributes = attributes = held | attributes
    reason = _parsed(first(attributes, *_FINISH_REASONS))
    reason = next(iter(reason), None) if isinstance(reason, list) else reason
    options = _parsed(attributes.get("llm.invocation_parameters"))
    options = options if isinstance(options, dict) else {}
    prefix = "gen_ai.request."
    options |= {k.removeprefix(prefix): v for k, v in attributes.items() if k.startswith(prefix)}
    options.pop("messages", None)
    reply = next((m for m in _replies(span) if m.role == "assistant"), Message("assistant"))
    model = str(first(attributes, *_MODELS) or "unknown")
    return ModelCall(model, _sent(span), reply, str(reason or "unknown"), options=options)


def _sent(span: RawSpan) -> list[Message]:
    attributes = span.attributes
    system = _parsed(attributes.get("gen_ai.system_instructions"))
    given = (
        _parsed(attributes.get("gen_ai.input.messages"))
        or [*map(_flat_message, _numbered(attributes, "llm.input_messages."))]
        or [*map(_flat_message, _numbered(attributes, "gen_ai.prompt."))]
        or _from_events(span, asked=True)
        or _parsed(first(attributes, "gen_ai.prompt", "llm.prompts.0.prompt.text"))
    )
    adk = None if given else _parsed(attributes.get("gcp.vertex.agent.llm_request"))
    if isinstance(adk, dict):
        given, system = adk.get("contents"), (adk.get("config") or {}).get("system_instruction")
    messages = _transcript(given, "user")
    if system and messages and messages[0].role != "system":
        return read_transcript([{"role": "system", "content": system}]) + messages
    return messages


def _replies(span: RawSpan) -> list[Message]:
    attributes = span.attributes
    adk = _parsed(attributes.get("gcp.vertex.agent.llm_response"))
    given = (
        _parsed(attributes.get("gen_ai.output.messages"))
        or [*map(_flat_message, _numbered(attributes, "llm.output_messages."))]
        or [
            _flat_message({"role": "assistant"} | m)
            for m in _numbered(attributes, "gen_ai.completion.")
        ]
        or _from_events(span, asked=False)
        or first(attributes, "gen_ai.completion", "llm.choices.0.completion.text")
        or (adk.get("content") if isinstance(adk, dict) else None)
    )
    return _transcript(given, "assistant")


def _transcript(given: Any, role: str) -> list[Message]:
    """What is no list of messages, such as JSON that an exporter cut short, stays text."""
    if isinstance(given, dict):
        given = given.get("messages", [given] if is_message(given) else given)
    if isinstance(given, list) and all(map(is_message, given)):
        return read_transcript(given)
    return [] if given is None else read_transcript([{"role": role, "content": given}])


def _from_events(span: RawSpan, asked: bool) -> list[Row]:
    """Earlier conventions have an event for each message, and `gen_ai.choice` for the reply."""
    listed = _parsed(span.attributes.get("events"))
    listed = [e for e in listed if isinstance(e, dict)] if isinstance(listed, list) else []
    messages = []
    for name, held in (*span.events, *((e.get("event.name", ""), e) for e in listed)):
        whole = _parsed(held.get("gen_ai.event.content"))
        held = whole if isinstance(whole, dict) else held
        if asked and name.startswith("gen_ai.") and name.endswith(".message"):
            said = {k: _parsed(v) if k == "tool_calls" else v for k, v in held.items()}
            said = {"role": name.split(".")[1]} | said
        elif not asked and name == "gen_ai.choice":
            reply = _parsed(held.get("message")) or {"content": held.get("content")}
            reply = reply if isinstance(reply, dict) else {"content": reply}
            said = {"role": "assistant"} | reply
        else:
            continue
        content: Any = said.get("content")
        if content not in _WITHHELD:
            messages.append(content if is_message(content) else said)
    return messages


def _numbered(attributes: Row, prefix: str) -> list[Row]:
    """A list that was flattened to keys such as `prefix.0.role`."""
    items: dict[int, Row] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and value not in _WITHHELD:
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal():
                name = rest.partition(".")[2] if rest.startswith(_WRAPPERS) else rest
                items[int(number)][name] = value
    return [items[number] for number in sorted(items)]


def _flat_message(flat: Row) -> Row:
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _numbered(flat, "tool_calls.")
    ]
    parts = [
        {"type": "image", "url": part["image.image.url"]} if "image.image.url" in part else part
        for part in _numbered(flat, "contents.")
        if "text" in part or "image.image.url" in part
    ]
    said = {"role": flat.get("role") or "user", "content": flat.get("content") or parts or None}
    return said | {"tool_calls": calls, "tool_call_id": flat.get("tool_call_id")}


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return _decode(value)
    return None if value in _WITHHELD else value
