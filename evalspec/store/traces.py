"""Traces as rows and back. Each kind of span has a table, whose columns are its fields."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from evalspec.messages import Message, ToolRequest
from evalspec.store.queries import fetch, stream
from evalspec.store.schema import PACKED, TABLES, Connection, literal, second_connection
from evalspec.trace import (
    OBSERVABLE,
    Attempt,
    Exchange,
    ModelCall,
    Span,
    Step,
    ToolCall,
    Trace,
    Trial,
    Usage,
)
from evalspec.values import Row

SPAN_TABLES: dict[type, str] = {
    ModelCall: "call_log",
    ToolCall: "tool_calls",
    Step: "steps",
    Attempt: "attempts",
    Exchange: "exchanges",
}
_BATCH_BYTES = 8 << 20
_IN_ORDER = "order by t.scenario_id, length(t.trial_id), t.trial_id"


def _columns(kind: Any, table: str) -> list[str]:
    return [name for name in kind.__struct_fields__ if name in TABLES[table]]


_COLUMNS = {
    kind: [_columns(part, table) for part in (Span, Usage, kind)]
    for kind, table in SPAN_TABLES.items()
}


def plan_row(trial: Trial) -> Row:
    return {
        "trial_id": trial.id,
        "run_id": trial.run_id,
        "agent": trial.label,
        "variant": trial.variant,
        "scenario_id": trial.scenario_id,
        "repeat": trial.repeat,
    }


def trial_row(trace: Trace) -> Row:
    row = plan_row(trace.trial)
    row.update(status=trace.status, reason=trace.reason, output=trace.output)
    row.update(step_results=trace.steps, observed=sorted(trace.observed), latency_s=trace.latency_s)
    row.update(tokens=trace.usage.tokens, cost_usd=trace.usage.cost_usd)
    if trace.redacted:
        row["redacted"] = sorted(trace.redacted)
    if trace.messages is not None:
        row["messages"] = [message.to_wire() for message in trace.messages]
    states = {"state": trace.state, "initial_state": trace.initial_state}
    return row | {column: state for column, state in states.items() if state}


def span_row(span: Span, run_id: str, trial_id: str | None, seq: int) -> tuple[str, Row]:
    """Its table and its row."""
    row: Row = {"trial_id": trial_id, "run_id": run_id, "seq": seq, "span_id": span.id}
    for part, names in zip((span, span.usage, span.data), _COLUMNS[type(span.data)], strict=True):
        for name in names if part else ():
            if (value := getattr(part, name)) is not None:
                row[name] = value
    if isinstance(call := span.data, ModelCall):
        row["messages"] = [message.to_wire() for message in call.messages]
        reply = call.reply
        response: Row = {"content": reply.text if reply.parts else None}
        response["finish_reason"] = call.finish_reason
        if reply.tool_calls:
            response["tool_calls"] = [asked.to_wire() for asked in reply.tool_calls]
        if call.reasoning:
            response["reasoning"] = call.reasoning
        if reply.provider_state:
            response["provider_state"] = reply.provider_state
        row["response"] = response
    return SPAN_TABLES[type(span.data)], row


def trace_rows(trace: Trace) -> Iterator[tuple[str, Row]]:
    """The trial's own row comes last, so that none is ever stored without its spans."""
    for seq, span in enumerate(trace.spans, 1):
        yield span_row(span, trace.trial.run_id, trace.trial.id, seq)
    yield "trials", trial_row(trace)


def reply_of(response: Row) -> Message:
    """From the `response` of a model call."""
    return Message.of(
        "assistant",
        response["content"],
        tool_calls=tuple(map(ToolRequest.from_wire, response.get("tool_calls") or ())),
        provider_state=response.get("provider_state") or {},
    )


def read_spans(rows: Mapping[type, list[Row]]) -> list[Span]:
    """From the rows of one trial, by the kind of span."""
    ordered = sorted(((r, kind) for kind in rows for r in rows[kind]), key=lambda x: x[0]["seq"])
    spans = [_span(kind, row) for row, kind in ordered]
    if ordered and ordered[0][0]["span_id"] is None:
        _nest_by_path(spans)
    return spans


def _span(kind: type, row: Row) -> Span:
    own, spent, data = ({name: row[name] for name in names} for names in _COLUMNS[kind])
    usage = Usage(**spent) if spent else None
    if kind is ModelCall:
        response = row["response"]
        data.update(messages=[*map(Message.from_wire, row["messages"])], reply=reply_of(response))
        data.update(finish_reason=response["finish_reason"], reasoning=response.get("reasoning"))
        sizes = (row["input_tokens"], row["output_tokens"])
        usage = Usage.of_call(*sizes, row["cost_usd"], row["cached_tokens"])
    return Span(
        row["span_id"] or f"{kind.__name__}{row['seq']}", data=kind(**data), usage=usage, **own
    )


