import re

import evalspec


@evalspec.metric()
def same_values(actual, expected):
    """The reply gives the expected numbers, in order."""

    def numbers(text):
        text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", str(text))
        return [float(n) for n in re.findall(r"-?\d+(?:\.\d+)?", text)]

    return numbers(actual) == numbers(expected)
