import evalspec

DEFAULTS = {"seats": 1, "fare": "standard"}


@evalspec.metric()
def same_call(actual, expected):
    """The same call once the defaults are filled in."""
    if not isinstance(actual, dict) or not isinstance(actual.get("arguments"), dict):
        return False
    return (
        actual.get("name") == expected["name"]
        and DEFAULTS | actual["arguments"] == DEFAULTS | expected["arguments"]
    )
