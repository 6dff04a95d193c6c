"""A trial for a terminal."""

import textwrap
from collections.abc import Iterator
from typing import Any

from evalspec.report import figures as f
from evalspec.report.trace import TrialDetail, evidence
from evalspec.report.tree import Node
from evalspec.values import printable, shorten, to_text

WIDTH = 100
_KINDS = {"call": "model ", "tool": "tool ", "exchange": "external agent "}


def render_trace(trace: TrialDetail, full: bool) -> str:
    """Each text is cut to a line unless `full`."""
    blocks = [
        _heading(trace.trial),
        _section("Scenario", _fields(trace.scenario or {}, "  ", full)),
        _section("Trace", _branches(trace.root.children, "", full)),
        _section("Output", _fields(trace.trial["output"], "  ", full)),
        _section("Scores", _scores(trace.scores, full)),
        _section("Judge calls", _branches(trace.judging if full else [], "", full)),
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
    opening, text = f"{indent}{label}: " if label else indent, to_text(value)
    room = max(WIDTH - len(opening), 40)
    if not full or (len(text) <= room and "\n" not in text):
        yield opening + (text if full else shorten(text, room))
        return
    if label:
        yield opening
    for line in text.replace("\r\n", "\n").split("\n"):
        pieces = textwrap.wrap(line, max(WIDTH - len(indent) - 4, 40), replace_whitespace=False)
        yield from (f"{indent}  ┆ {piece}" for piece in pieces or [""])


def _branches(nodes: list[Node], indent: str, full: bool) -> Iterator[str]:
    for node in nodes:
        corner, below = ("└─ ", "   ") if node is nodes[-1] else ("├─ ", "│  ")
        yield indent + corner + _summary(node)
        parts = node.parts
        if not full:  # what a step was given and gave is in the calls under it
            echoes = ("input", "output") if node.children else ()
            hidden = ("settings", "asks for", "told as", *echoes)
            parts = {label: value for label, value in parts.items() if label not in hidden}
        yield from _fields(parts, indent + below + ("│ " if node.children else "  "), full)
        yield from _branches(node.children, indent + below, full)


def _summary(node: Node) -> str:
    facts = [node.agent, None if node.status == "ok" else node.status.upper(), *node.notes]
    if node.tokens is not None and node.kind != "call":
        facts.append(f"{node.tokens:,} tokens")
    if node.latency_s:
        facts.append(f"{f.seconds(node.latency_s)} from {f.seconds(node.start_s or 0)}")
    said = "; ".join(filter(None, facts))
    return _KINDS.get(node.kind, "") + node.title + (f"  ({said})" if said else "")


def _scores(scores: list[dict[str, Any]], full: bool) -> Iterator[str]:
    for score in scores:
        status = "" if score["status"] == "ok" else f" ({score['status'].replace('_', ' ')})"
        yield f"  {score['metric']}: {f.number(score['value'])}{status}"
        points, rest = evidence(score["detail"])
        for point in points:
            said = " · ".join(filter(None, (point.text, point.note)))
            yield from _text(point.label, said, "    ", full)
        yield from _fields(rest, "    ", full)
