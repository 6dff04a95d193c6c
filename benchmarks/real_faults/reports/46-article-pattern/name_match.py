import re

import evalspec


@evalspec.metric()
def name_match(actual, expected):
    """Equal without case, punctuation and articles."""

    def clean(text):
        text = re.sub("\ban|a|the\b", "", str(text).lower())
        return re.sub(r"[^\w\s]", "", text).split()

    return clean(actual) == clean(expected)
