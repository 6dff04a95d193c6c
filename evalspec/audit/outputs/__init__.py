"""Checks that set real outputs against each other."""
