"""What a trial acts on: a fresh copy for each, with its tools and its final state."""
