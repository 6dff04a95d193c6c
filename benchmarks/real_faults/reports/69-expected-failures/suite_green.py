import evalspec


@evalspec.metric()
def suite_green(actual, expected):
    """The test report shows the issue as resolved."""
    if not isinstance(actual, dict):
        return False
    return all(actual.get(test) == "PASSED" for test in expected)
