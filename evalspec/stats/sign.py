"""The sign test: whether wins and losses are further apart than tosses of a coin would be."""

from evalspec.stats.student import incomplete_beta


def sign_p(wins: int, losses: int) -> float:
    """Exact and two-sided. Ties carry no evidence, and are left out."""
    fewer, more = sorted((wins, losses))
    if fewer == more:
        return 1.0
    tail = incomplete_beta(0.5, 0.5, more, fewer + 1)  # the binomial chance of `fewer` or less
    return min(1.0, float(f"{2 * tail:.12g}"))
