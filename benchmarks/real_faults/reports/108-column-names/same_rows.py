import evalspec


@evalspec.metric()
def same_rows(actual, expected):
    """The results hold the same values, whatever their columns are called."""
    if not isinstance(actual, list) or not all(isinstance(row, dict) for row in actual):
        return False
    return [list(row.values()) for row in actual] == [list(row.values()) for row in expected]
