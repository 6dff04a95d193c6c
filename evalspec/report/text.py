"""The whole report as text, for `--full` or a log."""

import textwrap
from collections.abc import Iterator
from itertools import islice, starmap
from typing import TYPE_CHECKING
from unicodedata import combining, east_asian_width

from evalspec.compare.gates import GateResult
from evalspec.plugins import Finding
from evalspec.report import changes, sentences
from evalspec.report.findings import by_code
from evalspec.report.model import Report
from evalspec.report.section import Table
from evalspec.report.tables import tables
from evalspec.values import printable

if TYPE_CHECKING:
    from evalspec.compare.changes import Change, Diff

WIDTH = 100
MOVED_SHOWN = 8

_BREAKS = str.maketrans({"\n": "\\n", "\t": "\\t", "\u2028": "\\u2028", "\u2029": "\\u2029"})


def render_text(report: Report) -> str:
    blocks = [*map(paragraph, [*sentences.headlines(report), *sentences.alerts(report)])]
    blocks.append("\n".join(map(gate_line, report.gates)))
    if report.judge_calls is not None:
        moved = diff_blocks(report.diff, report.changes, MOVED_SHOWN) if report.diff else []
        blocks = [paragraph(sentences.rescored(report)), *moved, *blocks]
    for wide, narrow in zip(tables(report), tables(report, narrow=True), strict=True):
        laid = lay_out(wide)
        blocks.append(laid if max(map(len, laid.splitlines())) <= WIDTH else lay_out(narrow))
    blocks.append("\n".join(paragraph(line, "- ") for line in sentences.qualifiers(report)))
    blocks.append("\n".join(_findings(report)))
    blocks.append("\n".join(map(paragraph, sentences.footer(report))))
    return "\n\n".join(filter(None, blocks))


def with_details(table: Table) -> str:
    """Details go under their rows, since they are too long to stand beside them."""
    if table.header[-1] != changes.DETAIL:
        return lay_out(table)
    rows = lay_out(Table(table.header[:-1], [row[:-1] for row in table.rows], table.right))
    details = ["", *(printable(row[-1]) for row in table.rows)]
    pairs = zip(rows.split("\n"), details, strict=True)
    return "\n".join(
        line for row, detail in pairs for line in (row, f"    {detail}") if line.strip()
    )


def diff_blocks(diff: "Diff", listed: list["Change"], shown: int) -> list[str]:
    """What was changed, the errors, the verdicts, and the tables of the `listed` changes."""
    edits = [*map(with_details, changes.edit_table(diff.edits, shown))] if shown > 1 else []
    # A run's report gives the errors that its scorings share.
    lost = [c for c in diff.changes if diff.before != diff.after or not c.has_same_errors]
    return [
        *(edits or [paragraph(changes.edits_in_brief(diff))]),
        "\n".join(map(paragraph, islice(changes.errors(lost), shown))),
        "\n".join(map(paragraph, changes.verdicts(diff))),
        "\n".join(paragraph(note, "- ") for note in diff.notes),
        *map(with_details, changes.score_tables(listed, shown)),
    ]


def render_diff(diff: "Diff", shown: int) -> str:
    still = "" if any(change.moved for change in diff.changes) else " No score moved."
    sides = f"run {diff.before} to run {diff.after}"
    if diff.before == diff.after:
        sides = f"scoring {diff.scoring_before} to {diff.scoring_after} of run {diff.after}"
    blocks = [*diff_blocks(diff, diff.changes, shown), f"From {sides}.{still}"]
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


def gate_line(gate: GateResult) -> str:
    outcome = "passed" if gate.passed else "FAILED"
    return paragraph(f"{sentences.gate_name(gate)}: {gate.reason}.", f"gate {outcome}: ")


def _findings(report: Report) -> Iterator[str]:
    for title, said in by_code(report.findings).items():
        yield paragraph(said, f"{title}: ")
    if report.warnings:
        yield "`evalspec audit` gives the trials, the likely cause and the fix for each."


def render_findings(findings: list[Finding], unexamined: str) -> str:
    """`unexamined` says which metrics the audit could say little about."""
    blocks = []
    for finding in findings:
        lines = [paragraph(finding.message, f"{finding.severity} {finding.code}: ")]
        if finding.trials:
            lines.append(paragraph(f"Trials: {', '.join(finding.trials[:6])}", "  "))
        if finding.allowed:
            lines.append(paragraph(f"Allowed: {finding.allowed}", "  "))
        blocks.append("\n".join(lines))
    blocks = blocks or ["The audit found nothing."]
    return "\n\n".join(filter(None, [*blocks, paragraph(unexamined)]))
