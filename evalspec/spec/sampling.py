"""Taking only some of the scenarios: the first ones, or a sample."""

from collections import defaultdict
from itertools import islice

from msgspec.structs import replace

from evalspec.errors import EvalspecError
from evalspec.spec.scenarios import Scenarios
from evalspec.values import digest, to_json


def part_of(
    whole: Scenarios, limit: int | None, sample: int | None, slices: list[str]
) -> Scenarios:
    if limit and sample:
        raise EvalspecError("give --limit or --sample, not both")
    if not (limit or sample):
        return whole
    kept = set(islice(_drawn(whole, slices) if sample else whole.rows, limit or sample))
    return replace(
        whole,
        rows={key: row for key, row in whole.rows.items() if key in kept},
        left_out={key: row for key, row in whole.rows.items() if key not in kept},
        sampled=bool(sample),
    )


def _drawn(whole: Scenarios, slices: list[str]) -> list[str]:
    """An order that begins with one of each slice, and from then on keeps them in proportion.

    It is seeded by the ids, and a larger sample holds a smaller one, so its calls are reused.
    """
    groups = defaultdict(list)
    for key in sorted(whole.rows, key=lambda key: digest(["sample", key])):
        groups[to_json([whole.rows[key].get(name) for name in slices])].append(key)
    places = {
        key: (n + 0.5) / len(keys) if n else -len(keys)
        for keys in groups.values()
        for n, key in enumerate(keys)
    }
    return sorted(places, key=places.__getitem__)
