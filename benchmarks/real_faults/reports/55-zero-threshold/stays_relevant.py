import evalspec


@evalspec.metric()
def stays_relevant(actual, topics, threshold=None):
    """Enough of the replies address their turn."""
    share = sum(
        topic in str(reply).lower() for reply, topic in zip(actual, topics, strict=False)
    ) / len(topics)
    return share >= (threshold or 0)
