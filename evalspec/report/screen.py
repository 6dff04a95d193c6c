"""The report on one screen: the verdict, the warnings, one table and what to do next."""

from collections.abc import Iterator

from msgspec import Struct

from evalspec.report import findings, sentences
from evalspec.report.model import Report
from evalspec.report.scorecard import scorecard
from evalspec.report.text import WIDTH, diff_blocks, gate_line, lay_out, paragraph
from evalspec.values import count, listed

HEIGHT = 30


class _Room(Struct, frozen=True):
    rows: int  # of the table
    items: int  # of each list: alerts, gates, causes of failure, warnings, moved trials
    alike: int  # findings with one code


_ROOMS = (_Room(20, 8, 3), _Room(12, 5, 2), _Room(9, 4, 1), _Room(6, 3, 1), _Room(4, 2, 1))
_TIGHTEST = _Room(3, 1, 1)


def render_screen(report: Report) -> str:
    """As much as fits. The verdict is never cut, and whatever is left out is counted."""
    if cause := sentences.never_started(report):
        return paragraph(cause)
    screens = (_screen(report, room) for room in _ROOMS)
    return next((s for s in screens if s.count("\n") < HEIGHT), "") or _screen(report, _TIGHTEST)


def _screen(report: Report, room: _Room) -> str:
    alerts = [*map(paragraph, sentences.alerts(report))]
    causes = [*map(paragraph, [*sentences.causes(report), *sentences.two_means(report)])]
    blocks = [
        *_changes(report, room),
        "\n".join(map(paragraph, sentences.headlines(report))),
        "\n".join(_first(alerts, room.items + 2, "caveat") + _first(causes, room.items, "cause")),
        "\n".join(_gates(report, room)),
        "\n".join(_warnings(report, room)),
        _table(report, room),
        paragraph(" ".join(sentences.footer(report)))
        + "\n"
        + paragraph(sentences.what_next(report)),
    ]
    return "\n\n".join(filter(None, blocks))


def _first(lines: list[str], most: int, noun: str) -> list[str]:
    more = len(lines) - most
    return lines if more <= 0 else [*lines[:most], f"And {count(more, f'more {noun}')}."]


def _changes(report: Report, room: _Room) -> Iterator[str]:
    if report.judge_calls is None:
        return
    yield paragraph(sentences.rescored(report))
    moved = [change for change in report.changes if change.moved]
    if report.diff:
        yield from diff_blocks(report.diff, moved[: room.rows], room.items)
    if more := moved[room.rows :]:
        yield paragraph(f"Also moved: {listed(dict.fromkeys(c.metric for c in more), 6)}.")


def _gates(report: Report, room: _Room) -> list[str]:
    failed = [*map(gate_line, report.failed_gates)]
    passed = [gate_line(gate) for gate in report.gates if gate.passed]
    if len(passed) > 1 and len(report.gates) > room.items:
        passed = [f"{count(len(passed), 'gate')} passed."]
    return _first(failed, room.items, "failed gate") + passed


def _warnings(report: Report, room: _Room) -> Iterator[str]:
    groups = list(findings.by_code(report.warnings, room.alike).items())
    for title, said in groups[: room.items]:
        yield paragraph(said, f"{title}: ")
    if more := [title.removeprefix("warning ") for title, _ in groups[room.items :]]:
        yield paragraph(f"More warnings: {listed(more, 8)}.")
    if not groups:
        yield paragraph(findings.all_clear(report))


def _table(report: Report, room: _Room) -> str:
    """With as many further metrics beside the primary as the width allows."""
    if not report.results.agents:
        return ""
    for columns in range(4, -1, -1):
        laid = lay_out(scorecard(report, room.rows, columns))
        if max(map(len, laid.splitlines()), default=0) <= WIDTH:
            break
    return laid
