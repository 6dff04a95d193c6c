"""OpenTelemetry spans from OTLP's JSON, Tempo's or Jaeger's export, or the console exporter."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evalspec.importers.log_file import LogFile
from evalspec.values import Row, first

TOP_KEYS = ("resourceSpans", "resourceLogs", "batches")
_NO_REASON = "it ended in an error"
_HOLDERS = (*TOP_KEYS, "trace", "result", "scopeSpans", "scopeLogs", "instrumentationLibrarySpans")


@dataclass(slots=True)
class RawSpan:
    """A log record is a span with one event and no name, to be merged with its span."""

    trace_id: str
    id: str
    parent_id: str | None = None
    name: str | None = None
    start: float = 0  # in seconds
    end: float = 0
    error: str | None = None
    attributes: Row = field(default_factory=dict)
    events: list[tuple[str, Row]] = field(default_factory=list)
    resource: Any = None  # its key in `resources`


def is_console(log: LogFile) -> bool:
    return log.head_has("name", "context", "start_time", "attributes")


def is_jaeger(log: LogFile) -> bool:
    traces = log.head.get("data") if isinstance(log.head, dict) else None
    return isinstance(traces, list) and any(isinstance(t, dict) and "traceID" in t for t in traces)


def spans_in(log: LogFile, resources: dict[Any, Row]) -> Iterator[RawSpan]:
    """Fills in `resources`, since a file may give a resource after its spans."""
    if is_console(log):
        yield from (_from_console(row, resources) for row in log.rows())
        return
    if is_jaeger(log):
        traces = (value for address, value in log.walk(lists=["data"]) if address[1] == "data")
        yield from (_from_jaeger(s, trace, resources) for trace in traces for s in trace["spans"])
        return
    for address, value in log.walk(lists=["spans", "logRecords"], through=_HOLDERS):
        if address[-1] == "resource":
            resources[str(log), address[:-1]] = _service(_attributes(value or {}))
        elif address[-2:-1] == ("spans",):
            yield _from_otlp(value, (str(log), address[:-4]))
        elif address[-2:-1] == ("logRecords",) and value.get("spanId"):
            attributes, body = _attributes(value), _value(value.get("body") or {})
            name = (
                value.get("eventName") or first(attributes, "event.name", "otel.event.name") or ""
            )
            event = (name, attributes | (body if isinstance(body, dict) else {}))
            yield RawSpan(value["traceId"], value["spanId"], events=[event])


def _service(attributes: Row) -> Row:
    name = attributes.get("service.name") or attributes.get("openinference.project.name")
    return {"service": name, "version": attributes.get("service.version")}


def _from_otlp(span: Row, resource: Any) -> RawSpan:
    status = span.get("status") or {}
    failed = status.get("code") in (2, "STATUS_CODE_ERROR")
    return RawSpan(
        span["traceId"],
        span["spanId"],
        span.get("parentSpanId") or None,
        span.get("name") or "",
        int(span.get("startTimeUnixNano") or 0) / 1e9,
        int(span.get("endTimeUnixNano") or 0) / 1e9,
        (status.get("message") or _NO_REASON) if failed else None,
        _attributes(span),
        [(event.get("name", ""), _attributes(event)) for event in span.get("events") or ()],
        resource,
    )


def _from_console(span: Row, resources: dict[Any, Row]) -> RawSpan:
    service = _service((span.get("resource") or {}).get("attributes") or {})
    resources[key := str(service)] = service
    status = span.get("status") or {}
    failed = status.get("status_code") == "ERROR"
    return RawSpan(
        span["context"]["trace_id"],
        span["context"]["span_id"],
        span.get("parent_id"),
        span["name"],
        datetime.fromisoformat(span["start_time"]).timestamp(),
        datetime.fromisoformat(span["end_time"]).timestamp(),
        (status.get("description") or _NO_REASON) if failed else None,
        span["attributes"] or {},
        [(event["name"], event.get("attributes") or {}) for event in span.get("events") or ()],
        key,
    )


def _from_jaeger(span: Row, trace: Row, resources: dict[Any, Row]) -> RawSpan:
    def tags(pairs: list[Row] | None) -> Row:
        return {pair["key"]: pair.get("value") for pair in pairs or ()}

    process = (trace.get("processes") or {}).get(span.get("processID")) or {}
    service = _service(tags(process.get("tags")) | {"service.name": process.get("serviceName")})
    resources[key := str(service)] = service
    parents = (
        ref["spanID"] for ref in span.get("references") or () if ref["refType"] == "CHILD_OF"
    )
    attributes, logged = tags(span.get("tags")), [tags(e["fields"]) for e in span.get("logs") or ()]
    failed = attributes.get("otel.status_code") == "ERROR" or attributes.get("error") is True
    return RawSpan(
        span["traceID"],
        span["spanID"],
        next(parents, None),
        span["operationName"],
        span["startTime"] / 1e6,
        (span["startTime"] + span["duration"]) / 1e6,
        (attributes.get("otel.status_description") or _NO_REASON) if failed else None,
        attributes,
        [(fields.get("event", ""), fields) for fields in logged],
        key,
    )


def _attributes(holder: Row) -> Row:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in holder.get("attributes") or ()}


def _value(typed: Row) -> Any:
    kind, value = next(iter((typed or {"": None}).items()))
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values") or ()]
    if kind == "kvlistValue":
        return _attributes({"attributes": value.get("values")})
    return int(value) if kind == "intValue" else value
