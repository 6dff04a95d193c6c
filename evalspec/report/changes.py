"""A comparison of two runs or scorings in words and tables, for any format to lay out."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from evalspec.report import figures as f
from evalspec.report.headline import MAX_HEADLINES, difference_figures
from evalspec.report.section import Table
from evalspec.report.word_diff import word_diff
from evalspec.stats.groups import grouped
from evalspec.values import Row, count, listed, shorten, tidy, to_text

if TYPE_CHECKING:
    from evalspec.compare.changes import Change, Diff
    from evalspec.compare.edits import Edit

DETAIL = "evidence"
"""The title of a last column whose cells are too long to stand beside the others."""

TITLES = {"worse": "got worse", "better": "got better", "changed": "changed"}
_VERDICTS = TITLES | {
    "equivalent": "stayed equivalent",
    "differs": "changed",
    "inconclusive": "did not clearly change",
}
_LINE = 94
_AROUND = 24
_SIDES = [("before:", "before"), ("after: ", "after")]


def edits_in_brief(diff: Diff) -> str:
    if names := [f"{edit.kind} {edit.name}".strip() for edit in diff.edits]:
        return f"What was changed: {listed(names, 3)}."
    unseen = "a plugin's code or a judge's parameters"
    if diff.before != diff.after:
        unseen = "sampling, or code and files that the spec only names"
    cause = f" What moved comes from {unseen}." if any(c.moved for c in diff.changes) else ""
    return f"No prompt, model, metric or data was changed.{cause}"


def is_brief(edit: Edit) -> bool:
    """Whether both its values fit on a line."""
    texts = [to_text(value) for value in (edit.before, edit.after)]
    return sum(map(len, texts)) <= 70 and "\n" not in "".join(texts)


def errors(all_changes: list[Change]) -> Iterator[str]:
    """A sentence for each cause, since an interrupted run has the same one on every metric."""
    alike = grouped((change.first_error, change) for change in all_changes if change.errors)
    for reason, changes in alike.items():
        metrics = dict.fromkeys(change.metric for change in changes)
        before, after = (_trials(changes, f"errors_{side}") for side in ("before", "after"))
        yield (
            f"Errors on {listed(metrics)}: {count(before, 'trial')} before and {after:,} after, "
            f"such as: {shorten(reason or 'no reason is stored', 140).removesuffix('.')}. "
            f"Those are left out on both sides.{_overall(changes)}"
        )


def _trials(changes: list[Change], field: str) -> int:
    """Of all agents, on the metric that lost most of each."""
    by_agent = grouped((change.agent, getattr(change, field)) for change in changes)
    return sum(map(max, by_agent.values()))


def _overall(changes: list[Change]) -> str:
    if not (change := next((c for c in changes if c.overall_after is not None), None)):
        return ""
    return (
        f" Over all that each side scored, {change.metric} of {change.agent} would read "
        f"{f.number(change.overall_before)} and {f.number(change.overall_after)}."
    )


def verdicts(diff: Diff) -> Iterator[str]:
    """Between runs, each agent on the primary metric."""
    compared = [c.comparison for c in diff.changes if c.comparison and not c.comparison.exploratory]
    if len(compared) > MAX_HEADLINES:
        for verdict, said in _VERDICTS.items():
            if agents := [found.agent for found in compared if found.verdict == verdict]:
                yield f"{listed(agents, 6)} {said} on {compared[0].metric}."
    for found in compared if len(compared) <= MAX_HEADLINES else ():
        if found.verdict != "invalid":
            yield (
                f"{found.agent} {_VERDICTS[found.verdict]} on {found.metric}: "
                f"{difference_figures(found)} over {count(found.pairs, 'scenario')}."
            )
    if agents := [found.agent for found in compared if found.verdict == "invalid"]:
        yield f"No verdict on {listed(agents, 6)}: too few scenarios are scored in both runs."


def change_tables(diff: Diff | None, shown: int) -> Iterator[Table]:
    """What was changed, each metric before and after, and then what moved."""
    if diff:
        yield from edit_table(diff.edits, shown)
        yield from score_tables(diff.changes, shown)


def edit_table(edits: list[Edit], most: int) -> Iterator[Table]:
    rows = []
    for edit in edits[:most]:
        name, (first, *rest) = f"{edit.kind} {edit.name}".strip(), [*_lines(edit)][:6] or [""]
        said = edit.what
        if edit.what.startswith("changed") and is_brief(edit):
            before, after = (to_text(tidy(value)) for value in (edit.before, edit.after))
            said = f"{said}: {before} → {after}".removeprefix("changed: ")
        elif edit.what == "added" and is_brief(edit):
            said = f"added: {to_text(edit.after)}"
        rows += [[f"{name}: {said}", first], *(["", line] for line in rest)]
    if edits[most:]:
        rows.append([f"and {len(edits) - most:,} more", ""])
    if rows:
        yield Table(["What was changed", DETAIL], rows).without_empty_columns()


def _lines(edit: Edit) -> Iterator[str]:
    """Each place where a long value differs, as it was and as it is."""
    if not edit.what.startswith("changed") or is_brief(edit):
        return
    for piece, following in pairwise(word_diff(to_text(edit.before), to_text(edit.after))):
        lead = "…" * (len(piece.same) > _AROUND) + piece.same[-_AROUND:]
        trail = following.same[:_AROUND] + "…" * (len(following.same) > _AROUND)
        for sign, text in (("-", piece.before), ("+", piece.after)):
            line = f"{sign} {lead}{text}{trail}".replace("\n", "\\n")
            yield line if len(line) <= _LINE else f"{line[: _LINE - 1]}…"


def score_tables(changes: list[Change], shown: int) -> Iterator[Table]:
    """Each metric before and after, then `shown` of what moved, with the worse first."""
    tables = [_before_and_after(changes)]
    for direction, title in TITLES.items():
        moved = [
            (place, change, row)
            for change in changes
            for place, row in enumerate(_listed(change, direction))
        ]
        moved = sorted(moved, key=lambda entry: entry[0])[:shown]  # every metric gets a turn
        rows = [line for _, change, row in moved for line in _moved_rows(change, row)]
        header = [title, "trial", "agent", "scenario", "before", "after", DETAIL]
        tables.append(Table(header, rows, frozenset([4, 5])))
        shown -= len(moved)
    yield from (table.without_empty_columns() for table in tables if table.rows)


def _listed(change: Change, direction: str) -> list[Row]:
    rows = change.got_worse if direction == "worse" else change.most_moved
    return [row for row in rows if row["direction"] == direction]


def _before_and_after(changes: list[Change]) -> Table:
    rows = []
    for change in changes:
        means, found = (f.number(change.before), f.number(change.after)), change.comparison
        lost = f"{change.errors_before:,} → {change.errors_after:,}" if change.errors else ""
        gap, verdict = f.difference(found), found.verdict if found else ""
        rows.append([change.metric, change.agent, *means, _moved(change), lost, gap, verdict])
    header = ["metric", "agent", "before", "after", "moved", "errors", "difference [95%]"]
    return Table([*header, "verdict"], rows, frozenset([2, 3]))


def _moved(change: Change) -> str:
    """Blank, not 0, for a metric that only one side has."""
    counts = [f"{number:,} {kind}" for kind in TITLES if (number := getattr(change, kind))]
    return ", ".join(counts) or ("" if None in (change.before, change.after) else "0")


def _moved_rows(change: Change, row: Row) -> list[list[str]]:
    values = [score_of(row, side) for side in ("before", "after")]
    news = _new_details(row["detail_before"], row["detail_after"])
    first, *rest = [*_outputs(row), *news] or [""]
    where = [row["trial_id"], change.agent, shorten(row["scenario_id"], 30)]
    return [[change.metric, *where, *values, first], *([""] * 6 + [more] for more in rest)]


def _outputs(row: Row) -> Iterator[str]:
    if "output_after" in row:
        same = row["trial_before"] == row["trial_id"]
        for title, side in [("output:", "after")] if same else _SIDES:
            said = row[f"reason_{side}"] or to_text(tidy(row[f"output_{side}"]))
            yield f"{title} {shorten(said, _LINE - len(title) - 1)}"


def score_of(row: Row, side: str) -> str:
    state: str = row[f"status_{side}"]
    return state.replace("_", " ") if row[side] is None else f.number(row[side])


def _new_details(before: Any, after: Any, most: int = 3) -> list[str]:
    earlier, after = list(_entries(tidy(before))), tidy(after)
    new = [entry for entry in _entries(after) if not any(_agree(entry, old) for old in earlier)]
    rest = [f"and {len(new) - most} more"] if len(new) > most else []
    return [shorten(_line(entry), _LINE) for entry in new[:most]] + rest


def _entries(detail: Any) -> Iterator[Any]:
    """A detail's fields, and each element of a list apart: as a mapping, or else as text."""
    for key, value in (detail if isinstance(detail, dict) else {"": detail}).items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield item
            elif item is not None and (key, item) != ("spread", 0):
                yield f"{key}: {to_text(item)}".removeprefix(": ")


def _agree(new: Any, old: Any) -> bool:
    """A mapping that only gained or lost keys says nothing new."""
    if isinstance(new, dict) and isinstance(old, dict) and (shared := new.keys() & old.keys()):
        return all(new[key] == old[key] for key in shared)
    return bool(new == old)


def _line(entry: Any) -> str:
    if isinstance(entry, str):
        return entry
    parts = ((key, value) for key, value in entry.items() if value is not None)
    return ", ".join(v if isinstance(v, str) else f"{key}: {to_text(v)}" for key, v in parts)
