"""The report as a pull-request comment."""

import re

from evalspec.report import changes, sentences
from evalspec.report.model import Report
from evalspec.report.section import Table
from evalspec.report.tables import tables
from evalspec.report.text import MOVED_SHOWN
from evalspec.values import printable

MAX_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]")
# An invisible joiner breaks up what a forge would turn into a mention, a reference or a link.
_LINKING = re.compile(r"(?<!pass)@|@(?!k$)|#(?=\d)|:(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def escape(text: str) -> str:
    line = printable(" ".join(text.split()))
    line = _LINKING.sub(lambda found: found[0] + "\u2060", _MARKUP.sub(r"\\\g<0>", line))
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def render_markdown(report: Report) -> str:
    blocks = [f"### {escape(report.name)}"]
    blocks += [f"**{escape(headline)}**" for headline in sentences.headlines(report)]
    blocks += map(escape, sentences.alerts(report))
    gates = [
        f"- {'Gate passed' if gate.passed else '**Gate failed**'}: "
        + escape(f"{sentences.gate_name(gate)}: {gate.reason}.")
        for gate in report.gates
    ]
    findings = [
        f"- **{finding.severity} {escape(finding.code)}**: {escape(finding.message)}"
        + (f" Allowed: {escape(finding.allowed)}" if finding.allowed else "")
        for finding in report.findings
    ]
    blocks += ["\n".join(gates), *map(_table, changes.change_tables(report.diff, MOVED_SHOWN))]
    blocks += map(escape, changes.errors(report.changes))
    blocks += map(_table, tables(report))
    blocks.append("\n".join(f"- {escape(line)}" for line in sentences.qualifiers(report)))
    blocks += ["#### Audit", "\n".join(findings)] if findings else []
    text = "\n\n".join(filter(None, blocks))
    if len(text) > MAX_CHARACTERS:
        kept = text[:MAX_CHARACTERS].rpartition("\n")[0]
        text = f"{kept}\n\nThe rest is too long for a comment; `evalspec report` prints it."
    return f"{text}\n\n{escape(' '.join(sentences.footer(report)))}"


def _table(table: Table) -> str:
    rule = ["---:" if index in table.right else "---" for index in range(len(table.header))]
    header, *rows = ([*map(escape, row)] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
