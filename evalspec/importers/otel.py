"""OpenTelemetry traces. Spans come in any order and in any file, and most are not about models."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from evalspec.importers import otel_conventions as conventions
from evalspec.importers.log_file import LogFile
from evalspec.importers.otel_runs import Node, Run, join_turns, runs_in
from evalspec.importers.otel_spans import TOP_KEYS, RawSpan, is_console, is_jaeger, spans_in
from evalspec.importers.sample import Caveat, Entry, Sample
from evalspec.importers.spans import Spans, text_of
from evalspec.importers.spool import Spool
from evalspec.plugins import importer
from evalspec.trace import ModelCall, Span, Step, ToolCall, tool_calls_in
from evalspec.values import Row, count, digest, shorten


def _recognises(log: LogFile) -> bool:
    holders = [log.head, *(log.head.values() if isinstance(log.head, dict) else ())]
    wrapped = any(isinstance(h, dict) and "resourceSpans" in h for h in holders)
    return wrapped or any(map(log.head_has, TOP_KEYS)) or is_console(log) or is_jaeger(log)


@importer("OpenTelemetry", recognises=_recognises, together=True)
def read(logs: list[LogFile]) -> Iterator[Entry]:
    resources: dict[Any, Row] = {}
    models: dict[str, set[str | None]] = defaultdict(set)  # by agent and question
    others = 0
    with closing(Spool[Run]()) as runs:
        for log, spans in _traces(logs, resources):
            with log.reading("OpenTelemetry"):
                others += not (found := runs_in(spans))
                for run in found:
                    run.source, own = str(log), [run.spans[0].trace_id, run.spans[0].id]
                    alike = digest([run.opening or own, _agent(run, resources)])
                    models[alike] |= {run.model} - {None}
                    runs.add(alike, run)
        compares_models = any(len(used) > 1 for used in models.values())
        for run in (run for group in runs.groups() for run in join_turns(group)):
            name, service = _agent(run, resources)
            yield _sample(run, name, service | ({"model": run.model} if compares_models else {}))
    if others:
        yield Caveat(f"Left out {count(others, 'trace')} with no model, tool or agent span.")


def _traces(
    logs: list[LogFile], resources: dict[Any, Row]
) -> Iterator[tuple[LogFile, list[RawSpan]]]:
    """The spans of each trace, and the first file that has any."""
    with closing(Spool[tuple[int, RawSpan]]()) as traces:
        for number, log in enumerate(logs):
            with log.reading("OpenTelemetry"):
                for span in spans_in(log, resources):
                    if span.name is not None and not conventions.kind_of(span):
                        span.attributes, span.events = {}, []
                    traces.add(span.trace_id, (number, span))
            log.forget_head()
        yield from ((logs[found[0][0]], [span for _, span in found]) for found in traces.groups())


def _agent(run: Run, resources: dict[Any, Row]) -> tuple[str, Row]:
    """Its name and its service. Several agents with none around them go by the service's name."""
    span = run.spans[0]
    service = resources.get(span.resource) or {}
    if run.agent:
        name = conventions.agent_name(span)
    else:
        name = None if run.nodes[0].kind == "agent" else span.attributes.get("gen_ai.agent.name")
    return name or service.get("service") or "unknown", service


def _last_word(run: Run) -> ModelCall | None:
    """The call that holds the conversation: the agent's own longest, or else the last of any."""
    own = [node.call for node in run.nodes if node.call and not node.span.error]
    calls = own or run.calls[-1:]
    return max(reversed(calls), key=lambda call: len(call.messages), default=None)


def _sample(run: Run, agent: str, settings: Row) -> Sample:
    opening, began = run.opening, min(span.start for span in run.spans)
    messages = None
    if (main := _last_word(run)) and text_of(main.messages, "user"):
        is_answered = main.reply.parts or main.reply.tool_calls
        messages = main.messages + ([main.reply] if is_answered else [])
    earlier = run.calls[0].messages if messages else []  # which may hold calls of other traces
    is_same = messages and messages[: len(earlier)] == earlier
    asked = tool_calls_in((messages or [])[len(earlier) if is_same else 0 :])
    spans = Spans()
    _add(spans, run.nodes, None, began, asked)
    has_tools = any(isinstance(span.data, ToolCall) for span in spans.all)
    if not has_tools:
        spans.tool_calls_of(messages or [])
    replies = (call.reply.text for call in (main, *run.calls[-1:]) if call)
    output = next(filter(None, replies), None) or (
        run.agent and conventions.result_of(run.agent.span)
    )
    seen = {"messages": messages, "tool_calls": messages or has_tools or (run.agent and run.nodes)}
    sample = Sample(
        agent=agent,
        settings=settings,
        source=run.source,
        id=None if opening else run.spans[0].trace_id,
        input=opening,
        output=output or None,
        messages=messages,
        spans=spans.all,
        observed=frozenset(name for name, held in seen.items() if held),
        usage=spans.usage() if run.calls or not run.agent else conventions.usage(run.agent.span),
        latency_s=max(0, max(span.end for span in run.spans) - began),
    )
    if error := (run.agent or run.nodes[-1]).span.error:
        by_provider = run.nodes and run.nodes[-1].kind == "model" and run.nodes[-1].span.error
        sample.status, sample.reason = "error" if by_provider else "failed", shorten(error, 500)
    return sample


def _claim(asked: list[ToolCall], call: ToolCall) -> ToolCall | None:
    """The request that a tool's span answers. Some frameworks give the two different ids."""
    by_id = (n for n, told in enumerate(asked) if told.tool_call_id == (call.tool_call_id or ""))
    by_name = (n for n, told in enumerate(asked) if told.tool == call.tool)
    number = next(by_id, next(by_name, None))
    return None if number is None else asked.pop(number)


def _add(
    spans: Spans, nodes: list[Node], within: Span | None, began: float, asked: list[ToolCall]
) -> None:
    for node in nodes:
        raw = node.span
        timing = {
            "start_s": round(raw.start - began, 6),
            "latency_s": round(max(0, raw.end - raw.start), 6),
        }
        if node.call:
            if not raw.error or conventions.usage(raw).tokens:
                spans.model_call(node.call, conventions.usage(raw), within, **timing)
            continue
        if node.kind == "tool":
            call = conventions.tool_call(raw)
            if told := _claim(asked, call):
                call.arguments = told.arguments if call.arguments is None else call.arguments
                call.result = told.result if call.result is None else call.result
            span = spans.tool_call(call, within, **timing)
        else:
            name, status = conventions.agent_name(raw) or "agent", "failed" if raw.error else "ok"
            output = conventions.result_of(raw)
            step = Step(
                name, agent=name, status=status, reason=raw.error, output=output, attempts=1
            )
            span = spans.step(step, within, **timing)
        _add(spans, node.children, span, began, asked)
