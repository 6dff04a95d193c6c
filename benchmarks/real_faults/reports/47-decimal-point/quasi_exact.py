import string

import evalspec


@evalspec.metric()
def quasi_exact(actual, expected):
    """Equal after the usual normalising."""

    def word(token):
        token = "".join(ch for ch in token if ch not in string.punctuation)
        return str(float(token)) if token.isdecimal() else token

    return [word(t) for t in str(actual).lower().split()] == [
        word(t) for t in expected.lower().split()
    ]
