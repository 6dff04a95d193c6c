"""Checks that read the scenarios, and the prompts as rendered."""
