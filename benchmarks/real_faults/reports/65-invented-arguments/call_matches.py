import evalspec


@evalspec.metric()
def call_matches(actual, expected):
    """The call has the expected name and arguments."""
    if not isinstance(actual, dict) or actual.get("name") != expected["name"]:
        return False
    given = actual.get("arguments")
    if not isinstance(given, dict):
        return False
    return all(given.get(key) == value for key, value in expected["arguments"].items())
