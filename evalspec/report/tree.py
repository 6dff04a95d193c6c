"""A trial's rows as a tree: steps, rounds, items and attempts, down to single calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from evalspec.values import Row, count, json_or_text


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


def grow(rows: dict[str, list[Row]]) -> Node:
    """From a trial's rows, by table. Each hangs under the step or attempt that its path names."""
    steps = [(row, _step_node(row)) for row in _in_order(rows["steps"])]
    attempts = [(row, _attempt_node(row)) for row in _in_order(rows["attempts"])]
    tools = [(row, _tool_node(row)) for row in rows["tool_calls"]]
    step_at = {row["path"]: node for row, node in steps}
    tree = _Tree(step_at | {row["path"]: node for row, node in attempts})
    tree.holders |= dict(_subagent_paths(tools, rows["call_log"]))
    for row, node in steps:
        tree.add_step(row, node)
    for row, node in attempts:
        step_at.get(row["step_path"], tree.root).children.append(node)
    calls = [(row, call_node(row)) for row in rows["call_log"]]
    for row, node in (*calls, *tools, *((r, _exchange_node(r)) for r in rows["exchanges"])):
        tree.holder(row["path"] or "", node.seq).children.append(node)
    _settle(tree.root)
    return tree.root


class _Tree:
    def __init__(self, holders: dict[str, Node]) -> None:
        self.root = Node("trial", "trial", "trial")
        self.holders = holders | {"": self.root}
        self._groups: dict[tuple[str, str], Node] = {}

    def holder(self, path: str, seq: int) -> Node:
        """A step is stored when it ends, so one that is under way is known by its path alone."""
        if path not in self.holders:
            outer, _, address = path.rpartition("/")
            self.holders[path] = Node("step", f"open-{seq}-{len(path)}", address, seq)
            self.holders[path].status = "unfinished"
            self.holder(outer, seq).children.append(self.holders[path])
        return self.holders[path]

    def add_step(self, row: Row, node: Node) -> None:
        address = row["name"] + (f"@{row['round']}" if row["round"] else "")
        address += "" if row["item"] is None else f"[{row['item']}]"
        parent = self.holder(row["path"].removesuffix(address).removesuffix("/"), node.seq)
        if node.kind != "step":
            parent = self._group(parent, "group", row["name"], node.seq)
        if node.kind == "item" and row["round"]:
            parent = self._group(parent, "round", f"round {row['round']}", node.seq)
        parent.children.append(node)

    def _group(self, parent: Node, kind: str, title: str, seq: int) -> Node:
        if (parent.key, title) not in self._groups:
            self._groups[parent.key, title] = Node(kind, f"{kind}-{seq}", title, seq)
            parent.children.append(self._groups[parent.key, title])
        return self._groups[parent.key, title]


def _in_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row["seq"])


def _subagent_paths(tools: list[tuple[Row, Node]], calls: list[Row]) -> Iterator[tuple[str, Node]]:
    """An agent used as a tool works at `tool:turn.n`, where n counts the turn's tool calls."""
    asked = {
        (call["path"], call["turn"]): [*map(_asked_for, call["response"].get("tool_calls", ()))]
        for call in calls
    }
    for row, node in tools:
        waiting, wanted = asked.get((row["path"], row["turn"]), []), {row["tool"]: row["arguments"]}
        place = 0
        if wanted in waiting:
            place = waiting.index(wanted)
            waiting[place] = {}  # its twin takes the next place
        address = f"{row['tool']}:{row['turn']}.{place + 1}"
        yield f"{row['path']}/{address}" if row["path"] else address, node


def _asked_for(call: Row) -> Row:
    return {call["function"]["name"]: json_or_text(call["function"]["arguments"])}


