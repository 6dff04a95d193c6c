"""From a heap of spans to trials: only what is about a model, a tool or an agent, each once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalspec.importers import otel_conventions as conventions
from evalspec.importers.otel_spans import RawSpan
from evalspec.importers.spans import text_of
from evalspec.stats.groups import grouped
from evalspec.trace import Message, ModelCall
from evalspec.values import digest


@dataclass
class Node:
    """A span about a model, a tool or an agent, with those of them that ran inside it."""

    kind: str
    span: RawSpan
    children: list["Node"] = field(default_factory=list)
    call: ModelCall | None = None

    def calls(self) -> Iterator[ModelCall]:
        """Not those of a tool."""
        yield from [self.call] if self.call else ()
        for child in self.children if self.kind != "tool" else ():
            yield from child.calls()


@dataclass
class Run:
    """One trial: an agent's span if there is one, and what happened within it."""

    agent: Node | None
    nodes: list[Node]
    source: str = ""

    @property
    def model(self) -> str | None:
        return next((call.model for call in self.calls), None)

    @property
    def calls(self) -> list[ModelCall]:
        return [call for node in self.nodes for call in node.calls()]

    @property
    def spans(self) -> list[RawSpan]:
        return [node.span for node in (self.agent, *self.nodes) if node]

    @cached_property
    def opening(self) -> str | None:
        sent = [message for call in self.calls[:1] for message in call.messages]
        return text_of(sent, "user") or text_of(conventions.asked_of(self.spans[0]), "user")


def runs_in(spans: list[RawSpan]) -> list[Run]:
    """Those of one trace."""
    return _runs(_tree(spans))


def _tree(spans: list[RawSpan]) -> list[Node]:
    by_id = {span.id: span for span in spans if span.name is not None}
    for record in spans:
        if record.name is None and record.id in by_id:
            by_id[record.id].events += record.events
    inside = grouped((s.parent_id if s.parent_id in by_id else None, s) for s in by_id.values())

    def below(parent_id: str | None) -> list[Node]:
        nodes, waiting = [], list(inside.get(parent_id, ()))
        while waiting:
            if kind := conventions.kind_of(span := waiting.pop()):
                nodes += _once(Node(kind, span, below(span.id)))
            else:
                waiting += inside.get(span.id, ())
        return _without_twins(sorted(nodes, key=lambda node: node.span.start))

    nodes = below(None)
    pending = list(nodes)
    while pending:
        node = pending.pop()
        pending += node.children
        if node.kind == "model":
            node.call = conventions.model_call(node.span)
            conventions.forget_messages(node.span)
    return nodes


def _once(node: Node) -> list[Node]:
    """A framework and the client under it may each report one call. The innermost is kept."""
    inner = [child for child in node.children if child.kind == node.kind]
    if node.kind == "model":
        answered = [child for child in inner if not child.span.error]
        if len(answered) == 1:
            answered[0].span.attributes = node.span.attributes | answered[0].span.attributes
            answered[0].span.events = answered[0].span.events or node.span.events
        return node.children if inner else [replace(node, children=[]), *node.children]
    if node.kind == "tool" and len(inner) == 1:
        own, other = (conventions.tool_call(each.span).tool for each in (node, inner[0]))
        if own.endswith(other) or other.endswith(own):
            node.span.attributes = inner[0].span.attributes | node.span.attributes
            node.children = [c for c in node.children if c is not inner[0]] + inner[0].children
    return [node]


def _without_twins(nodes: list[Node]) -> list[Node]:
    """Two instrumentations side by side report the same response at the same time."""
    kept: list[Node] = []
    for node in nodes:
        before = kept[-1].span if kept and kept[-1].kind == node.kind == "model" else None
        response = node.span.attributes.get("gen_ai.response.id")
        is_same = before and response and before.attributes.get("gen_ai.response.id") == response
        if before and is_same and node.span.start < before.end:
            before.attributes = node.span.attributes | before.attributes
        else:
            kept.append(node)
    return kept


def _runs(nodes: list[Node], agent: Node | None = None) -> list[Run]:
    """A trace is one trial, unless it is only a loop that runs one agent again and again."""
    if agent is None:  # a caller's span for a remote agent has nothing inside it
        nodes = [n for n in nodes if n.kind != "agent" or n.children or n.span.error] or nodes
    names = {conventions.agent_name(node.span) if node.kind == "agent" else 0 for node in nodes}
    if len(nodes) == 1 and nodes[0].kind == "agent":
        return _runs(nodes[0].children, nodes[0])
    if agent is None and len(names) == 1 and names != {0}:
        return [run for node in nodes for run in _runs(node.children, node)]
    return [Run(agent, nodes)] if agent or nodes else []


def join_turns(runs: list[Run]) -> list[Run]:
    """Each turn of a conversation may be its own trace, which sends the earlier turns again."""
    joined = []
    ending_in: dict[str, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.spans[0].start):
        calls = run.calls
        if calls and (earlier := ending_in[_history(calls[0].messages)]):
            whole = earlier.pop(0)
            whole.nodes += run.nodes
            if whole.agent and run.agent:
                whole.agent.span = replace(run.agent.span, start=whole.agent.span.start)
        else:
            joined.append(whole := run)
        if calls:
            ending_in[_history([*calls[-1].messages, calls[-1].reply])].append(whole)
    return joined


def _history(messages: list[Message]) -> str:
    """Of what was said up to the last reply."""
    last = max((n for n, message in enumerate(messages) if message.role == "assistant"), default=-1)
    said = (m for m in messages[: last + 1] if m.role != "system")
    return digest([[m.role, m.text, [call.name for call in m.tool_calls]] for m in said])
