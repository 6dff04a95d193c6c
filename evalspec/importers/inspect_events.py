"""The model calls and tool calls among the events of one Inspect sample."""

import re
from collections import defaultdict, deque
from datetime import datetime
from typing import Any

from evalspec.importers.sample import amount
from evalspec.importers.spans import Spans, usage_of
from evalspec.trace import Message, ModelCall, Span, ToolCall, Usage
from evalspec.transcripts import read_transcript
from evalspec.values import Row, first, json_or_text

_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")


class Events:
    def __init__(self, sample: Row) -> None:
        self._sample = sample
        self._events: list[Row] = sample.get("events") or []
        self._attachments = sample.get("attachments") or {}
        self._pool = [self.read([m]) for m in (sample.get("events_data") or {}).get("messages", ())]
        self._began = {e["id"]: e for e in self._events if e.get("event") == "span_begin"}
        self._tools: dict[str, Span] = {}  # by the id of Inspect's span around the call
        self._unclaimed: dict[tuple[str | None, str], deque[str]] = defaultdict(deque)
        for key, span in self._began.items():
            if span.get("type") in ("tool", "handoff"):
                self._unclaimed[span.get("parent_id"), span["name"]].append(key)
        self.has_calls = False

    def resolved(self, value: Any) -> Any:
        """Long text and images are stored once in a sample, and referred to."""
        if isinstance(value, str):
            found = _ATTACHMENT.fullmatch(value)
            return self._attachments.get(found[1], value) if found else value
        if isinstance(value, list):
            return [self.resolved(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolved(item) for key, item in value.items()}
        return value

    def read(self, messages: list[Row]) -> list[Message]:
        return read_transcript(self.resolved(messages) if self._attachments else messages)

    def output(self) -> str | None:
        output = self._sample.get("output") or {}
        if text := self.resolved(output.get("completion")):
            return str(text)
        return self._reply(output).text if output.get("choices") else None

    def seconds(self) -> Any:
        """The time that the solver took, without that of the scorers."""
        scoring = (e for e in self._began.values() if e.get("type") == "scorers")
        whole = first(self._sample, "working_time", "total_time")
        began = amount(next(scoring, {}).get("working_start"))
        return whole if began is None or whole is None else min(began, whole)

    def spans(self) -> Spans:
        spans = Spans()
        self._add(spans, self._events, None)
        return spans

    def _add(self, spans: Spans, events: list[Row], outer: Span | None) -> None:
        stepping = None  # logs from before spans mark a scorer with `step` events
        for event in events:
            kind = event.get("event")
            if kind == "step" and event.get("type") == "scorer":
                stepping = event["name"] if event["action"] == "begin" else None
            if kind not in ("model", "tool"):
                continue
            within, scorer = self._place(event)
            rest: Row = {"start_s": amount(event.get("working_start")), "latency_s": _took(event)}
            if scorer := scorer or stepping:
                rest.update(purpose="judge", path=scorer)
            if kind == "tool":
                span = spans.tool_call(self._tool_call(event), within or outer, **rest)
                self._claim(event, span)
                self._add(spans, event.get("events") or [], span)
            elif event["output"].get("choices") and not (
                event.get("error") or event.get("pending")
            ):
                self.has_calls = True
                usage = _usage(event["output"].get("usage") or {})
                spans.model_call(self._model_call(event), usage, within or outer, **rest)

    def _place(self, event: Row) -> tuple[Span | None, str | None]:
        """The tool call and the scorer that it ran inside."""
        key: Any = event.get("span_id")
        tool, seen = None, set()
        while key in self._began and key not in seen:
            seen.add(key)
            span, tool = self._began[key], tool or self._tools.get(key)
            if span.get("type") == "scorer":
                return tool, span["name"]
            key = span.get("parent_id")
        return tool, None

    def _claim(self, event: Row, span: Span) -> None:
        """A tool's event is inside its span or, in later versions, beside it."""
        key: Any = event.get("span_id")
        around = self._began.get(key, {})
        if key and around.get("type") == "tool" and key not in self._tools:
            self._tools[key] = span
        elif (
            waiting := self._unclaimed[key, event["function"]]
            or self._unclaimed[key, event.get("agent") or ""]
        ):
            self._tools[waiting.popleft()] = span

    def _reply(self, output: Row) -> Message:
        return self.read([output["choices"][0]["message"]])[0]

    def _model_call(self, event: Row) -> ModelCall:
        pooled = (self._pool[start:end] for start, end in event.get("input_refs") or ())
        sent = [message for part in pooled for read in part for message in read]
        options = {"model": event["model"], **self.resolved(event.get("config") or {})}
        if tools := event.get("tools"):
            defined = ({k: t.get(k) for k in ("name", "description", "parameters")} for t in tools)
            options["tools"] = [{"type": "function", "function": self.resolved(t)} for t in defined]
        return ModelCall(
            event["model"],
            sent or self.read(event.get("input") or []),
            self._reply(event["output"]),
            finish_reason=event["output"]["choices"][0].get("stop_reason") or "unknown",
            options=options,
            reused=event.get("cache") == "read",
        )

    def _tool_call(self, event: Row) -> ToolCall:
        error, result = event.get("error"), event.get("result")
        (told,) = self.read([{"role": "tool", "content": result, "error": error}])
        return ToolCall(
            event["function"],
            self.resolved(event.get("arguments")),
            json_or_text(told.text),
            is_error=bool(error or event.get("failed")),
            tool_call_id=event.get("id"),
        )


def _took(event: Row) -> Any:
    if (seconds := amount(event.get("working_time"))) is not None or not event.get("completed"):
        return seconds
    began, ended = (datetime.fromisoformat(event[key]) for key in ("timestamp", "completed"))
    return amount((ended - began).total_seconds())


def _usage(usage: Row) -> Usage:
    """Inspect counts cached input apart from the rest or within it, by provider and version."""
    sent, back, total = (usage.get(f"{part}_tokens") or 0 for part in ("input", "output", "total"))
    read, written = (usage.get(f"input_tokens_cache_{part}") for part in ("read", "write"))
    if (whole := sent + (read or 0) + (written or 0)) + back <= total:
        sent = whole
    return usage_of(sent, back, total, usage.get("total_cost"), read)


def total_usage(by_model: Row) -> Usage:
    return Usage.total([*map(_usage, by_model.values())]) if by_model else Usage()
