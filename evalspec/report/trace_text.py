"""A trial for a terminal."""

import textwrap
from collections.abc import Iterator
from typing import Any

from evalspec.report import figures as f
from evalspec.report.conversation import ToolUse, Turn
from evalspec.report.evidence import Point
from evalspec.report.state import StateChange
from evalspec.report.trace import TrialDetail
from evalspec.report.tree import Node
from evalspec.values import count, printable, shorten, tidy, to_text

WIDTH = 100
ROWS_SHOWN = 20
_KINDS = {"call": "model ", "tool": "tool ", "exchange": "external agent "}


def render_trace(trace: TrialDetail, full: bool) -> str:
    """Each text is cut to a line unless `full`."""
    bare = bool(trace.conversation) and not full  # which has the texts already
    blocks = [
        _heading(trace.trial),
        _section("Scenario", _fields(trace.scenario or {}, "  ", full)),
        _section("Conversation", _turns(trace.conversation, "  ", full)),
        _section("Trace", _branches(trace.root.children, "", full, bare)),
        _section("State", _state(trace.state_changes, full)),
        _section("Output", _fields(trace.trial["output"], "  ", full)),
        _section("Scores", _scores(trace, full)),
        _section("Judge calls", _branches(trace.judging if full else [], "", full, bare)),
        [] if full else ["Texts are cut to one line; --full gives them whole."],
    ]
    lines = ([printable(line.replace("\n", "\\n")).rstrip() for line in b] for b in blocks)
    return "\n\n".join(filter(None, map("\n".join, lines)))


def _section(title: str, lines: Iterator[str]) -> list[str]:
    body = list(lines)
    return [title, *body] if body else []


def _heading(trial: dict[str, Any]) -> list[str]:
    if trial["status"] == "running":
        return [f"Trial {trial['trial_id']} is under way."]
    return [
        f"Trial {trial['trial_id']}: {trial['agent']} on {trial['scenario_id']}, "
        f"repeat {trial['repeat']}",
        f"{trial['status']}; tokens {f.whole(trial['tokens'])}, cost {f.money(trial['cost_usd'])}, "
        f"latency {f.seconds(trial['latency_s'])}",
        *(_text("reason", trial["reason"], "", full=True) if trial["reason"] else ()),
    ]


def _fields(value: Any, indent: str, full: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for label, inner in value.items():
            yield from _text(label, inner, indent, full)
    elif value is not None:
        yield from _text("", value, indent, full)


def _text(label: str, value: Any, indent: str, full: bool) -> Iterator[str]:
    """Whole texts stand behind a bar, so that none can pass for a line of the trace."""
    opening, text = f"{indent}{label}: " if label else indent, to_text(tidy(value))
    room = max(WIDTH - len(opening), 40)
    if not full or (len(text) <= room and "\n" not in text):
        yield opening + (text if full else shorten(text, room))
        return
    if label:
        yield opening
    for line in text.replace("\r\n", "\n").split("\n"):
        pieces = textwrap.wrap(line, max(WIDTH - len(indent) - 4, 40), replace_whitespace=False)
        yield from (f"{indent}  ┆ {piece}" for piece in pieces or [""])


def _turns(turns: list[Turn], indent: str, full: bool) -> Iterator[str]:
    stage = ""
    for turn in turns:
        if turn.stage != stage:
            yield f"{indent}── {(stage := turn.stage)}"
        images = [count(len(turn.images), "image")] if turn.images else []
        facts = [*[turn.status.upper()] * (turn.status != "ok"), *turn.notes, *images]
        name, inner = turn.speaker + (f" ({'; '.join(facts)})" if facts else ""), indent + "    "
        yield from _text(name, "" if turn.content is None else turn.content, indent, full)
        for sent in turn.prompt:
            yield from _text(f"was sent, as {sent.role}", sent.content or "", inner, full)
        if turn.reasoning:
            yield from _text("reasoning", turn.reasoning, inner, full)
        for call in turn.calls:
            yield from _tool_use(call, inner, full)
        for problem in turn.problems:
            yield from _text("problem", problem, inner, full)


def _tool_use(call: ToolUse, indent: str, full: bool) -> Iterator[str]:
    yield from _text(f"calls {call.tool}", call.arguments, indent, full)
    yield from _turns(call.turns, indent + "  ", full)
    if call.result is not None:
        label = "error" if call.status == "error" else "result"
        yield from _text(label, call.result, indent + "  ", full)


def _state(changes: list[StateChange], full: bool) -> Iterator[str]:
    for change in changes:
        yield f"  {change.name}: {change.summary}"
        shown = change.rows if full else change.rows[:ROWS_SHOWN]
        for row in shown:
            yield from _text(row.kind, row.row, "    ", full)
            if row.was:
                yield from _text("was", row.was, "      ", full)
        if more := len(change.rows) - len(shown):
            yield f"    and {more:,} more"
        if change.before is not None:
            yield from _text("was", change.before, "    ", full)
        yield from _fields(change.after, "    ", full)


def _branches(nodes: list[Node], indent: str, full: bool, bare: bool) -> Iterator[str]:
    for node in nodes:
        corner, below = ("└─ ", "   ") if node is nodes[-1] else ("├─ ", "│  ")
        yield indent + corner + _summary(node)
        parts = {} if bare else node.parts
        yield from _fields(parts, indent + below + ("│ " if node.children else "  "), full)
        yield from _branches(node.children, indent + below, full, bare)


def _summary(node: Node) -> str:
    facts = [node.who, None if node.status == "ok" else node.status.upper(), *node.notes]
    if node.tokens is not None and node.kind != "call":
        facts.append(f"{node.tokens:,} tokens")
    if node.latency_s:
        facts.append(f"{f.seconds(node.latency_s)} from {f.seconds(node.start_s or 0)}")
    said = "; ".join(filter(None, facts))
    return _KINDS.get(node.kind, "") + node.title + (f"  ({said})" if said else "")


def _scores(trace: TrialDetail, full: bool) -> Iterator[str]:
    for score in trace.scores:
        status = "" if score["status"] == "ok" else f" ({score['status'].replace('_', ' ')})"
        yield f"  {score['metric']}: {f.number(score['value'])}{status}"
        points, rest = trace.evidence(score)
        yield from _points(points, "    ", full)
        for match in trace.matches:
            if match.metric == score["metric"]:
                yield f"    against {match.opponent} ({match.opponent_trial_id}): {match.outcome}"
                yield from _points(match.orders, "      ", full)
        yield from _fields(rest, "    ", full)


def _points(points: list[Point], indent: str, full: bool) -> Iterator[str]:
    for point in points:
        said = " · ".join(filter(None, (point.text, point.note)))
        yield from _text(point.label, said, indent, full)
