"""Where two texts differ, word by word."""

import re
from difflib import SequenceMatcher

from msgspec import Struct

_MOST_WORDS = 4000  # matching takes quadratic time
_SHORTEST_KEPT = 8  # characters; less between two differences would only break them up


class Piece(Struct, frozen=True):
    """What both have, and then what each has in its place."""

    same: str
    before: str = ""
    after: str = ""


def word_diff(before: str, after: str) -> list[Piece]:
    """The last piece is what both end with."""
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    start = _alike(old, new)
    end = _alike(old[start:][::-1], new[start:][::-1])
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    matcher = SequenceMatcher(None, a, b) if len(a) + len(b) <= _MOST_WORDS else None
    blocks = matcher.get_matching_blocks() if matcher else []
    kept = [(i, j, n) for i, j, n in blocks if len("".join(a[i : i + n])) >= _SHORTEST_KEPT]
    pieces, same, at_a, at_b = [], old[:start], 0, 0
    for i, j, size in [*kept, (len(a), len(b), 0)]:
        pieces.append(Piece("".join(same), "".join(a[at_a:i]), "".join(b[at_b:j])))
        same, at_a, at_b = a[i : i + size], i + size, j + size
    return [*pieces, Piece("".join(old[len(old) - end :]))]


def _alike(old: list[str], new: list[str]) -> int:
    """How many words both begin with."""
    unlike = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unlike, min(len(old), len(new)))
