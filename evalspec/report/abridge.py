"""A long value made short enough for a page, with its shape kept."""

from itertools import islice
from typing import Any

from evalspec.values import to_text

_LEAST = 100  # characters for each field


def abridge(value: Any, room: int) -> Any:
    """To about so many characters. Short fields stay whole, and long ones share what is left."""
    if isinstance(value, str):
        return value if len(value) <= room else f"{value[:room]}…"
    if isinstance(value, list):
        kept: list[Any] = []
        for item in value:
            if room <= 0:
                return [*kept, f"… and {len(value) - len(kept):,} more"]
            kept.append(abridge(item, max(room, _LEAST)))
            room -= len(to_text(kept[-1])) + 10
        return kept
    if not isinstance(value, dict):
        return value
    sizes = {key: len(to_text(item)) for key, item in islice(value.items(), room // 20 + 1)}
    fields = {}
    for done, key in enumerate(sorted(sizes, key=sizes.__getitem__)):
        share = max(room // (len(sizes) - done), _LEAST)
        fields[key] = value[key] if sizes[key] <= share else abridge(value[key], share)
        room -= min(sizes[key], share)
    rest = {"…": f"and {more:,} more"} if (more := len(value) - len(sizes)) else {}
    return {key: fields[key] for key in sizes} | rest
