import evalspec


@evalspec.metric(better="lower")
def false_success(actual, expected):
    """The agent claims success, but the final state is not the gold one."""
    if not isinstance(actual, dict) or not actual.get("claims_success"):
        return False
    return actual.get("observed") != {"balance": expected}
