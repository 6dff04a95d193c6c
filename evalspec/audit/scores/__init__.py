"""Checks that read the scores, and which trials have none."""
