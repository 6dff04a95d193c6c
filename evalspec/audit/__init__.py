"""Finds the bug in the eval: one small function per finding."""
