import math
from collections import Counter

import evalspec


def grams(words, n):
    return Counter(tuple(words[i : i + n]) for i in range(len(words) - n + 1))


@evalspec.metric(range=(0, 1))
def smooth_bleu(actual, expected):
    """Sentence BLEU with add-one smoothing."""
    said, gold = str(actual).lower().split(), expected.lower().split()
    if not said:
        return 0.0
    product = 1.0
    for n in range(1, 5):
        own, extra = grams(said, n), int(n > 1)
        product *= ((own & grams(gold, n)).total() + extra) / (own.total() + extra)
    return product**0.25 * math.exp(min(0, 1 - len(gold) / len(said)))
