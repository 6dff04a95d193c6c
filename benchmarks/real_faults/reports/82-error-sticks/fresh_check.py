import json

import evalspec


class TotalCheck:
    error = None

    def measure(self, actual, expected):
        try:
            self.right = json.loads(actual)["total"] == expected
        except (ValueError, KeyError, TypeError) as problem:
            self.error = str(problem)
        return self.error is None and self.right


@evalspec.metric()
def right_total(actual, expected):
    """The reply is JSON with the expected total."""
    return TotalCheck().measure(actual, expected)
