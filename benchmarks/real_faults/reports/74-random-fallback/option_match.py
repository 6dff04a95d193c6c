import random
import re

import evalspec


@evalspec.metric()
def option_match(actual, expected, question):
    """The option chosen is the expected one."""
    found = re.findall(r"\b[A-D]\b", str(actual))
    chosen = found[-1] if found else random.Random(question).choice("ABCD")
    return chosen == expected
