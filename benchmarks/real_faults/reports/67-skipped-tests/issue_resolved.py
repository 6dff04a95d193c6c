import evalspec


@evalspec.metric()
def issue_resolved(actual, expected):
    """The test report shows the issue as resolved."""
    if not isinstance(actual, dict):
        return False
    return all(actual.get(test, "FAILED") not in ("FAILED", "ERROR") for test in expected)
