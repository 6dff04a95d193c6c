"""Checks that change an output, or make one up, and score it with the user's metric."""
