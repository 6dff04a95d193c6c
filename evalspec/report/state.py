"""What a trial changed in its environments."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalspec.values import Row, count, to_json


@dataclass(frozen=True)
class RowChange:
    kind: str  # added, removed or changed
    row: Row  # as it ended, or as it was if it is gone
    was: Row  # the earlier values of the columns that changed


@dataclass(frozen=True)
class StateChange:
    """One table of an environment, or one other part of its state."""

    name: str  # as a metric reads it under `state`
    summary: str
    rows: list[RowChange]
    before: Any = None  # these two are for what is no table
    after: Any = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for change in self.rows for column in change.row))


def state_changes(initial: Row | None, final: Row | None) -> list[StateChange]:
    return [
        change
        for name, state in (final or {}).items()
        for change in _parts(name, (initial or {}).get(name), state)
    ]


def _parts(name: str, before: Any, after: Any) -> Iterator[StateChange]:
    if after is None:
        yield StateChange(name, "could not be read", [])
    elif isinstance(after, dict):
        earlier = before if isinstance(before, dict) else {}
        for key in after | earlier:
            yield _change(f"{name}.{key}", earlier.get(key), after.get(key), before is not None)
    else:
        yield _change(name, before, after, before is not None)


def _change(name: str, before: Any, after: Any, start_known: bool) -> StateChange:
    if not start_known:
        return StateChange(name, "at the end", [], after=after)
    if not (_is_table(before) and _is_table(after)):
        if before == after:
            return StateChange(name, "unchanged", [])
        return StateChange(name, "changed", [], before, after)
    rows = _rows(before, after)
    kinds = Counter(row.kind for row in rows)
    said = ", ".join(f"{count(number, 'row')} {kind}" for kind, number in kinds.items())
    return StateChange(name, said or f"unchanged, with {count(len(after), 'row')}", rows)


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _rows(before: list[Row], after: list[Row]) -> list[RowChange]:
    """Rows are matched by their first column, if that tells them apart."""
    gone, new = _lacking(before, after), _lacking(after, before)
    key = next(iter(before[0]), "") if before else ""
    keyed = all(len({to_json(row.get(key)) for row in t}) == len(t) for t in (before, after))
    earlier = {to_json(row.get(key)) if keyed else n: row for n, row in enumerate(gone)}
    changes = []
    for row in new:
        if (old := earlier.pop(to_json(row.get(key)), None)) is None:
            changes.append(RowChange("added", row, {}))
        else:
            was = {name: old.get(name) for name in row | old if old.get(name) != row.get(name)}
            changes.append(RowChange("changed", dict.fromkeys(old) | row, was))
    return changes + [RowChange("removed", row, {}) for row in earlier.values()]


def _lacking(rows: list[Row], others: list[Row]) -> list[Row]:
    """Those of `rows` that `others` does not have, counting equal rows."""
    spare, lacking = Counter(map(to_json, others)), []
    for row in rows:
        spare[text := to_json(row)] -= 1
        if spare[text] < 0:
            lacking.append(row)
    return lacking
