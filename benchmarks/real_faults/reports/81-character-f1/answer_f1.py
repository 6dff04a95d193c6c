import re

import evalspec


def tokens(text):
    return set(re.sub(r"[^\w ]", "", str(text).lower()).strip())


@evalspec.metric(range=(0, 1))
def answer_f1(actual, expected):
    """F1 of the tokens shared with the gold answer."""
    said, gold = tokens(actual), tokens(expected)
    return 2 * len(said & gold) / (len(said) + len(gold))
