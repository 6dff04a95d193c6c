import re

import evalspec


@evalspec.metric()
def normal_match(actual, expected):
    """Equal without case or punctuation; numbers by value."""

    def word(token):
        try:
            return str(float(token))
        except ValueError:
            return re.sub(r"[^\w]", "", token)

    return [word(t) for t in str(actual).lower().split()] == [
        word(t) for t in expected.lower().split()
    ]
