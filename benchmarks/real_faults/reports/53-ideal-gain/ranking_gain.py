import math

import evalspec


@evalspec.metric(range=(0, 1))
def ranking_gain(actual, expected):
    """Normalised discounted cumulative gain."""
    ranked = list(dict.fromkeys(map(str, actual)))
    gain = sum(1 / math.log2(i + 2) for i, doc in enumerate(ranked) if doc in expected)
    ideal = sum(1 / math.log2(i + 2) for i in range(len(ranked)))
    return gain / ideal if ideal else 0.0
