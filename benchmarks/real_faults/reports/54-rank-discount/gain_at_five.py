import math

import evalspec


@evalspec.metric(range=(0, 1))
def gain_at_five(actual, expected):
    """Normalised discounted cumulative gain of the first five."""

    def dcg(hits):
        return sum(hit / (math.log2(i + 1) if i else 1.0) for i, hit in enumerate(hits))

    ranked = list(dict.fromkeys(map(str, actual)))[:5]
    return dcg([doc in expected for doc in ranked]) / dcg([1] * min(5, len(expected)))
