import re

import evalspec


@evalspec.metric()
def amount_match(actual, expected):
    """The last amount is the expected one."""
    found = re.findall(r"-?\d[\d,]*(?:\.\d+)?", str(actual))
    return bool(found) and float(found[-1].replace(",", "")) == float(expected)
