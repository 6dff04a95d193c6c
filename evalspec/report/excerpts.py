"""Which part of a scenario, and which repeat and field of an output, a list of scenarios quotes."""

import re
from collections.abc import Collection
from typing import Any

from evalspec.metrics.rules import Rule
from evalspec.values import Row, to_text

FIELDS_QUOTED = 3


def add_excerpts(rows: list[Row], inputs: Collection[str], rule: Rule | None) -> None:
    """Give each row `asked`, and each of its cells the `quoted` trial with its output."""
    fields = _telling([row["data"] for row in rows], inputs, _read_by(rule, "scenario"))
    scored = _read_by(rule, "output")
    for row in rows:
        row["asked"] = _only(row["data"], fields[:FIELDS_QUOTED])
        means = [cell["mean"] for cell in row["agents"].values() if cell["mean"] is not None]
        for cell in row["agents"].values():
            trial = cell[_side(cell["mean"], means)]
            cell["quoted"] = trial | {"output": _only(trial["output"], scored)}


def _side(mean: float | None, means: list[float]) -> str:
    """Of an agent's repeats, the one that is furthest from the other agents."""
    if mean is None or min(means) == max(means):
        return "first"
    return "highest" if mean > (min(means) + max(means)) / 2 else "lowest"


def _read_by(rule: Rule | None, name: str) -> list[str]:
    written = to_text(rule.definition) if rule else ""
    return list(dict.fromkeys(re.findall(rf"\b{name}(?:\.|\[\\?['\"])(\w+)", written)))


def _telling(scenarios: list[Row], inputs: Collection[str], expected: list[str]) -> list[str]:
    """The fields that tell these scenarios apart, with a question before a passage or a label."""
    held = dict.fromkeys(key for data in scenarios for key in data if key != "id")
    fields = [key for key in held if key in inputs] or [key for key in held if key not in expected]
    texts = {key: [to_text(data.get(key)) for data in scenarios] for key in fields or held}
    varying = [key for key in texts if len(set(texts[key])) > 1]

    def order(key: str) -> tuple[bool, int]:
        is_prose = any(isinstance(text := d.get(key), str) and " " in text for d in scenarios)
        size = sum(map(len, texts[key]))
        return not is_prose, size // len(set(texts[key])) if is_prose else -size

    return sorted(varying or texts, key=order)


def _only(value: Any, fields: list[str]) -> Any:
    """Those fields of a mapping, or the value of a single one. All of it, if it has none."""
    if not isinstance(value, dict) or not (kept := {k: value[k] for k in fields if k in value}):
        return value
    return kept if len(kept) > 1 else next(iter(kept.values()))
