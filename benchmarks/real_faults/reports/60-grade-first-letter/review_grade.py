import re

import evalspec


@evalspec.metric()
def review_grade(review):
    """The grader gave A, which means correct."""
    found = re.search("(A|B)", review.strip())
    if not found:
        raise ValueError("the review holds no grade")
    return found[1] == "A"
