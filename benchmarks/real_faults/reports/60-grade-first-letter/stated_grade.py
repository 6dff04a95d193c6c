import re

import evalspec


@evalspec.metric()
def stated_grade(review):
    """The grader gave A, which means correct."""
    found = re.search(r"(?:^|[Gg]rade(?: is|:) )([AB])\.?$", review.strip())
    if not found:
        raise ValueError("the review holds no grade")
    return found[1] == "A"
