import unicodedata

import evalspec


def fold(text):
    return unicodedata.normalize("NFKC", str(text)).strip()


@evalspec.metric()
def same_text(actual, expected):
    """Equal, whatever the width of the characters."""
    return fold(actual) == fold(expected)
