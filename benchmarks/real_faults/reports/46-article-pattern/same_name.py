import re

import evalspec


@evalspec.metric()
def same_name(actual, expected):
    """Equal without case, punctuation and articles."""

    def clean(text):
        text = re.sub(r"\b(?:an|a|the)\b", "", str(text).lower())
        return re.sub(r"[^\w\s]", "", text).split()

    return clean(actual) == clean(expected)
