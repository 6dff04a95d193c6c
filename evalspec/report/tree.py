"""A trial's spans as a tree: steps, rounds, items and attempts, down to single calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from evalspec.messages import Image, Message
from evalspec.trace import Attempt, Exchange, ModelCall, Span, SpanData, Step, ToolCall, Usage
from evalspec.values import Row, count


@dataclass
class Node:
    """`kind` is trial, group, round, item, step, attempt, call, tool or exchange."""

    kind: str
    key: str  # unique within the trial
    title: str
    seq: int = 0
    agent: str | None = None
    status: str = "ok"
    notes: list[str] = field(default_factory=list)
    parts: dict[str, Any] = field(default_factory=dict)  # what went in and came out, by label
    start_s: float | None = None
    latency_s: float | None = None
    tokens: int | None = None  # with those of all below it
    is_step: bool = False  # whether it is a row of `steps`
    children: list["Node"] = field(default_factory=list)
    speaker: str | None = None  # an item's name in the conversation
    purpose: str = "agent"
    data: SpanData | None = None  # groups and unfinished steps have none

    def to_dict(self) -> Row:
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "data"}
        return own | {"children": [child.to_dict() for child in self.children]}

    @property
    def who(self) -> str | None:
        return self.agent if self.speaker in (None, self.title) else self.speaker

    @property
    def images(self) -> list[str]:
        sent = getattr(self.data, "messages", ())
        return [part.url for message in sent for part in message.parts if isinstance(part, Image)]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def route_to(self, key: str) -> list["Node"]:
        if self.key == key:
            return [self]
        return next(([self, *rest] for c in self.children if (rest := c.route_to(key))), [])

    @property
    def end_s(self) -> float:
        return (self.start_s or 0) + (self.latency_s or 0)


def grow(spans: list[Span]) -> Node:
    """Each span hangs under its parent. Rounds and items are gathered under their step's name."""
    root = Node("trial", "trial", "trial")
    nodes = {span.id: span_node(span, seq) for seq, span in enumerate(spans, 1)}
    groups: dict[tuple[str, str], Node] = {}

    def group(parent: Node, kind: str, title: str, seq: int) -> Node:
        if (parent.key, title) not in groups:
            parent.children.append(Node(kind, f"{kind}-{seq}", title, seq))
            groups[parent.key, title] = parent.children[-1]
        return groups[parent.key, title]

    for span in spans:
        node, parent = nodes[span.id], nodes.get(span.parent_id or "", root)
        if parent is root and (span.parent_id or (span.path and not node.is_step)):
            parent = group(root, "step", _around(span), node.seq)  # a span is stored when it ends
            parent.status = "unfinished"
        if isinstance(step := span.data, Step) and node.kind != "step":
            parent = group(parent, "group", step.name, node.seq)
            if node.kind == "item" and step.round:
                parent = group(parent, "round", f"round {step.round}", node.seq)
        parent.children.append(node)
    _settle(root)
    return root


def _around(span: Span) -> str:
    """The path of the step that holds it."""
    if not isinstance(step := span.data, Step):
        return span.path
    return span.path.removesuffix(f"[{step.item}]").rpartition("/")[0] or span.path


def _settle(node: Node) -> None:
    """Put children in order, and give a node that has no row their time and tokens."""
    node.children.sort(key=lambda child: child.seq)
    for child in node.children:
        _settle(child)
    counted = [child.tokens for child in node.children if child.tokens is not None]
    if counted and node.tokens is None:
        node.tokens = sum(counted)
    timed = [child for child in node.children if child.latency_s is not None]
    if node.start_s is None and timed:
        node.start_s = min(child.start_s or 0 for child in timed)
        node.latency_s = max(child.end_s for child in timed) - node.start_s
    if node.kind in ("group", "round") and not node.is_step:
        node.notes.append(count(len(node.children), node.children[0].kind))
        _name_items([child for child in node.children if child.kind == "item"])


