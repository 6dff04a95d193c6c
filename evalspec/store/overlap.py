"""Which of today's scenarios an earlier run was given too."""

from collections import defaultdict, deque

from msgspec import Struct, field

from evalspec.store.queries import stream
from evalspec.store.schema import Connection
from evalspec.values import Row, digest


class Overlap(Struct, frozen=True):
    ids: dict[str, str] = field(default_factory=dict)  # from a scenario's id then to its id now
    counts: dict[str, int] = field(default_factory=dict)


def overlap_with(
    db: Connection, run_id: str, inputs: list[str], taken: dict[str, Row], left_out: dict[str, Row]
) -> Overlap:
    """A scenario is unchanged if the `inputs`, the fields that the run's agents read, are.

    Rows without ids are numbered, so inserting one moves the rest. Those are found by content.
    Those `left_out` by `--limit` or `--sample` are not removed, and are not counted.
    """
    scenarios = taken | left_out
    ids, gone = {}, defaultdict[str, deque[str]](deque)
    for row in stream(db, "select scenario_id, data from scenarios where run_id = $r", r=run_id):
        key, given = row["scenario_id"], [row["data"].get(name) for name in inputs]
        if key in scenarios and given == [scenarios[key].get(name) for name in inputs]:
            ids[key] = key
        else:
            gone[digest(given)].append(key)
    new = set()
    for key in [key for key in scenarios if key not in ids]:
        if inputs and (alike := gone.get(digest([scenarios[key].get(name) for name in inputs]))):
            ids[alike.popleft()] = key
        else:
            new.add(key)
    old = {key for keys in gone.values() for key in keys}
    old, new = old - (new & left_out.keys()), new - left_out.keys()
    ids = {then: now for then, now in ids.items() if now in taken}
    others = {"added": len(new - old), "changed": len(new & old), "removed": len(old - new)}
    return Overlap(ids, {"shared": len(ids), **others})
