import evalspec


@evalspec.metric(range=(0, 1))
def fact_recall(actual, expected):
    """Recall of the reference facts."""
    said, known = set(map(str, actual)), set(expected)
    tp, fp = len(said & known), len(said - known)
    return tp / (tp + fp) if tp else 0.0