def _nest_by_path(spans: list[Span]) -> None:
    """Format 1 stored no parents, but each path names the step, attempt or tool call around it."""
    steps = {span.path: span.id for span in spans if isinstance(span.data, Step)}
    holders = steps | {span.path: span.id for span in spans if isinstance(span.data, Attempt)}
    turns = {(s.path, s.data.turn): s.data for s in spans if isinstance(s.data, ModelCall)}
    for span in spans:
        if isinstance(call := span.data, ToolCall) and (turn := turns.get((span.path, call.turn))):
            for number, asked in enumerate(turn.reply.tool_calls, 1):
                path = f"{span.path}/{call.tool}:{call.turn}.{number}".removeprefix("/")
                if (asked.name, asked.parsed) == (
                    call.tool,
                    call.arguments,
                ) and path not in holders:
                    holders[path], call.tool_call_id = span.id, asked.id
                    break
    for span in spans:
        if isinstance(step := span.data, Step):
            item = "" if step.item is None else f"[{step.item}]"
            around = re.sub(r"/?[^/]*$", "", span.path.removesuffix(item))
            span.parent_id = holders.get(around)
        elif isinstance(span.data, Attempt):
            span.parent_id = steps.get(span.data.step_path)
        else:
            span.parent_id = holders.get(span.path)


def read_traces(
    db: Connection,
    run_id: str,
    scenarios: Mapping[str, Row],
    kinds: Collection[type] = SPAN_TABLES,
    where: str = "true",
    **parameters: Any,
) -> Iterator[Trace]:
    """A run's traces, scenario by scenario, with the spans of these kinds and none of judges.

    `where` is an SQL condition on `t`, the row of `trials`.
    """
    columns, joins = "", ""
    for kind in kinds:
        table = SPAN_TABLES[kind]
        columns += f", {table}.spans as {table}"
        joins += f"""
            left join (
              select trial_id as id, to_json(list(s)) as spans from {table} as s where run_id = $run
              {"and purpose != 'judge'" if kind is ModelCall else ""} and {{batch}}
              group by trial_id
            ) as {table} on {table}.id = t.trial_id"""
    query = f"""
        select t.* {columns}, opaque.id is not null as is_opaque from trials as t {joins}
        left join (
          select distinct trial_id as id from exchanges
          where run_id = $run and span_id is null and purpose = 'agent' and path not like '%:%'
        ) as opaque on opaque.id = t.trial_id
        where t.run_id = $run and {{batch}} and ({where}) {_IN_ORDER}
    """
    tables = ["trials", *(SPAN_TABLES[kind] for kind in kinds)]
    with second_connection(db) as cursor:
        for batch in _batches(cursor, tables, where, run=run_id, **parameters):
            for row in stream(cursor, query.replace("{batch}", batch), run=run_id, **parameters):
                spans = read_spans({kind: row[SPAN_TABLES[kind]] or [] for kind in kinds})
                yield trace_of(row, scenarios.get(row["scenario_id"], {}), spans)


def _batches(db: Connection, tables: list[str], where: str, **parameters: Any) -> list[str]:
    """Conditions that take the trials in turn, since sorting them holds their long values."""
    hashes = " union all ".join(
        f"select unnest([{'_hash, '.join(PACKED[table])}_hash]) as hash "
        f"from packed_{table} where run_id = $run"
        for table in tables
    )
    sizes = f"select sum(('0x' || right(hash::varchar, 8))::bigint) as bytes from ({hashes})"
    if (size := fetch(db, sizes, **parameters)[0]["bytes"] or 0) <= _BATCH_BYTES:
        return ["true"]
    chosen = f"select t.trial_id from trials as t where t.run_id = $run and ({where}) {_IN_ORDER}"
    ids = [literal(row["trial_id"]) for row in stream(db, chosen, **parameters)]
    step = len(ids) * _BATCH_BYTES // size + 1
    return [f"trial_id in ({', '.join(ids[n : n + step])})" for n in range(0, len(ids), step)]


def trace_of(row: Row, scenario: Row, spans: list[Span]) -> Trace:
    agent = row["agent"].removesuffix(f"[{row['variant']}]")
    observed, messages = row["observed"], row["messages"]
    if observed is None:  # format 1 could see no tool call of an external agent
        observed = (
            () if row.get("is_opaque") else ["tool_calls"] if row["step_results"] else OBSERVABLE
        )
    return Trace(
        Trial(row["trial_id"], agent, row["scenario_id"], scenario, row["repeat"], row["variant"]),
        status=row["status"],
        reason=row["reason"],
        output=row["output"],
        steps=row["step_results"] or {},
        messages=None if messages is None else [*map(Message.from_wire, messages)],
        spans=spans,
        state=row["state"] or {},
        initial_state=row["initial_state"] or {},
        observed=frozenset(observed),
        redacted=frozenset(row["redacted"] or ()),
        usage=Usage(row["tokens"], row["cost_usd"]),
        latency_s=row["latency_s"],
    )
