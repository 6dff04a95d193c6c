"""What repeats say of reliability, from n tries of which c passed."""

from math import comb


def pass_at(k: int, n: int, c: int) -> float:
    """The chance that at least one of k tries passes."""
    return 1 - comb(n - c, k) / comb(n, k)


def pass_all(k: int, n: int, c: int) -> float:
    """The chance that all k tries pass."""
    return comb(c, k) / comb(n, k)
