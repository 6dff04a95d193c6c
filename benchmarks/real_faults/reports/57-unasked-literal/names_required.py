import re

import evalspec


@evalspec.metric()
def names_required(actual, expected):
    """The reply holds every required name, and no other function."""
    others = set(re.findall(r"\bdo_\w+", str(actual))) - set(expected)
    return all(name in str(actual) for name in expected) and not others
