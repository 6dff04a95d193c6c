import evalspec


@evalspec.metric()
def suite_holds(actual, expected):
    """The test report shows the issue as resolved."""
    if not isinstance(actual, dict):
        return False
    return all(actual.get(test) in ("PASSED", "XFAIL") for test in expected)
