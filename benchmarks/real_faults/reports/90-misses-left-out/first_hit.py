import evalspec


@evalspec.metric(range=(0, 1))
def first_hit(actual, expected):
    """The reciprocal rank of the first relevant result."""
    return next((1 / rank for rank, doc in enumerate(actual, 1) if doc in expected), None)