def _name_items(items: list[Node]) -> None:
    """By their keys. Those of a list count from 0, but people and prompts count from 1."""
    is_list = [item.title for item in items] == [*map(str, range(len(items)))]
    for number, item in enumerate(items, 1):
        name = item.agent or getattr(item.data, "name", "")
        item.speaker = item.title
        if item.title.isdigit():
            item.speaker = f"{name} {number if is_list else item.title}"


def span_node(span: Span, seq: int) -> Node:
    node = Node("", "", "", seq, start_s=span.start_s, latency_s=span.latency_s)
    node.purpose, node.data = span.purpose, span.data
    notes, parts = _describe(node, span)
    notes |= {"environment": span.purpose == "environment"}
    notes |= {"reused": getattr(span.data, "reused", False)}
    node.key = node.key or f"{node.kind}-{seq}"
    node.notes = [note for note, holds in notes.items() if holds]
    node.parts = {label: value for label, value in parts.items() if value is not None}
    node.tokens = span.usage.tokens if span.usage else None
    return node


def _describe(node: Node, span: Span) -> tuple[Row, Row]:
    """Names the node, and gives its remarks with whether they hold, and its parts."""
    match data := span.data:
        case Step():
            return _step(node, data)
        case ModelCall():
            return _call(node, data, span)
        case Attempt():
            node.kind, node.title = "attempt", f"attempt {data.attempt}"
            node.status = "failed" if data.reason else "ok"
            problems = count(len(data.problems or ()), "problem")
            return {problems: data.problems, "kept": data.kept}, _outcome(data)
        case ToolCall():
            node.kind, node.title = "tool", data.tool
            node.status = "error" if data.is_error else "ok"
            return {}, {"arguments": data.arguments, "result": data.result, "told as": data.text}
        case Exchange():
            node.kind, node.title = "exchange", data.agent
            return {}, {"request": data.request, "reply": data.reply}


def _outcome(data: Step | Attempt) -> Row:
    parts = {"reason": data.reason, "input": data.input, "output": data.output}
    return parts | {"problems": data.problems or None}


def _step(node: Node, step: Step) -> tuple[Row, Row]:
    node.kind, node.title = ("round", f"round {step.round}") if step.round else ("step", step.name)
    if step.item is not None:
        node.kind, node.title = "item", step.item
    node.key, node.is_step = f"step-{node.seq}", True
    node.agent, node.status = step.agent, step.status
    notes = {count(step.attempts, "attempt"): step.attempts > 1}
    return notes | {"did not converge": step.converged is False}, _outcome(step)


def _call(node: Node, call: ModelCall, span: Span) -> tuple[Row, Row]:
    node.kind, node.title, usage = "call", call.model, span.usage or Usage()
    node.key = f"judge-{node.seq}" if span.purpose == "judge" else ""
    # The reply and tool results that a later turn repeats are the nodes before it.
    sent = [m for m in call.messages if call.turn == 1 or m.role in ("system", "user")]
    parts: Row = {}
    for message in sent:
        label = message.role
        if label in parts:
            label += f" {sum(name.startswith(label) for name in parts) + 1}"
        said = "".join(getattr(part, "text", "[an image]") for part in message.parts)
        parts[label] = said or _asked_for(message) or ""
    parts.update(reasoning=call.reasoning, reply=call.reply.text or None)
    parts |= {"asks for": _asked_for(call.reply) or None, "settings": call.options}
    tokens = f"{usage.input_tokens or 0:,} in, {usage.output_tokens or 0:,} out"
    notes = {
        f"turn {call.turn}": call.turn > 1,
        f"{span.path}, sample {call.sample}": span.purpose == "judge",
        tokens: usage.tokens is not None,
        f"ended by {call.finish_reason}": call.finish_reason not in ("stop", "tool_calls", None),
    }
    return notes, parts


def _asked_for(message: Message) -> list[Row]:
    return [{call.name: call.parsed} for call in message.tool_calls]
