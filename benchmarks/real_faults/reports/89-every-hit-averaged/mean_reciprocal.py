import evalspec


@evalspec.metric(range=(0, 1))
def mean_reciprocal(actual, expected):
    """Mean reciprocal rank."""
    ranked = list(actual)
    return sum(1 / (ranked.index(doc) + 1) for doc in expected if doc in ranked) / len(expected)
