"""Checks that read how the comparison is set up."""
