"""The report for a terminal or a log."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import starmap
from unicodedata import combining, east_asian_width

from evalspec.compare.changes import Diff
from evalspec.plugins import Finding
from evalspec.report import sentences
from evalspec.report.model import Report
from evalspec.report.tables import DETAIL, Table, change_tables, tables
from evalspec.values import count, printable

WIDTH = 100
MOVED_SHOWN = 8
ALIKE_SHOWN = 3

_BREAKS = str.maketrans({"\n": "\\n", "\t": "\\t", "\u2028": "\\u2028", "\u2029": "\\u2029"})


def render_text(report: Report) -> str:
    blocks = [*map(paragraph, [*sentences.headlines(report), *sentences.alerts(report)])]
    blocks.append("\n".join(_gates(report)))
    if report.judge_calls is not None:
        moved = map(_with_details, change_tables(report.changes, MOVED_SHOWN))
        blocks = [paragraph(_rescored(report)), *moved, *blocks]
    for wide, narrow in zip(tables(report), tables(report, narrow=True), strict=True):
        laid = lay_out(wide)
        blocks.append(laid if max(map(len, laid.splitlines())) <= WIDTH else lay_out(narrow))
    blocks.append("\n".join(paragraph(line, "- ") for line in sentences.qualifiers(report)))
    blocks.append("\n".join(brief(report.findings)))
    blocks.append("\n".join(map(paragraph, sentences.footer(report))))
    return "\n\n".join(filter(None, blocks))


def _rescored(report: Report) -> str:
    made = count(report.judge_calls, "model call") if report.judge_calls else "no model call"
    still = "" if any(change.moved for change in report.changes) else " No score moved."
    missing = "".join(
        f" {row['metric']} has no score for {count(row['trials'], 'trial')}."
        for row in report.unscored
    )
    return f"Rescored run {report.run_id} with {made}.{missing or still}"


def _with_details(table: Table) -> str:
    """Details go under their rows, since they are too long to stand beside them."""
    if table.header[-1] != DETAIL:
        return lay_out(table)
    rows = lay_out(Table(table.header[:-1], [row[:-1] for row in table.rows], table.right))
    details = ["", *(printable(row[-1]) for row in table.rows)]
    pairs = zip(rows.split("\n"), details, strict=True)
    return "\n".join(
        line for row, detail in pairs for line in (row, f"    {detail}") if line.strip()
    )


def render_diff(diff: Diff, shown: int) -> str:
    still = "" if any(change.moved for change in diff.changes) else " No score moved."
    blocks = [*map(paragraph, sentences.moves(diff))]
    blocks.append("\n".join(paragraph(note, "- ") for note in diff.notes))
    blocks += map(lay_out, change_tables(diff.changes, shown))
    blocks.append(f"From run {diff.before} to run {diff.after}.{still}")
    return "\n\n".join(filter(None, blocks))


def paragraph(text: str, bullet: str = "") -> str:
    indent = " " * min(len(bullet), 2)
    line = printable(" ".join(text.split()))
    return textwrap.fill(
        line, WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False,
        break_long_words=False,
    )  # fmt: skip


def lay_out(table: Table) -> str:
    rows = [[printable(cell).translate(_BREAKS) for cell in r] for r in (table.header, *table.rows)]
    widths = [max(map(_columns, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _columns(cell))
        return gap + cell if index in table.right else cell + gap

    return "\n".join("  ".join(starmap(padded, enumerate(row))).rstrip() for row in rows)


def _columns(text: str) -> int:
    """How wide a terminal shows it."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in text if not combining(c))


def _gates(report: Report) -> Iterator[str]:
    for gate in report.gates:
        outcome = "passed" if gate.passed else "FAILED"
        yield paragraph(f"{sentences.gate_name(gate)}: {gate.reason}.", f"gate {outcome}: ")


def brief(findings: list[Finding]) -> Iterator[str]:
    """What was seen, in a sentence each and a paragraph for each code; the audit has the rest."""
    groups = defaultdict(list)
    for finding in findings:
        seen = re.split(r"(?<=[^.]\.) (?=[A-Z`])", finding.message)[0]
        if finding.code == "underpowered":
            seen = finding.message
        allowed = f" Allowed: {finding.allowed}" if finding.allowed else ""
        groups[f"{finding.severity} {finding.code}: "].append(seen + allowed)
    for title, said in groups.items():
        more = [f"And {len(said) - ALIKE_SHOWN} more."] if len(said) > ALIKE_SHOWN else []
        yield paragraph(" ".join(said[:ALIKE_SHOWN] + more), title)
    if any(finding.severity == "warning" for finding in findings):
        yield "`evalspec audit` gives the trials, the likely cause and the mend for each."


def render_findings(findings: list[Finding], not_probed: Iterable[str]) -> str:
    blocks = []
    for finding in findings:
        lines = [paragraph(finding.message, f"{finding.severity} {finding.code}: ")]
        if finding.trials:
            lines.append(paragraph(f"Trials: {', '.join(finding.trials[:6])}", "  "))
        if finding.allowed:
            lines.append(paragraph(f"Allowed: {finding.allowed}", "  "))
        blocks.append("\n".join(lines))
    if names := ", ".join(not_probed):
        blocks.append(paragraph(f"Not probed with made-up outputs: {names}."))
    return "\n\n".join(blocks if findings else ["The audit found nothing.", *blocks])