def _settle(node: Node) -> None:
    """Put children in order, and give a node that has no row their time and tokens."""
    node.children.sort(key=lambda child: child.seq)
    for child in node.children:
        _settle(child)
    if counted := [child.tokens for child in node.children if child.tokens is not None]:
        node.tokens = sum(counted)
    timed = [child for child in node.children if child.latency_s is not None]
    if node.start_s is None and timed:
        node.start_s = min(child.start_s or 0 for child in timed)
        node.latency_s = max(child.end_s for child in timed) - node.start_s
    if node.kind in ("group", "round") and not node.is_step:
        node.notes.append(count(len(node.children), node.children[0].kind))


def _node(kind: str, title: str, row: Row, notes: dict[str, Any], parts: Row) -> Node:
    """`notes` maps each remark to whether it holds; `parts` that are None are left out."""
    notes = notes | {
        "environment": row.get("purpose") == "environment",
        "reused": row.get("reused"),
    }
    return Node(
        kind,
        f"{kind}-{row['seq']}",
        title,
        row["seq"],
        notes=[note for note, holds in notes.items() if holds],
        parts={label: value for label, value in parts.items() if value is not None},
        start_s=row["start_s"],
        latency_s=row["latency_s"],
    )


def _outcome(row: Row) -> Row:
    return {key: row[key] for key in ("reason", "input", "output")} | {
        "problems": row["problems"] or None
    }


def _step_node(row: Row) -> Node:
    kind, title = ("round", f"round {row['round']}") if row["round"] else ("step", row["name"])
    if row["item"] is not None:
        kind, title = "item", row["item"]
    notes = {
        count(row["attempts"], "attempt"): row["attempts"] > 1,
        "did not converge": row["converged"] is False,
    }
    node = _node(kind, title, row, notes, _outcome(row))
    node.key = f"step-{node.seq}"
    node.agent = row["agent"]
    node.status = row["status"]
    node.is_step = True
    return node


def _attempt_node(row: Row) -> Node:
    notes = {count(len(row["problems"] or ()), "problem"): row["problems"], "kept": row["kept"]}
    node = _node("attempt", f"attempt {row['attempt']}", row, notes, _outcome(row))
    node.status = "failed" if row["reason"] else "ok"
    return node


def call_node(row: Row) -> Node:
    response, judge = row["response"], row["purpose"] == "judge"
    messages = row["messages"]
    if row["turn"] > 1:  # the reply and tool results that it repeats are the nodes before it
        messages = [message for message in messages if message["role"] in ("system", "user")]
    roles = [message["role"] for message in messages]
    parts = {
        f"{role} {roles[:n].count(role) + 1}" if role in roles[:n] else role: messages[n]["content"]
        for n, role in enumerate(roles)
    }
    parts |= {
        "reasoning": response.get("reasoning"),
        "reply": response["content"] or None,
        "asks for": [*map(_asked_for, response.get("tool_calls", ()))] or None,
        "settings": row["options"],
    }
    sizes = (row["input_tokens"], row["output_tokens"])
    notes = {
        f"turn {row['turn']}": row["turn"] > 1,
        f"{row['path']}, sample {row['sample']}": judge,
        f"{sizes[0] or 0:,} in, {sizes[1] or 0:,} out": None not in sizes,
        f"ended by {response['finish_reason']}": response["finish_reason"]
        not in ("stop", "tool_calls", None),
    }
    node = _node("call", row["model"], row, notes, parts)
    node.key = f"judge-{node.seq}" if judge else node.key
    node.tokens = None if None in sizes else sum(sizes)
    return node


def _tool_node(row: Row) -> Node:
    parts = {"arguments": row["arguments"], "result": row["result"], "told as": row["text"]}
    node = _node("tool", row["tool"], row, {}, parts)
    node.status = "error" if row["is_error"] else "ok"
    return node


def _exchange_node(row: Row) -> Node:
    node = _node("exchange", row["agent"], row, {}, {k: row[k] for k in ("request", "reply")})
    node.tokens = row["tokens"]
    return node
