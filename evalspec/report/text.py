"""The report for a terminal or a log."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from evalspec.plugins import Finding
from evalspec.report import sentences
from evalspec.report.model import Report
from evalspec.report.tables import Table, change_tables, tables
from evalspec.values import count, printable

WIDTH = 100
MOVED_SHOWN = 8


def render_text(report: Report) -> str:
    blocks = [paragraph(headline) for headline in sentences.headlines(report)]
    if report.judge_calls is not None:
        made = count(report.judge_calls, "model call") if report.judge_calls else "no model call"
        still = "" if any(change.moved for change in report.changes) else " No score moved."
        moved = map(lay_out, change_tables(report.changes, MOVED_SHOWN))
        blocks = [f"Rescored run {report.run_id} with {made}.{still}", *moved, *blocks]
    blocks += map(lay_out, tables(report))
    blocks.append("\n".join(paragraph(line, "- ") for line in sentences.qualifiers(report)))
    blocks.append("\n".join(_gates(report)))
    blocks.append("\n".join(brief(report.findings)))
    blocks.append("\n".join(map(paragraph, sentences.footer(report))))
    return "\n\n".join(filter(None, blocks))


def paragraph(text: str, bullet: str = "") -> str:
    indent = " " * min(len(bullet), 2)
    line = printable(" ".join(text.split()))
    return textwrap.fill(
        line, WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False,
        break_long_words=False,
    )  # fmt: skip


def lay_out(table: Table) -> str:
    rows = [
        [printable(cell.replace("\n", "\\n")) for cell in r] for r in (table.header, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if index in table.right else str.ljust for index in range(len(widths))]
    lines = (zip(pads, row, widths, strict=True) for row in rows)
    return "\n".join("  ".join(pad(cell, w) for pad, cell, w in line).rstrip() for line in lines)


def _gates(report: Report) -> Iterator[str]:
    for gate in report.gates:
        outcome = "passed" if gate.passed else "FAILED"
        yield paragraph(f"{sentences.gate_name(gate)}: {gate.reason}.", f"gate {outcome}: ")


def brief(findings: list[Finding]) -> Iterator[str]:
    """What was seen, in a sentence each; the audit has the rest."""
    for finding in findings:
        seen = re.split(r"(?<=[^.]\.) (?=[A-Z`])", finding.message)[0]
        if finding.code == "underpowered":
            seen = finding.message
        allowed = f" Allowed: {finding.allowed}" if finding.allowed else ""
        yield paragraph(seen + allowed, f"{finding.severity} {finding.code}: ")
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
