import re

import evalspec


@evalspec.metric()
def answer_line(actual, expected):
    """The letter on the answer line is the expected one."""
    found = re.search(r"ANSWER:([A-Za-z ,]+)", str(actual))
    return bool(found) and found[1].strip().upper() == expected
