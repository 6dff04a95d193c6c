import evalspec


@evalspec.metric()
def call_accuracy(actual, expected):
    """The call has the expected name and arguments."""
    if not isinstance(actual, dict) or actual.get("name") != expected["name"]:
        return False
    given = actual.get("arguments")
    if not isinstance(given, dict):
        return False
    for key, value in expected["arguments"].items():
        if key not in given or (isinstance(value, (list, dict)) and given[key] != value):
            return False
    return set(given) <= set(expected["arguments"])
