from datetime import datetime

import evalspec


def day(text):
    for form in ("%Y-%m-%d", "%d %B %Y", "%B %d, %Y"):
        try:
            return datetime.strptime(str(text).strip().rstrip("."), form)
        except ValueError:
            pass
    return None


@evalspec.metric()
def same_day(actual, expected):
    """The same calendar day, however it is written."""
    return day(actual) is not None and day(actual) == day(expected)
