"""Traces as the templates of metrics see them. A view never holds the agent's name."""

from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

from evalspec.messages import Message
from evalspec.spec.declarations import Spec
from evalspec.spec.templates import Scope
from evalspec.store.queries import fetch
from evalspec.store.schema import Connection
from evalspec.store.traces import plan_row, read_traces
from evalspec.tools.folders import Folders
from evalspec.trace import OBSERVABLE, ModelCall, Span, ToolCall, Trace
from evalspec.values import Row, to_json

_SPANS_BEHIND = {"tool_calls": ToolCall, "messages": ModelCall}
_JUDGED_DATA_CHARS = 20_000


def view_of(spec: Spec, scenario: Row, sources: dict[str, str], **trial: Any) -> Scope:
    """Of a trial that did nothing but what is given."""
    unknown = {"tokens": None, "cost_usd": None, "latency_s": None}
    blank: Row = {"output": None, "steps": {}, "tool_calls": [], "messages": [], "baseline": None}
    blank["state"] = {}
    known = {"scenario": scenario, "vars": spec.vars, "data": spec.data, "sources": sources}
    return {**blank, "trial": unknown, **trial, **known}


def views_of(
    traces: list[Trace], names: Collection[str], spec: Spec, folders: Folders, cut: bool = False
) -> Iterator[Scope]:
    """Of one scenario's traces, with as much as templates that read these names need.

    For a judge, long tool results are `cut` as they were for the agent.
    """
    baselines = {
        (t.trial.variant, t.trial.repeat): {"output": t.output, "steps": t.steps}
        for t in (traces if "baseline" in names else ())
        if t.trial.agent == spec.compare.baseline and t.status == "ok"
    }
    for trace in traces:
        trial, usage = trace.trial, trace.usage
        seen = {"output": trace.output, "steps": trace.steps, "state": trace.state}
        spent = {"tokens": usage.tokens, "cost_usd": usage.cost_usd}
        seen["trial"] = spent | {"latency_s": trace.latency_s}
        if baselines and trial.agent != spec.compare.baseline:
            seen["baseline"] = baselines.get((trial.variant, trial.repeat))
        if "tool_calls" in names:
            seen["tool_calls"] = [_tool_call(span, spec, cut) for span in trace.tool_calls]
        if "messages" in names:
            seen["messages"] = [*map(_message, trace.history)]
        seen.update(dict.fromkeys(OBSERVABLE - trace.observed))
        sources = folders.of(trial.scenario) if "sources" in names else {}
        yield view_of(spec, trial.scenario, sources, **seen)


def _tool_call(span: Span, spec: Spec, cut: bool) -> Row:
    call = span.data
    assert isinstance(call, ToolCall)
    seen = {"tool": call.tool, "arguments": call.arguments, "result": call.result}
    if cut and call.text is not None:
        most = max([_JUDGED_DATA_CHARS, *(tool.max_chars for tool in spec.tools.values())])
        if isinstance(call.result, str) or len(to_json(call.result)) > most:
            seen["result"] = call.text
    return seen | {"is_error": call.is_error, "path": span.path}


def _message(message: Message) -> Row:
    asked = [{"id": c.id, "tool": c.name, "arguments": c.parsed} for c in message.tool_calls]
    said = {"role": message.role, "content": message.text}
    return said | {"tool_calls": asked, "tool_call_id": message.tool_call_id}


class Views:
    """Over a connection that holds one run. `scenarios` are those to score against."""

    def __init__(
        self, db: Connection, spec: Spec, scenarios: dict[str, Row], folders: Folders
    ) -> None:
        self.db = db
        self.spec = spec
        self.scenarios = scenarios
        self.folders = folders
        self._names = {"output"}.union(*(metric.names for metric in spec.metrics.values()))

    def traces(self, where: str = "true") -> Iterator[list[Trace]]:
        """Those of each scenario, with the spans that some metric reads."""
        ((run_id,),) = self.db.execute("select any_value(run_id) from runs").fetchall()
        kinds = [kind for name, kind in _SPANS_BEHIND.items() if name in self._names]
        stored = read_traces(self.db, run_id, self.scenarios, kinds, where)
        return (list(group) for _, group in groupby(stored, lambda t: t.trial.scenario_id))

    def where(self, condition: str) -> Iterator[tuple[Row, Scope]]:
        """Each trial that meets the SQL condition on `t`: its identity and status, and its view."""
        chosen = None
        if "baseline" in self._names:  # whose trials are needed too
            meeting = f"from trials as t where {condition}"
            chosen = {row["trial_id"] for row in fetch(self.db, f"select t.trial_id {meeting}")}
            condition = f"t.scenario_id in (select t.scenario_id {meeting})"
        for traces in self.traces(condition):
            views = views_of(traces, self._names, self.spec, self.folders)
            for trace, view in zip(traces, views, strict=True):
                if chosen is None or trace.trial.id in chosen:
                    yield plan_row(trace.trial) | {"status": trace.status}, view

    def sources(self, scenario: Row) -> dict[str, str]:
        return self.folders.of(scenario) if "sources" in self._names else {}
